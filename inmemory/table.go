package inmemory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A table holds the rows of one name. Several mappings may share it, each with
// its own choice of columns, so its rows grow as columns become known.
type table struct {
	name    string
	columns []storage.Column
	keyLen  int
	serial  int64
	records map[storage.Key]*record
	order   ordered // every record, by key
	indexes []*index
}

// A record is the row with one key, and its locks.
type record struct {
	table *table
	key   storage.Key
	// versions holds the committed row, and then each write by the owner. A nil
	// row is no row.
	versions []storage.Row
	owner    *tx
	sharers  []*tx
}

// cell returns a row's value in a column that may be younger than the row.
func cell(row storage.Row, column int) any {
	if column < len(row) {
		return row[column]
	}
	return nil
}

// record returns the key's record, which it makes if there is none.
func (t *table) record(key storage.Key) *record {
	r := t.records[key]
	if r == nil {
		r = &record{table: t, key: key, versions: make([]storage.Row, 1, 2)}
		t.records[key] = r
		t.order.add(key, r)
	}
	return r
}

func (r *record) dropIfUnused() {
	if r.owner == nil && len(r.sharers) == 0 && r.versions[0] == nil {
		delete(r.table.records, r.key)
		r.table.order.remove(r.key)
	}
}

// seenBy returns the row as a transaction sees it. The record may be nil.
func (r *record) seenBy(t *tx) storage.Row {
	if r == nil {
		return nil
	}
	if r.owner == t {
		return r.versions[len(r.versions)-1]
	}
	return r.versions[0]
}

// An index finds the records of which any version has some values.
type index struct {
	// lower holds those of the columns that count in lower case.
	columns, lower []int
	// unlessSet, if not 0, is a column in which a row that has a value does not count.
	unlessSet int
	unique    bool
	entries   ordered // by the values, and then the record's key
}

func (t *table) indexOn(columns, lower []int, unlessSet int) *index {
	for _, x := range t.indexes {
		if slices.Equal(x.columns, columns) && slices.Equal(x.lower, lower) && x.unlessSet == unlessSet {
			return x
		}
	}
	x := &index{columns: columns, lower: lower, unlessSet: unlessSet}
	for _, r := range t.order.from("") {
		for _, row := range r.versions {
			x.count(r, row, +1)
		}
	}
	t.indexes = append(t.indexes, x)
	return x
}

func (x *index) prefix(row storage.Row) (key storage.Key) {
	for _, column := range x.columns {
		value := cell(row, column)
		if value != nil && slices.Contains(x.lower, column) {
			value = strings.ToLower(storage.Text(value))
		}
		key += keyOf(value)
	}
	return key
}

// constrains reports whether the index is unique, and a row, which may be nil, counts in that.
func (x *index) constrains(row storage.Row) bool {
	return x.unique && row != nil && (x.unlessSet == 0 || cell(row, x.unlessSet) == nil) &&
		!slices.ContainsFunc(x.columns, func(column int) bool { return cell(row, column) == nil })
}

// count notes that a version of r has come or gone.
func (x *index) count(r *record, row storage.Row, delta int) {
	switch {
	case row == nil:
	case delta > 0:
		x.entries.add(x.prefix(row)+r.key, r)
	default:
		x.entries.remove(x.prefix(row) + r.key)
	}
}

// push adds a version.
func (r *record) push(row storage.Row) {
	r.versions = append(r.versions, row)
	r.reindex(row, +1)
}

// keep forgets the versions outside from to to.
func (r *record) keep(from, to int) {
	for _, gone := range [...][]storage.Row{r.versions[:from], r.versions[to:]} {
		for _, row := range gone {
			r.reindex(row, -1)
		}
	}
	r.versions = slices.Delete(slices.Delete(r.versions, to, len(r.versions)), 0, from)
}

func (r *record) reindex(row storage.Row, delta int) {
	for _, x := range r.table.indexes {
		x.count(r, row, delta)
	}
}

// constraint names a unique index as PostgreSQL would by default.
func (t *table) constraint(x *index) string {
	schema, name, _ := strings.Cut(t.name, ".")
	name = cmp.Or(name, schema)
	for _, column := range x.columns {
		name += "_" + t.columns[column].Name
	}
	return name + "_key"
}
