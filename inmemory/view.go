package inmemory

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// A view is a table as one schema sees it.
type view struct {
	table    *table
	schema   *storage.Schema
	columns  []int // the table's column for each of the schema's
	children []*view
	err      error // why the schema does not fit the table
}

// view needs the store's lock.
func (s *Store) view(schema *storage.Schema) (*view, error) {
	v := s.views.Of(schema, func() *view {
		v := &view{table: s.table(schema), schema: schema}
		v.err = s.bind(v)
		return v
	})
	return v, v.err
}

// table returns the table of that name, which it makes if there is none.
func (s *Store) table(schema *storage.Schema) *table {
	if s.tables == nil {
		s.tables = map[string]*table{}
	}
	if s.tables[schema.Name] == nil {
		s.tables[schema.Name] = &table{name: schema.Name, keyLen: schema.KeyLen, records: map[storage.Key]*record{}}
	}
	return s.tables[schema.Name]
}

// bind adds the schema's columns and unique keys to its table.
func (s *Store) bind(v *view) error {
	t := v.table
	for i, c := range v.schema.Columns {
		at := slices.IndexFunc(t.columns, func(known storage.Column) bool { return known.Name == c.Name })
		if at < 0 {
			at, t.columns = len(t.columns), append(t.columns, c)
		}
		if t.keyLen != v.schema.KeyLen || i < t.keyLen && at != i {
			return fmt.Errorf("table %s is already mapped with another key: use the same id column", t.name)
		}
		v.columns = append(v.columns, at)
	}
	for _, key := range v.schema.Unique {
		unlessSet := 0
		if key.Live {
			unlessSet = v.columns[v.schema.Deleted]
		}
		t.indexOn(v.inTable(key.Columns), v.inTable(key.Lower), unlessSet).unique = true
	}
	for _, child := range v.schema.Children {
		if len(child.Link) < t.keyLen {
			t.indexOn(v.inTable(child.Link), nil, 0).unique = true
		}
		cv, err := s.view(child)
		if err != nil {
			return err
		}
		v.children = append(v.children, cv)
	}
	return nil
}

func (v *view) inTable(columns []int) []int {
	at := make([]int, len(columns))
	for i, column := range columns {
		at[i] = v.columns[column]
	}
	return at
}

func (v *view) cell(row storage.Row, column int) any {
	if value := cell(row, v.columns[column]); value != nil {
		return value
	}
	return v.schema.Columns[column].Zero
}

// snapshot returns a record and its children as a transaction sees them, or nil.
func (v *view) snapshot(t *tx, r *record) *storage.Snapshot {
	stored := r.seenBy(t)
	if stored == nil {
		return nil
	}
	s := &storage.Snapshot{Row: make(storage.Row, len(v.columns)), Children: make([][]*storage.Snapshot, len(v.children))}
	for column := range v.columns {
		s.Row[column] = v.cell(stored, column)
	}
	for i, child := range v.children {
		for r := range child.table.order.within(keyOf(child.schema.LinkTo(s.Row)...), "") {
			if found := child.snapshot(t, r); found != nil {
				s.Children[i] = append(s.Children[i], found)
			}
		}
	}
	v.schema.SortChildren(s)
	return s
}
