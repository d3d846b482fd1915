package repository

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/repository/storage"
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

func hasEvents[T any](c *change[T]) bool { return len(c.events) > 0 }

// emit hands the events of changes that have been stored to the sink.
func (r *WriteRepository[T]) emit(ctx context.Context, op storage.Op, changes []*change[T]) error {
	var events []Event
	for _, c := range changes {
		if !hasEvents(c) {
			continue
		}
		e := Event{Aggregate: r.name, ID: r.keys.id(c.stored.Row)}
		if e.Version, _ = storage.Int(c.stored.Row[r.schema.Version]); op == storage.Delete && !r.isSoft(op) {
			e.Version++
		}
		if r.schema.HasTenant {
			e.Tenant = storage.Text(c.stored.Row[0])
		}
		for _, e.Data = range c.events {
			events = append(events, e)
		}
	}
	if len(events) == 0 {
		return nil
	}
	if err := r.sink(ctx, events); err != nil {
		return fmt.Errorf("store the events of %s: %w", r.name, err)
	}
	return nil
}
