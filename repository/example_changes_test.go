package repository_test

import (
	"fmt"

	"github.com/lockstep/lockstep/repository"
)

func ExampleWriteRepository_Changes() {
	_, accounts := bank()
	a := must(accounts.FindByID(ctx, "1"))
	a.Balance -= 800
	for _, c := range must(accounts.Changes(a)) {
		fmt.Println(c.Path, "from", c.Old, "to", c.New)
	}
	check(accounts.Save(ctx, a))
	fmt.Println(len(must(accounts.Changes(a))), "changes after the save")
	// Output:
	// balance from 1000 to 200
	// 0 changes after the save
}

func ExampleConfig_skipUnchanged() {
	store, _ := bank()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey},
		&repository.Config{SkipUnchanged: true}))
	for _, owner := range []string{"ann", "ann", "bob"} {
		a := must(accounts.Update(ctx, "1", func(a *Account) error {
			a.Owner = owner
			return nil
		}))
		fmt.Println(a.Owner, "at version", a.Version())
	}
	// Output:
	// ann at version 2
	// ann at version 2
	// bob at version 3
}
