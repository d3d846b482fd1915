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
// raises each version, so that anyone who holds the old state gets a conflict.
func (r *WriteRepository[T]) ForceUpsert(ctx context.Context, as []*T) error {
	return r.batch(ctx, "ForceUpsert", storage.Upsert, as)
}

// ForceDelete deletes the aggregates with these ids and their children, whatever
// version is stored, all or none. It returns how many there were.
func (r *WriteRepository[T]) ForceDelete(ctx context.Context, ids []domain.ID[T]) (deleted int, err error) {
	ctx, call := r.start(ctx, "ForceDelete", len(ids))
	defer call.End(ctx, &err)
	keys, err := r.keysOf(ids)
	if err != nil {
		return 0, err
	}
	err = r.store.Atomic(ctx, func(ctx context.Context) error {
		blind := len(r.schema.Children) == 0
		found, err := r.store.Read(ctx, r.schema, storage.Query{Keys: inOrder(keys), Lock: storage.Exclusive, VersionsOnly: blind})
		if err != nil {
			return err
		}
		var drafts []*mapper.Draft
		byKey := r.schema.ByKey(found)
		for _, key := range inOrder(keys) {
			if stored := byKey[key]; stored != nil {
				if _, err := r.stateFor(stored); err != nil {
					return r.describe("delete", key.String(), err)
				}
				drafts = append(drafts, &mapper.Draft{Base: stored, Blind: blind})
			}
		}
		if deleted = len(drafts); deleted == 0 {
			return nil
		}
		result, err := r.store.Apply(ctx, r.mapper.Plan(storage.Delete, drafts))
		if err == nil && len(result.Stale) > 0 { // a trigger or a row policy kept the row
			state, _ := r.stateFor(drafts[result.Stale[0]].Base)
			return r.conflict(&state)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return deleted, nil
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
		drafts[i] = &mapper.Draft{Base: roots.Stored[i], Blind: true}
		if err := r.mapper.Encode(c.record, drafts[i]); err != nil {
			return roots, r.describe("write", c.state.ID(), err)
		}
		drafts[i].Next.Row, drafts[i].Blind = slices.Clone(roots.Stored[i].Row), false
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
