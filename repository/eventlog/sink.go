package eventlog

import (
	"context"
	"fmt"
	"reflect"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// Sink returns a sink that appends an aggregate's domain events to its own stream,
// such as "bank.Account-42". An event's payload is the recorded value in JSON. Its
// type is what the value's EventType() string method returns, or else the name of
// its Go type. A recorded [Event] is appended as it is.
//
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
