package eventlog_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

type Account struct {
	domain.Root[Account]
	Balance int64 `db:"balance"`
}

type Deposited struct{ Amount int64 }

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func ExampleLog_Append() {
	ctx := context.Background()
	log := must(eventlog.New(inmemory.New(), nil))
	deposited := must(eventlog.NewEvent("Deposited", Deposited{100}))

	fmt.Println(log.Append(ctx, "account-42", 0, deposited, deposited))
	_, err := log.Append(ctx, "account-42", 1, deposited)
	if stale, ok := errors.AsType[*domain.OptimisticLockError](err); ok {
		fmt.Println("expected", stale.Expected, "found", stale.Actual)
	}
	// Output:
	// 2 <nil>
	// expected 1 found 2
}

// With Config.Log, a save appends the events that its aggregate has recorded.
func Example() {
	ctx, store := context.Background(), inmemory.New()
	log := must(eventlog.New(store, nil))
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey},
		&repository.Config{Log: log}))

	a := &Account{Balance: 100}
	a.Record(Deposited{100})
	fmt.Println(accounts.Save(ctx, a))
	for e, err := range log.Read(ctx, "eventlog_test.Account-1", 0) {
		fmt.Println(e.Version, e.Type, string(e.Payload), err)
	}
	// Output:
	// <nil>
	// 1 Deposited {"Amount":100} <nil>
}

// A sink of your own can pass some of the events on to the log.
func ExampleLog_Sink() {
	ctx, store := context.Background(), inmemory.New()
	log := must(eventlog.New(store, nil))
	largeOnly := func(ctx context.Context, events []repository.Event) error {
		return log.Sink()(ctx, slices.DeleteFunc(events, func(e repository.Event) bool { return e.Data.(Deposited).Amount < 100 }))
	}
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey},
		&repository.Config{Sink: largeOnly}))

	a := &Account{Balance: 101}
	a.Record(Deposited{1})
	a.Record(Deposited{100})
	fmt.Println(accounts.Save(ctx, a))
	fmt.Println(log.Version(ctx, "eventlog_test.Account-1"))
	// Output:
	// <nil>
	// 1 <nil>
}

func ExampleLog_ReadAll() {
	ctx := context.Background()
	log := must(eventlog.New(inmemory.New(), nil))
	var last int64
	for _, stream := range []string{"alice", "bob", "alice"} {
		must(log.Append(ctx, stream, eventlog.AnyVersion, eventlog.Event{Type: "Visited"}))
		for e, err := range log.ReadAll(ctx, last) {
			fmt.Println(e.Position, e.Stream, e.Version, err)
			last = e.Position
		}
	}
	// Output:
	// 1 alice 1 <nil>
	// 2 bob 1 <nil>
	// 3 alice 2 <nil>
}

func ExampleLog_Follow() {
	ctx := context.Background()
	log := must(eventlog.New(inmemory.New(), nil))
	must(log.Append(ctx, "alice", 0, eventlog.Event{Type: "Opened"}, eventlog.Event{Type: "Closed"}))
	fmt.Println(log.Behind(ctx, "printer"))

	following, stop := context.WithCancel(ctx)
	defer stop()
	fmt.Println(log.Follow(following, "printer", func(ctx context.Context, events []eventlog.Event) error {
		for _, e := range events {
			fmt.Println(e.Stream, e.Type)
		}
		unitofwork.AfterCommit(ctx, func(context.Context) { stop() }) // a service would go on
		return nil
	}))
	fmt.Println(log.Behind(ctx, "printer"))
	// Output:
	// 2 <nil>
	// alice Opened
	// alice Closed
	// context canceled
	// 0 <nil>
}
