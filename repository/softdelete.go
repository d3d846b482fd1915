package repository

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// isSoft reports whether op is a delete that leaves the row.
func (r *WriteRepository[T]) isSoft(op storage.Op) bool {
	return op == storage.Delete && r.schema.Deleted > 0
}

// markDeleted sets the Next of a soft delete. Like any delete, it saves no change.
func (r *WriteRepository[T]) markDeleted(c *change[T]) {
	c.Next = &storage.Snapshot{Row: slices.Clone(c.Base.Row), Children: c.Base.Children}
	c.Next.Row[r.schema.Version] = c.root.Version() + 1
	if !r.schema.IsDeleted(c.Base) {
		c.Next.Row[r.schema.Deleted] = time.Now().UTC().Truncate(time.Microsecond)
	}
}

// Restore is [WriteRepository.Update] for an aggregate that is soft-deleted, which it
// brings back. Unless it is nil, decide sees it as deleted, and may change it or refuse.
// On one that is not deleted, it is a plain update.
func (r *WriteRepository[T]) Restore(ctx context.Context, id domain.ID[T], decide func(*T) error) (a *T, err error) {
	ctx, call := r.start(ctx, "Restore", 1)
	defer call.End(ctx, &err)
	if r.schema.Deleted == 0 {
		return nil, fmt.Errorf("a deleted %s is gone, and cannot be restored: set Mapping.SoftDelete", r.name)
	}
	if decide == nil {
		decide = func(*T) error { return nil }
	}
	key, err := r.keyOf(ctx, id)
	if err != nil {
		return nil, err
	}
	err = r.retryInTurn(ctx, call, update{keys: []storage.Key{key}, try: func(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) error {
		stored, err := r.load(ctx, key, lock)
		if err != nil {
			return err
		}
		if a, err = r.build(stored); err != nil {
			return err
		}
		if err := r.decide(a, decide); err != nil {
			return final(ctx, attempt, err)
		}
		return r.writeOne(ctx, call, writing{op: storage.Update, restores: true}, a)
	}})
	if err != nil {
		return nil, err
	}
	return a, nil
}
