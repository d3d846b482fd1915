package repository

import (
	"context"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/repository/storage"
)

// Save inserts a new aggregate at version 1, or updates a stored one and raises
// its version by 1. An update writes only the columns and children that were changed.
//
// If the stored aggregate is no longer the one that a was loaded from, or a new
// aggregate's id is taken, it writes nothing and returns a *domain.OptimisticLockError.
// Any other unique key gives a *domain.DuplicateError. After a save, a is what a
// load would give.
func (r *WriteRepository[T]) Save(ctx context.Context, a *T) (err error) {
	ctx, call := r.start(ctx, "Save", 1)
	defer call.End(ctx, &err)
	if a != nil && !r.isStored(a) {
		return r.writeOne(ctx, call, writing{op: storage.Insert}, a)
	}
	return r.writeOne(ctx, call, writing{op: storage.Update}, a)
}

// Delete removes the aggregate and its children, with the same guard as
// [WriteRepository.Save]. Saving it afterwards is a conflict, not an insert.
// With Mapping.SoftDelete it only sets that time, and raises the version.
func (r *WriteRepository[T]) Delete(ctx context.Context, a *T) (err error) {
	ctx, call := r.start(ctx, "Delete", 1)
	defer call.End(ctx, &err)
	return r.writeOne(ctx, call, writing{op: storage.Delete}, a)
}

// BatchInsert inserts all the new aggregates or none. A *domain.BatchError names
// those whose ids are taken. Like every batch, it refuses the same id twice.
func (r *WriteRepository[T]) BatchInsert(ctx context.Context, as []*T) error {
	return r.batch(ctx, "BatchInsert", storage.Insert, as)
}

// BatchUpdate updates all the aggregates or none. A *domain.BatchError names
// every stale one. Rows are locked in id order, so batches do not deadlock.
func (r *WriteRepository[T]) BatchUpdate(ctx context.Context, as []*T) error {
	return r.batch(ctx, "BatchUpdate", storage.Update, as)
}

// BatchDelete deletes all the aggregates or none. A *domain.BatchError names
// every stale one.
func (r *WriteRepository[T]) BatchDelete(ctx context.Context, as []*T) error {
	return r.batch(ctx, "BatchDelete", storage.Delete, as)
}

// BatchUpdateSkipConflicts updates the aggregates that are fresh, and returns the
// stale ones as they were, in the order given. On an error it writes nothing.
func (r *WriteRepository[T]) BatchUpdateSkipConflicts(ctx context.Context, as []*T) (skipped []*T, err error) {
	ctx, call := r.start(ctx, "BatchUpdateSkipConflicts", len(as))
	defer call.End(ctx, &err)
	stale, err := r.write(ctx, call, writing{op: storage.Update, partial: true}, as)
	for _, c := range stale {
		skipped = append(skipped, c.a)
	}
	return skipped, err
}

func (r *WriteRepository[T]) batch(ctx context.Context, name string, op storage.Op, as []*T) (err error) {
	ctx, call := r.start(ctx, name, len(as))
	defer call.End(ctx, &err)
	return r.writeAll(ctx, call, op, as)
}

func (r *WriteRepository[T]) writeOne(ctx context.Context, call observe.Call, w writing, a *T) error {
	stale, err := r.write(ctx, call, w, []*T{a})
	if len(stale) > 0 {
		return r.conflict(&stale[0].identity)
	}
	return err
}

func (r *WriteRepository[T]) writeAll(ctx context.Context, call observe.Call, op storage.Op, as []*T) error {
	stale, err := r.write(ctx, call, writing{op: op}, as)
	if len(stale) > 0 {
		return &domain.BatchError{Conflicts: r.conflicts(stale)}
	}
	return err
}
