package inmemory

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

func (t *tx) Apply(ctx context.Context, plan *storage.Plan) (result storage.Result, err error) {
	roots := plan.Roots()
	err = t.statement(roots.Schema, func(v *view) (err error) {
		mark := len(t.log)
		if result.Stale, err = v.guard(ctx, t, plan); err != nil {
			return err
		}
		// As in a database, an insert meets a broken unique key before its taken ids count.
		refused := len(result.Stale) > 0 && !plan.Partial
		for i, step := range plan.Steps {
			if !refused || i == 0 && step.Op == storage.Insert {
				if step = step.Without(result.Stale); step.Relative {
					step = t.absolute(step, &plan.Steps[i-1])
				}
				if err := t.write(ctx, step); err != nil {
					return err
				}
			}
		}
		if refused {
			t.undo(mark)
			return nil
		}
		result = plan.Written(result.Stale)
		for i, written := range result.Stored {
			if written != nil && roots.Op != storage.Delete {
				result.Stored[i] = v.snapshot(t, v.table.records[v.schema.Key(written)])
			}
		}
		return nil
	})
	return result, err
}

// guard gives new roots their ids, locks the roots that fit, and returns the others.
func (v *view) guard(ctx context.Context, t *tx, plan *storage.Plan) (stale []int, err error) {
	roots := plan.Roots()
	assigns, locks := roots.Assigns(), !plan.ChecksOnly()
	for i := range roots.Writes {
		w := &roots.Writes[i]
		if assigns {
			v.assignKey(w.Next)
		}
		fits := roots.Fits(w, v.snapshot(t, v.table.records[v.schema.Key(w.Subject())]))
		if locks {
			if fits, err = v.lockIfFits(ctx, t, roots, w, fits); err != nil {
				return nil, err
			}
		}
		if !fits {
			stale = append(stale, i)
		}
	}
	return stale, nil
}

// assignKey never gives a number twice, even after a rollback, as a sequence does not.
func (v *view) assignKey(to *storage.Snapshot) {
	v.table.serial++
	to.Row[v.schema.KeyLen-1] = v.table.serial
	v.schema.PassKeyOn(to)
}

// lockIfFits locks a root that fits as it stands, and reports whether it still does.
func (v *view) lockIfFits(ctx context.Context, t *tx, step *storage.Step, w *storage.Write, fits bool) (bool, error) {
	key := v.schema.Key(w.Subject())
	// A database does not wait for a row that does not fit, unless to see whether a
	// pending write frees its key.
	if !fits && (step.Op != storage.Insert || len(v.table.records[key].versions) == 1) {
		return false, nil
	}
	mark, waits := len(t.log), t.waits
	r, err := v.lock(ctx, t, key, storage.Exclusive)
	if err != nil {
		return false, err
	}
	if t.waits > waits {
		fits = step.Fits(w, v.snapshot(t, r))
	}
	if !fits {
		t.undo(mark)
	}
	return fits, nil
}

func (t *tx) absolute(step storage.Step, counters *storage.Step) storage.Step {
	v, _ := t.store.view(counters.Schema) // it has just been written
	var stored []*storage.Snapshot
	for _, r := range v.match(t, storage.Query{Keys: counters.Keys()}, nil) {
		stored = append(stored, v.snapshot(t, r))
	}
	return step.Absolute(counters.Schema, stored)
}

// write makes a step's writes, whose roots are locked.
func (t *tx) write(ctx context.Context, step storage.Step) error {
	v, err := t.store.view(step.Schema)
	if err != nil {
		return err
	}
	// Children's unique values are checked at the end of the step, so that they can be swapped.
	var unchecked []*record
	assigns := len(step.Writes) > 0 && step.Assigns()
	for i := range step.Writes {
		w := &step.Writes[i]
		if step.ChecksOnly(w) {
			continue
		}
		if assigns {
			v.assignKey(w.Next)
		} else if n, isInt := w.Subject().Row[v.schema.KeyLen-1].(int64); isInt && v.schema.Serial {
			v.table.serial = max(v.table.serial, n)
		}
		r, err := v.lock(ctx, t, v.schema.Key(w.Subject()), storage.Exclusive)
		if err != nil {
			return err
		}
		stored := r.seenBy(t)
		switch {
		case stored != nil && step.Op == storage.Insert:
			return &domain.DuplicateError{Constraint: v.table.name + "_pkey"}
		case stored == nil && w.Base != nil:
			return fmt.Errorf("%w: rows of %s were changed without their root", domain.ErrConflict, v.table.name)
		}
		row := v.next(&step, w, stored)
		if step.Op == storage.Update && v.schema.Link != nil {
			unchecked = append(unchecked, r)
		} else if err := v.checkUnique(ctx, t, r, row); err != nil {
			return err
		}
		t.put(r, row)
	}
	for _, r := range unchecked {
		if err := v.checkUnique(ctx, t, r, r.seenBy(t)); err != nil {
			return err
		}
	}
	return nil
}

// next returns the row that a write leaves.
func (v *view) next(step *storage.Step, w *storage.Write, stored storage.Row) storage.Row {
	if step.Op == storage.Delete {
		return nil
	}
	row := make(storage.Row, len(v.table.columns))
	copy(row, stored)
	overwrites := step.Op == storage.Upsert && stored != nil
	for i, column := range v.schema.Columns {
		if step.Sets(w, i) && (!overwrites || column.Access == storage.Writable) {
			row[v.columns[i]] = inUTC(w.Next.Row[i])
		}
	}
	if overwrites {
		version, _ := storage.Int(v.cell(stored, v.schema.Version))
		raise, _ := storage.Int(w.Next.Row[v.schema.Version])
		row[v.columns[v.schema.Version]] = version + raise
	}
	return row
}

func inUTC(value any) any {
	switch value := value.(type) {
	case time.Time:
		return value.UTC()
	case storage.Array:
		array := slices.Clone(value)
		for i := range array {
			array[i] = inUTC(array[i])
		}
		return array
	}
	return value
}

// checkUnique refuses a row whose unique key another record has. If that is up to
// an open transaction, it waits to see.
func (v *view) checkUnique(ctx context.Context, t *tx, r *record, row storage.Row) error {
again:
	for _, x := range v.table.indexes {
		if !x.constrains(row) {
			continue
		}
		prefix := x.prefix(row)
		for other := range x.entries.within(prefix, "") {
			if other == r {
				continue
			}
			if other.owner != t && len(other.versions) > 1 {
				if err := t.wait(ctx, []*tx{other.owner}); err != nil {
					return err
				}
				goto again
			}
			if seen := other.seenBy(t); x.constrains(seen) && x.prefix(seen) == prefix {
				return &domain.DuplicateError{Constraint: v.table.constraint(x)}
			}
		}
	}
	return nil
}
