package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
)

// A change is one aggregate on its way to the store.
type change[T any] struct {
	a      *T
	state  *rootstate.State
	place  int         // in the caller's input
	key    storage.Key // empty if the store is to choose it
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
func (r *WriteRepository[T]) prepare(ctx context.Context, op storage.Op, as []*T) ([]*change[T], error) {
	if err := checkSize(len(as)); err != nil {
		return nil, err
	}
	all, changes := make([]change[T], len(as)), make([]*change[T], len(as))
	for i, a := range as {
		if a == nil {
			return nil, fmt.Errorf("cannot write a nil *%s (number %d of %d)", r.name, i+1, len(as))
		}
		c := &all[i]
		c.a, c.state, c.place, changes[i] = a, r.stateOf(a), i, c
		err := r.identify(op, c)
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
	if err := r.loadUnseenChildren(ctx, op, changes); err != nil {
		return nil, err
	}
	attempt := txn.From(ctx).Attempt()
	for i := range all {
		if err := r.encodeIn(attempt, op, &all[i]); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

var (
	errNeverSaved   = errors.New("it has never been saved: use Save or BatchInsert, or load it first")
	errRootReplaced = errors.New("its Root was replaced, which would defeat the version guard: change the fields, not the whole struct")
)

// identify sets a change's key and its base.
func (r *WriteRepository[T]) identify(op storage.Op, c *change[T]) (err error) {
	if op != storage.Insert || r.key != SerialKey || c.state.ID() != "" {
		if c.key, err = r.key.keyOf(c.state.ID()); err != nil {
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
	default:
		c.Base = r.snapshotOf(c.state)
	}
	if c.Base == nil {
		c.Base, c.Blind = r.mapper.Blank(c.key, version), true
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
	return fmt.Errorf("%s %.200q is in the batch twice: pass each id once", r.name, key)
}

// loadUnseenChildren gives an aggregate that has no snapshot the children that it replaces.
func (r *WriteRepository[T]) loadUnseenChildren(ctx context.Context, op storage.Op, changes []*change[T]) error {
	if len(r.schema.Children) == 0 || op == storage.Insert || op == storage.Upsert {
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
		case stored != nil && r.isCurrent(c.state, stored):
			c.Base.Children = stored.Children
		default:
			c.Base.Row[r.schema.Version] = nil // it is stale, and must stay so
		}
	}
	return err
}

// encode sets a change's Next and its events. Unless hook is false, it calls BeforeSave.
func (r *WriteRepository[T]) encode(op storage.Op, c *change[T], hook bool) (err error) {
	c.events = c.state.Events()
	if op == storage.Update && r.skipUnchanged && len(c.events) == 0 {
		if err := r.encodeRecord(c); err != nil || c.IsUnchanged() {
			return err
		}
	}
	if op == storage.Delete {
		return nil
	}
	if hook && r.beforeSave != nil {
		// Its events belong to this save, and must not outlast one that fails.
		before := *c.state
		r.beforeSave(c.a)
		if !c.state.Same(&before) {
			return errRootReplaced
		}
		c.events, *c.state = c.state.Events(), before
	}
	if err := r.encodeRecord(c); err != nil {
		return err
	}
	if op == storage.Update {
		c.Next.Row[r.schema.Version] = c.state.Version() + 1
	}
	return nil
}

func (r *WriteRepository[T]) encodeRecord(c *change[T]) error {
	c.record = r.via.record(c.a)
	return r.mapper.Encode(c.record, &c.Draft)
}

// An earlierInsert is an aggregate as a failed attempt inserted it, or tried to.
type earlierInsert[T any] struct {
	*change[T]
	sent     *storage.Snapshot
	recorded int // of its events; the rest are BeforeSave's
}

// encodeIn is encode in an attempt, which may be nil. It refuses an aggregate that may
// hold what an earlier attempt did to it.
func (r *WriteRepository[T]) encodeIn(attempt *txn.Attempt, op storage.Op, c *change[T]) error {
	inserts := op == storage.Insert || op == storage.Upsert
	var earlier *earlierInsert[T]
	var carriesOver bool
	switch {
	case attempt == nil:
	case !inserts:
		carriesOver = attempt.Postdates(c.state)
	case !c.state.IsStored() || attempt.Postdates(c.state):
		// One that is to be inserted is let through unless it is seen to have changed.
		earlier, _ = attempt.EarlierInsert(c.state).(*earlierInsert[T])
		carriesOver = earlier != nil && (len(c.state.Events()) != earlier.recorded ||
			!r.mapper.Holds(r.via.record(c.a), earlier.sent, cmp.Or(earlier.stored, earlier.sent)))
	}
	if carriesOver {
		return attempt.Final(fmt.Errorf("%w; it dates from before this retry and may carry the last attempt's "+
			"changes: load it inside the function that is retried, or build it there", r.conflict(c.state)))
	}

	err := r.encode(op, c, earlier == nil)
	if earlier != nil { // BeforeSave has had its turn
		c.events = earlier.events
	}
	if err == nil && len(c.events) > 0 && r.sink == nil {
		err = errors.New("it has recorded events and the repository has no sink for them: set Config.Sink")
	}
	if err != nil {
		return r.describe("write", c.state.ID(), err)
	}
	if attempt != nil && inserts {
		attempt.NoteInsert(c.state, &earlierInsert[T]{c, c.Next.Clone(), len(c.state.Events())})
	}
	return nil
}
