package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// pollEvery is how often a follower that has handled all looks for more, by one query.
	pollEvery = 55 * time.Millisecond
	// reportEvery is how often it says how far behind it is.
	reportEvery = time.Second
)

// Follow gives handle the events of all streams, as [Log.ReadAll] would, from where the consumer
// last stopped. It waits for more, and returns only when ctx ends or handle fails.
//
// handle gets up to 1,000 events at a time, in a unit of work that also moves the consumer's
// checkpoint. So what it writes there happens exactly once, and anything else at least once.
// After a conflict, or if the database went away, it is given the same events again.
//
// Any number of followers may have one name, in any processes. One of them works at a time.
func (l *Log) Follow(ctx context.Context, consumer string, handle func(context.Context, []Event) error) error {
	switch err := checkConsumer(consumer); {
	case err != nil:
		return err
	case handle == nil:
		return errors.New("the handle function is nil")
	case txn.From(ctx) != nil:
		return errors.New("a follower has units of work of its own: call Follow outside any")
	}
	f := follower{reader: reader{Log: l}, consumer: consumer, handle: handle}
	for failures := 0; ctx.Err() == nil; {
		more, err := f.advance(ctx)
		if own, ok := errors.AsType[handleError](err); ok && ctx.Err() == nil {
			return own.error
		}
		switch {
		case ctx.Err() != nil:
		case txn.IsTransient(err) || txn.IsConflict(err):
			f.started = false // a commit may have landed unseen
			failures++
			txn.Pause(ctx, failures)
		case err != nil:
			return err
		default:
			failures = 0
			f.report(ctx, more)
			if !more {
				select {
				case <-time.After(pollEvery):
				case <-ctx.Done():
				}
			}
		}
	}
	return ctx.Err()
}

type follower struct {
	reader
	consumer string
	handle   func(context.Context, []Event) error

	started  bool // it has read its checkpoint
	reported time.Time
}

// A handleError is one that handle returned while its transaction was sound.
type handleError struct{ error }

func (e handleError) Unwrap() error { return e.error }

// advance handles one page, if there is one. Monitoring hears of it unless it finds nothing to do.
func (f *follower) advance(ctx context.Context) (more bool, err error) {
	var page []Event
	if !f.started {
		err = f.resume(ctx)
	}
	if err == nil {
		page, more, err = f.next(ctx)
	}
	if err == nil && len(page) == 0 {
		return false, nil
	}
	ctx, call := f.start(ctx, "Follow")
	defer call.End(ctx, &err)
	if err != nil {
		return false, err
	}
	policy, _ := txn.Policy{}.Resolve()
	var position int64
	err = policy.Retry(ctx, call, func(attempt *txn.Attempt) error {
		return attempt.Run(ctx, f.store.Source, sql.TxOptions{}, func(ctx context.Context) (err error) {
			position, err = f.handleLocked(ctx, page)
			return err
		})
	})
	if err != nil {
		return false, err
	}
	more, f.after = more || position != page[len(page)-1].Position, position
	return more, nil
}

func (f *follower) resume(ctx context.Context) (err error) {
	if f.after, f.started, err = f.checkpoint(ctx, f.consumer, storage.NoLock); err == nil && !f.started {
		err = f.addCheckpoint(ctx, f.consumer, 0)
		f.started = err == nil
	}
	f.given, f.knowsGiven = 0, false // a failover may have lost the latest positions
	return err
}

// handleLocked handles a page unless the checkpoint has moved since, and returns where that is then.
func (f *follower) handleLocked(ctx context.Context, page []Event) (int64, error) {
	position, found, err := f.checkpoint(ctx, f.consumer, storage.Exclusive)
	if err == nil && !found { // it was removed, to start again
		return 0, f.addCheckpoint(ctx, f.consumer, 0)
	}
	if err != nil || position != f.after {
		return position, err
	}
	// Whether the savepoint can be rolled back tells handle's own failure from the database's.
	err = f.store.Run(ctx, sql.TxOptions{}, func(ctx context.Context) error { return f.handle(ctx, slices.Clone(page)) })
	switch {
	case err == nil:
	case txn.From(ctx).Err() == nil:
		return 0, handleError{err}
	default:
		return 0, fmt.Errorf("%w: %w", storage.ErrUnavailable, err)
	}
	last := page[len(page)-1].Position
	moved, err := f.move(ctx, f.consumer, position, last)
	if err == nil && !moved {
		err = fmt.Errorf("the checkpoint of %.200q was changed by its own handler", f.consumer)
	}
	return last, err
}

func (f *follower) report(ctx context.Context, isBehind bool) {
	if f.hooks.Behind == nil || time.Since(f.reported) < reportEvery {
		return
	}
	var events int64
	var err error
	if isBehind {
		events, err = f.store.Count(ctx, f.feed, beyond(f.after))
	}
	if f.reported = time.Now(); err == nil {
		f.hooks.Behind(ctx, f.operation("Follow"), f.consumer, events)
	}
}
