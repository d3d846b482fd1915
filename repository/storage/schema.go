package storage

import (
	"slices"
	"strings"
	"sync"
)

// A Schema describes a table as a mapping sees it.
type Schema struct {
	// Name may have a schema's name and a dot before it.
	Name string
	// Columns starts with the KeyLen columns of the key.
	Columns []Column
	KeyLen  int
	// Version is the place of a root's version column, and Position that of the
	// column that orders children. Each is 0 in a table that has none.
	Version, Position int
	// Serial says that the store may be asked to choose the last part of the key.
	Serial bool
	// Unique lists the other unique keys, as places in Columns.
	Unique [][]int
	// Children are the tables whose keys start with this table's key.
	Children []*Schema

	attached sync.Map
}

// Column describes one column.
type Column struct {
	Name   string
	Access Access
	// Kind is that of its values or, with IsArray, of the elements of its [Array] values.
	Kind    Kind
	IsArray bool
	// IsDate says that those values are days, each at midnight UTC, and IsUUID that they
	// are the text of UUIDs.
	IsDate, IsUUID bool
	// Nullable says that its field can be NULL.
	Nullable bool
	// Zero is what a store without defaults reads from it before any write.
	Zero any
}

// Access says which writes set a column.
type Access uint8

// The kinds of access. Keys are InsertOnly.
const (
	Writable Access = iota
	InsertOnly
	ReadOnly
)

// Kind is the form in which a mapping gives a column's values.
type Kind uint8

// The kinds of value.
const (
	AnyKind Kind = iota // whatever a driver.Valuer returns
	IntKind
	FloatKind
	BoolKind
	TextKind
	BytesKind
	TimeKind
	JSONKind // a string
)

// Index returns the place of a column, or -1. It ignores case, since most databases
// take "ID" and "id" for one.
func (s *Schema) Index(name string) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Names returns the names of some columns.
func (s *Schema) Names(columns []int) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = s.Columns[column].Name
	}
	return names
}

// Attached returns what an owner, such as a store, keeps for a schema. It is built
// on first use and lives as long as the schema does.
func Attached[V any](s *Schema, owner any, build func() *V) *V {
	v, ok := s.attached.Load(owner)
	if !ok {
		v, _ = s.attached.LoadOrStore(owner, build())
	}
	return v.(*V)
}
