package repository

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/scoped"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// FindByID returns the aggregate, or an error that matches domain.ErrNotFound.
// Each call returns an object of its own.
func (r *WriteRepository[T]) FindByID(ctx context.Context, id domain.ID[T]) (_ *T, err error) {
	ctx, call := r.start(ctx, "FindByID", 1)
	defer call.End(ctx, &err)
	keys, err := r.keyOf(id)
	if err != nil {
		return nil, err
	}
	return r.find(ctx, keys)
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
	found, err := r.findAll(ctx, keys)
	return withoutNil(found), err
}

func withoutNil[T any](as []*T) []*T {
	return slices.DeleteFunc(as, func(a *T) bool { return a == nil })
}

// keyOf returns a list of the one key that a find looks for.
func (r *WriteRepository[T]) keyOf(id domain.ID[T]) ([]any, error) {
	key, err := r.key.parse(string(id))
	if err != nil {
		return nil, r.notFound(string(id))
	}
	return []any{key}, nil
}

// keysOf returns the keys of those ids that can exist.
func (r *WriteRepository[T]) keysOf(ids []domain.ID[T]) ([]any, error) {
	if err := checkSize(len(ids)); err != nil {
		return nil, err
	}
	keys := make([]any, 0, len(ids))
	for _, id := range ids {
		if key, err := r.key.parse(string(id)); err == nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// find loads the aggregate with the one key in keys.
func (r *WriteRepository[T]) find(ctx context.Context, keys []any) (*T, error) {
	found, err := r.table.Read(ctx, storage.Query{Keys: keys})
	if err != nil {
		return nil, err
	}
	return r.only(ctx, keys[0], found)
}

// only returns the aggregate in the answer to a query for one key.
func (r *WriteRepository[T]) only(ctx context.Context, key any, found storage.Result) (*T, error) {
	notes := r.notesOf(ctx, found)
	for _, row := range found.Rows {
		a, err := r.hand(ctx, row, notes)
		// A collation may take another spelling for the same id.
		if err != nil || r.key != TextKey || r.stateOf(a).ID() == key {
			return a, err
		}
	}
	return nil, r.notFound(storage.Text(key))
}

// findAll returns the aggregate of each key, and nil for one that is missing or
// repeats an earlier one.
func (r *WriteRepository[T]) findAll(ctx context.Context, keys []any) ([]*T, error) {
	asked := keys
	if len(keys) > scoped.MaxKeys {
		// A key in two statements would bring its children twice.
		asked = slices.Compact(slices.SortedFunc(slices.Values(keys), storage.Compare))
	}
	rows, err := r.table.ReadKeys(ctx, storage.Query{Keys: asked})
	if err != nil {
		return nil, err
	}
	loaded, err := r.handAll(ctx, rows)
	if err != nil {
		return nil, err
	}
	byID := make(map[string]*T, len(loaded))
	for _, a := range loaded {
		byID[r.stateOf(a).ID()] = a
	}
	found := make([]*T, len(keys))
	for i, key := range keys {
		id := storage.Text(key)
		found[i] = byID[id]
		delete(byID, id)
	}
	return found, nil
}

func (r *WriteRepository[T]) handAll(ctx context.Context, found storage.Result) (all []*T, err error) {
	notes := r.notesOf(ctx, found)
	all = make([]*T, len(found.Rows))
	for i, row := range found.Rows {
		if all[i], err = r.hand(ctx, row, notes); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// loadNotes is what the aggregates of one result have to remember.
type loadNotes struct {
	children []map[string][]storage.Row
	fate     *rootstate.Fate
}

func (r *WriteRepository[T]) notesOf(ctx context.Context, found storage.Result) (notes loadNotes) {
	for i, c := range r.collections {
		notes.children = append(notes.children, c.byParent(found.Children[i]))
	}
	if s := txn.From(ctx); s != nil {
		notes.fate = s.Fate()
	}
	return notes
}

// hand builds an aggregate for a caller, in such a way that a rollback reaches it.
func (r *WriteRepository[T]) hand(ctx context.Context, row storage.Row, all loadNotes) (*T, error) {
	var notes rootstate.Notes
	for _, byParent := range all.children {
		notes.Children = append(notes.Children, byParent[storage.Text(row[storage.ID])])
	}
	if all.fate != nil {
		notes.Row, notes.Fate = row, all.fate
	}
	a, err := r.restore(row, notes)
	if err == nil && all.fate != nil {
		txn.From(ctx).Loaded(r.table.Name, r.stateOf(a))
	}
	return a, err
}
