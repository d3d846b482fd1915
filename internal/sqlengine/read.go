package sqlengine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// Read implements storage.Executor.
func (x *executor) Read(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	found, err := x.readOnce(ctx, schema, q)
	if x.altered(err, schema) {
		found, err = x.readOnce(ctx, schema, q)
	}
	return found, x.translate(err)
}

func (x *executor) readOnce(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	if q.Lock != storage.NoLock && (q.Lock != storage.ExclusiveOrSkip || q.Keys == nil) {
		if err := x.place.beginWrite(ctx, schema); err != nil {
			return nil, err
		}
	}
	t, err := x.table(ctx, schema)
	switch {
	case err != nil:
		return nil, err
	case q.SQL != nil:
		return x.readOwn(ctx, t, q)
	case q.Lock != storage.NoLock:
		return x.place.readLocking(ctx, t, q)
	}
	return x.read(ctx, t, q)
}

// Count implements storage.Executor.
func (x *executor) Count(ctx context.Context, schema *storage.Schema, q storage.Query) (int64, error) {
	count := func() (int64, error) {
		t, err := x.table(ctx, schema)
		if err != nil {
			return 0, err
		}
		reply, err := x.run(ctx, &selection{Table: t, Query: q, counts: true})
		if err != nil {
			return 0, err
		}
		n, _ := storage.Int(reply.Rows[0][0])
		return n, nil
	}
	n, err := count()
	if x.altered(err, schema) {
		n, err = count()
	}
	return n, x.translate(err)
}

// read answers a query that takes no lock.
func (x *executor) read(ctx context.Context, t *Table, q storage.Query) ([]*storage.Snapshot, error) {
	return t.inChunks(q, func(q storage.Query) ([]*storage.Snapshot, error) {
		return x.fetch(ctx, &selection{Table: t, Query: q, withChildren: len(t.Children) > 0 && !q.VersionsOnly})
	})
}

// inChunks answers a query with any number of keys, none included.
func (t *Table) inChunks(q storage.Query, read Reader) (all []*storage.Snapshot, err error) {
	most := storage.MaxValues / t.KeyLen
	if q.Keys == nil || 0 < len(q.Keys) && len(q.Keys) <= most {
		return read(q)
	}
	for q.Keys = range slices.Chunk(q.Keys, most) {
		found, err := read(q)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// fetch runs a selection of roots.
func (x *executor) fetch(ctx context.Context, s *selection) ([]*storage.Snapshot, error) {
	reply, err := x.run(ctx, s)
	if err != nil {
		return nil, err
	}
	var found []*storage.Snapshot
	if s.withChildren {
		found = s.split(reply.Rows, s.Order != nil)
	} else {
		found = make([]*storage.Snapshot, len(reply.Rows))
		for i, row := range reply.Rows {
			found[i] = s.snapshot(row, s.VersionsOnly)
		}
	}
	return found, s.checkDistinct(found)
}

func (t *Table) checkDistinct(found []*storage.Snapshot) error {
	if t.KeyIsUnique || len(found) < 2 {
		return nil
	}
	seen := make(map[storage.Key]bool, len(found))
	for _, key := range t.Keys(found) {
		if seen[key] {
			return t.errTwoRows(key)
		}
		seen[key] = true
	}
	return nil
}

// width is the number of outputs for a row.
func (t *Table) width() int {
	if t.Stamp != nil {
		return len(t.Columns) + 1
	}
	return len(t.Columns)
}

// snapshot makes one of a row's outputs, which it keeps.
func (t *Table) snapshot(outputs storage.Row, versionOnly bool) *storage.Snapshot {
	s := &storage.Snapshot{Row: outputs[:min(len(outputs), len(t.Columns))]}
	if len(outputs) > len(t.Columns) {
		s.Stamp, _ = outputs[len(t.Columns)].(int64)
	}
	if versionOnly {
		s.Row = append(slices.Clip(s.Row), make(storage.Row, len(t.Columns)-len(s.Row))...)
	}
	for i, value := range s.Row {
		s.Row[i] = t.FromDriver(i, value)
	}
	if len(t.Children) > 0 {
		s.Children = make([][]*storage.Snapshot, len(t.Children))
	}
	return s
}

// split takes apart the rows of [selection.addChildren].
func (t *Table) split(rows []storage.Row, ranked bool) []*storage.Snapshot {
	byTable := make(map[*Table][]storage.Row, len(t.tree))
	for _, row := range rows {
		i := len(t.tree) - 1 // a table comes after its parent
		for i > 0 && row[t.tree[i].start] == nil {
			i--
		}
		byTable[t.tree[i]] = append(byTable[t.tree[i]], row)
	}
	if ranked {
		slices.SortFunc(byTable[t], func(a, b storage.Row) int {
			x, _ := storage.Int(a[len(a)-1])
			y, _ := storage.Int(b[len(b)-1])
			return cmp.Compare(x, y)
		})
	}
	roots := make([]*storage.Snapshot, len(byTable[t]))
	for i, row := range byTable[t] {
		roots[i] = t.snapshot(slices.Clone(row[:t.width()]), false)
	}
	_ = t.addBelow(roots, func(child *Table) ([]storage.Row, int, int, error) {
		return byTable[child], child.Parent.start, child.start, nil
	})
	return roots
}

// A childReader returns the outputs for a table's rows, and where in each its parent's key
// and its own outputs start.
type childReader func(child *Table) (rows []storage.Row, keyAt, rowAt int, err error)

// addBelow gives some of the table's rows their children, at every depth and in order.
func (t *Table) addBelow(parents []*storage.Snapshot, read childReader) error {
	if len(parents) == 0 || len(t.Children) == 0 {
		return nil
	}
	byKey := t.ByKey(parents)
	for i, child := range t.ChildTables {
		rows, keyAt, rowAt, err := read(child)
		if err != nil {
			return err
		}
		children := make([]*storage.Snapshot, 0, len(rows))
		var parent *storage.Snapshot
		for n, row := range rows {
			// Siblings mostly come together.
			if key := row[keyAt : keyAt+t.KeyLen]; n == 0 || !slices.EqualFunc(key, rows[n-1][keyAt:keyAt+t.KeyLen], storage.Equal) {
				parent = byKey[t.keyIn(key)]
			}
			if parent != nil {
				s := child.snapshot(slices.Clone(row[rowAt:rowAt+child.width()]), false)
				parent.Children[i], children = append(parent.Children[i], s), append(children, s)
			}
		}
		if err := child.addBelow(children, read); err != nil {
			return err
		}
	}
	if t.Parent == nil {
		for _, root := range parents {
			t.SortChildren(root)
		}
	}
	return nil
}

// keyIn returns the key that some outputs stand for.
func (t *Table) keyIn(outputs storage.Row) storage.Key {
	parts := make(storage.Row, 0, 4)
	for i, value := range outputs {
		parts = append(parts, t.FromDriver(i, value))
	}
	return storage.KeyOf(parts...)
}

func (t *Tx) readLocking(ctx context.Context, table *Table, q storage.Query) ([]*storage.Snapshot, error) {
	found, err := t.lock(ctx, table, q, func(*Table) bool { return false })
	if err == nil && len(found) > 0 {
		err = t.session.Protect(ctx, table, found)
	}
	if kind := t.engine.dialect.Classify(err).Kind; err != nil && kind == Forbidden {
		err = fmt.Errorf("%w: to lock a row, even for reading, the role needs the right to update its table", err)
	}
	return found, err
}

// lock locks the roots and then reads their children, since a statement that had to
// wait for a root would see the children of before. It locks those that are to change.
func (t *Tx) lock(ctx context.Context, table *Table, q storage.Query, changes func(child *Table) bool) ([]*storage.Snapshot, error) {
	read := func(q storage.Query) ([]*storage.Snapshot, error) {
		roots, err := t.fetch(ctx, &selection{Table: table, Query: q})
		if err != nil || q.VersionsOnly {
			return roots, err
		}
		return roots, table.addBelow(roots, func(child *Table) ([]storage.Row, int, int, error) {
			s := &selection{Table: table, Query: storage.Query{Keys: table.Keys(roots), Lock: table.LatestLock}, child: child}
			if changes(child) {
				s.Lock = storage.Exclusive
			}
			reply, err := t.run(ctx, s)
			return reply.Rows, 0, child.Parent.KeyLen, err
		})
	}
	return table.inChunks(q, func(q storage.Query) ([]*storage.Snapshot, error) { return t.session.Lock(ctx, table, q, read) })
}
