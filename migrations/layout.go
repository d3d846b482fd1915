package migrations

import (
	"slices"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/repository/storage"
)

// A layout is a schema's table, with the keys and indexes that it is to have.
type layout struct {
	*storage.Schema
	dialect dbal.Dialect
	parent  *layout
	// primary holds the columns of the primary key, and foreign those of the key to the parent.
	primary, foreign []int
	indexes          []index
	// keyWidth is the length of text in a key, on MariaDB.
	keyWidth int
}

type index struct {
	storage.UniqueKey
	isUnique bool
}

// layOut returns the layouts of a schema and all below it, each before its children.
func layOut(dialect dbal.Dialect, schema *storage.Schema, parent *layout) []*layout {
	l := &layout{Schema: schema, dialect: dialect, parent: parent}
	whole, last := firstColumns(schema.KeyLen), schema.KeyLen-1
	switch {
	case schema.Serial && dialect == dbal.SQLite: // which assigns only a primary key of one column
		l.primary = []int{last}
	case l.hasGlobalIDs():
		l.primary = whole[1:]
	default:
		l.primary = whole
	}
	for _, key := range schema.Unique {
		l.addUnique(key)
	}
	all := []*layout{l}
	for _, child := range schema.Children {
		below := layOut(dialect, child, l)
		l.addUnique(storage.UniqueKey{Columns: below[0].referenced()})
		all = append(all, below...)
	}
	l.addLookup(whole)
	if parent != nil {
		if l.foreign = firstColumns(len(schema.Link)); schema.HasTenant && parent.hasGlobalIDs() {
			l.foreign = l.foreign[1:]
		}
		l.addLookup(l.foreign)
	}
	if schema.Serial && dialect == dbal.MariaDB { // which assigns only the first column of an index
		l.addLookup([]int{last})
	}
	return all
}

// hasGlobalIDs reports whether a root's ids must be unique across tenants. It then has no
// second key with the tenant, on which the loser of two racing inserts could fail as a duplicate.
func (l *layout) hasGlobalIDs() bool {
	return l.parent == nil && l.HasTenant && slices.ContainsFunc(l.Children, func(child *storage.Schema) bool { return !child.HasTenant })
}

// referenced returns the parent's columns that the foreign key names.
func (l *layout) referenced() []int { return l.Link[len(l.Link)-len(l.foreign):] }

func firstColumns(n int) []int {
	columns := make([]int, n)
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// all returns the indexes, that of the primary key included.
func (l *layout) all() []index {
	return append([]index{{storage.UniqueKey{Columns: l.primary}, true}}, l.indexes...)
}

func (l *layout) addUnique(key storage.UniqueKey) {
	var columns []int
	for _, column := range key.Columns {
		if !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	key.Columns = columns
	if !slices.ContainsFunc(l.all(), func(x index) bool {
		return slices.Equal(x.Columns, key.Columns) && slices.Equal(x.Lower, key.Lower) && x.Live == key.Live
	}) {
		l.indexes = append(l.indexes, index{key, true})
	}
}

// addLookup sees to it that some index starts with the columns.
func (l *layout) addLookup(columns []int) {
	if !slices.ContainsFunc(l.all(), func(x index) bool {
		return !x.Live && len(x.Lower) == 0 && slices.Equal(x.Columns[:min(len(columns), len(x.Columns))], columns)
	}) {
		l.indexes = append(l.indexes, index{UniqueKey: storage.UniqueKey{Columns: columns}})
	}
}

func (l *layout) isIndexed(column int) bool {
	return slices.ContainsFunc(l.all(), func(x index) bool { return slices.Contains(x.Columns, column) })
}

func (l *layout) isLowered(column int) bool {
	return slices.ContainsFunc(l.indexes, func(x index) bool { return slices.Contains(x.Lower, column) })
}
