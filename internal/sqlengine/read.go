package sqlengine

import (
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
	if q.Lock == storage.Shared || q.Lock == storage.Exclusive {
		if err := x.place.beginWrite(ctx, schema); err != nil {
			return nil, err
		}
	}
	t, err := x.table(ctx, schema)
	switch {
	case err != nil:
		return nil, err
	case q.SQL != nil:
		return x.readOwn(ctx, t, q.SQL)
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
		reply, err := x.run(ctx, selection{Table: t, Query: q, counts: true})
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
	return inChunks(q, func(q storage.Query) ([]*storage.Snapshot, error) {
		return x.fetch(ctx, selection{Table: t, Query: q, withChildren: len(t.Children) > 0 && !q.VersionsOnly})
	})
}

// inChunks answers a query with any number of keys, none included.
func inChunks(q storage.Query, read Reader) (all []*storage.Snapshot, err error) {
	if q.Keys == nil || 0 < len(q.Keys) && len(q.Keys) <= storage.MaxValues {
		return read(q)
	}
	for q.Keys = range slices.Chunk(q.Keys, storage.MaxValues) {
		found, err := read(q)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (x *executor) run(ctx context.Context, s selection) (Reply, error) {
	if s.Lock != storage.NoLock {
		s.lockClause, s.piggyback = x.engine.dialect.LockClause(s.Lock), x.session.Piggyback(false)
	}
	shape, args := s.bind(make(Shape, 0, 64))
	return x.session.Run(ctx, s.Statement(shape, s.statement), args)
}

// fetch runs a selection of roots.
func (x *executor) fetch(ctx context.Context, s selection) ([]*storage.Snapshot, error) {
	reply, err := x.run(ctx, s)
	if err != nil {
		return nil, err
	}
	var found []*storage.Snapshot
	if s.withChildren {
		found = s.split(reply.Rows)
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
		s.Row = append(s.Row, make(storage.Row, len(t.Columns)-len(s.Row))...)
	}
	for i, value := range s.Row {
		s.Row[i] = t.FromDriver(i, value)
	}
	if len(t.Children) > 0 {
		s.Children = make([][]*storage.Snapshot, len(t.Children))
	}
	return s
}

// split takes the rows of roots and children apart. A child's row has its root's key
// as the root spells it, which the child's own column need not.
func (t *Table) split(rows []storage.Row) (roots []*storage.Snapshot) {
	children := map[storage.Key][][]*storage.Snapshot{}
	for _, row := range rows {
		at, isRoot := t.width(), true
		for i, child := range t.ChildTables {
			if row[at] != nil {
				key := t.keyIn(row)
				if children[key] == nil {
					children[key] = make([][]*storage.Snapshot, len(t.Children))
				}
				children[key][i], isRoot = append(children[key][i], child.snapshot(slices.Clone(row[at:at+child.width()]), false)), false
			}
			at += child.width()
		}
		if isRoot {
			roots = append(roots, t.snapshot(slices.Clone(row[:t.width()]), false))
		}
	}
	for _, root := range roots {
		if found := children[t.Key(root)]; found != nil {
			root.Children = found
			t.SortChildren(root)
		}
	}
	return roots
}

// keyIn returns the key that some outputs start with.
func (t *Table) keyIn(outputs storage.Row) (key storage.Key) {
	for i, value := range outputs[:t.KeyLen] {
		key += storage.KeyOf(t.FromDriver(i, value))
	}
	return key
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
		roots, err := t.fetch(ctx, selection{Table: table, Query: q})
		if err != nil || len(roots) == 0 || q.VersionsOnly || len(table.Children) == 0 {
			return roots, err
		}
		byKey := table.ByKey(roots)
		for i, child := range table.ChildTables {
			s := selection{Table: table, Query: storage.Query{Keys: table.Keys(roots), Lock: table.LatestLock}, child: i + 1}
			if changes(child) {
				s.Lock = storage.Exclusive
			}
			reply, err := t.run(ctx, s)
			if err != nil {
				return nil, err
			}
			for _, row := range reply.Rows {
				if root := byKey[table.keyIn(row)]; root != nil {
					root.Children[i] = append(root.Children[i], child.snapshot(row[table.KeyLen:], false))
				}
			}
		}
		for _, root := range roots {
			table.SortChildren(root)
		}
		return roots, nil
	}
	return inChunks(q, func(q storage.Query) ([]*storage.Snapshot, error) { return t.session.Lock(ctx, table, q, read) })
}
