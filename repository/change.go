package repository

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// A change is one aggregate on its way to the store.
type change[T any] struct {
	a      *T
	state  *rootstate.State
	place  int // in the caller's input
	record reflect.Value
	row    storage.Row
	// children holds each collection's rows, and stored those that the tables
	// have now; nil if that is not known.
	children, stored [][]storage.Row
	// conflict is set once the aggregate is known to be stale.
	conflict *domain.OptimisticLockError
}

func (c *change[T]) key() any { return c.row[storage.ID] }

// prepare checks and encodes the aggregates, and returns them in the order in
// which their rows are locked.
func (r *WriteRepository[T]) prepare(ctx context.Context, op storage.Op, as []*T) ([]*change[T], error) {
	if err := checkSize(len(as)); err != nil {
		return nil, err
	}
	attempt := txn.From(ctx).Attempt()
	all, changes := make([]change[T], len(as)), make([]*change[T], len(as))
	for i, a := range as {
		if a == nil {
			return nil, fmt.Errorf("cannot write a nil *%s (number %d of %d)", r.name, i+1, len(as))
		}
		c := &all[i]
		c.a, c.state, c.place, changes[i] = a, r.stateOf(a), i, c
		if attempt != nil && r.carriesOver(attempt, op, c) {
			return nil, attempt.Final(fmt.Errorf("%w; it dates from before this retry and may carry the last attempt's "+
				"changes: load it inside the function that is retried, or build it there", r.conflict(c.state)))
		}
		if err := r.encodeChange(op, c); err != nil {
			return nil, r.describe("write", c.state.ID(), err)
		}
		if attempt != nil && (op == storage.Insert || op == storage.Upsert) {
			attempt.Offered(c.state, offer[T]{c, len(c.state.Events())})
		}
		if (c.key() == nil) != (all[0].key() == nil) {
			return nil, r.describe("write", c.state.ID(), errors.New("the batch mixes aggregates with and without ids: split it"))
		}
	}
	return changes, r.order(changes)
}

// An offer is an aggregate as an attempt tried to insert it.
type offer[T any] struct {
	*change[T]
	events int
}

// carriesOver reports whether an aggregate may hold what an earlier attempt did to
// it. One that is to be inserted is let through unless it is seen to have changed.
func (r *WriteRepository[T]) carriesOver(attempt *txn.Attempt, op storage.Op, c *change[T]) bool {
	if op == storage.Update || op == storage.Delete {
		return attempt.Postdates(c.state)
	}
	earlier, ok := attempt.OfferedEarlier(c.state).(offer[T])
	if !ok || !attempt.Postdates(c.state) && c.state.IsStored() {
		return false
	}
	now := change[T]{a: c.a}
	return len(c.state.Events()) != earlier.events || r.encodeRecord(&now) == nil && len(r.differences(&now, earlier.change)) > 0
}

func (r *WriteRepository[T]) encodeChange(op storage.Op, c *change[T]) (err error) {
	var key any
	if op != storage.Insert || r.key != SerialKey || c.state.ID() != "" {
		if key, err = r.key.parse(c.state.ID()); err != nil {
			return err
		}
	}
	version := c.state.Version()
	switch stored := c.state.IsStored(); {
	case op == storage.Insert && stored:
		return errors.New("it is already stored, so it cannot be inserted: use Save or BatchUpdate")
	case op == storage.Insert || op == storage.Upsert:
		version = 1
	case !stored:
		return errNeverSaved
	}
	if op == storage.Delete {
		c.row = make(storage.Row, len(r.fields))
		c.children = make([][]storage.Row, len(r.collections))
	} else if err := r.encodeState(c); err != nil {
		return err
	}
	if c.state.HasEvents() && r.sink == nil {
		return errors.New("it has recorded events and the repository has no sink for them: set Config.Sink")
	}
	c.row[storage.ID], c.row[storage.Version] = key, version
	switch op {
	case storage.Insert:
		c.stored = make([][]storage.Row, len(r.collections))
	case storage.Update:
		c.stored = c.state.Notes().Children
	}
	return nil
}

var (
	errNeverSaved   = errors.New("it has never been saved: use Save or BatchInsert, or load it first")
	errRootReplaced = errors.New("its Root was replaced, which would defeat the version guard: change the fields, not the whole struct")
)

func (r *WriteRepository[T]) encodeState(c *change[T]) error {
	if r.beforeSave != nil {
		before := *c.state
		if r.beforeSave(c.a); !c.state.Same(&before) {
			return errRootReplaced
		}
	}
	return r.encodeRecord(c)
}

func (r *WriteRepository[T]) encodeRecord(c *change[T]) (err error) {
	c.record = r.via.record(c.a)
	for _, collection := range r.collections {
		rows, err := collection.encodeAll(c.record)
		if err != nil {
			return err
		}
		c.children = append(c.children, rows)
	}
	c.row, err = r.encode(c.record)
	return err
}

// order sorts the changes by id and refuses one that comes twice.
func (r *WriteRepository[T]) order(changes []*change[T]) error {
	if len(changes) < 2 {
		return nil
	}
	if changes[0].key() == nil {
		seen := make(map[*T]bool, len(changes))
		for _, c := range changes {
			if seen[c.a] {
				return fmt.Errorf("the batch holds the same new %s twice", r.name)
			}
			seen[c.a] = true
		}
		return nil
	}
	slices.SortFunc(changes, func(a, b *change[T]) int { return storage.Compare(a.key(), b.key()) })
	for i, c := range changes[1:] {
		if c.key() == changes[i].key() {
			return r.twice(c.key())
		}
	}
	return nil
}

func (r *WriteRepository[T]) twice(key any) error {
	return fmt.Errorf("%s %.200q is in the batch twice: pass each id once", r.name, storage.Text(key))
}

func (r *WriteRepository[T]) conflict(state *rootstate.State) *domain.OptimisticLockError {
	id := state.ID()
	if key, err := r.key.parse(id); err == nil {
		id = storage.Text(key)
	}
	return &domain.OptimisticLockError{Aggregate: r.name, ID: id, Expected: state.Version(), Actual: domain.UnknownVersion}
}

// isPhantom reports whether an aggregate was loaded from a row that was then
// rolled back. Another writer may since have committed a row with its version.
func (r *WriteRepository[T]) isPhantom(ctx context.Context, state *rootstate.State, key any) (bool, error) {
	notes := state.Notes()
	if !notes.Fate.Undone() {
		return false, nil
	}
	found, err := r.table.Read(ctx, storage.Query{Keys: []any{key}})
	if err != nil || len(found.Rows) == 0 {
		return true, err
	}
	same := func(a, b storage.Row) bool { return slices.EqualFunc(a, b, storage.Equal) }
	for i, c := range r.collections {
		if !slices.EqualFunc(c.byParent(found.Children[i])[storage.Text(key)], notes.Children[i], same) {
			return true, nil
		}
	}
	return !same(found.Rows[0], notes.Row), nil
}
