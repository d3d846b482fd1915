package repository

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
)

// ForceUpsert inserts the aggregates or overwrites them, whatever version is
// stored, all or none. It is for imports, where the last write may win. It still
// raises each version, so that anyone who holds the old state gets a conflict. It brings
// back one that is soft-deleted.
func (r *WriteRepository[T]) ForceUpsert(ctx context.Context, as []*T) error {
	return r.batch(ctx, "ForceUpsert", storage.Upsert, as)
}

// ForceDelete deletes the aggregates with these ids and their children, whatever
// version is stored, all or none. It returns how many there were. It removes the rows
// even with Mapping.SoftDelete, those that are soft-deleted included.
func (r *WriteRepository[T]) ForceDelete(ctx context.Context, ids []domain.ID[T]) (deleted int, err error) {
	ctx, call := r.start(ctx, "ForceDelete", len(ids))
	defer call.End(ctx, &err)
	keys, err := r.keysOf(ctx, ids, atMostOne)
	if err != nil {
		return 0, err
	}
	err = r.store.Atomic(ctx, func(ctx context.Context) error {
		blind := len(r.schema.Children) == 0 && r.schema.Deleted == 0
		found, err := r.store.Read(ctx, r.schema, storage.Query{Keys: inOrder(keys), Lock: storage.Exclusive, VersionsOnly: blind})
		if err != nil {
			return err
		}
		var drafts []*mapper.Draft
		byKey := r.schema.ByKey(found)
		for _, key := range inOrder(keys) {
			if stored := byKey[key]; stored != nil {
				if _, err := r.stateFor(stored); err != nil {
					return r.describe("delete", r.idOf(key), err)
				}
				drafts = append(drafts, &mapper.Draft{Base: stored, Blind: blind})
			}
		}
		if deleted = len(drafts); deleted == 0 {
			return nil
		}
		result, err := r.store.Apply(ctx, r.mapper.Plan(storage.Delete, drafts))
		if err == nil && len(result.Stale) > 0 { // a trigger or a row policy kept the row
			kept := drafts[result.Stale[0]].Base
			state, _ := r.stateFor(kept)
			return r.conflict(&identity{root: &state, key: r.schema.Key(kept)})
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return deleted, nil
}

func (r *WriteRepository[T]) upsertsChildren(op storage.Op) bool {
	return op == storage.Upsert && len(r.schema.Children) > 0
}

// upsertWithChildren writes the roots first. That locks them, and shows which children
// they have. It needs a transaction.
func (r *WriteRepository[T]) upsertWithChildren(ctx context.Context, changes []*change[T]) (storage.Result, error) {
	plan := r.mapper.Plan(storage.Upsert, draftsOf(changes))
	plan.Steps = plan.Steps[:1]
	roots, err := r.store.Apply(ctx, plan)
	if err != nil {
		return roots, err
	}
	drafts := make([]*mapper.Draft, len(changes))
	for i, c := range changes {
		c.Base = roots.Stored[i]
		if err := r.mapper.Encode(c.record, &c.Draft); err != nil {
			return roots, r.describe("write", c.root.ID(), err)
		}
		c.Next.Row = slices.Clone(c.Base.Row)
		drafts[i] = &mapper.Draft{Base: c.Base, Next: c.Next}
	}
	if plan = r.mapper.Plan(storage.Update, drafts); len(plan.Steps) == 1 {
		return roots, nil
	}
	result, err := r.store.Apply(ctx, plan)
	if err == nil && len(result.Stale) > 0 {
		err = fmt.Errorf("%w: children were changed without their root", domain.ErrConflict)
	}
	return result, err
}
