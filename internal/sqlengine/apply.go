package sqlengine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// A Plan is a storage.Plan and the table of each of its steps.
type Plan struct {
	*storage.Plan
	Tables []*Table
}

// Apply implements storage.Executor.
func (x *executor) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	result, err := x.applyOnce(ctx, plan)
	if err != nil {
		schemas := make([]*storage.Schema, len(plan.Steps))
		for i, step := range plan.Steps {
			schemas[i] = step.Schema
		}
		if x.altered(err, schemas...) {
			result, err = x.applyOnce(ctx, plan)
		}
	}
	return result, x.translate(err)
}

// applyOnce tries one statement first. If the dialect has none, or that one misses
// although nothing looks stale, it locks the roots, compares them and writes step by step.
func (x *executor) applyOnce(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	p, err := x.prepare(ctx, plan)
	if err != nil {
		return storage.Result{}, err
	}
	if p.ChecksOnly() {
		return x.look(ctx, p)
	}
	out, err := x.session.WriteAtOnce(ctx, p)
	switch {
	case err != nil:
		return storage.Result{}, x.resolve(ctx, p, out, err)
	case out.Written:
		result := p.Written(out.Skipped)
		if out.Resent && p.Shared && len(out.Skipped) > 0 {
			err = &UnknownError{errResent} // for those, which an earlier send may not have skipped
		}
		return result, errors.Join(err, x.readBack(ctx, p, result))
	case out.Stale:
		return storage.Result{Stale: []int{0}}, nil
	case p.Shared && out.Resent:
		return storage.Result{}, &UnknownError{errResent}
	case p.Shared:
		return storage.Result{}, nil
	}
	result, err := x.applyCarefully(ctx, p, out.Missed)
	if out.Resent {
		return AfterLostReply(result, err)
	}
	return result, err
}

// AfterLostReply corrects what a plan did, given that an earlier try got no answer. Only
// success proves that that one wrote nothing.
func AfterLostReply(result storage.Result, err error) (storage.Result, error) {
	switch {
	case err == nil && len(result.Stale) > 0:
		return storage.Result{}, &UnknownError{errResent}
	case err != nil && !errors.Is(err, domain.ErrOutcomeUnknown):
		return storage.Result{}, &UnknownError{err}
	}
	return result, err
}

var errResent = errors.New("a reply was lost, and the row has changed since")

// prepare finds the plan's tables, and refuses one that cannot keep the promises.
func (x *executor) prepare(ctx context.Context, plan *storage.Plan) (*Plan, error) {
	if !plan.ChecksOnly() {
		if err := x.place.beginWrite(ctx, plan.Roots().Schema); err != nil {
			return nil, x.blameMigration(plan.Roots().Schema, err)
		}
	}
	p := &Plan{plan, make([]*Table, len(plan.Steps))}
	for i := range plan.Steps {
		step := &plan.Steps[i]
		var err error
		if i > 0 && step.Schema.Link != nil {
			tree := p.Tables[0].tree
			p.Tables[i] = tree[slices.IndexFunc(tree, func(t *Table) bool { return t.Schema == step.Schema })]
		} else if p.Tables[i], err = x.table(ctx, step.Schema); err != nil {
			return nil, err
		}
		if err := p.Tables[i].unwritable(step); err != nil {
			x.engine.forget(plan.Roots().Schema) // so that the remedy is seen
			return nil, err
		}
	}
	return p, nil
}

func (x *executor) applyCarefully(ctx context.Context, p *Plan, missed bool) (result storage.Result, err error) {
	if missed {
		// A plain read proves most conflicts, and waits for nobody.
		if result, err = x.look(ctx, p); err != nil || p.isRefused(result.Stale) {
			return storage.Result{Stale: result.Stale}, err
		}
	}
	roots := p.Roots()
	oneWrite := len(p.Steps) == 1 && len(roots.Writes) == 1 && (roots.Op == storage.Update || !p.Tables[0].Before.Has(roots.Op))
	assigning := slices.DeleteFunc(slices.Clone(p.Steps), func(step storage.Step) bool { return !step.Assigns() })
	var inserted bool
	err = x.place.atomically(ctx, oneWrite, func(tx *Tx) (keep bool, err error) {
		result, err = tx.applyLocked(ctx, p)
		inserted = roots.Op == storage.Insert && err == nil
		return !p.isRefused(result.Stale), err
	})
	switch {
	case err != nil:
		for _, step := range assigning {
			for _, w := range step.Writes {
				w.Next.Row[step.Schema.KeyLen-1] = nil // in case it is tried again
			}
		}
	case inserted && len(result.Stale) > 0 && (p.Tables[0].Before.Has(storage.Insert) || p.Tables[0].HidesDuplicates):
		err = x.checkTaken(ctx, p, result.Stale)
	}
	return result, err
}

// isRefused reports whether so many stale roots leave nothing to write.
func (p *Plan) isRefused(stale []int) bool {
	return len(stale) > 0 && (!p.Partial || len(stale) == len(p.Roots().Writes))
}

// look puts the stored roots to the guard, without a lock. It returns them as Stored.
func (x *executor) look(ctx context.Context, p *Plan) (storage.Result, error) {
	keys := p.Roots().Keys()
	found, err := x.read(ctx, p.Tables[0], storage.Query{Keys: keys, VersionsOnly: p.comparesVersionsOnly()})
	return p.judge(keys, found), err
}

func (p *Plan) comparesVersionsOnly() bool {
	return !slices.ContainsFunc(p.Roots().Writes, func(w storage.Write) bool { return w.Base != nil && !w.Blind })
}

func (p *Plan) judge(keys []storage.Key, found []*storage.Snapshot) storage.Result {
	roots := p.Roots()
	result, byKey := storage.Result{Stored: make([]*storage.Snapshot, len(keys))}, roots.Schema.ByKey(found)
	for i, key := range keys {
		if roots.Fits(&roots.Writes[i], byKey[key]) {
			result.Stored[i] = byKey[key]
		} else {
			result.Stale = append(result.Stale, i)
		}
	}
	return result
}

// checkTaken tells, once the inserts have been undone, a taken id from another cause.
func (x *executor) checkTaken(ctx context.Context, p *Plan, missed []int) error {
	all, keys := p.Roots().Keys(), make([]storage.Key, len(missed))
	for i, place := range missed {
		keys[i] = all[place]
	}
	found, err := x.read(ctx, p.Tables[0], storage.Query{Keys: keys, VersionsOnly: true})
	switch {
	case err != nil || len(found) == len(keys):
		return err
	case p.Tables[0].HidesDuplicates:
		return &domain.DuplicateError{Constraint: "a key of the foreign table"}
	}
	return ErrSuppressed
}

// resolveTimeout bounds the look at what became of an interrupted statement.
const resolveTimeout = time.Second

// resolve makes a refusal of an unknown outcome, if the statement is over and has
// left a row as it was. Another server may still be committing what it was sent.
func (x *executor) resolve(ctx context.Context, p *Plan, out Outcome, err error) error {
	unknown, ok := errors.AsType[*UnknownError](err)
	if !ok || out.Resent || p.Roots().Op == storage.Insert || x.engine.dialect.Classify(unknown.Cause).Kind != Interrupted ||
		slices.ContainsFunc(p.Tables, func(t *Table) bool { return t.IsForeign }) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resolveTimeout)
	defer cancel()
	if result, lookErr := x.look(ctx, p); lookErr == nil && len(result.Stale) == 0 {
		return unknown.Cause
	}
	return err
}

// readBack fetches the roots that a trigger may have changed after their statement
// returned them. Outside a transaction another writer may have come since, whose
// state is not this save's. The save stands even if the read fails.
func (x *executor) readBack(ctx context.Context, p *Plan, result storage.Result) error {
	t, roots := p.Tables[0], p.Roots()
	if roots.Op == storage.Delete || roots.NoReadBack || !t.After.Has(roots.Op) {
		return nil
	}
	written := slices.DeleteFunc(slices.Clone(result.Stored), func(s *storage.Snapshot) bool { return s == nil })
	found, err := x.read(ctx, t, storage.Query{Keys: t.Keys(written)})
	if err != nil && !x.place.survivesErrors() {
		return err
	}
	byKey := t.ByKey(found)
	for i, ours := range result.Stored {
		if ours == nil {
			continue
		}
		if now := byKey[t.Key(ours)]; now != nil && (!x.place.survivesErrors() || storage.Equal(ours.Row[t.Version], now.Row[t.Version])) {
			result.Stored[i] = now
		}
	}
	return nil
}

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
