package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// pollEvery is how often a follower that has handled all looks for more, by one query.
	pollEvery = 55 * time.Millisecond
	// checkEvery is how often it looks at its checkpoint, which an operator or a failover may
	// have set back, and how often it says how far behind it is.
	checkEvery = time.Second
)

// Follow gives handle the events of all streams, as [Log.ReadAll] would, from where the consumer
// last stopped. It waits for more, also while the database is away, and returns when ctx ends,
// handle fails, or the database refuses it.
//
// handle gets up to 1,000 events at a time, in a unit of work that also moves the consumer's
// checkpoint. So what it writes there happens exactly once, and anything else at least once.
// It is given the same events again if its transaction was lost, and after a conflict, which
// counts as its failure only the tenth time in a row.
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
	f := &follower{reader: reader{Log: l}, consumer: consumer, handle: handle}
	if l.hooks.Behind != nil {
		var reporter sync.WaitGroup
		defer reporter.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		reporter.Go(func() { f.report(ctx) })
	}
	return f.run(ctx)
}

type follower struct {
	reader
	consumer string
	handle   func(context.Context, []Event) error

	checked time.Time   // when it last looked at its checkpoint
	idle    atomic.Bool // its last look at the feed found nothing
}

// A handleError is one that handle returned while its transaction was sound.
type handleError struct{ error }

func (e handleError) Unwrap() error { return e.error }

func (f *follower) run(ctx context.Context) error {
	for failures := 0; ; {
		wait, err := f.advance(ctx)
		switch own, isOwn := errors.AsType[handleError](err); {
		case ctx.Err() != nil:
			return ctx.Err()
		case isOwn:
			return own.error
		case txn.IsTransient(err) || txn.IsConflict(err):
			f.reader, f.checked = reader{Log: f.Log}, time.Time{} // a commit may have landed unseen, or been lost
			failures++
			txn.Pause(ctx, failures)
		case err != nil:
			return err
		default:
			failures = 0
			sleep(ctx, wait)
		}
	}
}

// sleep reports whether ctx has lasted.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// advance handles one page, if there is one, and returns how long to wait for the next.
// Monitoring hears of it unless it finds nothing to do.
func (f *follower) advance(ctx context.Context) (wait time.Duration, err error) {
	var page []Event
	var more bool
	if err = f.resume(ctx); err == nil {
		page, more, err = f.next(ctx)
	}
	if f.idle.Store(err == nil && len(page) == 0); f.idle.Load() {
		return pollEvery, nil
	}
	ctx, call := f.start(ctx, "Follow")
	defer call.End(ctx, &err)
	if err != nil {
		return 0, err
	}
	var position int64
	var locked bool
	err = retries.Retry(ctx, call, func(attempt *txn.Attempt) error {
		return attempt.Run(ctx, f.store.Source, sql.TxOptions{}, func(ctx context.Context) (err error) {
			if position, locked, err = f.checkpoint(ctx, f.consumer, storage.ExclusiveOrSkip); !locked || position != f.after {
				return err
			}
			position = page[len(page)-1].Position
			return f.handleLocked(ctx, page)
		})
	})
	switch {
	case err != nil:
		return 0, err
	case !locked: // another follower is at work, or the checkpoint was removed
		return checkEvery, nil
	}
	if f.after = position; more || position != page[len(page)-1].Position {
		return 0, nil
	}
	return pollEvery, nil
}

// resume goes to the checkpoint if it is time to look at that, and makes it if there is none.
func (f *follower) resume(ctx context.Context) error {
	if time.Since(f.checked) < checkEvery {
		return nil
	}
	position, found, err := f.checkpoint(ctx, f.consumer, storage.NoLock)
	if err == nil && !found {
		err = f.addCheckpoint(ctx, f.consumer, 0)
	}
	if err == nil {
		f.after, f.checked = position, time.Now()
	}
	return err
}

// handleLocked handles the page that follows the checkpoint, and moves that on.
func (f *follower) handleLocked(ctx context.Context, page []Event) error {
	// Whether the savepoint can be rolled back tells handle's own failure from the database's.
	err := f.store.Run(ctx, sql.TxOptions{}, func(ctx context.Context) error { return f.handle(ctx, slices.Clone(page)) })
	switch {
	case err == nil:
	case txn.From(ctx).Err() == nil:
		return handleError{err}
	default:
		return fmt.Errorf("%w: %w", storage.ErrUnavailable, err)
	}
	moved, err := f.move(ctx, f.consumer, f.after, page[len(page)-1].Position)
	if err == nil && !moved {
		err = fmt.Errorf("the checkpoint of %.200q was changed by its own handler: leave that to Follow", f.consumer)
	}
	return err
}

// report runs beside the follower, so that it goes on while handle is stuck. Counting takes
// time for each event, so it spends at most a twentieth of its own on that.
func (f *follower) report(ctx context.Context) {
	for wait := checkEvery; sleep(ctx, wait); {
		var events int64
		var err error
		began := time.Now()
		if !f.idle.Load() {
			events, err = f.behind(ctx, f.consumer)
		}
		if wait = max(checkEvery, 20*time.Since(began)); err == nil {
			f.hooks.Behind(ctx, f.operation("Follow"), f.consumer, events)
		}
	}
}
