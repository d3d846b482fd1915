package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

const (
	backlog   = 10_000
	appenders = 64
	// busyStreams is the number of streams that a backlog is spread over.
	busyStreams = 1000
)

func feed() []workload {
	return inSection("feed", workload{
		name: "a follower catches up, beside 64 callers who append", rows: backlog, size: backlog, effect: appendedBacklog,
		cast:  catchingUp,
		goals: []goal{{subject: "lockstep Follow", against: named("lockstep Append"), ratio: 3}},
	}, workload{
		name: "from an append until an idle follower has it", rows: 2_000, long: true, effect: deposited,
		cast:  waking,
		goals: []goal{{subject: "lockstep", against: named("a wait of 100 ms"), ratio: 1}},
	}, updateWithEvent("Update with an event", 1), updateWithEvent("Update with an event, 64 callers", appenders))
}

// catchUp follows the feed, with a handler that does nothing, until it has handled so many events.
func catchUp(ctx context.Context, log *eventlog.Log, events int) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	handled := 0
	err := log.Follow(ctx, "bench", func(ctx context.Context, page []eventlog.Event) error {
		unitofwork.AfterCommit(ctx, func(context.Context) {
			if handled += len(page); handled >= events {
				stop()
			}
		})
		return nil
	})
	if handled >= events {
		return expect(handled, events, nil)
	}
	return err
}

func appendedBacklog(c *call) {
	for i := range c.ids {
		c.table.enter(i%busyStreams, 1)
	}
}

// catchingUp appends a backlog one event at a time, and has a follower take it. Each contender
// is timed on one of the two. The follower is the first reader, so it also gives the positions.
func catchingUp(e *env) []contender {
	b := e.postgresBatch(nil)
	log := must(eventlog.New(b.store, nil))
	table := e.streams(b, log, 1)
	check(catchUp(e.ctx, log, len(table.ids)))
	appendAll := func(ctx context.Context, c *call) error {
		errs := make([]error, appenders)
		var callers sync.WaitGroup
		for n := range appenders {
			callers.Go(func() {
				for i := 0; i < len(c.ids) && errs[n] == nil; i++ {
					if stream := i % busyStreams; stream%appenders == n {
						_, errs[n] = log.Append(ctx, c.ids[stream], c.table.rows[stream].version.Load()+int64(i/busyStreams), sampleEvent)
					}
				}
			})
		}
		callers.Wait()
		return errors.Join(errs...)
	}
	return []contender{{"lockstep Follow", table, func(ctx context.Context, c *call) error {
		if err := c.untimed(func() error { return appendAll(ctx, c) }); err != nil {
			return err
		}
		return catchUp(ctx, log, len(c.ids))
	}}, {"lockstep Append", table, func(ctx context.Context, c *call) error {
		if err := appendAll(ctx, c); err != nil {
			return err
		}
		return c.untimed(func() error { return catchUp(ctx, log, len(c.ids)) })
	}}}
}

// waking times an append and its way to a follower, beside the wait that the goal allows.
func waking(e *env) []contender {
	b := e.postgresBatch(nil)
	log := must(eventlog.New(b.store, nil))
	table := e.streams(b, log, 1)
	check(catchUp(e.ctx, log, len(table.ids)))
	following, stop := context.WithCancel(e.ctx)
	seen, ended := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		defer close(ended)
		ended <- log.Follow(following, "bench", func(context.Context, []eventlog.Event) error {
			seen <- struct{}{}
			return nil
		})
	}()
	e.onClose(func() error {
		stop()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	const allowed = 100 * time.Millisecond
	deliver := func(ctx context.Context, c *call) error {
		if err := errOf(log.Append(ctx, c.ids[0], c.version(), sampleEvent)); err != nil {
			return err
		}
		select {
		case <-seen:
			return nil
		case err := <-ended:
			return fmt.Errorf("the follower ended: %w", err)
		}
	}
	return []contender{{"lockstep", table, func(ctx context.Context, c *call) error {
		// The append then falls anywhere between two polls.
		paused := c.untimed(func() error { time.Sleep(rand.N(allowed)); return nil })
		return errors.Join(paused, deliver(ctx, c))
	}}, {"a wait of 100 ms", table, func(ctx context.Context, c *call) error {
		time.Sleep(allowed)
		return c.untimed(func() error { return deliver(ctx, c) })
	}}}
}

func updateWithEvent(name string, callers int) workload {
	return workload{
		name: name, callers: callers, effect: deposited,
		cast: func(e *env) []contender {
			b := e.postgresBatch(nil)
			must(b.db.ExecContext(e.ctx, eventLogDDL(b)))
			log := must(eventlog.New(b.store, nil))
			// An account counts only if it has an event for each deposit.
			logged := accounts
			logged.tally = `SELECT id, lock_version, CASE WHEN balance = (SELECT count(*) FROM events WHERE stream_name = 'main.account-' || id)
				THEN balance ELSE -1 END FROM accounts`
			logged.mapping.Name = "main.account"
			update := func(s *teller, ctx context.Context, c *call) error {
				return errOf(s.repo.Update(ctx, s.id(c), func(a *account) error {
					a.Record(sampleEvent)
					return s.deposit(a)
				}))
			}
			return []contender{
				open(e, b, logged, &repository.Config{Log: log}).as("lockstep Log", update),
				open(e, b, logged, &repository.Config{Sink: log.Sink()}).as("lockstep Sink", update),
			}
		},
		goals: []goal{{subject: "lockstep Log", against: named("lockstep Sink")}},
	}
}
