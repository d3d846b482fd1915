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
	if len(m.below) == 0 {
		return plan
	}
	diff := childDiff{writes: make([]childWrites, len(m.below))}
	for root, d := range drafts {
		diff.root = root
		diff.below(&m.table, d.Base, d.Next)
	}
	add := func(c *collection, op storage.Op, writes []storage.Write) {
		if len(writes) > 0 {
			plan.Steps = append(plan.Steps, storage.Step{Schema: c.Schema, Op: op, Writes: writes})
		}
	}
	// In this order a value that must be unique is free before it is taken again, and no
	// row is ever without its parent.
	for i, c := range slices.Backward(m.below) {
		add(c, storage.Delete, diff.writes[i].deletes)
	}
	for i, c := range m.below {
		add(c, storage.Update, diff.writes[i].updates)
		add(c, storage.Insert, diff.writes[i].inserts)
		add(c, storage.Insert, diff.writes[i].unkeyed)
	}
	return plan
}

// A childDiff gathers the writes of each collection.
type childDiff struct {
	writes []childWrites
	root   int
}

type childWrites struct{ deletes, updates, inserts, unkeyed []storage.Write }

// below adds the writes for the children of a row. Either of its states may be nil.
func (d *childDiff) below(t *table, base, next *storage.Snapshot) {
	for i, c := range t.collections {
		var before, after []*storage.Snapshot
		if base != nil {
			before = base.Children[i]
		}
		if next != nil {
			after = next.Children[i]
		}
		d.children(c, before, after)
	}
}

func (d *childDiff) children(c *collection, base, next []*storage.Snapshot) {
	// Most children are untouched, and where they were.
	for len(base) > 0 && len(next) > 0 && base[0] == next[0] {
		base, next = base[1:], next[1:]
	}
	for len(base) > 0 && len(next) > 0 && base[len(base)-1] == next[len(next)-1] {
		base, next = base[:len(base)-1], next[:len(next)-1]
	}
	add := func(to *[]storage.Write, base, next *storage.Snapshot) {
		*to = append(*to, storage.Write{Base: base, Next: next, Root: d.root})
	}
	writes, left := &d.writes[c.number], c.Schema.ByKey(base)
	for _, child := range next {
		var origin *storage.Snapshot
		switch {
		case child.IsNew && c.Schema.Serial && child.Row[c.ownKey()] == nil:
			add(&writes.unkeyed, nil, child)
		case child.IsNew:
			add(&writes.inserts, nil, child)
		default:
			key := c.Schema.Key(child)
			// Several drafts in a row may have changed a child and changed it back.
			if origin = left[key]; !c.Schema.SameRow(origin, child) {
				add(&writes.updates, origin, child)
			}
			delete(left, key)
		}
		d.below(&c.table, origin, child)
	}
	for _, child := range base {
		if left[c.Schema.Key(child)] != nil {
			add(&writes.deletes, child, nil)
			d.below(&c.table, child, nil)
		}
	}
}
