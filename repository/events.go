package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

// Event is a domain event that an aggregate recorded on its Root.
type Event struct {
	// Aggregate is the mapping's Name, such as "bank.Account".
	Aggregate string
	ID        string
	// Tenant says whose the aggregate is, if its mapping has a Tenant.
	Tenant string
	// Version is the one that the save gave the aggregate. For a delete it is
	// one more than its last.
	Version int64
	// Data is what was recorded.
	Data any
}

// A Sink stores the events of a save or a delete. Its context carries that
// write's transaction, so what it stores commits or rolls back with the write,
// and an error undoes the write. Leave anything outside the database to
// unitofwork.AfterCommit.
//
// The events of a batch come in one call: by tenant and id, and then oldest first.
type Sink func(ctx context.Context, events []Event) error

// An EventLog is an *eventlog.Log, which this package cannot name.
type EventLog interface {
	Database() unitofwork.Database
	Sink() Sink
	Steps(events [][]Event) ([]storage.Step, error)
}

func hasEvents[T any](c *change[T]) bool { return len(c.events) > 0 }

// logsInPlan reports whether there are events for the log that can join the plan. For
// that, the ids that name their streams have to be known.
func (r *WriteRepository[T]) logsInPlan(op storage.Op, changes []*change[T]) bool {
	return r.log != nil && changes[0].key != "" && !r.upsertsChildren(op) && slices.ContainsFunc(changes, hasEvents)
}

// addToLog adds to a plan the events of each of its roots.
func (r *WriteRepository[T]) addToLog(plan *storage.Plan, events [][]Event) error {
	steps, err := r.log.Steps(events)
	plan.Steps = append(plan.Steps, steps...)
	return r.eventsFailed(err)
}

// applyPlan tells a key of the log that is taken from a duplicate of the caller's. It means
// that events were written round their stream's row, which no client can mend.
func (r *WriteRepository[T]) applyPlan(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	result, err := r.store.Apply(ctx, plan)
	duplicate, ok := errors.AsType[*domain.DuplicateError](err)
	at := slices.IndexFunc(plan.Steps, func(step storage.Step) bool { return step.Relative })
	if !ok || at < 0 {
		return result, err
	}
	// A store names a key after its table and first column or, as MariaDB does, after the column alone.
	streams, events := plan.Steps[at-1].Schema, plan.Steps[at].Schema
	table, column := events.Name[strings.LastIndex(events.Name, ".")+1:], events.Columns[0].Name
	key := strings.Replace(duplicate.Constraint, ".", "_", 1)
	if key == table+"_pkey" || strings.HasPrefix(key, table+"_"+column) || key == column && r.schema.Index(column) < 0 {
		err = r.eventsFailed(fmt.Errorf("a stream has events beyond the version in %s: set its %s to that of its last event",
			streams.Name, streams.Columns[streams.Version].Name))
	}
	return result, err
}

// sinksFor returns those that have to be called after a write, in its transaction.
func (r *WriteRepository[T]) sinksFor(op storage.Op, changes []*change[T]) (sinks []Sink) {
	if !slices.ContainsFunc(changes, hasEvents) {
		return nil
	}
	if r.log != nil && !r.logsInPlan(op, changes) {
		sinks = append(sinks, r.log.Sink())
	}
	if r.sink != nil {
		sinks = append(sinks, r.sink)
	}
	return sinks
}

// appendEvents appends those of a change, whose root is or will be in some state.
func (r *WriteRepository[T]) appendEvents(events []Event, op storage.Op, c *change[T], root *storage.Snapshot) []Event {
	if !hasEvents(c) {
		return events
	}
	e := Event{Aggregate: r.name, ID: r.keys.id(root.Row)}
	if e.Version, _ = storage.Int(root.Row[r.schema.Version]); op == storage.Delete && !r.isSoft(op) {
		e.Version++
	}
	if r.schema.HasTenant {
		e.Tenant = storage.Text(root.Row[0])
	}
	for _, e.Data = range c.events {
		events = append(events, e)
	}
	return events
}

// emit hands the events of changes that have been stored to some sinks.
func (r *WriteRepository[T]) emit(ctx context.Context, sinks []Sink, op storage.Op, changes []*change[T]) error {
	for _, sink := range sinks {
		var events []Event
		for _, c := range changes {
			events = r.appendEvents(events, op, c, c.stored)
		}
		if len(events) == 0 {
			return nil
		}
		if err := sink(ctx, events); err != nil {
			return r.eventsFailed(err)
		}
	}
	return nil
}

func (r *WriteRepository[T]) eventsFailed(err error) error {
	if err != nil {
		err = fmt.Errorf("store the events of %s: %w", r.name, err)
	}
	return err
}
