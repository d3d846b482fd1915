// Package rootstate is the inside of a domain.Root. The library changes it and
// users cannot, because its methods do not carry over to the Root.
package rootstate

import "slices"

// State is what a Root knows. It may be copied: nothing it points to changes.
type State struct {
	id      string
	version int64
	stored  bool
	events  *event
	notes   hidden
}

type event struct {
	data    any
	earlier *event
}

// New returns the state of an aggregate that has no row yet.
func New(id string) State { return State{id: id} }

// Stored returns the state of an aggregate that was read or written just now.
func Stored(id string, version int64, notes Notes) State {
	return State{id: id, version: version, stored: true, notes: hide(notes)}
}

// ID returns the aggregate's id.
func (s *State) ID() string { return s.id }

// Version returns the version that the next write expects.
func (s *State) Version() int64 { return s.version }

// IsStored reports whether the aggregate has, or once had, a row.
func (s *State) IsStored() bool { return s.stored }

// Same reports whether both name one version of one aggregate.
func (s *State) Same(other *State) bool {
	return s.id == other.id && s.version == other.version && s.stored == other.stored
}

// Record adds an event.
func (s *State) Record(data any) { s.events = &event{data, s.events} }

// HasEvents reports whether any event waits to be saved.
func (s *State) HasEvents() bool { return s.events != nil }

// Events returns the waiting events, oldest first.
func (s *State) Events() []any {
	var all []any
	for e := s.events; e != nil; e = e.earlier {
		all = append(all, e.data)
	}
	slices.Reverse(all)
	return all
}

// Undo returns to the state before a write, keeping events recorded since.
func (s *State) Undo(before State) {
	since := s.Events()
	*s = before
	for _, data := range since {
		s.Record(data)
	}
}

// Rewind takes an aggregate that saw an uncommitted write back to the version
// that the write started from. Its notes still say that what it saw was undone.
func (s *State) Rewind(to *State) { s.version, s.stored = to.version, to.stored }
