package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
)

// A change is one aggregate on its way to the store.
type change[T any] struct {
	a *T
	identity
	place  int // in the caller's input
	record reflect.Value
	mapper.Draft
	// events are those that were recorded, and then those of BeforeSave.
	events []any
	// stored is what the store made of it.
	stored *storage.Snapshot
}

func draftsOf[T any](changes []*change[T]) []*mapper.Draft {
	drafts := make([]*mapper.Draft, len(changes))
	for i, c := range changes {
		drafts[i] = &c.Draft
	}
	return drafts
}

// prepare checks and encodes the aggregates, and returns them in key order.
func (r *WriteRepository[T]) prepare(ctx context.Context, w writing, as []*T) ([]*change[T], error) {
	if err := checkSize(len(as)); err != nil {
		return nil, err
	}
	if err := r.beginWrite(ctx); err != nil {
		return nil, err
	}
	space, err := r.keyspace(ctx)
	if err != nil {
		return nil, err
	}
	all, changes := make([]change[T], len(as)), make([]*change[T], len(as))
	for i, a := range as {
		if a == nil {
			return nil, fmt.Errorf("cannot write a nil *%s (number %d of %d)", r.name, i+1, len(as))
		}
		c := &all[i]
		c.a, c.place, changes[i] = a, i, c
		if c.identity, err = r.identify(space, a); err == nil {
			err = r.setBase(w.op, c)
		}
		if err == nil && (c.key == "") != (all[0].key == "") {
			err = errors.New("the batch mixes aggregates with and without ids: split it")
		}
		if err != nil {
			return nil, r.describe("write", c.state.ID(), err)
		}
	}
	if err := r.order(changes); err != nil {
		return nil, err
	}
	if err := r.loadUnseen(ctx, w.op, changes); err != nil {
		return nil, err
	}
	attempt := txn.From(ctx).Attempt()
	for i := range all {
		c := &all[i]
		if err := r.encodeIn(attempt, w, c); err != nil {
			return nil, err
		}
		if r.mapper.HasIdentity() {
			if err := r.checkIdentity(space, c); err != nil {
				return nil, r.describe("write", c.root.ID(), err)
			}
		}
	}
	return changes, nil
}

var (
	errNeverSaved   = errors.New("it has never been saved: use Save or BatchInsert, or load it first")
	errRootReplaced = errors.New("its Root was replaced, which would defeat the version guard: change the fields, not the whole struct")
)

// setBase sets the state that a change starts from.
func (r *WriteRepository[T]) setBase(op storage.Op, c *change[T]) error {
	switch stored := c.root.IsStored(); {
	case op == storage.Insert && stored:
		return errors.New("it is already stored, so it cannot be inserted: use Save or BatchUpdate")
	case op == storage.Upsert && c.key == "":
		return fmt.Errorf("%w: it has none, so there is nothing to overwrite: use BatchInsert", domain.ErrInvalidID)
	case op == storage.Insert || op == storage.Upsert:
		if c.base != nil {
			c.parts = c.base.Row[:r.schema.KeyLen]
		}
		c.Base, c.Blind = r.mapper.Blank(c.parts, 1), true
	case !stored:
		return errNeverSaved
	case c.base == nil:
		c.Base, c.Blind = r.mapper.Blank(c.parts, c.root.Version()), true
	default:
		c.Base = c.base
	}
	return nil
}

// order sorts the changes by key and refuses one that comes twice.
func (r *WriteRepository[T]) order(changes []*change[T]) error {
	if len(changes) < 2 {
		return nil
	}
	if changes[0].key == "" {
		seen := make(map[*T]bool, len(changes))
		for _, c := range changes {
			if seen[c.a] {
				return fmt.Errorf("the batch holds the same new %s twice", r.name)
			}
			seen[c.a] = true
		}
		return nil
	}
	slices.SortFunc(changes, func(a, b *change[T]) int { return cmp.Compare(a.key, b.key) })
	for i, c := range changes[1:] {
		if c.key == changes[i].key {
			return r.twice(c.key)
		}
	}
	return nil
}

func (r *WriteRepository[T]) twice(key storage.Key) error {
	return fmt.Errorf("%s %.200q is in the batch twice: pass each id once", r.name, r.idOf(key))
}

// loadUnseen gives an aggregate that has no snapshot the children that it replaces or,
// for a soft delete, all that it leaves as it is.
func (r *WriteRepository[T]) loadUnseen(ctx context.Context, op storage.Op, changes []*change[T]) error {
	if len(r.schema.Children) == 0 && !r.isSoft(op) || op == storage.Insert || op == storage.Upsert {
		return nil
	}
	var q storage.Query
	for _, c := range changes {
		if c.Blind {
			q.Keys = append(q.Keys, c.key)
		}
	}
	if q.Keys == nil {
		return nil
	}
	if txn.From(ctx) != nil {
		q.Lock = storage.Exclusive // which reads past the transaction's snapshot
	}
	found, err := r.store.Read(ctx, r.schema, q)
	byKey := r.schema.ByKey(found)
	for _, c := range changes {
		switch stored := byKey[c.key]; {
		case !c.Blind:
		case stored == nil || !r.isCurrent(&c.identity, stored):
			c.Base.Row[r.schema.Version] = nil // it is stale, and must stay so
		case r.isSoft(op):
			c.Base, c.Blind = stored, false
		default:
			c.Base.Children = stored.Children
		}
	}
	return err
}
