// Events shows an account kept as a stream of events. The stream is at version 5
// and holds 1,000 when two withdrawals of 800 race. One appends; the other reloads,
// sees 200 and is refused. A follower of the feed then prints the statement.
//
//	go run ./examples/events
//
// It runs in memory. On a database, apply migrations.EventLog and change the store.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

const stream = "account-alice"

var errInsufficientFunds = errors.New("insufficient funds")

// A movement is the payload of each event. A withdrawal's amount is negative.
type movement struct {
	Amount int64 `json:"amount"`
}

type account struct{ balance, version int64 }

func load(ctx context.Context, events *eventlog.Log) (account, error) {
	var a account
	for event, err := range events.Read(ctx, stream, 0) {
		if err != nil {
			return a, err
		}
		var m movement
		if err := json.Unmarshal(event.Payload, &m); err != nil {
			return a, err
		}
		a = account{a.balance + m.Amount, event.Version}
	}
	return a, nil
}

// withdraw appends only if the stream is still at the version that it decided on.
func withdraw(ctx context.Context, events *eventlog.Log, a account, amount int64) error {
	if amount > a.balance {
		return errInsufficientFunds
	}
	event, err := eventlog.NewEvent("Withdrawn", movement{-amount})
	if err != nil {
		return err
	}
	_, err = events.Append(ctx, stream, a.version, event)
	return err
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	store := inmemory.New()
	uow := unitofwork.New(store, nil)
	events, err := eventlog.New(store, nil)
	if err != nil {
		return err
	}
	deposit, err := eventlog.NewEvent("Deposited", movement{200})
	if err != nil {
		return err
	}
	if _, err := events.Append(ctx, stream, 0, slices.Repeat([]eventlog.Event{deposit}, 5)...); err != nil {
		return err
	}

	var loaded sync.WaitGroup
	loaded.Add(2)
	stories := make(chan string)
	for range 2 {
		go func() {
			// To be sure of a collision, neither goes on until both have loaded.
			meet := sync.OnceFunc(func() { loaded.Done(); loaded.Wait() })
			story := "A request"
			err := uow.RunWithRetry(ctx, func(ctx context.Context) error {
				a, err := load(ctx, events)
				meet()
				if err != nil {
					return err
				}
				story += fmt.Sprintf(" sees %d at version %d,", a.balance, a.version)
				return withdraw(ctx, events, a, 800)
			})
			if err != nil {
				stories <- story + " and is refused: " + err.Error()
			} else {
				stories <- story + " and withdraws 800"
			}
		}()
	}
	fmt.Println(<-stories)
	fmt.Println(<-stories)

	a, err := load(ctx, events)
	if err != nil {
		return err
	}
	fmt.Printf("The stream holds %d at version %d\n", a.balance, a.version)
	return printStatement(ctx, events)
}

// printStatement follows the feed until it has handled one page. A service would go on.
func printStatement(ctx context.Context, events *eventlog.Log) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err := events.Follow(ctx, "statement", func(ctx context.Context, page []eventlog.Event) error {
		statement := "The feed has"
		for _, event := range page {
			var m movement
			if err := json.Unmarshal(event.Payload, &m); err != nil {
				return err
			}
			statement += fmt.Sprintf(" %+d", m.Amount)
		}
		unitofwork.AfterCommit(ctx, func(context.Context) {
			fmt.Println(statement)
			stop()
		})
		return nil
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
