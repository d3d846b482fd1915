package repository

import (
	"context"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// An update is a call that may load and decide again.
type update struct {
	keys []storage.Key // in order
	// try is one round of load, decide and save. Its attempt may be nil.
	try func(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) error
}

// final returns an error that neither the call nor anything around it retries.
func final(ctx context.Context, attempt *txn.Attempt, err error) error {
	return attempt.Final(txn.Around(ctx).Final(err))
}

func (r *WriteRepository[T]) retry(ctx context.Context, call observe.Call, u update) error {
	scope := txn.From(ctx)
	if scope != nil && !scope.IsJoined() {
		return u.try(ctx, nil, storage.NoLock)
	}
	return r.policy.Retry(ctx, call, func(attempt *txn.Attempt) error {
		if scope == nil {
			return r.tryAlone(ctx, attempt, u)
		}
		lock := storage.Exclusive
		if attempt.Number == 1 {
			lock = storage.NoLock
		}
		err := u.try(ctx, attempt, lock)
		if scope.Err() != nil { // as after a deadlock
			return attempt.Final(err)
		}
		return err
	})
}

// tryAlone makes a try outside any unit of work.
func (r *WriteRepository[T]) tryAlone(ctx context.Context, attempt *txn.Attempt, u update) error {
	err := attempt.RunAlone(ctx, r.store, func(ctx context.Context) error { return u.try(ctx, attempt, storage.NoLock) })
	if err != nil {
		attempt.Claim(r.schema.Name, u.keys)
	}
	return err
}

// inTurn runs work at the head of the key's queue.
func (r *WriteRepository[T]) inTurn(ctx context.Context, call observe.Call, key storage.Key, work func() error) error {
	turn, err := r.queues.Enter(ctx, queueKey(ctx, key), r.reportWait(ctx, call, key))
	if err != nil {
		return err
	}
	defer turn.Leave()
	return work()
}

// retryInTurn is retry for one aggregate, on which calls outside a unit of work take turns.
func (r *WriteRepository[T]) retryInTurn(ctx context.Context, call observe.Call, u update) error {
	if txn.From(ctx) != nil {
		return r.retry(ctx, call, u)
	}
	return r.inTurn(ctx, call, u.keys[0], func() error { return r.retry(ctx, call, u) })
}

func (r *WriteRepository[T]) reportWait(ctx context.Context, call observe.Call, key storage.Key) func(time.Time) {
	if r.hooks.Queued == nil {
		return func(time.Time) {}
	}
	return func(since time.Time) { call.Queued(ctx, r.idOf(key), since) }
}
