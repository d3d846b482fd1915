package sqlengine

import (
	"maps"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// A rowWrite is a write of a child's row, and its place in the order.
type rowWrite struct {
	storage.Write
	table *Table
	// parked counts how often the row was parked, and loaded is what Base was before that.
	parked int
	loaded *storage.Snapshot
	// pinned holds the foreign keys by which it goes on referring to a value that moves to another row.
	pinned []*constraint

	// needs holds the dependencies that it waits for, of which unmet are not yet met, and
	// meets those that wait for it.
	needs, meets []*dependency
	unmet        int
	isOrdered    bool
}

func (w *rowWrite) op() storage.Op {
	switch {
	case w.Base == nil:
		return storage.Insert
	case w.Next == nil:
		return storage.Delete
	}
	return storage.Update
}

// A dependency says that some writes have to come before others.
type dependency struct {
	cause
	before, after []*rowWrite
	left          int // of those before
	// isMoving says that a value which is to be provided is still another row's.
	isMoving bool
}

// A cause is the value that a dependency is about.
type cause struct {
	kind       dependencyKind
	constraint *constraint // nil for isLinked
	value      storage.Key
}

type dependencyKind uint8

const (
	isLinked   dependencyKind = iota // a row is inserted after its parent, and deleted before it
	isFreed                          // a unique value is freed before it is taken
	isProvided                       // a value is there before a row refers to it
	isLeft                           // the rows that referred to a value are written before it is removed
)

func (d *dependency) precede(w *rowWrite) {
	d.before, d.left, w.meets = append(d.before, w), d.left+1, append(w.meets, d)
}

// follow does nothing if there is no other write to wait for. But a row that refers to itself
// may have to let go first, as any other does.
func (d *dependency) follow(w *rowWrite) {
	if d != nil && (len(d.before) > 1 || d.before[0] != w || d.kind == isLeft) {
		d.after, w.needs, w.unmet = append(d.after, w), append(w.needs, d), w.unmet+1
	}
}

// A graph finds the dependencies among some writes.
type graph struct {
	byTable map[*Table][]*rowWrite
	byCause map[cause]*dependency
}

// findDependencies gives the writes theirs, but for those of the constraints that are waived.
func findDependencies(tree []*Table, writes []*rowWrite, waived map[*constraint]bool) {
	g := graph{map[*Table][]*rowWrite{}, map[cause]*dependency{}}
	for _, w := range writes {
		w.needs, w.meets, w.unmet, w.isOrdered = nil, nil, 0, false
		g.byTable[w.table] = append(g.byTable[w.table], w)
	}
	for _, t := range tree[1:] {
		g.addLinks(t)
		for _, key := range t.incoming {
			if !waived[key] {
				g.addForeignKey(t, key)
			}
		}
	}
	// A deferrable key is checked no sooner than at the end of a statement. So it needs an order
	// only if the updates of its table cannot all be one.
	isHeldUp := func(w *rowWrite) bool { return w.op() == storage.Update && w.unmet > 0 }
	for _, t := range tree[1:] {
		for _, deferrable := range []bool{false, true} {
			for _, key := range t.unique {
				if key.deferrable == deferrable && !waived[key] && (!deferrable || slices.ContainsFunc(g.byTable[t], isHeldUp)) {
					g.addUniqueKey(key)
				}
			}
		}
	}
}

func (g graph) dependency(c cause) *dependency {
	if g.byCause[c] == nil {
		g.byCause[c] = &dependency{cause: c}
	}
	return g.byCause[c]
}

// addLinks goes by the snapshots, since a new parent may have no key yet.
func (g graph) addLinks(t *Table) {
	if t.Parent.Parent == nil {
		return
	}
	bySubject, place := map[*storage.Snapshot]*rowWrite{}, slices.Index(t.Parent.ChildTables, t)
	for _, w := range g.byTable[t] {
		bySubject[w.Subject()], bySubject[w.loaded] = w, w
	}
	for _, parent := range g.byTable[t.Parent] {
		for _, row := range parent.Subject().Children[place] {
			first, second := parent, bySubject[row]
			if second == nil || parent.op() == storage.Update {
				continue
			}
			if parent.op() == storage.Delete {
				first, second = second, first
			}
			d := &dependency{}
			d.precede(first)
			d.follow(second)
		}
	}
}

func (g graph) addUniqueKey(key *constraint) {
	t, freed := key.table, false
	for _, w := range g.byTable[t] {
		if !key.isAffectedBy(&w.Write) {
			continue
		}
		if value, ok := t.valueIn(w.Base, key.columns); ok {
			g.dependency(cause{isFreed, key, value}).precede(w)
			freed = true
		}
	}
	for _, w := range g.byTable[t] {
		if !freed || !key.isAffectedBy(&w.Write) {
			continue
		}
		if value, ok := t.valueIn(w.Next, key.columns); ok {
			g.byCause[cause{isFreed, key, value}].follow(w)
		}
	}
}

func (g graph) addForeignKey(to *Table, key *constraint) {
	from := key.table
	deleted := map[storage.Key]bool{}
	// A row need not go first if the key's action takes it along, and no harm is done by that: it
	// refers to itself, or the value is updated and the row is given another anyway.
	isTakenAlong := func(w *rowWrite, value storage.Key) bool {
		if !key.acts(w.op()) || slices.Contains(w.pinned, key) {
			return false
		}
		if from == to && !key.isPartial {
			if own, _ := to.valueIn(w.Base, key.target); own == value {
				return true
			}
		}
		return w.op() == storage.Update && !deleted[value] && changes(&w.Write, key.columns)
	}
	for _, w := range g.byTable[to] {
		if value, ok := to.valueIn(w.Next, key.target); ok && changes(&w.Write, key.target) {
			g.dependency(cause{isProvided, key, value}).precede(w)
		} else if value, ok := to.valueIn(w.Base, key.target); ok && w.Next == nil {
			deleted[value] = true
		}
	}
	for _, w := range g.byTable[from] {
		if value, ok := from.valueIn(w.Base, key.columns); ok && !isTakenAlong(w, value) {
			g.dependency(cause{isLeft, key, value}).precede(w)
		}
		if value, ok := from.valueIn(w.Next, key.columns); ok && (changes(&w.Write, key.columns) || slices.Contains(w.pinned, key)) {
			g.byCause[cause{isProvided, key, value}].follow(w)
		}
	}
	for _, w := range g.byTable[to] {
		if value, ok := to.valueIn(w.Base, key.target); ok && changes(&w.Write, key.target) {
			g.byCause[cause{isLeft, key, value}].follow(w)
			if d := g.byCause[cause{isProvided, key, value}]; d != nil {
				d.isMoving = true
			}
		}
	}
}

// rank is a write's place in the order of a plan's steps. Those of one rank can be one step.
func (w *rowWrite) rank() int {
	const kinds = 3
	switch op := w.op(); {
	case op == storage.Delete:
		return -w.table.start
	case op == storage.Update:
		return kinds * w.table.start
	case w.table.Serial && w.Next.Row[w.table.KeyLen-1] == nil:
		return kinds*w.table.start + 2
	}
	return kinds*w.table.start + 1
}

// inWaves returns steps that meet the writes' dependencies, and the writes that a cycle holds up.
// It keeps to the order of the plan where it can, which suits the constraints that it cannot see.
func inWaves(writes []*rowWrite) (waves [][]*rowWrite, stuck []*rowWrite) {
	ready := map[int][]*rowWrite{}
	for _, w := range writes {
		if w.unmet == 0 {
			ready[w.rank()] = append(ready[w.rank()], w)
		}
	}
	for len(ready) > 0 {
		rank := slices.Min(slices.Collect(maps.Keys(ready)))
		wave := ready[rank]
		delete(ready, rank)
		waves = append(waves, wave)
		for _, w := range wave {
			w.isOrdered = true
			for _, d := range w.meets {
				if d.left--; d.left > 0 {
					continue
				}
				for _, next := range d.after {
					if next.unmet--; next.unmet == 0 {
						ready[next.rank()] = append(ready[next.rank()], next)
					}
				}
			}
		}
	}
	return waves, slices.DeleteFunc(slices.Clone(writes), func(w *rowWrite) bool { return w.isOrdered })
}

// postponeInserts takes out of the waves, and returns, the inserts that no stuck write waits for.
// They could take the last value at which a row can be parked.
func postponeInserts(waves [][]*rowWrite) (later []*rowWrite) {
	isLater := map[*rowWrite]bool{}
	isAwaited := func(d *dependency) bool {
		return slices.ContainsFunc(d.after, func(w *rowWrite) bool { return !isLater[w] })
	}
	for i, wave := range slices.Backward(waves) {
		for _, w := range slices.Backward(wave) {
			if isLater[w] = w.op() == storage.Insert && !slices.ContainsFunc(w.meets, isAwaited); isLater[w] {
				later = append(later, w)
			}
		}
		waves[i] = slices.DeleteFunc(wave, func(w *rowWrite) bool { return isLater[w] })
	}
	slices.Reverse(later)
	return later
}

// A blocker is a write, and a dependency by which it holds up another.
type blocker struct {
	*rowWrite
	*dependency
}

// findCycles returns some cycles, at least one, that have no write in common.
func findCycles(stuck []*rowWrite) (cycles [][]blocker) {
	seen := map[*rowWrite]bool{}
	for _, start := range stuck {
		var path []blocker
		w := start
		for ; !seen[w]; w = path[len(path)-1].rowWrite {
			seen[w] = true
			path = append(path, w.firstBlocker())
		}
		// The walk ended at a write that it had met itself, or that an earlier one had.
		at := slices.IndexFunc(path, func(b blocker) bool { return b.rowWrite == w })
		switch {
		case len(path) > 0 && w == start:
			cycles = append(cycles, path)
		case at+1 < len(path):
			cycles = append(cycles, path[at+1:])
		}
	}
	return cycles
}

// firstBlocker returns what a stuck write waits for, which is itself only if there is no other.
func (w *rowWrite) firstBlocker() blocker {
	d := w.needs[slices.IndexFunc(w.needs, func(d *dependency) bool { return d.left > 0 })]
	if i := slices.IndexFunc(d.before, func(other *rowWrite) bool { return !other.isOrdered && other != w }); i >= 0 {
		return blocker{d.before[i], d}
	}
	return blocker{w, d}
}
