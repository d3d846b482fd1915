package storage

import "slices"

// A Plan is all that one call writes, as ordered steps.
//
// The first step writes the roots, in key order, and is the guard: if one of them
// is stale, nothing is written. The later steps write the rows that go with them. Their
// order suits the links from children to parents. Where other constraints need another,
// that is for the store to find.
type Plan struct {
	Steps []Step
	// Partial writes the roots that fit, and their rows, even if others are stale.
	Partial bool
	// Shared says that the roots are several callers', who can each go on alone.
	// The store writes those that it can without waiting, which may be none. That a
	// root was not written then proves nothing.
	Shared bool
}

// A Step is one kind of change to some rows of one table.
type Step struct {
	Schema *Schema
	Op     Op
	Writes []Write
	// NoReadBack says that nobody needs to know what the database makes of the rows.
	NoReadBack bool
	// Relative says that it inserts rows whose last key part counts from a version: the one
	// that the step before, an Upsert, gave to the row whose key is their other parts.
	Relative bool
}

// Op is a kind of write.
type Op uint8

// The kinds of write.
const (
	// Insert adds rows. A root whose key is taken is stale; in a later step that is a
	// duplicate. Where the last part of the key is nil the store chooses it, puts it into
	// the Next, and passes it on.
	Insert Op = iota
	// Update sets the columns that differ, of which the version is one like any
	// other. A root in which none differs is only checked.
	Update
	// Delete removes rows.
	Delete
	// Upsert inserts a row, or else sets its writable columns and adds Next's version to its own.
	Upsert
)

// A Write takes one row from Base to Next.
type Write struct {
	// Base is the row as it was loaded. It is nil for an Insert or an Upsert.
	Base *Snapshot
	// Next is nil for a Delete. It belongs to the store, which may complete and return it.
	Next *Snapshot
	// Blind says that the caller has not seen the stored root. So only its version
	// is compared, and whether it is soft-deleted, and every other writable column is set.
	Blind bool
	// Root is the place, in the first step, of the root that the row goes with.
	Root int
}

// Result says what a plan did.
type Result struct {
	// Stale lists, in rising order, the place of every root that failed the guard.
	Stale []int
	// Stored holds, at the place of each root that was written, what a load would now
	// give. A root that was deleted is there as it last was.
	Stored []*Snapshot
}

// Roots returns the first step.
func (p *Plan) Roots() *Step { return &p.Steps[0] }

// Subject returns the state that names the row: its Base, or else its Next.
func (w *Write) Subject() *Snapshot {
	if w.Base != nil {
		return w.Base
	}
	return w.Next
}

// Keys returns the key of each row.
func (s *Step) Keys() []Key {
	keys := make([]Key, len(s.Writes))
	for i := range s.Writes {
		keys[i] = s.Schema.Key(s.Writes[i].Subject())
	}
	return keys
}

// Assigns reports whether the step leaves it to the store to choose the keys.
func (s *Step) Assigns() bool {
	return s.Op == Insert && s.Schema.Serial && s.Writes[0].Next.Row[s.Schema.KeyLen-1] == nil
}

// Fits reports whether a stored root, which is nil if there is none, passes the guard.
func (s *Step) Fits(w *Write, stored *Snapshot) bool {
	switch {
	case s.Op == Upsert:
		return true
	case s.Op == Insert || stored == nil:
		return s.Op == Insert && stored == nil
	case w.Blind:
		return Equal(stored.Row[s.Schema.Version], w.Base.Row[s.Schema.Version]) && !s.Schema.IsDeleted(stored)
	}
	return s.Schema.Same(stored, w.Base)
}

// Sets reports whether the write stores a value in the column.
func (s *Step) Sets(w *Write, column int) bool {
	access := s.Schema.Columns[column].Access
	switch {
	case s.Op == Delete || access == ReadOnly:
		return false
	case s.Op != Update:
		return column != s.Schema.KeyLen-1 || !s.Assigns()
	}
	return access == Writable && (w.Blind && column >= s.Schema.Header() || !Equal(w.Base.Row[column], w.Next.Row[column]))
}

// Columns returns the columns that the write sets.
func (s *Step) Columns(w *Write) (columns []int) {
	for column := range s.Schema.Columns {
		if s.Sets(w, column) {
			columns = append(columns, column)
		}
	}
	return columns
}

// ChecksOnly reports whether the write is an update that sets nothing.
func (s *Step) ChecksOnly(w *Write) bool {
	// From the version on, since that is nearly always set.
	for i := range s.Schema.Columns {
		if s.Sets(w, (i+s.Schema.Version)%len(s.Schema.Columns)) {
			return false
		}
	}
	return s.Op == Update
}

// Without returns a copy of the step that lacks the writes of some roots, whose
// places are in rising order.
func (s Step) Without(roots []int) Step {
	if len(roots) > 0 {
		s.Writes = slices.DeleteFunc(slices.Clone(s.Writes), func(w Write) bool {
			_, found := slices.BinarySearch(roots, w.Root)
			return found
		})
	}
	return s
}

// Absolute returns a Relative step as a plain one, given the rows of the step before it.
func (s Step) Absolute(counters *Schema, stored []*Snapshot) Step {
	byKey, last := counters.ByKey(stored), s.Schema.KeyLen-1
	s.Relative, s.Writes = false, slices.Clone(s.Writes)
	for i := range s.Writes {
		next := s.Writes[i].Next.Clone()
		version, _ := Int(byKey[counters.Key(next)].Row[counters.Version])
		offset, _ := Int(next.Row[last])
		next.Row[last], s.Writes[i].Next = version+offset, next
	}
	return s
}

// Written returns the result of a plan whose roots, but for the stale ones, are now
// as their Next says.
func (p *Plan) Written(stale []int) Result {
	result := Result{Stale: stale, Stored: make([]*Snapshot, len(p.Roots().Writes))}
	for _, step := range p.Steps {
		for _, w := range step.Writes {
			if w.Next != nil {
				w.Next.IsNew = false
			}
		}
	}
	for _, w := range p.Roots().Without(stale).Writes {
		if result.Stored[w.Root] = w.Next; w.Next == nil {
			result.Stored[w.Root] = w.Base
		} else if len(p.Steps) > 1 {
			p.Roots().Schema.SortChildren(w.Next) // the store may have chosen or respelt their keys
		}
	}
	return result
}

// ChecksOnly reports whether the plan has nothing to write.
func (p *Plan) ChecksOnly() bool {
	roots := p.Roots()
	for i := range roots.Writes {
		if !roots.ChecksOnly(&roots.Writes[i]) {
			return false
		}
	}
	return len(p.Steps) == 1
}
