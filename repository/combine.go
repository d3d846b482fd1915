package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// maxRelay bounds the calls that share a write, and maxRelayTime how long the
	// first waits for more to join.
	maxRelay     = 256
	maxRelayTime = 20 * time.Millisecond
	// combinedAttempts is how often a call shares a write before it goes alone
	// and locks the row, which other processes then cannot take from it.
	combinedAttempts = 3
)

// errGoAlone tells a call that the shared write failed, perhaps not by its fault.
var errGoAlone = errors.New("the shared write failed")

func (r *WriteRepository[T]) updateCombined(ctx context.Context, call observe.Call, keys []any, decide func(*T) error, result **T, alone try) error {
	solo := false
	return r.policy.Retry(ctx, call, func(attempt *txn.Attempt) (err error) {
		if solo = solo || attempt.Number > combinedAttempts; !solo {
			*result, err = r.runLeg(ctx, call, attempt, keys, decide)
			if solo = errors.Is(err, errGoAlone); !solo {
				if err != nil && attempt.Number == combinedAttempts {
					attempt.Claim(txn.Claim{Table: r.table, Keys: keys})
				}
				return err
			}
		}
		turn, err := r.queues.enter(ctx, call, keys[0], false)
		if err != nil {
			return err
		}
		defer turn.leave()
		return r.attempt(ctx, attempt, keys, alone)
	})
}

// runLeg decides in the caller's turn, and waits for the relay's write.
func (r *WriteRepository[T]) runLeg(ctx context.Context, call observe.Call, attempt *txn.Attempt, keys []any, decide func(*T) error) (*T, error) {
	turn, err := r.queues.enter(ctx, call, keys[0], true)
	if err != nil {
		return nil, err
	}
	rel, follows := turn.baton.(*relay[T])
	if !follows {
		rel = &relay[T]{done: make(chan struct{})}
		rel.ctx, rel.cancel = context.WithCancel(context.Background())
	}
	c, refusal := r.decideLeg(ctx, turn, rel, keys, func(a *T) error { return attempt.Final(decide(a)) })
	if refusal != nil && !follows || errors.Is(refusal, errGoAlone) {
		return nil, refusal
	}
	// A refusal waits too: it stands only if the state that it saw is committed.
	if !rel.wait(ctx) {
		if refusal != nil {
			return nil, ctx.Err()
		}
		if rel.waiting.Add(-1) == 0 {
			rel.cancel()
		}
		return nil, fmt.Errorf("%w: %w", domain.ErrOutcomeUnknown, ctx.Err())
	}
	switch {
	case refusal != nil && rel.err == nil:
		return nil, refusal
	case refusal != nil:
		return nil, errGoAlone
	case rel.err == nil:
		call.Guarded(ctx, 1)
		if err := r.advance(ctx, storage.Update, c); err != nil {
			return nil, err
		}
		for _, f := range rel.after[c] {
			f(ctx)
		}
		return c.a, nil
	case errors.Is(rel.err, errStale):
		stale := r.conflict(c.state)
		call.Guarded(ctx, 1, stale)
		return nil, stale
	case rel.runners == 1 || errors.Is(rel.err, domain.ErrOutcomeUnknown) || txn.IsConflict(rel.err):
		return nil, rel.err
	}
	return nil, errGoAlone
}

// decideLeg decides on an object of the call's own, so a failure leaves no trace.
// However that ends, the relay is passed on or written. It does not wait long for
// a decision, which may itself be waiting for one of the calls before it.
func (r *WriteRepository[T]) decideLeg(ctx context.Context, turn *turn, rel *relay[T], keys []any, decide func(*T) error) (c *change[T], err error) {
	rel.runners++
	var lapse *time.Timer
	defer func() {
		if lapse != nil && !lapse.Stop() {
			c, err = nil, errGoAlone
			return
		}
		if c != nil {
			rel.add(ctx, c)
		}
		switch {
		case len(rel.legs) == 0:
			rel.cancel()
			turn.leave()
		case rel.runners < maxRelay && time.Since(rel.began) < maxRelayTime && turn.pass(rel):
		case rel.runners == 1:
			r.finishRelay(ctx, turn, rel)
		default:
			go r.finishShared(turn, rel)
		}
	}()
	a, err := r.latest(ctx, rel, keys)
	if err != nil {
		return nil, err
	}
	if len(rel.legs) > 0 {
		lapse = time.AfterFunc(rel.patience(), func() { r.finishShared(turn, rel) })
	}
	if err := cmp.Or(r.decide(a, decide), ctx.Err()); err != nil {
		return nil, err
	}
	changes, err := r.prepare(ctx, storage.Update, []*T{a})
	if err != nil {
		return nil, err
	}
	return changes[0], nil
}

// latest returns the aggregate as a load would, had the legs so far been saved.
func (r *WriteRepository[T]) latest(ctx context.Context, rel *relay[T], keys []any) (*T, error) {
	if len(rel.legs) == 0 {
		found, err := r.table.Read(ctx, storage.Query{Keys: keys})
		if err != nil {
			return nil, err
		}
		if len(found.Rows) > 0 {
			rel.base = found.Rows[0]
		}
		return r.only(ctx, keys[0], found)
	}
	last := rel.legs[len(rel.legs)-1]
	row := slices.Clone(last.row)
	for i := range r.table.Columns {
		if r.table.Columns[i].Access != storage.Writable {
			row[i] = rel.base[i]
		}
	}
	row[storage.Version] = last.versionAfter(storage.Update)
	return r.restore(row, rootstate.Notes{Children: last.children})
}
