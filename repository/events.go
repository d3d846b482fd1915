package repository

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/repository/storage"
)

// Event is a domain event that an aggregate recorded on its Root.
type Event struct {
	// Aggregate is the type's name, such as "bank.Account".
	Aggregate string
	ID        string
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
// The events of a batch come in one call: by id, and then oldest first.
type Sink func(ctx context.Context, events []Event) error

func hasEvents[T any](c *change[T]) bool { return len(c.events) > 0 }

// emit hands the events of changes that have been stored to the sink.
func (r *WriteRepository[T]) emit(ctx context.Context, op storage.Op, changes []*change[T]) error {
	var events []Event
	for _, c := range changes {
		version, _ := storage.Int(c.stored.Row[r.schema.Version])
		if op == storage.Delete {
			version++
		}
		for _, data := range c.events {
			events = append(events, Event{Aggregate: r.name, ID: r.schema.Key(c.stored).String(), Version: version, Data: data})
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
