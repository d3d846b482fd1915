// Package mapper turns a struct into a snapshot and back, and finds what a save has
// to write. It does no I/O.
//
// The struct is called the record. It is the aggregate itself, or the row type that
// stands for it, and is always addressable.
package mapper

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// Spec is what a repository.Mapping says about tables.
type Spec struct {
	Table, IDColumn, VersionColumn string
	IDKind                         storage.Kind
	Serial                         bool
	Unique                         [][]string
	Children                       []Child
	Types                          codec.Types
	// Root is the type of the embedded field that holds the id and the version.
	Root reflect.Type
}

// A Mapper maps one type of record. It is safe for concurrent use.
type Mapper struct {
	table
	collections []*collection
}

// A table ties the fields of a struct to the columns of a schema.
type table struct {
	Schema *storage.Schema
	// fields holds the field of each column, and nil for a column that has none,
	// such as the version.
	fields []*codec.Field
}

// New checks the spec against the record's type.
func New(record reflect.Type, spec Spec) (*Mapper, error) {
	m := &Mapper{}
	m.Schema = &storage.Schema{KeyLen: 1, Version: 1, Serial: spec.Serial}
	m.add(storage.Column{Name: cmp.Or(strings.TrimSpace(spec.IDColumn), "id"), Access: storage.InsertOnly, Kind: spec.IDKind}, nil)
	m.add(storage.Column{Name: cmp.Or(strings.TrimSpace(spec.VersionColumn), "lock_version"), Kind: storage.IntKind}, nil)
	for _, child := range spec.Children {
		if err := m.addCollection(record, child, spec.Types); err != nil {
			return nil, fmt.Errorf("child %q: %w", child.Field, err)
		}
	}
	fields, err := codec.Fields(record, spec.Types, func(f reflect.StructField) bool {
		return f.Type == spec.Root || slices.ContainsFunc(m.collections, func(c *collection) bool { return slices.Equal(c.index, f.Index) })
	})
	if err != nil {
		return nil, err
	}
	return m, m.complete(spec.Table, fields, spec.Unique)
}

func (t *table) add(column storage.Column, field *codec.Field) {
	t.Schema.Columns, t.fields = append(t.Schema.Columns, column), append(t.fields, field)
}

// complete adds the name, the remaining fields and the unique keys, and checks them.
func (t *table) complete(name string, fields []codec.Field, unique [][]string) (err error) {
	schema := t.Schema
	schema.Name = strings.TrimSpace(name)
	if parts := strings.Split(schema.Name, "."); len(parts) > 2 || slices.Contains(parts, "") || codec.CheckText(name) != nil {
		return fmt.Errorf(`the Table is %q: give a name such as "accounts" or "billing.accounts"`, name)
	}
	for i := range fields {
		t.add(fields[i].Column, &fields[i])
	}
	var twice []error
	for i, c := range schema.Columns {
		if err := codec.CheckText(c.Name); err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
		if first := schema.Index(c.Name); first != i {
			twice = append(twice, t.mappedTwice(first, i))
		}
	}
	if len(twice) > 0 {
		return errors.Join(twice...)
	}
	for _, names := range unique {
		if len(names) == 0 {
			return errors.New("a key in Unique has no columns")
		}
		key := make([]int, len(names))
		for i, name := range names {
			if key[i], err = t.Column(name); err != nil {
				return fmt.Errorf("in Unique: %w", err)
			}
		}
		schema.Unique = append(schema.Unique, key)
	}
	return nil
}

func (t *table) mappedTwice(first, second int) error {
	a, b := t.fields[first], t.fields[second]
	remedy := "give each its own name in the mapping"
	switch field := cmp.Or(b, a); {
	case a != nil && b != nil:
		remedy = fmt.Sprintf(`by fields %s and %s; rename one, or tag it db:"-"`, a.Path, b.Path)
	case field != nil && t.Schema.Version > 0:
		remedy = fmt.Sprintf("domain.Root holds the id and the version, so remove field %s and call ID() or Version()", field.Path)
	case field != nil:
		remedy = fmt.Sprintf("the repository fills in a child's parent and position, so remove field %s", field.Path)
	}
	return fmt.Errorf("column %q is mapped twice: %s", t.Schema.Columns[second].Name, remedy)
}

// Column returns the place of the column that a caller names.
func (t *table) Column(name string) (int, error) {
	if i := t.Schema.Index(strings.TrimSpace(name)); i >= 0 {
		return i, nil
	}
	var known []string
	for _, c := range t.Schema.Columns {
		known = append(known, c.Name)
	}
	return 0, fmt.Errorf("unknown column %q: the mapping of %s has %s", name, t.Schema.Name, strings.Join(known, ", "))
}

// Field returns the field of a column, or nil.
func (t *table) Field(column int) *codec.Field { return t.fields[column] }

// Reads reports whether the mapper can use snapshots that were made for a schema,
// which may be that of another repository.
func (m *Mapper) Reads(schema *storage.Schema) bool {
	return schema != nil && sameLayout(m.Schema, schema)
}

func sameLayout(a, b *storage.Schema) bool {
	sameName := func(x, y storage.Column) bool { return x.Name == y.Name }
	return a == b || a.Name == b.Name && slices.EqualFunc(a.Columns, b.Columns, sameName) && slices.EqualFunc(a.Children, b.Children, sameLayout)
}
