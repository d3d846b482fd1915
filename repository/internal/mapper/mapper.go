// Package mapper turns a struct into a snapshot and back, and finds what a save has
// to write. It does no I/O.
//
// The struct is called the record. It is the aggregate itself, or the row type that
// stands for it, and is always addressable.
package mapper

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// Spec is what a repository.Mapping says about tables.
type Spec struct {
	Table, IDColumn, VersionColumn string
	KeyColumns                     []string
	Tenant, SoftDelete             string
	IDKind                         storage.Kind
	IsUUID, Serial                 bool
	Unique, UniqueLive             [][]string
	Children                       []Child
	Types                          codec.Types
	// Root is the type of the embedded field that holds the id and the version.
	Root reflect.Type
}

// A Mapper maps one type of record. It is safe for concurrent use.
type Mapper struct {
	table
	// below holds the collections at every depth, each before its own.
	below []*collection
}

// New checks the spec against the record's type.
func New(record reflect.Type, spec Spec) (*Mapper, error) {
	m := &Mapper{}
	m.Schema = &storage.Schema{Serial: spec.Serial}
	b, err := newBuilder(&m.table, record, spec.Children, &spec)
	if err != nil {
		return nil, err
	}
	if err := b.addRootKey(); err != nil {
		return nil, err
	}
	if err := b.addVersionAndDeleted(); err != nil {
		return nil, err
	}
	if err := b.complete(spec.Table, spec.Unique, spec.UniqueLive); err != nil {
		return nil, err
	}
	return m, m.addCollections(b, 1)
}

func (b *builder) addRootKey() error {
	schema, spec := b.Schema, b.spec
	if tenant := strings.TrimSpace(spec.Tenant); tenant != "" {
		schema.HasTenant = true
		if err := b.addKeyPart(tenant, false); err != nil {
			return err
		}
	}
	for _, name := range spec.KeyColumns {
		if err := b.checkNotTenant("KeyColumns", name); err != nil {
			return err
		}
		if schema.Index(strings.TrimSpace(name)) >= 0 {
			return fmt.Errorf("%q is in KeyColumns twice: name it once", name)
		}
		if err := b.addKeyPart(name, true); err != nil {
			return err
		}
	}
	if len(spec.KeyColumns) == 0 {
		if err := b.addKeyPart(cmp.Or(strings.TrimSpace(spec.IDColumn), "id"), false); err != nil {
			return err
		}
		id := len(schema.Columns) - 1
		if f := b.fields[id]; f != nil && f.Kind == storage.IntKind && spec.IDKind != storage.IntKind {
			return fmt.Errorf("field %s is an integer, and the id is not: set Mapping.Key to SerialKey, or to IntegerKey if you choose the ids", f.Path)
		}
		schema.Columns[id].Kind, schema.Columns[id].IsUUID = spec.IDKind, spec.IsUUID
	}
	schema.KeyLen = len(schema.Columns)
	return nil
}

// addKeyPart adds a column of a root's key, whose values are integers or else text.
func (b *builder) addKeyPart(name string, needsField bool) error {
	column, f := b.take(storage.Column{Name: strings.TrimSpace(name), Access: storage.InsertOnly, Kind: storage.TextKind})
	switch {
	case f == nil && needsField:
		return fmt.Errorf("the key column %q has no field: add one with that db tag", name)
	case f == nil:
	case !f.Comparable || !slices.Contains([]storage.Kind{storage.IntKind, storage.TextKind, storage.AnyKind}, f.Kind):
		return fmt.Errorf("field %s is a part of the key, so it must be text, an integer or a UUID: change its type", f.Path)
	case f.Kind == storage.AnyKind:
		column.Kind = storage.TextKind
	}
	column.Nullable = false
	b.add(column, f)
	return nil
}

func (b *builder) addVersionAndDeleted() error {
	schema := b.Schema
	column, f := b.take(storage.Column{Name: cmp.Or(strings.TrimSpace(b.spec.VersionColumn), "lock_version"), Kind: storage.IntKind})
	if column.Kind != storage.IntKind || column.IsArray {
		return fmt.Errorf("field %s holds the version, so it must be an integer: make it an int64", f.Path)
	}
	schema.Version, b.first = schema.KeyLen, schema.KeyLen+1
	b.add(column, f)

	name := strings.TrimSpace(b.spec.SoftDelete)
	if name == "" {
		return nil
	}
	column, f = b.take(storage.Column{Name: name, Kind: storage.TimeKind})
	if f != nil {
		_, noNull := f.Load(nil)
		_, noTime := f.Load(time.Time{})
		if noNull != nil || noTime != nil || column.Kind != storage.TimeKind && column.Kind != storage.AnyKind {
			return fmt.Errorf("field %s holds the time of a soft delete, or none: make it a *time.Time", f.Path)
		}
	}
	schema.Deleted, column.Kind, column.Nullable = b.first, storage.TimeKind, true
	b.add(column, f)
	return nil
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
	return 0, fmt.Errorf("unknown column %.200q: the mapping of %s has %s", name, t.Schema.Name, strings.Join(known, ", "))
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
