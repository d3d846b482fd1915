package repository

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

func (r *WriteRepository[T]) advanceAll(ctx context.Context, op storage.Op, changes []*change[T]) (err error) {
	for _, c := range freshIn(changes) {
		err = cmp.Or(err, r.advance(ctx, op, c))
	}
	return err
}

// versionAfter returns the version that the change's write leaves.
func (c *change[T]) versionAfter(op storage.Op) int64 {
	version, _ := storage.Int(c.row[storage.Version])
	if op == storage.Update {
		return version + 1
	}
	return version
}

// advance moves an aggregate to the state that was written.
func (r *WriteRepository[T]) advance(ctx context.Context, op storage.Op, c *change[T]) (err error) {
	before := *c.state
	id := storage.Text(c.key())
	version := c.versionAfter(op)
	var notes rootstate.Notes
	if op != storage.Delete {
		notes.Children = c.children
		err = r.refreshAll(c)
	}
	s := txn.From(ctx)
	if s != nil {
		notes.Fate = s.Fate() // for a copy of the aggregate, which a rollback cannot reach
	}
	*c.state = rootstate.Stored(id, version, notes)
	if s != nil {
		before := before
		base := &before
		if op == storage.Upsert {
			base = new(rootstate.New(id))
			if version > 1 {
				*base = rootstate.Stored(id, version-1, rootstate.Notes{})
			}
		}
		s.Wrote(r.table.Name, c.state, &before, base)
	}
	switch {
	case err == nil:
		return nil
	case s == nil:
		// Any other error would tell the caller that nothing was written.
		err = fmt.Errorf("%w: %w", domain.ErrOutcomeUnknown, err)
	default:
		s.Doom(err)
	}
	return r.describe("read back", id, err)
}

func (r *WriteRepository[T]) refreshAll(c *change[T]) error {
	for i, collection := range r.collections {
		if err := collection.refreshAll(c.record, c.children[i]); err != nil {
			return err
		}
	}
	if err := r.refresh(c.record, c.row); err != nil {
		return err
	}
	return r.via.absorb(c.a, c.record)
}
