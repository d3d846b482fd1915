package sqlengine

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// To park a row is to make it let go of a value before its own write can be made: it gets
// NULL or a spare value for the time being, or it is deleted and inserted again.

// maxParkings ends the search where each spare value for a row is in another row's way.
const maxParkings = 16

// breakCycles lets some stuck write get on, or else waives the constraints of a cycle.
func (c *childWriter) breakCycles(ctx context.Context, stuck []*rowWrite) error {
	cycles := findCycles(stuck)
	var firsts []blocker
	for _, cycle := range cycles {
		if i := slices.IndexFunc(cycle, func(b blocker) bool { return len(b.parkable()) > 0 }); i >= 0 && len(cycles) > 1 {
			firsts = append(firsts, cycle[i])
		}
	}
	if done, err := c.parkTogether(ctx, firsts); done || err != nil {
		return err
	}
	// A row of a cycle may have to wait for another cycle too, so at last any row is tried.
	var others []blocker
	for _, w := range stuck {
		for _, d := range w.meets {
			if len(d.after) > 0 {
				others = append(others, blocker{w, d})
			}
		}
	}
	for _, blockers := range append(cycles, others) {
		for _, way := range []func(context.Context, blocker) (bool, error){c.parkOne, c.writeWithout, c.writeEarly} {
			for _, b := range blockers {
				if done, err := way(ctx, b); done || err != nil {
					return err
				}
			}
		}
	}
	return c.waive(cycles[0])
}

// waive leaves a cycle to the database: its foreign keys or, if it has none, its unique keys. It
// refuses if a foreign key would then spoil a row that is to stay.
func (c *childWriter) waive(cycle []blocker) error {
	isForeign := func(b blocker) bool { return b.kind == isLeft || b.kind == isProvided }
	anyForeign := slices.ContainsFunc(cycle, isForeign)
	for _, b := range cycle {
		if isForeign(b) == anyForeign {
			c.waived[b.constraint], c.cascades = true, c.cascades || anyForeign
		}
	}
	spoils := func(d *dependency) bool {
		return d.kind == isLeft && c.waived[d.constraint] && !d.constraint.isPartial &&
			slices.ContainsFunc(d.after, func(w *rowWrite) bool { return d.constraint.acts(w.op()) })
	}
	for _, w := range c.pending {
		if w.Next != nil && slices.ContainsFunc(w.meets, spoils) {
			return fmt.Errorf("%w: a foreign key of %s would change or delete a row that is to stay, since what it refers to is replaced: "+
				"make it NO ACTION and DEFERRABLE INITIALLY DEFERRED, or let its column be NULL", &domain.ConstraintError{}, w.table.Name)
		}
	}
	return nil
}

// parkTogether parks many rows, by one statement for each constraint where that works.
func (c *childWriter) parkTogether(ctx context.Context, all []blocker) (some bool, err error) {
	for len(all) > 0 {
		key := all[0].constraint
		group := slices.DeleteFunc(slices.Clone(all), func(b blocker) bool { return b.constraint != key })
		if all = slices.DeleteFunc(all, func(b blocker) bool { return b.constraint == key }); c.oneByOne[key] {
			continue
		}
		done, err := c.park(ctx, group, nearSpares)
		if err != nil {
			return false, err
		}
		some, c.oneByOne[key] = some || done, !done
	}
	return some, nil
}

// A parking is a row, and the constraint for which it is to be parked.
type parking struct {
	row *rowWrite
	key *constraint
}

// maxUnparkable is how many rows are tried in vain before the rest are taken to be alike.
const maxUnparkable = 32

func (c *childWriter) parkOne(ctx context.Context, b blocker) (bool, error) {
	if c.unparkable[parking{b.rowWrite, b.constraint}] || len(c.unparkable) >= maxUnparkable {
		return false, nil
	}
	done, err := c.park(ctx, []blocker{b}, allSpares)
	if !done && len(b.parkable()) > 0 {
		c.unparkable[parking{b.rowWrite, b.constraint}] = true
	}
	return done, err
}

// parkable returns the columns in which another value would end the row's part in the dependency.
func (b blocker) parkable() []int {
	if b.Base == nil || b.parked > maxParkings || b.kind != isFreed && (b.kind != isLeft || b.constraint.isPartial) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.constraint.columns), func(column int) bool {
		inUse := slices.ContainsFunc(b.needs, func(d *dependency) bool {
			return d.kind == isLeft && d.left > 0 && slices.Contains(d.constraint.target, column)
		})
		return inUse || b.table.Columns[column].Access != storage.Writable || b.Base.Row[column] == nil ||
			b.kind == isFreed && !changes(&b.Write, []int{column}) || b.kind == isLeft && !b.table.live[column].Nullable
	})
}

// park parks some or all of the rows that block others by one constraint. It tries NULL, so
// many kinds of spare value, and at last a delete.
func (c *childWriter) park(ctx context.Context, group []blocker, spares int) (done bool, err error) {
	first, t := group[0], group[0].table
	if first.kind != isFreed && first.kind != isLeft {
		return false, nil
	}
	for _, column := range first.constraint.columns {
		rows := slices.DeleteFunc(slices.Clone(group), func(b blocker) bool { return !slices.Contains(b.parkable(), column) })
		if len(rows) == 0 {
			continue
		}
		if done, err = c.parkAtNull(ctx, rows, column); done || err != nil {
			return done, err
		}
		if first.kind == isLeft || slices.Contains(t.referring, column) { // no made-up value is there to refer to
			continue
		}
		for attempt := range spares {
			if values := c.spares(rows, column, attempt); values != nil {
				if done, err = c.parkAt(ctx, rows, column, values); done || err != nil {
					return done, err
				}
			}
		}
	}
	return c.remove(ctx, group)
}

// parkAtNull spares a column that any table refers to, whose rows might follow it to NULL and stay there.
func (c *childWriter) parkAtNull(ctx context.Context, rows []blocker, column int) (bool, error) {
	t := rows[0].table
	if !t.live[column].Nullable {
		return false, nil
	}
	dependents, err := c.dependentsOf(ctx, t)
	if err != nil || slices.ContainsFunc(dependents, func(row storage.Row) bool { return t.Mapped(storage.Text(row[0])) == column }) {
		return false, err
	}
	return c.parkAt(ctx, rows, column, make([]any, len(rows)))
}

func (c *childWriter) parkAt(ctx context.Context, rows []blocker, column int, values []any) (bool, error) {
	wave := make([]*rowWrite, len(rows))
	for i, b := range rows {
		parked := &storage.Snapshot{Row: slices.Clone(b.Base.Row)}
		parked.Row[column] = values[i]
		wave[i] = &rowWrite{Write: storage.Write{Base: b.Base, Next: parked, Root: b.Root}, table: b.table}
	}
	done, err := c.try(ctx, wave...)
	if done {
		for i, b := range rows {
			if b.parked++; b.parked == 1 {
				b.loaded = b.Base
			}
			b.Base = &storage.Snapshot{Row: slices.Clone(b.Base.Row), Children: b.Base.Children}
			b.Base.Row[column] = values[i]
		}
	}
	return done, err
}

// remove makes a delete and a later insert of each update, if nothing can be lost by that.
func (c *childWriter) remove(ctx context.Context, group []blocker) (bool, error) {
	t := group[0].table
	group = slices.DeleteFunc(slices.Clone(group), func(b blocker) bool { return b.op() != storage.Update })
	isKept := func(column storage.Column) bool { return column.Access != storage.Writable }
	if len(group) == 0 || t.hasKeyColumn() || len(t.Children) > 0 || t.Live.IsView || t.Before|t.After != 0 ||
		len(t.Live.Columns) > len(t.Columns) || slices.ContainsFunc(t.Columns[t.KeyLen:], isKept) {
		return false, nil
	}
	if dependents, err := c.dependentsOf(ctx, t); err != nil || len(dependents) > 0 {
		return false, err
	}
	wave := make([]*rowWrite, len(group))
	for i, b := range group {
		wave[i] = &rowWrite{Write: storage.Write{Base: b.Base, Root: b.Root}, table: t}
	}
	done, err := c.try(ctx, wave...)
	if done {
		for _, b := range group {
			b.Base = nil
		}
	}
	return done, err
}

func (c *childWriter) dependentsOf(ctx context.Context, t *Table) ([]storage.Row, error) {
	if rows := t.dependents.Load(); rows != nil {
		return *rows, nil
	}
	rows, err := c.engine.dialect.Dependents(ctx, c.session, t)
	if err == nil {
		t.dependents.Store(&rows)
	}
	return rows, err
}

// writeWithout writes a row with NULL for what it cannot yet refer to, and leaves an update.
func (c *childWriter) writeWithout(ctx context.Context, b blocker) (bool, error) {
	later := map[int]any{}
	for _, d := range b.needs {
		if d.left == 0 {
			continue
		}
		if d.kind != isProvided {
			return false, nil
		}
		i := slices.IndexFunc(d.constraint.columns, func(column int) bool {
			return b.table.live[column].Nullable && b.table.Columns[column].Access == storage.Writable
		})
		if i < 0 {
			return false, nil
		}
		later[d.constraint.columns[i]] = b.Next.Row[d.constraint.columns[i]]
	}
	for column := range later {
		b.Next.Row[column] = nil
	}
	done, err := c.try(ctx, b.rowWrite)
	if done {
		b.Base = &storage.Snapshot{Row: slices.Clone(b.Next.Row), Children: b.Next.Children}
	}
	for column, value := range later {
		b.Next.Row[column] = value
	}
	return done, err
}

// writeEarly asks the database whether a write has to wait. It need not for a constraint that
// is deferred, or for a partial key that does not count the row.
func (c *childWriter) writeEarly(ctx context.Context, b blocker) (bool, error) {
	mustWait := func(d *dependency) bool {
		return d.left > 0 && (d.kind == isLinked || d.isMoving || d.constraint == b.table.unique[0] || d.kind == isLeft && d.constraint.acts(b.op()))
	}
	if slices.ContainsFunc(b.needs, mustWait) {
		return false, nil
	}
	done, err := c.try(ctx, b.rowWrite)
	if done {
		c.pending = slices.DeleteFunc(c.pending, func(w *rowWrite) bool { return w == b.rowWrite })
	}
	return done, err
}
