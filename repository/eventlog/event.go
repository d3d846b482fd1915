package eventlog

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// Event is one entry of a stream.
type Event struct {
	// Type says what happened, such as "Withdrawn". It is required.
	Type string
	// Payload is JSON, by default null. A database may respace it.
	Payload json.RawMessage
	// Metadata is for such things as a request's id. None reads back as nil.
	Metadata map[string]string
	// Time defaults to that of the append. It is kept in UTC, to the microsecond.
	Time time.Time
	// Version is its place in the stream, from 1. Append ignores it, and the fields below.
	Version int64
	// Stream names its stream, and Position is its place in the feed of all streams, from 1.
	// Only ReadAll and Follow set Position.
	Stream   string
	Position int64
}

// NewEvent returns an event whose payload is a value in JSON. It refuses a value
// that JSON would not keep whole, such as a struct with private fields.
func NewEvent(eventType string, payload any) (Event, error) {
	text, err := codec.JSON(payload)
	if err != nil {
		return Event{}, fmt.Errorf("%w in the payload of event %q: %w", domain.ErrInvalidValue, eventType, err)
	}
	return Event{Type: eventType, Payload: json.RawMessage(text)}, nil
}

type row struct {
	Stream   string            `db:"stream_name"`
	Version  int64             `db:"event_version"`
	Type     string            `db:"event_type"`
	Payload  json.RawMessage   `db:"payload,json"`
	Metadata map[string]string `db:"metadata,json"`
	Time     time.Time         `db:"recorded_at"`
}

// The places of some of the columns. The feed has its position after them all.
const (
	streamColumn   = 0
	versionColumn  = 1
	timeColumn     = 5
	positionColumn = 6
)

var rowFields = func() []codec.Field {
	fields, err := codec.Fields(reflect.TypeFor[row](), nil, func(reflect.StructField) bool { return false })
	if err != nil {
		panic(err)
	}
	return fields
}()

func encode(stream string, e Event, now time.Time) (values storage.Row, err error) {
	if e.Type == "" {
		return nil, fmt.Errorf("%w: it has no Type", domain.ErrInvalidValue)
	}
	r := row{Stream: stream, Type: e.Type, Payload: e.Payload, Metadata: e.Metadata, Time: e.Time}
	if len(r.Payload) == 0 {
		r.Payload = json.RawMessage("null")
	}
	if r.Metadata == nil {
		r.Metadata = map[string]string{}
	}
	if r.Time.IsZero() {
		r.Time = now
	}
	values = make(storage.Row, len(rowFields))
	for i := range rowFields {
		if values[i], err = rowFields[i].Encode(reflect.ValueOf(&r).Elem()); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func decode(values storage.Row) (Event, error) {
	var r row
	for i := range rowFields {
		if err := rowFields[i].Decode(reflect.ValueOf(&r).Elem(), values[i]); err != nil {
			return Event{}, err
		}
	}
	if len(r.Metadata) == 0 {
		r.Metadata = nil
	}
	return Event{Type: r.Type, Payload: r.Payload, Metadata: r.Metadata, Time: r.Time, Version: r.Version, Stream: r.Stream}, nil
}
