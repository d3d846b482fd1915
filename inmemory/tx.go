package inmemory

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

var errDeadlock = fmt.Errorf("%w: deadlock detected", domain.ErrConflict)

// A tx is a transaction. Its unexported methods need the store's lock.
type tx struct {
	store       *Store
	log         []step
	marks       []int // the length of the log at each savepoint
	ended       bool
	autocommits bool
	unwatch     func() bool

	waits    int // how often it has given up the store's lock
	waitsFor []*tx
	waitsOn  chan struct{}
	changed  chan struct{} // closed when it frees a lock or ends; nil if nobody cares
}

// A step is something that a rollback undoes and a commit makes final.
type step struct {
	record *record
	kind   stepKind
}

type stepKind int

const (
	locked stepKind = iota
	shared
	wrote
)

func (t *tx) Commit(context.Context) error {
	return t.do(t.commit)
}

func (t *tx) Rollback() error {
	return t.do(func() {
		t.undo(0)
		t.commit()
	})
}

func (t *tx) Savepoint(_ context.Context, depth int) error {
	return t.do(func() { t.marks = append(t.marks[:depth-1], len(t.log)) })
}

func (t *tx) Release(context.Context, int) error { return t.do(func() {}) }

func (t *tx) RollbackTo(_ context.Context, depth int) error {
	return t.do(func() { t.undo(t.marks[depth-1]) })
}

// LimitIdle has nothing to do: the client cannot fall silent without the store.
func (t *tx) LimitIdle(context.Context, time.Duration) error { return nil }

func (t *tx) IsConflict(error) bool { return false }

func (t *tx) Handle() any { return t }

func (t *tx) Inspect(context.Context, *storage.Schema) (*storage.Live, error) { return nil, nil }

// statement runs f under the store's lock. If f fails, what it did is undone.
func (t *tx) statement(schema *storage.Schema, f func(*view) error) error {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if t.ended {
		return sql.ErrTxDone
	}
	if t.autocommits {
		defer t.commit()
	}
	v, err := t.store.view(schema)
	if err != nil {
		return err
	}
	mark := len(t.log)
	if err = f(v); err != nil {
		t.undo(mark)
	}
	return err
}

func (t *tx) do(f func()) error {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if t.ended {
		return sql.ErrTxDone
	}
	f()
	return nil
}

func (t *tx) commit() {
	for _, s := range t.log {
		if r := s.record; s.kind == wrote && len(r.versions) > 1 {
			r.keep(len(r.versions)-1, len(r.versions))
		}
	}
	t.log = slices.DeleteFunc(t.log, func(s step) bool { return s.kind == wrote })
	t.undo(0)
	t.ended = true
	if t.unwatch != nil {
		t.unwatch()
	}
}

func (t *tx) undo(mark int) {
	mark = min(mark, len(t.log))
	for _, s := range slices.Backward(t.log[mark:]) {
		switch r := s.record; s.kind {
		case locked:
			r.owner = nil
		case shared:
			r.sharers = slices.DeleteFunc(r.sharers, func(other *tx) bool { return other == t })
		case wrote:
			r.keep(0, len(r.versions)-1)
		}
		s.record.dropIfUnused()
	}
	t.log = t.log[:mark]
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// rivals returns the transactions whose locks on a record stand in the way of this one.
func (t *tx) rivals(r *record, lock storage.Lock) []*tx {
	switch {
	case r.owner != nil && r.owner != t:
		return []*tx{r.owner}
	case r.owner == t || lock == storage.Shared:
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.sharers), func(other *tx) bool { return other == t })
}

// lock takes the record's lock if that needs no wait, and else returns its holders.
func (t *tx) lock(r *record, lock storage.Lock) (holders []*tx) {
	switch holders = t.rivals(r, lock); {
	case len(holders) > 0 || r.owner == t:
	case lock != storage.Shared:
		r.owner = t
		t.log = append(t.log, step{r, locked})
	case !slices.Contains(r.sharers, t):
		r.sharers = append(r.sharers, t)
		t.log = append(t.log, step{r, shared})
	}
	return holders
}

// put gives a record that t has locked a new version; nil deletes it.
func (t *tx) put(r *record, row storage.Row) {
	r.push(row)
	t.log = append(t.log, step{r, wrote})
}

// wait gives up the store's lock until the first of the holders frees something.
// The caller then looks again.
func (t *tx) wait(ctx context.Context, holders []*tx) error {
	seen := map[*tx]bool{}
	for next := slices.Clone(holders); len(next) > 0; next = next[1:] {
		if next[0] == t {
			return errDeadlock
		}
		if !seen[next[0]] {
			seen[next[0]] = true
			next = append(next, next[0].blockers()...)
		}
	}
	theirs, ours := holders[0].watch(), t.watch()
	t.waitsFor, t.waitsOn, t.waits = holders, theirs, t.waits+1
	t.store.mu.Unlock()
	select {
	case <-theirs:
	case <-ours:
	case <-ctx.Done():
	}
	t.store.mu.Lock()
	t.waitsFor = nil
	if err := ctx.Err(); err != nil {
		return err
	}
	if t.ended {
		return sql.ErrTxDone
	}
	return nil
}

// blockers returns those that t waits for, unless it has been woken already.
func (t *tx) blockers() []*tx {
	if len(t.waitsFor) == 0 || t.waitsFor[0].changed != t.waitsOn {
		return nil
	}
	return t.waitsFor
}

func (t *tx) watch() chan struct{} {
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}
