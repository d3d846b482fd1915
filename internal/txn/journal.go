package txn

import (
	"slices"

	"github.com/lockstep/lockstep/internal/rootstate"
)

type key struct{ table, id string }

// An entry is an aggregate whose version a rollback has to take back.
type entry struct {
	key   key
	state *rootstate.State
	// before is the state ahead of a write, and base the row's. Both are nil
	// for an aggregate that was only loaded, after some write to its row.
	before, base *rootstate.State
}

// Wrote notes that a write moved an aggregate from before to state, and its row
// from base. The two differ only where the write had no guard.
func (s *Scope) Wrote(table string, state, before, base *rootstate.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := key{table, state.ID()}
	if s.written == nil {
		s.written = map[key]struct{}{}
	}
	s.written[k] = struct{}{}
	s.add(entry{k, state, before, base})
}

// Loaded notes that an aggregate was handed out.
func (s *Scope) Loaded(table string, state *rootstate.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := key{table, state.ID()}
	if _, ok := s.written[k]; ok {
		s.add(entry{key: k, state: state})
	}
}

// Dirty notes that the transaction may have changed any row.
func (s *Scope) Dirty() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dirty = true
}

// Remember keeps something that was read under a lock.
func (s *Scope) Remember(key, value any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.remembered == nil {
		s.remembered = map[any]any{}
	}
	s.remembered[key] = value
}

// Recall returns what was remembered, or nil if the transaction may have changed it.
func (s *Scope) Recall(key any) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dirty {
		return nil
	}
	return s.remembered[key]
}

// Fate returns the scope's fate if what it reads may be uncommitted, else nil.
// The journal cannot know what a trigger or the caller's own SQL wrote.
func (s *Scope) Fate() *rootstate.Fate {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dirty {
		return nil
	}
	return s.fate
}

// add also takes the entries of a goroutine that was slower than the scope's end.
func (s *Scope) add(entries ...entry) {
	s = s.heir()
	s.journal = append(s.journal, entries...)
	if s.state == rolledBack {
		s.undo()
	}
}

// undo takes back the scope's writes. It keeps the loads, which may have seen
// the writes of an outer scope as well.
func (s *Scope) undo() {
	s.fate.Undo()
	for _, e := range slices.Backward(s.journal) {
		if e.before != nil {
			e.state.Undo(*e.before)
		}
	}
	bases := make(map[key]*rootstate.State)
	for _, e := range s.journal {
		switch base := bases[e.key]; {
		case base == nil:
			bases[e.key] = e.base
		case e.before == nil && e.state.Version() > base.Version():
			e.state.Rewind(base)
		}
	}
	s.journal = slices.DeleteFunc(s.journal, func(e entry) bool { return e.before != nil })
}
