package repository_test

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

func ExampleWriteRepository_Find() {
	_, accounts := bank()
	q := repository.Query{
		Where:   []repository.Cond{repository.Ge("balance", 500)},
		OrderBy: []repository.Order{repository.Desc("owner")},
		Limit:   2,
		Total:   true,
	}
	for {
		page := must(accounts.Find(ctx, q))
		fmt.Println(len(page.Items), "of", page.Total, "from account", page.Items[0].ID())
		if q.After = page.Next; q.After == "" {
			break
		}
	}
	// Output:
	// 2 of 3 from account 2
	// 1 of 3 from account 1
}

func ExampleOr() {
	_, accounts := bank()
	for _, a := range must(accounts.FindAll(ctx, repository.Or(repository.EqFold("owner", "A"), repository.Gt("id", 2)))) {
		fmt.Println(a.ID(), a.Owner)
	}
	// Output:
	// 1 a
	// 3 b
}

func ExampleWriteRepository_Claim() {
	store, accounts := bank()
	uow := unitofwork.New(store, nil)
	two := repository.Query{Limit: 2}
	check(uow.Run(ctx, func(first context.Context) error {
		fmt.Println("one worker holds", len(must(accounts.Claim(first, two))))
		return uow.Run(ctx, func(second context.Context) error {
			fmt.Println("another gets account", must(accounts.Claim(second, two))[0].ID())
			return nil
		})
	}))
	// Output:
	// one worker holds 2
	// another gets account 3
}

func ExampleWriteRepository_UpdateEach() {
	_, accounts := bank()
	updated := must(accounts.UpdateEach(ctx, func(a *Account) error {
		a.Balance += a.Balance / 100
		return nil
	}, repository.Eq("owner", "b")))
	fmt.Println(updated, must(accounts.FindByID(ctx, "3")).Balance)
	// Output: 2 1010
}
