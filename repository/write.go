package repository

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/internal/receipt"
	"github.com/lockstep/lockstep/repository/storage"
)

// writing says what a call does to its aggregates.
type writing struct {
	op      storage.Op
	partial bool // it writes the fresh ones even if others are stale
	// restores says that it undoes their soft delete.
	restores bool
	// receipt, unless nil, is written with them.
	receipt *receipt.Receipt
}

// write is the way by which aggregates reach the store: it encodes them, applies the
// plan, and moves them on to what was stored. It returns those that were stale, in the
// order given; unless the call is partial, it then wrote nothing.
func (r *WriteRepository[T]) write(ctx context.Context, call observe.Call, w writing, as []*T) (stale []*change[T], err error) {
	changes, err := r.prepare(ctx, w, as)
	if err != nil {
		return nil, err
	}
	if len(changes) == 0 {
		return nil, ctx.Err()
	}
	if r.upsertsChildren(w.op) || len(r.sinksFor(w.op, changes)) > 0 {
		err = r.store.Atomic(ctx, func(ctx context.Context) (err error) {
			stale, err = r.apply(ctx, w, changes)
			return err
		})
	} else {
		stale, err = r.apply(ctx, w, changes)
	}
	for _, c := range changes {
		if err != nil || c.stored == nil { // the others are in the journal, which another goroutine may be undoing
			c.state.SetAborted(err != nil)
		}
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(stale, func(a, b *change[T]) int { return a.place - b.place })
	if w.op != storage.Upsert {
		call.Guarded(ctx, len(changes), r.conflicts(stale)...)
	}
	return stale, nil
}

func (r *WriteRepository[T]) apply(ctx context.Context, w writing, changes []*change[T]) (stale []*change[T], err error) {
	var result storage.Result
	if r.upsertsChildren(w.op) {
		result, err = r.upsertWithChildren(ctx, changes)
	} else if plan, failed := r.plan(w, changes); failed != nil {
		return nil, failed
	} else {
		result, err = r.applyPlan(ctx, plan)
	}
	sinks := r.sinksFor(w.op, changes)
	for _, i := range result.Stale {
		stale = append(stale, changes[i])
	}
	if err != nil || len(stale) == len(changes) || len(stale) > 0 && !w.partial {
		return stale, err
	}
	for i, c := range changes {
		c.stored = result.Stored[i]
	}
	if len(stale) > 0 {
		changes = slices.DeleteFunc(slices.Clone(changes), func(c *change[T]) bool { return c.stored == nil })
	}
	if err := r.emit(ctx, sinks, w.op, changes); err != nil {
		return nil, err
	}
	// This is before the commit, so that what the sink leaves for after it finds them saved.
	for _, c := range changes {
		if failed := r.advance(ctx, w.op, c); err == nil {
			err = failed
		}
	}
	return stale, err
}

func (r *WriteRepository[T]) plan(w writing, changes []*change[T]) (plan *storage.Plan, err error) {
	if r.isSoft(w.op) {
		plan = r.mapper.Plan(storage.Update, draftsOf(changes))
	} else {
		plan = r.mapper.Plan(w.op, draftsOf(changes))
	}
	if plan.Partial = w.partial; w.receipt != nil {
		plan.Steps = append(plan.Steps, w.receipt.Step())
	}
	if !r.logsInPlan(w.op, changes) {
		return plan, nil
	}
	events := make([][]Event, len(changes))
	for i, c := range changes {
		events[i] = r.appendEvents(nil, w.op, c, cmp.Or(c.Next, c.Base))
	}
	return plan, r.addToLog(plan, events)
}

// advance moves an aggregate on to the state that was stored.
func (r *WriteRepository[T]) advance(ctx context.Context, op storage.Op, c *change[T]) error {
	before, scope := *c.state, txn.From(ctx)
	if r.isSoft(op) {
		c.record = r.via.record(c.a)
	}
	var undo func(reflect.Value)
	if scope != nil && c.record.IsValid() {
		undo = r.mapper.Undoer(c.record, &c.Draft)
	}
	after, err := r.refresh(op, c)
	if after.IsStored() {
		*c.state = after
	}
	if scope != nil {
		scope.Saved(c.state, before)
	}
	if a := c.a; undo != nil {
		scope.OnRollback(c.state, func() {
			record := r.via.record(a)
			undo(record)
			_ = r.via.absorb(a, record) // the aggregate was in that state before
		})
	}
	switch {
	case err == nil:
		return nil
	case scope == nil:
		// Any other error would tell the caller that nothing was written.
		err = fmt.Errorf("%w: %w", domain.ErrOutcomeUnknown, err)
	default:
		scope.Doom(err)
	}
	return r.describe("read back", c.state.ID(), err)
}

// refresh makes the aggregate what a load would give, and returns its new Root. One that
// was deleted keeps the snapshot from before, so that a save of it is a conflict.
func (r *WriteRepository[T]) refresh(op storage.Op, c *change[T]) (state rootstate.State, err error) {
	switch {
	case r.isSoft(op):
		version, _ := storage.Int(c.stored.Row[r.schema.Version])
		state = rootstate.Stored(c.root.ID(), version, rootstate.Origin{Schema: r.schema, Snapshot: c.Base})
		err = r.mapper.RefreshHeader(c.record, c.stored)
	case op == storage.Delete:
		return rootstate.Stored(c.root.ID(), c.root.Version(), c.root.Origin()), nil
	default:
		if state, err = r.stateFor(c.stored); err == nil {
			err = r.mapper.Refresh(c.record, &c.Draft, c.stored)
		}
	}
	if err == nil {
		err = r.via.absorb(c.a, c.record)
	}
	return state, err
}

func (r *WriteRepository[T]) conflicts(stale []*change[T]) []*domain.OptimisticLockError {
	conflicts := make([]*domain.OptimisticLockError, len(stale))
	for i, c := range stale {
		conflicts[i] = r.conflict(&c.identity)
	}
	return conflicts
}
