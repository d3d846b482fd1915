// Package rootstate is the inside of a domain.Root. The library changes it and
// users cannot, because its methods do not carry over to the Root.
package rootstate

import (
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/lockstep/lockstep/repository/storage"
)

// State is what a Root knows. It may be copied: nothing it points to changes.
type State struct {
	id      string
	version int64
	events  *event
	// origin is nil until the aggregate is stored. It then keeps one Origin beyond
	// its length, where reflect.DeepEqual does not look, so that a saved aggregate
	// and its fresh load compare equal in tests.
	origin []Origin
}

type event struct {
	data    any
	earlier *event
}

// Origin is what a stored aggregate was last loaded from or saved as. It is no part
// of the aggregate's value.
type Origin struct {
	// Schema and Snapshot are nil if the caller's own SQL read the row.
	Schema   *storage.Schema
	Snapshot *storage.Snapshot
	// Aborted says that its last write failed or was undone, and not for the guard's doing.
	Aborted bool

	epoch Epoch
}

// New returns the state of an aggregate that has no row yet.
func New(id string) State { return State{id: id} }

// Stored returns the state of an aggregate that was read or written just now.
func Stored(id string, version int64, origin Origin) State {
	origin.epoch = Epoch(clock.Load())
	return State{id: id, version: version, origin: []Origin{origin}[:0]}
}

// ID returns the aggregate's id.
func (s *State) ID() string { return s.id }

// Version returns the version that the next write expects.
func (s *State) Version() int64 { return s.version }

// IsStored reports whether the aggregate has, or once had, a row.
func (s *State) IsStored() bool { return s.origin != nil }

// Origin returns what [Stored] was given, which is zero for a new aggregate.
func (s *State) Origin() Origin {
	if !s.IsStored() {
		return Origin{}
	}
	return s.origin[:1][0]
}

// SetAborted sets that field of a stored aggregate's origin.
func (s *State) SetAborted(aborted bool) {
	if origin := s.Origin(); s.IsStored() && origin.Aborted != aborted {
		origin.Aborted = aborted
		s.origin = []Origin{origin}[:0]
	}
}

// IsZero reports whether the state says nothing of who the aggregate is.
func (s *State) IsZero() bool { return s.id == "" && !s.IsStored() }

// Become takes on all of another state but its events.
func (s *State) Become(other State) {
	other.events = s.events
	*s = other
}

// Same reports whether both name one version of one aggregate.
func (s *State) Same(other *State) bool {
	return s.id == other.id && s.version == other.version && s.IsStored() == other.IsStored()
}

// Record adds an event.
func (s *State) Record(data any) { s.events = &event{data, s.events} }

// Events returns the waiting events, oldest first.
func (s *State) Events() []any {
	var all []any
	for e := s.events; e != nil; e = e.earlier {
		all = append(all, e.data)
	}
	slices.Reverse(all)
	return all
}

// Undo returns to the state before some writes. It puts the events that those
// took ahead of the ones recorded since.
func (s *State) Undo(before State, taken []any) {
	events := slices.Concat(taken, s.Events())
	*s = before
	s.events = nil
	s.SetAborted(true)
	for _, data := range events {
		s.Record(data)
	}
}

// An Epoch is a moment on a clock that ticks whenever a retry begins.
type Epoch uint64

var clock atomic.Uint64

// NewEpoch returns a moment later than every aggregate obtained so far.
func NewEpoch() Epoch { return Epoch(clock.Add(1)) }

// Predates reports whether the aggregate was loaded or saved before e.
func (s *State) Predates(e Epoch) bool { return s.IsStored() && s.Origin().epoch < e }

// Field returns the index of the Root that a struct embeds by value, or nil.
func Field(aggregate, root reflect.Type) []int {
	if aggregate.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range reflect.VisibleFields(aggregate) {
		if f.Anonymous && f.Type == root {
			if _, err := reflect.Zero(aggregate).FieldByIndexErr(f.Index); err == nil {
				return f.Index
			}
		}
	}
	return nil
}
