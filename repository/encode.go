package repository

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// encode sets a change's Next and its events. Unless hook is false, it calls BeforeSave.
func (r *WriteRepository[T]) encode(w writing, c *change[T], hook bool) (err error) {
	c.events = c.state.Events()
	if w.op == storage.Delete {
		if r.isSoft(w.op) {
			r.markDeleted(c)
		}
		return nil
	}
	restores := w.restores && r.schema.IsDeleted(c.Base)
	if w.op == storage.Update && r.skipUnchanged && len(c.events) == 0 && !restores {
		if err := r.encodeRecord(c); err != nil || r.mapper.IsUnchanged(&c.Draft) {
			return err
		}
	}
	if hook && r.beforeSave != nil {
		// Its events belong to this save, and must not outlast one that fails.
		before, root := *c.state, *c.root
		c.state.Become(root)
		r.beforeSave(c.a)
		if !c.state.Same(&root) {
			return errRootReplaced
		}
		c.events, *c.state = c.state.Events(), before
	}
	if err := r.encodeRecord(c); err != nil {
		return err
	}
	if w.op == storage.Update {
		c.Next.Row[r.schema.Version] = c.root.Version() + 1
	}
	if restores {
		c.Next.Row[r.schema.Deleted] = nil
	}
	return nil
}

func (r *WriteRepository[T]) encodeRecord(c *change[T]) error {
	c.record = r.via.record(c.a)
	return r.mapper.Encode(c.record, &c.Draft)
}

// An earlierWrite is an aggregate as a failed attempt wrote it, or tried to.
type earlierWrite[T any] struct {
	*change[T]
	sent     *storage.Snapshot
	recorded int // of its events; the rest are BeforeSave's
}

// encodeIn is encode in an attempt, which may be nil. It refuses an aggregate that may
// hold what an earlier attempt did to it.
func (r *WriteRepository[T]) encodeIn(attempt *txn.Attempt, w writing, c *change[T]) error {
	// Nothing tells the age of one that is to be inserted, or that has a zero Root.
	ageless := w.op == storage.Insert || w.op == storage.Upsert || w.op == storage.Update && c.state.IsZero()
	var earlier *earlierWrite[T]
	var carriesOver bool
	switch {
	case attempt == nil:
	case !ageless:
		carriesOver = attempt.Postdates(c.state)
	case !c.state.IsStored() || attempt.Postdates(c.state):
		// It is let through unless it is seen to have changed.
		earlier, _ = attempt.EarlierInsert(c.state).(*earlierWrite[T])
		carriesOver = earlier != nil && (len(c.state.Events()) != earlier.recorded ||
			!r.mapper.Holds(r.via.record(c.a), earlier.sent, cmp.Or(earlier.stored, earlier.sent)))
	}
	if carriesOver {
		return attempt.Final(fmt.Errorf("%w; it dates from before this retry and may carry the last attempt's "+
			"changes: load it inside the function that is retried, or build it there", r.conflict(&c.identity)))
	}

	err := r.encode(w, c, earlier == nil)
	if earlier != nil { // BeforeSave has had its turn
		c.events = earlier.events
	}
	if err == nil && len(c.events) > 0 && r.sink == nil && r.log == nil {
		err = errors.New("it has recorded events and the repository has no sink for them: set Config.Log or Config.Sink")
	}
	if err != nil {
		return r.describe("write", c.root.ID(), err)
	}
	if attempt != nil && ageless {
		attempt.NoteInsert(c.state, &earlierWrite[T]{c, c.Next.Clone(), len(c.state.Events())})
	}
	return nil
}
