package sqlengine

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// applyLocked applies a plan step by step. Unless its result says that it was written,
// the caller undoes it.
func (t *Tx) applyLocked(ctx context.Context, p *Plan) (result storage.Result, err error) {
	roots := p.Roots()
	if err := t.beginWrite(ctx, roots.Schema); err != nil {
		return result, err
	}
	var stale []int
	if roots.Op == storage.Update || roots.Op == storage.Delete {
		keys := roots.Keys()
		q := storage.Query{Keys: keys, Lock: storage.Exclusive, VersionsOnly: p.comparesVersionsOnly()}
		found, err := t.lock(ctx, p.Tables[0], q, p.changesRowsOf)
		if stale = p.judge(keys, found).Stale; err != nil || p.isRefused(stale) {
			return storage.Result{Stale: stale}, err
		}
	}
	// The children follow the roots, or for their foreign keys go before a delete. The other steps come last.
	if roots.Op == storage.Delete {
		if err := t.writeChildren(ctx, p, stale); err != nil {
			return result, err
		}
	}
	missed, err := t.writeStep(ctx, p.Tables[0], roots.Without(stale))
	switch {
	case err != nil:
		return result, err
	case len(missed) > 0 && (roots.Op == storage.Upsert || roots.Assigns()):
		return result, ErrSuppressed
	}
	if stale = slices.Sorted(slices.Values(append(stale, missed...))); p.isRefused(stale) {
		return storage.Result{Stale: stale}, nil
	}
	if roots.Op != storage.Delete {
		if err := t.writeChildren(ctx, p, stale); err != nil {
			return result, err
		}
	}
	if err := t.writeOthers(ctx, p, stale); err != nil {
		return result, err
	}
	result = p.Written(stale)
	return result, t.reload(ctx, p, result)
}

// writeOthers makes the steps that write neither roots nor children, such as those of events.
func (t *Tx) writeOthers(ctx context.Context, p *Plan, stale []int) error {
	for i, step := range p.Steps {
		if i == 0 || step.Schema.Link != nil {
			continue
		}
		if step = step.Without(stale); step.Relative {
			counters, err := t.read(ctx, p.Tables[i-1], storage.Query{Keys: p.Steps[i-1].Keys(), VersionsOnly: true})
			if err != nil {
				return err
			}
			step = step.Absolute(p.Tables[i-1].Schema, counters)
		}
		missed, err := t.writeStep(ctx, p.Tables[i], step)
		switch {
		case err != nil:
			return err
		case len(missed) > 0 && step.Op == storage.Insert && step.Schema.Version > 0: // a receipt, whose insert passes over a key that is taken
			return &domain.DuplicateError{Constraint: step.Schema.Name + "_pkey"}
		case len(missed) > 0:
			return p.Tables[i].errMissed(step.Op)
		}
	}
	return nil
}

// errMissed is the error of a write that changed no row, although its root was locked.
func (t *Table) errMissed(op storage.Op) error {
	if op == storage.Insert {
		return ErrSuppressed
	}
	return fmt.Errorf("%w: rows of %s were changed without their root", domain.ErrConflict, t.Name)
}

func (p *Plan) changesRowsOf(t *Table) bool {
	return slices.ContainsFunc(p.Steps, func(step storage.Step) bool { return step.Schema == t.Schema && step.Op != storage.Insert })
}

// writeStep returns the roots of the writes that changed no row.
func (t *Tx) writeStep(ctx context.Context, table *Table, step storage.Step) (missed []int, err error) {
	whole := step
	step.Writes = slices.DeleteFunc(slices.Clone(step.Writes), func(w storage.Write) bool { return whole.ChecksOnly(&w) })
	if len(step.Writes) == 0 {
		return nil, nil
	}
	assigns := step.Assigns()
	if missed, err = t.session.Write(ctx, table, step); err == nil && assigns && len(missed) > 0 {
		return nil, ErrSuppressed
	}
	for i, place := range missed {
		missed[i] = step.Writes[place].Root
	}
	if assigns {
		for _, w := range step.Writes {
			step.Schema.PassKeyOn(w.Next)
		}
	}
	return missed, err
}

// reload replaces the written roots by what the transaction now has, unless their
// statements have returned all of that.
func (t *Tx) reload(ctx context.Context, p *Plan, result storage.Result) error {
	table, roots := p.Tables[0], p.Roots()
	complete := roots.Op == storage.Insert || roots.Op == storage.Upsert && len(table.Children) == 0
	for i, step := range p.Steps {
		triggers := p.Tables[i].After
		if i > 0 {
			triggers |= p.Tables[i].Before
		}
		// A child that is inserted may be updated next, to close a cycle of foreign keys.
		complete = complete && p.Tables[i].Returns && !triggers.Has(step.Op) && (i == 0 || !triggers.Has(storage.Update))
	}
	if complete || roots.Op == storage.Delete || roots.NoReadBack {
		return nil
	}
	q := storage.Query{Keys: table.Keys(slices.DeleteFunc(slices.Clone(result.Stored), func(s *storage.Snapshot) bool { return s == nil }))}
	var found []*storage.Snapshot
	var err error
	if q.Lock = table.LatestLock; q.Lock != storage.NoLock && len(table.Children) > 0 {
		found, err = t.lock(ctx, table, q, func(*Table) bool { return false })
	} else {
		q.Lock = storage.NoLock // any snapshot has the transaction's own rows
		found, err = t.read(ctx, table, q)
	}
	if err != nil {
		return err
	}
	byKey := table.ByKey(found)
	for i, ours := range result.Stored {
		if ours != nil {
			if result.Stored[i] = byKey[table.Key(ours)]; result.Stored[i] == nil {
				return fmt.Errorf("row %.200q was gone straight after it was written: a trigger or the column changed its id", table.Key(ours))
			}
		}
	}
	return nil
}
