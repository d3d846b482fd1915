package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/tenancy"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/internal/hotkey"
	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
)

// combinedAttempts is how often a call shares a write before it goes alone and locks
// the row, which other processes then cannot take from it.
const combinedAttempts = 3

// A decision is what one of the calls that share a write wants stored.
type decision[T any] struct {
	*change[T]
	ctx context.Context
	// afterCommit holds what the sink left for after its events.
	afterCommit []func(context.Context)
}

var errGroupStale = fmt.Errorf("%w: the shared write was stale", domain.ErrConflict)

func (r *WriteRepository[T]) updateCombined(ctx context.Context, call observe.Call, u update, decide func(*T) error, result **T) error {
	alone := false
	return r.policy.Retry(ctx, call, func(attempt *txn.Attempt) (err error) {
		if alone = alone || attempt.Number > combinedAttempts; !alone {
			*result, err = r.tryCombined(ctx, call, attempt, u.keys[0], decide)
			if alone = errors.Is(err, hotkey.ErrGoAlone); !alone {
				if err != nil && attempt.Number == combinedAttempts {
					attempt.Claim(r.schema.Name, u.keys)
				}
				return err
			}
		}
		return r.inTurn(ctx, call, u.keys[0], func() error { return r.tryAlone(ctx, attempt, u) })
	})
}

// tryCombined decides on an object of the call's own, so a failure leaves no trace.
func (r *WriteRepository[T]) tryCombined(ctx context.Context, call observe.Call, attempt *txn.Attempt, key storage.Key, decide func(*T) error) (*T, error) {
	d := &decision[T]{ctx: ctx}
	err := r.queues.Combine(ctx, queueKey(ctx, key), hotkey.Call[*decision[T]]{
		Load: func(ctx context.Context) (*storage.Snapshot, error) { return r.load(ctx, key, storage.NoLock) },
		Decide: func(latest *storage.Snapshot) (*storage.Snapshot, *decision[T], error) {
			a, err := r.buildLive(latest)
			if err != nil {
				return nil, nil, err
			}
			if err := r.decide(a, decide); err != nil {
				return nil, nil, final(ctx, attempt, err)
			}
			changes, err := r.prepare(ctx, writing{op: storage.Update}, []*T{a})
			if err != nil {
				return nil, nil, err
			}
			if d.change = changes[0]; d.AwaitsKeys() { // the next call could not load such a state
				return nil, nil, hotkey.ErrGoAlone
			}
			return d.Next, d, nil
		},
		Write:  r.writeCombined,
		Waited: r.reportWait(ctx, call, key),
	})
	if errors.Is(err, errGroupStale) {
		stale := r.conflict(&d.identity)
		call.Guarded(ctx, 1, stale)
		return nil, stale
	}
	if err != nil {
		return nil, err
	}
	call.Guarded(ctx, 1)
	if err := r.advance(ctx, storage.Update, d.change); err != nil {
		return nil, err
	}
	for _, f := range d.afterCommit {
		f(ctx)
	}
	return d.a, nil
}

// writeCombined writes the last state over the one that was loaded, and gives each
// decision what was stored for it.
func (r *WriteRepository[T]) writeCombined(ctx context.Context, loaded, last *storage.Snapshot, decisions []*decision[T], shared bool) error {
	ctx = tenancy.With(ctx, tenancy.From(decisions[0].ctx))
	withEvents := slices.ContainsFunc(decisions, func(d *decision[T]) bool { return hasEvents(d.change) })
	apply := func(ctx context.Context) error {
		// A call that was left behind may still be reading the last state.
		plan := r.mapper.Plan(storage.Update, []*mapper.Draft{{Base: loaded, Next: last.Clone()}})
		if r.log != nil && withEvents {
			var events []Event
			for _, d := range decisions {
				events = r.appendEvents(events, storage.Update, d.change, d.Next)
			}
			if err := r.addToLog(plan, [][]Event{events}); err != nil {
				return err
			}
		}
		result, err := r.applyPlan(ctx, plan)
		if err != nil {
			return err
		}
		if len(result.Stale) > 0 {
			return errGroupStale
		}
		for _, d := range decisions {
			d.stored = r.asStored(d.Next, last, result.Stored[0])
		}
		return nil
	}
	if !withEvents || r.sink == nil {
		return apply(ctx)
	}
	return r.store.Atomic(ctx, func(ctx context.Context) error {
		if err := apply(ctx); err != nil {
			return err
		}
		return r.emitCombined(ctx, decisions, shared)
	})
}

// asStored returns what the database made, or would have made, of a state on the way
// to the last. That is known for the values that did not change after it.
func (r *WriteRepository[T]) asStored(state, last, stored *storage.Snapshot) *storage.Snapshot {
	version := r.schema.Version
	if state.Row[version] == last.Row[version] {
		return stored
	}
	row := slices.Clone(state.Row)
	for i := range row {
		if i > version && r.schema.Columns[i].Access == storage.Writable && storage.Equal(row[i], last.Row[i]) {
			row[i] = stored.Row[i]
		}
	}
	return &storage.Snapshot{Row: row, Children: state.Children}
}

// emitCombined gives the sink each call's events with that caller's context values.
func (r *WriteRepository[T]) emitCombined(ctx context.Context, decisions []*decision[T], shared bool) (err error) {
	defer func() {
		if shared && recover() != nil {
			err = hotkey.ErrGoAlone // so that it panics again, on its own caller's goroutine
		}
	}()
	scope := txn.From(ctx)
	for _, d := range decisions {
		if shared {
			ctx = txn.With(context.WithoutCancel(d.ctx), scope)
		}
		if err := r.emit(ctx, []Sink{r.sink}, storage.Update, []*change[T]{d.change}); err != nil {
			return err
		}
		d.afterCommit = scope.TakeAfterCommit()
	}
	return nil
}
