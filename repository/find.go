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
	key, err := r.keyOf(ctx, id)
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
	keys, err := r.keysOf(ctx, ids, anyNumber)
	if err != nil {
		return nil, err
	}
	found, err := r.findAll(ctx, keys, storage.NoLock)
	return slices.DeleteFunc(found, func(a *T) bool { return a == nil }), err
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
	return r.buildLive(stored)
}

// load returns the stored state of the aggregate with a key, even if it is soft-deleted.
func (r *WriteRepository[T]) load(ctx context.Context, key storage.Key, lock storage.Lock) (*storage.Snapshot, error) {
	found, err := r.store.Read(ctx, r.schema, storage.Query{Keys: []storage.Key{key}, Lock: lock})
	if err != nil {
		return nil, err
	}
	for _, stored := range found {
		// A collation may take another spelling for the same id.
		if r.schema.KeyLen == 1 && r.keys.parts[0].kind != TextKey || r.schema.Key(stored) == key {
			return stored, nil
		}
	}
	return nil, r.notFound(r.idOf(key))
}

// findAll returns the aggregate of each key, and nil for one that is missing or
// repeats an earlier one.
func (r *WriteRepository[T]) findAll(ctx context.Context, keys []storage.Key, lock storage.Lock) ([]*T, error) {
	stored, err := r.store.Read(ctx, r.schema, storage.Query{Keys: inOrder(keys), Lock: lock})
	if err != nil {
		return nil, err
	}
	byKey := make(map[storage.Key]*T, len(stored))
	for _, s := range slices.DeleteFunc(stored, r.schema.IsDeleted) {
		if byKey[r.schema.Key(s)], err = r.build(s); err != nil {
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
	return r.buildAll(stored)
}

func (r *WriteRepository[T]) buildAll(stored []*storage.Snapshot) (found []*T, err error) {
	found = make([]*T, len(stored))
	for i, s := range stored {
		if found[i], err = r.build(s); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// buildLive is build for an aggregate that must not be soft-deleted.
func (r *WriteRepository[T]) buildLive(from *storage.Snapshot) (*T, error) {
	if r.schema.IsDeleted(from) {
		return nil, r.notFound(r.keys.id(from.Row))
	}
	return r.build(from)
}

// build returns an aggregate that remembers the snapshot.
func (r *WriteRepository[T]) build(from *storage.Snapshot) (*T, error) {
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
	id, err := r.keys.storedID(stored.Row)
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
