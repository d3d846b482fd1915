package rootstate

import "sync/atomic"

// Notes say how an aggregate was obtained. They are no part of its value.
type Notes struct {
	// Children holds the stored rows of each child table; nil if unknown.
	Children [][][]any
	// Fate is that of the transaction that wrote the aggregate, or that read it
	// after writing something. Row is the row as it was then read.
	Row  []any
	Fate *Fate

	epoch Epoch
}

// hidden keeps one Notes beyond its length, where reflect.DeepEqual does not
// look. So a saved aggregate and its fresh load compare equal in tests.
type hidden []Notes

func hide(notes Notes) hidden {
	now := *present.Load()
	if notes.Children == nil && notes.Fate == nil {
		return now[:0]
	}
	h := hidden{notes}
	h[0].epoch = now[0].epoch
	return h[:0]
}

// Notes returns the notes that [Stored] was given.
func (s *State) Notes() Notes {
	if cap(s.notes) == 0 {
		return Notes{}
	}
	return s.notes[:1][0]
}

// An Epoch is a moment on a clock that ticks whenever a retry begins.
type Epoch uint64

// present holds the current epoch, as notes that plain aggregates share.
var present = func() *atomic.Pointer[hidden] {
	var p atomic.Pointer[hidden]
	p.Store(&hidden{{}})
	return &p
}()

// NewEpoch returns a moment later than every aggregate obtained so far.
func NewEpoch() Epoch {
	for {
		now := present.Load()
		next := hidden{{epoch: (*now)[0].epoch + 1}}
		if present.CompareAndSwap(now, &next) {
			return next[0].epoch
		}
	}
}

// Predates reports whether the aggregate was loaded or saved before e.
func (s *State) Predates(e Epoch) bool { return s.stored && s.Notes().epoch < e }

// Fate records whether a transaction, or a savepoint in it, was rolled back.
type Fate struct {
	Outer  *Fate
	undone atomic.Bool
}

// Undo marks the rollback.
func (f *Fate) Undo() { f.undone.Store(true) }

// Undone reports whether f, or anything around it, was rolled back.
func (f *Fate) Undone() bool { return f != nil && (f.undone.Load() || f.Outer.Undone()) }
