package txn

import (
	"slices"

	"github.com/lockstep/lockstep/internal/rootstate"
)

// A journal holds what a rollback gives back to each aggregate that was saved.
type journal map[*rootstate.State]saves

// saves stands for all the saves of one aggregate in a scope.
type saves struct {
	before rootstate.State // ahead of the first
	events []any           // that they took
	undo   []func()        // for what they put into its fields
}

// Saved notes that a write moved an aggregate on from before.
func (s *Scope) Saved(state *rootstate.State, before rootstate.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(state, saves{before: before, events: before.Events()})
}

// OnRollback adds to the save that was just noted a function that takes it out of the
// aggregate's fields.
func (s *Scope) OnRollback(state *rootstate.State, undo func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(state, saves{before: *state, undo: []func(){undo}})
}

// note also takes the saves of a goroutine that was slower than the scope's end.
func (s *Scope) note(state *rootstate.State, later saves) {
	if s = s.owner(); s.state == rolledBack {
		journal{state: later}.undo()
		return
	}
	if earlier, ok := s.journal[state]; ok {
		later = saves{earlier.before, append(earlier.events, later.events...), append(earlier.undo, later.undo...)}
	}
	if s.journal == nil {
		s.journal = journal{}
	}
	s.journal[state] = later
}

func (j journal) undo() {
	for state, saves := range j {
		state.Undo(saves.before, saves.events)
		for _, undo := range slices.Backward(saves.undo) {
			undo()
		}
	}
}
