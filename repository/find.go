package repository

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/repository/storage"
)

// FindByID returns the aggregate, or an error that matches domain.ErrNotFound.
// Each call returns an object of its own.
func (r *WriteRepository[T]) FindByID(ctx context.Context, id domain.ID[T]) (_ *T, err error) {
	ctx, call := r.start(ctx, "FindByID", 1)
	defer call.End(ctx, &err)
	key, err := r.keyOf(id)
	if err != nil {
		return nil, err
	}
	return r.find(ctx, key, storage.NoLock)
}

// FindByIDs returns the aggregates in the order asked, each once. Those that do
// not exist are left out.
func (r *WriteRepository[T]) FindByIDs(ctx context.Context, ids []domain.ID[T]) (_ []*T, err error) {
	ctx, call := r.start(ctx, "FindByIDs", len(ids))
	defer call.End(ctx, &err)
	keys, err := r.keysOf(ids)
	if err != nil {
		return nil, err
	}
	found, err := r.findAll(ctx, keys, storage.NoLock)
	return slices.DeleteFunc(found, func(a *T) bool { return a == nil }), err
}

// keyOf returns the key that a find looks for.
func (r *WriteRepository[T]) keyOf(id domain.ID[T]) (storage.Key, error) {
	key, err := r.key.keyOf(string(id))
	if err != nil {
		return "", fmt.Errorf("%w: no id of the mapping's Key kind reads like that", r.notFound(string(id)))
	}
	return key, nil
}

// keysOf returns the keys of those ids that can exist.
func (r *WriteRepository[T]) keysOf(ids []domain.ID[T]) ([]storage.Key, error) {
	if err := checkSize(len(ids)); err != nil {
		return nil, err
	}
	keys := make([]storage.Key, 0, len(ids))
	for _, id := range ids {
		if key, err := r.key.keyOf(string(id)); err == nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// inOrder returns each key once, in the order in which rows are locked.
func inOrder(keys []storage.Key) []storage.Key {
	sorted := append([]storage.Key{}, keys...)
	slices.Sort(sorted)
	return slices.Compact(sorted)
}

func (r *WriteRepository[T]) notFound(id string) error {
	return fmt.Errorf("%s %.200q: %w", r.name, id, domain.ErrNotFound)
}

func (r *WriteRepository[T]) find(ctx context.Context, key storage.Key, lock storage.Lock) (*T, error) {
	stored, err := r.load(ctx, key, lock)
	if err != nil {
		return nil, err
	}
	return r.restore(stored)
}

// load returns the stored state of the aggregate with a key.
func (r *WriteRepository[T]) load(ctx context.Context, key storage.Key, lock storage.Lock) (*storage.Snapshot, error) {
	found, err := r.store.Read(ctx, r.schema, storage.Query{Keys: []storage.Key{key}, Lock: lock})
	if err != nil {
		return nil, err
	}
	for _, stored := range found {
		// A collation may take another spelling for the same id.
		if r.key != TextKey || r.schema.Key(stored) == key {
			return stored, nil
		}
	}
	return nil, r.notFound(key.String())
}

// findAll returns the aggregate of each key, and nil for one that is missing or
// repeats an earlier one.
func (r *WriteRepository[T]) findAll(ctx context.Context, keys []storage.Key, lock storage.Lock) ([]*T, error) {
	stored, err := r.store.Read(ctx, r.schema, storage.Query{Keys: inOrder(keys), Lock: lock})
	if err != nil {
		return nil, err
	}
	byKey := make(map[storage.Key]*T, len(stored))
	for _, s := range stored {
		if byKey[r.schema.Key(s)], err = r.restore(s); err != nil {
			return nil, err
		}
	}
	found := make([]*T, len(keys))
	for i, key := range keys {
		found[i] = byKey[key]
		delete(byKey, key)
	}
	return found, nil
}

func (r *WriteRepository[T]) findWhere(ctx context.Context, q storage.Query) ([]*T, error) {
	stored, err := r.store.Read(ctx, r.schema, q)
	if err != nil {
		return nil, err
	}
	found := make([]*T, len(stored))
	for i, s := range stored {
		if found[i], err = r.restore(s); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// restore builds an aggregate that remembers the snapshot.
func (r *WriteRepository[T]) restore(from *storage.Snapshot) (*T, error) {
	state, err := r.stateFor(from)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", r.name, err)
	}
	a, err := r.via.build(func(record reflect.Value) error { return r.mapper.Decode(record, from) })
	if err != nil {
		return nil, r.describe("load", state.ID(), err)
	}
	*r.stateOf(a) = state
	return a, nil
}

// stateFor returns the Root of an aggregate that is stored so.
func (r *WriteRepository[T]) stateFor(stored *storage.Snapshot) (rootstate.State, error) {
	id, err := r.key.stored(stored.Row[0])
	if err != nil {
		return rootstate.State{}, err
	}
	version, ok := stored.Row[r.schema.Version].(int64)
	if !ok {
		return rootstate.State{}, fmt.Errorf("the version column %s of %.200q is NULL or no integer: fill it with 0 and make it NOT NULL",
			r.schema.Columns[r.schema.Version].Name, id)
	}
	return rootstate.Stored(id, version, rootstate.Origin{Schema: r.schema, Snapshot: stored}), nil
}

// snapshotOf returns what an aggregate was loaded from or saved as, or nil if this
// mapping has no use for it.
func (r *WriteRepository[T]) snapshotOf(state *rootstate.State) *storage.Snapshot {
	if origin := state.Origin(); r.mapper.Reads(origin.Schema) {
		return origin.Snapshot
	}
	return nil
}

// isCurrent reports whether an aggregate would pass the guard.
func (r *WriteRepository[T]) isCurrent(state *rootstate.State, stored *storage.Snapshot) bool {
	if base := r.snapshotOf(state); base != nil {
		return r.schema.Same(base, stored)
	}
	return stored.Row[r.schema.Version] == state.Version()
}
