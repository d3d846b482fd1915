package sqlengine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// A childWriter makes the writes below some locked roots, in an order that their tables'
// constraints allow.
type childWriter struct {
	*Tx
	tree    []*Table
	roots   []storage.Write // of the whole plan
	pending []*rowWrite

	// waived holds the constraints for which no order was found, and which the database may yet defer.
	waived map[*constraint]bool
	// oneByOne holds those for which the rows could not be parked together.
	oneByOne map[*constraint]bool
	// unparkable holds the rows that were tried in vain since the last wave.
	unparkable map[parking]bool
	// cascades says that a foreign key may delete a row before its own write comes.
	cascades bool
}

// longChain is the number of waves above which it is quicker to park all the rows that move.
const longChain = 8

// writeChildren makes a plan's steps for children, without the rows of the stale roots.
func (t *Tx) writeChildren(ctx context.Context, p *Plan, stale []int) error {
	if len(p.Steps) == 1 || len(p.Tables[0].Children) == 0 {
		return nil
	}
	c := &childWriter{
		Tx: t, tree: p.Tables[0].tree, roots: p.Roots().Writes, cascades: p.setsOffActions(),
		waived: map[*constraint]bool{}, oneByOne: map[*constraint]bool{}, unparkable: map[parking]bool{},
	}
	for i, step := range p.Steps {
		if step.Schema.Link == nil {
			continue
		}
		for _, w := range step.Without(stale).Writes {
			c.pending = append(c.pending, &rowWrite{Write: w, table: p.Tables[i]})
		}
	}
	for _, to := range c.tree[1:] {
		for _, key := range to.incoming {
			c.pin(to, key, p.Roots().Without(stale).Writes)
		}
	}
	err := c.writeAll(ctx)
	if refusal := t.translate(err); len(c.waived) > 0 && (errors.Is(refusal, domain.ErrDuplicate) || errors.Is(refusal, domain.ErrConstraint)) {
		return fmt.Errorf("%w: %s", refusal, noOrder)
	}
	return err
}

const noOrder = "the children's rows wait for each other, and none can be set aside meanwhile: " +
	"make the constraint DEFERRABLE INITIALLY DEFERRED, or let one of its columns be NULL"

// pin finds the rows that refer to a value which one row gives up and another takes. They
// have to let go of it meanwhile, so each needs a write even if it is unchanged.
func (c *childWriter) pin(to *Table, key *constraint, roots []storage.Write) {
	if key.isPartial || key.table.Parent == nil {
		return
	}
	removed, moved := map[storage.Key]bool{}, map[storage.Key]bool{}
	for _, w := range c.pending {
		// ON UPDATE says what becomes of those that refer to a child which keeps its row.
		if w.table == to && changes(&w.Write, key.target) && (w.Next == nil || !key.acts(storage.Update) || !to.hasKeyColumn()) {
			if value, ok := to.valueIn(w.Base, key.target); ok {
				removed[value] = true
			}
		}
	}
	byRow := map[*storage.Snapshot]*rowWrite{}
	for _, w := range c.pending {
		if len(removed) > 0 && w.table == to && changes(&w.Write, key.target) {
			if value, ok := to.valueIn(w.Next, key.target); ok && removed[value] {
				moved[value] = true
			}
		}
		if len(removed) > 0 && w.table == key.table {
			byRow[w.Base], byRow[w.Next] = w, w
		}
	}
	if len(moved) == 0 {
		return
	}
	for _, root := range roots {
		key.table.eachRow(root.Next, func(row *storage.Snapshot) {
			if value, ok := key.table.valueIn(row, key.columns); !ok || !moved[value] {
				return
			}
			w := byRow[row]
			if w == nil { // the row may be the base's too, which a write must not complete
				w = &rowWrite{Write: storage.Write{Base: row, Next: row.Clone(), Root: root.Root}, table: key.table}
				c.pending = append(c.pending, w)
			}
			if !changes(&w.Write, key.columns) {
				w.pinned = append(w.pinned, key)
			}
		})
	}
}

func (t *Table) hasKeyColumn() bool { return t.KeyLen > len(t.Link) && t.Position != t.KeyLen-1 }

func (c *childWriter) writeAll(ctx context.Context) error {
	mayShorten := c.session.WritesManyAtOnce()
	for len(c.pending) > 0 {
		findDependencies(c.tree, c.pending, c.waived)
		waves, stuck := inWaves(c.pending)
		if mayShorten && len(waves) > longChain && len(c.movers()) > longChain {
			mayShorten = false
			findDependencies(c.tree, c.pending, c.waived) // as they are before any wave
			if _, err := c.parkTogether(ctx, c.movers()); err != nil {
				return err
			}
			continue
		}
		if c.pending = nil; len(stuck) > 0 {
			c.pending = slices.Concat(stuck, postponeInserts(waves))
		}
		for _, wave := range slices.DeleteFunc(waves, func(wave []*rowWrite) bool { return len(wave) == 0 }) {
			if err := c.write(ctx, wave); err != nil {
				return err
			}
			clear(c.unparkable)
		}
		if len(stuck) > 0 {
			if err := c.breakCycles(ctx, stuck); err != nil {
				return err
			}
		}
	}
	return nil
}

// movers returns the updates that free a unique value for another write, and that could
// be parked without a trigger seeing it.
func (c *childWriter) movers() (movers []blocker) {
	for _, w := range c.pending {
		for _, d := range w.meets {
			if d.kind == isFreed && len(d.after) > 0 && w.op() == storage.Update && !(w.table.Before | w.table.After).Has(storage.Update) {
				movers = append(movers, blocker{w, d})
			}
		}
	}
	return movers
}

// write makes writes of one rank.
func (c *childWriter) write(ctx context.Context, wave []*rowWrite) error {
	t := wave[0].table
	step := storage.Step{Schema: t.Schema, Op: wave[0].op(), Writes: make([]storage.Write, len(wave))}
	for i, w := range wave {
		step.Writes[i] = w.Write
	}
	missed, err := c.writeStep(ctx, t, step)
	if err != nil || len(missed) == 0 || step.Op != storage.Insert && c.cascades && c.isCascadedTo(t) {
		return err
	}
	return t.errMissed(step.Op)
}

func (c *childWriter) isCascadedTo(t *Table) bool {
	return slices.ContainsFunc(c.tree[1:], func(to *Table) bool {
		return slices.ContainsFunc(to.incoming, func(key *constraint) bool { return key.table == t && key.onDelete == "CASCADE" })
	})
}

// try makes writes of one rank, or reports that the database refused them.
func (c *childWriter) try(ctx context.Context, wave ...*rowWrite) (done bool, err error) {
	const savepoint = "lockstep_try" // on MariaDB it would replace another of the same name
	if err := Exec(ctx, c.session, "SAVEPOINT "+savepoint); err != nil {
		return false, err
	}
	if err = c.write(ctx, wave); err == nil {
		return true, Exec(ctx, c.session, "RELEASE SAVEPOINT "+savepoint)
	}
	fault := c.engine.dialect.Classify(err)
	if refused := fault.IsRefusal() && fault.Kind != Conflict && fault.Kind != Outdated; !refused && !errors.Is(err, domain.ErrDuplicate) {
		return false, err
	}
	return false, c.session.RollbackTo(ctx, savepoint)
}
