package eventlog

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

// Sink returns a sink that appends an aggregate's domain events to its own stream,
// such as "bank.Account-42". An event's payload is the recorded value in JSON. Its
// type is what the value's EventType() string method returns, or else the name of
// its Go type. A recorded [Event] is appended as it is.
//
// A repository whose Config.Log is the log itself does the same in fewer round trips.
// See [StreamOf] for the names of the streams.
func (l *Log) Sink() repository.Sink {
	return func(ctx context.Context, recorded []repository.Event) error {
		var events []Event
		for i, r := range recorded {
			e, err := eventFor(r.Data)
			if err != nil {
				return err
			}
			events = append(events, e)
			if next := i + 1; next < len(recorded) && StreamOf(recorded[next]) == StreamOf(r) {
				continue
			}
			// The aggregate's own version has already put its writers in order.
			if _, err := l.Append(ctx, StreamOf(r), AnyVersion, events...); err != nil {
				return err
			}
			events = events[:0]
		}
		return nil
	}
}

// Database implements repository.EventLog.
func (l *Log) Database() (database unitofwork.Database) {
	if l != nil {
		database = l.database
	}
	return database
}

// Steps implements repository.EventLog. It returns what appends, as [Log.Sink] does, the
// events of each root of a plan.
func (l *Log) Steps(recorded [][]repository.Event) ([]storage.Step, error) {
	streams := storage.Step{Schema: l.streams, Op: storage.Upsert, NoReadBack: true}
	events := storage.Step{Schema: l.events, Op: storage.Insert, NoReadBack: true, Relative: true}
	now := time.Now()
	for root, ofRoot := range recorded {
		if len(ofRoot) == 0 {
			continue
		}
		stream, count := StreamOf(ofRoot[0]), int64(len(ofRoot))
		streams.Writes = append(streams.Writes, storage.Write{Next: &storage.Snapshot{Row: storage.Row{stream, count}}, Root: root})
		for i, r := range ofRoot {
			e, err := eventFor(r.Data)
			if err != nil {
				return nil, err
			}
			row, err := encode(stream, e, now)
			if err != nil {
				return nil, fmt.Errorf("event %d for stream %.200q: %w", i, stream, err)
			}
			row[versionColumn] = int64(i) + 1 - count
			events.Writes = append(events.Writes, storage.Write{Next: &storage.Snapshot{Row: row}, Root: root})
		}
	}
	return []storage.Step{streams, events}, nil
}

// StreamOf returns the stream to which a [Log.Sink] appends an event: the mapping's Name, a
// hyphen and the id. With a tenant, that and a slash come first, as in "acme/billing.Invoice-42".
// The tenant is escaped as a part of a domain.CompositeID is.
func StreamOf(e repository.Event) string {
	stream := e.Aggregate + "-" + e.ID
	if e.Tenant != "" {
		return domain.CompositeID[Log](e.Tenant).String() + "/" + stream
	}
	return stream
}

func eventFor(data any) (Event, error) {
	value := reflect.Indirect(reflect.ValueOf(data))
	if !value.IsValid() {
		return Event{}, fmt.Errorf("%w: a recorded event is nil", domain.ErrInvalidValue)
	}
	if e, ok := value.Interface().(Event); ok {
		return e, nil
	}
	if typed, ok := data.(interface{ EventType() string }); ok {
		return NewEvent(typed.EventType(), data)
	}
	return NewEvent(value.Type().Name(), data)
}
