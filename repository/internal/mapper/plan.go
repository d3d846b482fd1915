package mapper

import (
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// Plan returns the writes that take each draft from its Base to its Next. The
// drafts are in key order.
func (m *Mapper) Plan(op storage.Op, drafts []*Draft) *storage.Plan {
	roots := storage.Step{Schema: m.Schema, Op: op, Writes: make([]storage.Write, len(drafts))}
	for i, d := range drafts {
		roots.Writes[i] = storage.Write{Next: d.Next, Root: i}
		if op == storage.Update || op == storage.Delete {
			roots.Writes[i].Base, roots.Writes[i].Blind = d.Base, d.Blind
		}
	}
	plan := &storage.Plan{Steps: []storage.Step{roots}}
	for i, c := range m.collections {
		var diff childDiff
		for root, d := range drafts {
			var next []*storage.Snapshot
			if d.Next != nil {
				next = d.Next.Children[i]
			}
			c.diff(&diff, root, d.Base.Children[i], next)
		}
		// In this order a value that must be unique is free before it is taken again.
		for _, op := range []storage.Op{storage.Delete, storage.Update, storage.Insert} {
			if len(diff[op]) > 0 {
				plan.Steps = append(plan.Steps, storage.Step{Schema: c.Schema, Op: op, Writes: diff[op]})
			}
		}
	}
	return plan
}

// A childDiff holds the writes of one collection, by their Op.
type childDiff [storage.Delete + 1][]storage.Write

func (c *collection) diff(into *childDiff, root int, base, next []*storage.Snapshot) {
	if slices.Equal(base, next) {
		return
	}
	add := func(op storage.Op, base, next *storage.Snapshot) {
		into[op] = append(into[op], storage.Write{Base: base, Next: next, Root: root})
	}
	left := c.Schema.ByKey(base)
	for _, child := range next {
		if child.IsNew {
			add(storage.Insert, nil, child)
			continue
		}
		key := c.Schema.Key(child)
		// Several drafts in a row may have changed a child and changed it back.
		if origin := left[key]; !c.Schema.Same(origin, child) {
			add(storage.Update, origin, child)
		}
		delete(left, key)
	}
	for _, child := range base {
		if left[c.Schema.Key(child)] != nil {
			add(storage.Delete, child, nil)
		}
	}
}
