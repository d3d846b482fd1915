package sqlengine

import (
	"context"
	"errors"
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
