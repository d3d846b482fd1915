package repository

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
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
	slices.SortFunc(keys, storage.Compare)
	keys = slices.Compact(keys)
	err = txn.Atomic(ctx, r.store, func(ctx context.Context) error {
		at, err := r.table.LockVersions(ctx, keys)
		if err != nil {
			return err
		}
		var changes []*change[T]
		for _, key := range keys {
			id := storage.Text(key)
			text, exists := at[id]
			if !exists {
				continue
			}
			version, err := r.versionIn(storage.Row{key, text})
			if err != nil {
				return r.describe("delete", id, err)
			}
			c := &change[T]{state: new(rootstate.Stored(id, version, rootstate.Notes{}))}
			if err := r.encodeChange(storage.Delete, c); err != nil {
				return err
			}
			changes = append(changes, c)
		}
		if err := r.apply(ctx, storage.Write{Op: storage.Delete, Locked: true}, changes, nil); err != nil {
			return err
		}
		if i := slices.IndexFunc(changes, (*change[T]).isStale); i >= 0 {
			return changes[i].conflict // a trigger or a row policy kept the row
		}
		deleted = len(changes)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return deleted, nil
}
