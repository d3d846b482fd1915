package repository_test

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

type Account struct {
	domain.Root[Account]
	Owner   string `db:"owner"`
	Balance int64  `db:"balance"`
}

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[V any](v V, err error) V {
	check(err)
	return v
}

// bank returns a store in which accounts 1, 2 and 3 hold 1000 each.
func bank() (*inmemory.Store, *repository.WriteRepository[Account]) {
	store := inmemory.New()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey}, nil))
	check(accounts.BatchInsert(ctx, []*Account{{Owner: "a", Balance: 1000}, {Owner: "b", Balance: 1000}, {Owner: "b", Balance: 1000}}))
	return store, accounts
}

func ExampleNew() {
	accounts := must(repository.New(inmemory.New(), repository.Mapping[Account]{Table: "accounts"}, nil))
	a := &Account{Root: domain.NewRoot(domain.NewID[Account]()), Balance: 1000}
	check(accounts.Save(ctx, a))
	fmt.Println(a.Version())
	// Output: 1
}

func ExampleMapping_serialKey() {
	type Ticket struct {
		domain.Root[Ticket]
		Title string `db:"title"`
	}
	tickets := must(repository.New(inmemory.New(), repository.Mapping[Ticket]{Table: "tickets", Key: repository.SerialKey}, nil))
	ticket := &Ticket{Title: "printer on fire"}
	check(tickets.Save(ctx, ticket))
	fmt.Println(ticket.ID().Int64())
	// Output: 1 <nil>
}

func ExampleVia() {
	type Counter struct {
		domain.Root[Counter]
		n int
	}
	type row struct {
		N int `db:"n"`
	}
	counters := must(repository.New(inmemory.New(), repository.Mapping[Counter]{
		Table: "counters",
		Key:   repository.TextKey,
		State: repository.Via(
			func(c *Counter) row { return row{N: c.n} },
			func(r row) (*Counter, error) { return &Counter{n: r.N}, nil }),
	}, nil))
	check(counters.Save(ctx, &Counter{Root: domain.NewRoot[Counter]("visits"), n: 7}))
	fmt.Println(must(counters.FindByID(ctx, "visits")).n)
	// Output: 7
}

func ExampleChild() {
	type Line struct {
		SKU      string `db:"sku"`
		Quantity int    `db:"quantity"`
	}
	type Order struct {
		domain.Root[Order]
		Lines []Line
	}
	orders := must(repository.New(inmemory.New(), repository.Mapping[Order]{
		Table:    "orders",
		Children: []repository.Child{{Field: "Lines", Table: "order_lines", ParentColumn: "order_id", KeyColumn: "sku"}},
	}, nil))
	o := &Order{Root: domain.NewRoot(domain.NewID[Order]()), Lines: []Line{{"tea", 1}, {"jam", 2}}}
	check(orders.Save(ctx, o))
	o = must(orders.Update(ctx, o.ID(), func(o *Order) error {
		o.Lines[1].Quantity++
		return nil
	}))
	fmt.Println(o.Version(), o.Lines)
	// Output: 2 [{tea 1} {jam 3}]
}

func ExampleSink() {
	type Withdrawn struct{ Amount int64 }
	store, _ := bank()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey}, &repository.Config{
		Sink: func(_ context.Context, events []repository.Event) error {
			fmt.Printf("%+v\n", events)
			return nil
		},
	}))
	a := must(accounts.FindByID(ctx, "1"))
	a.Balance -= 800
	a.Record(Withdrawn{800})
	check(accounts.Save(ctx, a))
	fmt.Println(len(a.Events()), "left")
	// Output:
	// [{Aggregate:repository_test.Account ID:1 Tenant: Version:2 Data:{Amount:800}}]
	// 0 left
}

func ExampleWriteRepository_Save() {
	_, accounts := bank()
	first, second := must(accounts.FindByID(ctx, "1")), must(accounts.FindByID(ctx, "1"))
	first.Balance -= 800
	second.Balance -= 800
	fmt.Println(accounts.Save(ctx, first))
	fmt.Println(errors.Is(accounts.Save(ctx, second), domain.ErrConflict))
	// Output:
	// <nil>
	// true
}

func ExampleWriteRepository_Update() {
	_, accounts := bank()
	for range 2 {
		_, err := accounts.Update(ctx, "1", func(a *Account) error {
			if a.Balance < 800 {
				return errors.New("insufficient funds")
			}
			a.Balance -= 800
			return nil
		})
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// insufficient funds
}

func ExampleWriteRepository_UpdateAt() {
	_, accounts := bank()
	for range 2 { // two editors opened the form at version 1
		_, err := accounts.UpdateAt(ctx, "1", 1, func(a *Account) error {
			a.Owner = "c"
			return nil
		})
		if stale, ok := errors.AsType[*domain.OptimisticLockError](err); ok {
			fmt.Println("expected", stale.Expected, "found", stale.Actual)
		}
	}
	// Output: expected 1 found 2
}

func ExampleWriteRepository_UpdateMany() {
	_, accounts := bank()
	both := must(accounts.UpdateMany(ctx, []domain.ID[Account]{"2", "1"}, func(as []*Account) error {
		as[0].Balance -= 300
		as[1].Balance += 300
		return nil
	}))
	fmt.Println(both[0].Balance, both[1].Balance)
	// Output: 700 1300
}

func ExampleConfig_combine() {
	store, _ := bank()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey},
		&repository.Config{Combine: true}))
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() {
			must(accounts.Update(ctx, "1", func(a *Account) error {
				a.Balance++
				return nil
			}))
		})
	}
	callers.Wait()
	a := must(accounts.FindByID(ctx, "1"))
	fmt.Println(a.Balance, a.Version())
	// Output: 1100 101
}

func ExampleWriteRepository_FindByIDs() {
	_, accounts := bank()
	for _, a := range must(accounts.FindByIDs(ctx, []domain.ID[Account]{"3", "9", "1", "3"})) {
		fmt.Println(a.ID())
	}
	// Output:
	// 3
	// 1
}

func ExampleWriteRepository_Delete() {
	_, accounts := bank()
	a := must(accounts.FindByID(ctx, "1"))
	check(accounts.Delete(ctx, a))
	_, err := accounts.FindByID(ctx, "1")
	fmt.Println(errors.Is(err, domain.ErrNotFound), errors.Is(accounts.Save(ctx, a), domain.ErrConflict))
	// Output: true true
}

func ExampleWriteRepository_DeleteAt() {
	_, accounts := bank()
	fmt.Println(errors.Is(accounts.DeleteAt(ctx, "1", 7, nil), domain.ErrConflict))
	fmt.Println(accounts.DeleteAt(ctx, "1", 1, nil))
	// Output:
	// true
	// <nil>
}

func ExampleWriteRepository_BatchInsert() {
	_, accounts := bank()
	opened := []*Account{{Owner: "c"}, {Owner: "d"}}
	check(accounts.BatchInsert(ctx, opened))
	fmt.Println(opened[0].ID(), opened[1].ID())
	// Output: 4 5
}

func ExampleWriteRepository_BatchDelete() {
	_, accounts := bank()
	check(accounts.BatchDelete(ctx, must(accounts.FindAll(ctx, repository.Eq("owner", "b")))))
	fmt.Println(accounts.Count(ctx))
	// Output: 1 <nil>
}

func ExampleWriteRepository_BatchUpdate() {
	_, accounts := bank()
	all := must(accounts.FindAll(ctx))
	check(accounts.Save(ctx, must(accounts.FindByID(ctx, "2")))) // makes all[1] stale

	if batch, ok := errors.AsType[*domain.BatchError](accounts.BatchUpdate(ctx, all)); ok {
		fmt.Println("none written; stale:", batch.Conflicts[0].ID)
	}
	skipped := must(accounts.BatchUpdateSkipConflicts(ctx, all))
	fmt.Println("all written but:", skipped[0].ID())
	// Output:
	// none written; stale: 2
	// all written but: 2
}

func ExampleWriteRepository_FindOne() {
	_, accounts := bank()
	fmt.Println(must(accounts.FindOne(ctx, repository.Eq("owner", "a"))).ID())
	fmt.Println(must(accounts.Count(ctx, repository.In("owner", "b", "z"), repository.Eq("balance", 1000))))
	// Output:
	// 1
	// 2
}

func ExampleWriteRepository_FindPage() {
	_, accounts := bank()
	first := must(accounts.FindPage(ctx, "", 2))
	second := must(accounts.FindPage(ctx, first[1].ID(), 2))
	fmt.Println(len(first), len(second), second[0].ID())
	// Output: 2 1 3
}

func ExampleWriteRepository_All() {
	_, accounts := bank()
	for a, err := range accounts.All(ctx, repository.Eq("owner", "b")) {
		check(err)
		a.Balance += 10
		check(accounts.Save(ctx, a))
		fmt.Println(a.ID(), a.Balance)
	}
	// Output:
	// 2 1010
	// 3 1010
}

func ExampleWriteRepository_FindByIDForUpdate() {
	store, accounts := bank()
	uow := unitofwork.New(store, nil)
	check(uow.Run(ctx, func(ctx context.Context) error {
		must(accounts.FindByIDForUpdate(ctx, "1"))
		return uow.Run(unitofwork.Detach(ctx), func(other context.Context) error {
			_, err := accounts.FindByIDForUpdateNoWait(other, "1")
			fmt.Println(errors.Is(err, domain.ErrLocked))
			return nil
		})
	}))
	// Output: true
}

func ExampleWriteRepository_Verify() {
	store, accounts := bank()
	err := unitofwork.New(store, nil).RunWithRetry(ctx, func(ctx context.Context) error {
		current, savings := must(accounts.FindByID(ctx, "2")), must(accounts.FindByID(ctx, "3"))
		if current.Balance -= 1500; current.Balance+savings.Balance < 0 {
			return errors.New("the savings do not cover it")
		}
		// The overdraft rests on the savings, which must not shrink meanwhile.
		if err := accounts.Verify(ctx, savings); err != nil {
			return err
		}
		return accounts.Save(ctx, current)
	})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleWriteRepository_Explain() {
	_, accounts := bank()
	ours, theirs := must(accounts.FindByID(ctx, "1")), must(accounts.FindByID(ctx, "1"))
	theirs.Owner = "c"
	check(accounts.Save(ctx, theirs))
	if errors.Is(accounts.Save(ctx, ours), domain.ErrConflict) {
		why := must(accounts.Explain(ctx, ours))
		fmt.Println(why.Version, why.Columns, why.Stored.Owner)
	}
	// Output: 2 [owner] c
}

func ExampleWriteRepository_ForceUpsert() {
	_, accounts := bank()
	imported := []*Account{{Root: domain.NewRoot[Account]("1")}, {Root: domain.NewRoot[Account]("9")}}
	check(accounts.ForceUpsert(ctx, imported))
	fmt.Println(imported[0].Version(), imported[1].Version())
	fmt.Println(accounts.ForceDelete(ctx, []domain.ID[Account]{"8", "9"}))
	// Output:
	// 2 1
	// 1 <nil>
}
