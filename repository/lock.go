package repository

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

var errNoUnit = errors.New("a lock lasts until its transaction ends, and the context has none: call this inside a unit of work")

// FindByIDForUpdate is [WriteRepository.FindByID] that also locks the row until
// the unit of work ends, waiting for whoever has it now. Outside one it is an error.
func (r *WriteRepository[T]) FindByIDForUpdate(ctx context.Context, id domain.ID[T]) (_ *T, err error) {
	ctx, call := r.start(ctx, "FindByIDForUpdate", 1)
	defer call.End(ctx, &err)
	if err := r.beginWrite(ctx); err != nil {
		return nil, err
	}
	return r.findLocked(ctx, id, storage.Exclusive)
}

// FindByIDForUpdateNoWait is [WriteRepository.FindByIDForUpdate] that returns
// domain.ErrLocked at once instead of waiting. The unit of work stays usable.
func (r *WriteRepository[T]) FindByIDForUpdateNoWait(ctx context.Context, id domain.ID[T]) (_ *T, err error) {
	ctx, call := r.start(ctx, "FindByIDForUpdateNoWait", 1)
	defer call.End(ctx, &err)
	return r.findLocked(ctx, id, storage.ExclusiveOrSkip)
}

func (r *WriteRepository[T]) findLocked(ctx context.Context, id domain.ID[T], lock storage.Lock) (*T, error) {
	if txn.From(ctx) == nil {
		return nil, errNoUnit
	}
	key, err := r.keyOf(ctx, id)
	if err != nil {
		return nil, err
	}
	a, err := r.find(ctx, key, lock)
	if lock != storage.ExclusiveOrSkip || !errors.Is(err, domain.ErrNotFound) {
		return a, err
	}
	if _, err := r.find(ctx, key, storage.NoLock); err != nil {
		return nil, err
	}
	return nil, r.describe("lock", string(id), domain.ErrLocked)
}

// Claim locks and returns aggregates that the query finds, until the unit of work ends. It passes
// over those that are locked, so that several workers can share what is due. Outside a unit of
// work it is an error. On SQLite, which has one lock for all, it waits for that.
func (r *WriteRepository[T]) Claim(ctx context.Context, query Query) (_ []*T, err error) {
	ctx, call := r.start(ctx, "Claim", 0)
	defer call.End(ctx, &err)
	if txn.From(ctx) == nil {
		return nil, errNoUnit
	}
	if err := r.beginWrite(ctx); err != nil {
		return nil, err
	}
	q, err := r.pageQuery(ctx, query)
	if err != nil {
		return nil, err
	}
	q.Lock = storage.ExclusiveOrSkip
	return r.findWhere(ctx, q)
}

// Verify keeps an aggregate that was only read as it is until the unit of
// work ends, for a decision that rests on it but changes another. If it has
// already changed, the result is a *domain.OptimisticLockError. Outside a unit of
// work it is an error.
func (r *WriteRepository[T]) Verify(ctx context.Context, a *T) (err error) {
	ctx, call := r.start(ctx, "Verify", 1)
	defer call.End(ctx, &err)
	if txn.From(ctx) == nil {
		return errNoUnit
	}
	who, err := r.identifyOne(ctx, "verify", a)
	if err != nil {
		return err
	}
	if !who.root.IsStored() {
		return r.describe("verify", who.root.ID(), errNeverSaved)
	}
	stored, err := r.load(ctx, who.key, storage.Shared)
	if err != nil && !errors.Is(err, domain.ErrNotFound) {
		return err
	}
	if stored != nil && r.isCurrent(who, stored) {
		call.Guarded(ctx, 1)
		return nil
	}
	stale := r.conflict(who)
	if stored != nil {
		now, err := r.stateFor(stored)
		if err != nil {
			return r.describe("verify", who.root.ID(), err)
		}
		stale.Actual = now.Version()
	}
	call.Guarded(ctx, 1, stale)
	return stale
}
