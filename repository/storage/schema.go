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
	// HasTenant says that the first of them names the tenant.
	HasTenant bool
	// Version is the place of a root's version column, which follows the key. Deleted is
	// that of the time of its soft delete, which follows the version. Position is that of
	// the column that orders children. Each is 0 in a table that has none.
	Version, Deleted, Position int
	// Serial says that the store may be asked to choose the last part of the key.
	Serial bool
	// Unique lists the other unique keys.
	Unique []UniqueKey
	// Children are the tables whose rows belong to this table's.
	Children []*Schema
	// Link holds, for each of the first columns of a child's key, the place of the parent's
	// key column whose value it has. Together those are unique in the parent's table.
	Link []int
	// Migration, if set, names what creates the table, for the error when it is missing.
	Migration string
	// Static says that it lives as long as the process does.
	Static bool

	attached sync.Map
}

// A UniqueKey is some columns in which no two rows agree, unless one has a NULL there.
type UniqueKey struct {
	// Columns holds places in the schema's, and Lower those that count in lower case.
	Columns, Lower []int
	// Live says that it leaves out rows that are soft-deleted.
	Live bool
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
	// IsDecimal says that its values are numbers, which travel as text.
	IsDecimal bool
	// Scale is the most digits after the point, up to 30, with which a field of decimals
	// loads a number. It is 0 if the field takes none.
	Scale int
	// Sampled is the kind that a field of AnyKind gave for every value that it was tried
	// with. It is AnyKind too for UUIDs, and if that cannot be told.
	Sampled Kind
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

// Header returns the number of columns up to the version or, if there is one, the
// time of the soft delete.
func (s *Schema) Header() int { return max(s.Version, s.Deleted) + 1 }

// Tree returns the schema and all below it, each before its own children.
func (s *Schema) Tree() []*Schema {
	all := []*Schema{s}
	for _, child := range s.Children {
		all = append(all, child.Tree()...)
	}
	return all
}

// Attachments holds what an owner, such as a store, keeps for each schema. Its zero value is ready.
type Attachments[V any] struct{ ofStatic sync.Map }

// Of returns the value for a schema, which it builds on first use. The value lives as long
// as the schema does or, if that is static, as long as its owner.
func (a *Attachments[V]) Of(s *Schema, build func() *V) *V {
	holder, key := &s.attached, any(a)
	if s.Static {
		holder, key = &a.ofStatic, s
	}
	v, ok := holder.Load(key)
	if !ok {
		v, _ = holder.LoadOrStore(key, build())
	}
	return v.(*V)
}
