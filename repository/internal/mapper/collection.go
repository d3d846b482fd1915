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

// Child is documented as repository.Child.
type Child struct {
	Field, Table, ParentColumn, PositionColumn, KeyColumn string
	Unique                                                [][]string
}

// A collection is a slice of children and their table. A child's key is its parent's
// key and one more column: its KeyColumn, or else its position.
type collection struct {
	table
	name  string
	index []int
	elem  reflect.Type // of the slice: a struct, or a pointer to one
}

func (c *collection) ownKey() int   { return c.Schema.KeyLen - 1 }
func (c *collection) isKeyed() bool { return c.Schema.Position != c.ownKey() }

func (m *Mapper) addCollection(record reflect.Type, child Child, types codec.Types) error {
	field, err := sliceField(record, child.Field)
	if err != nil {
		return err
	}
	c := &collection{name: field.Name, index: field.Index, elem: field.Type.Elem()}
	if err := c.build(m.Schema, child, types); err != nil {
		return err
	}
	if slices.ContainsFunc(m.collections, func(other *collection) bool {
		return slices.Equal(other.index, c.index) || other.Schema.Name == c.Schema.Name && other.Schema.Columns[0].Name == c.Schema.Columns[0].Name
	}) {
		return errors.New("its field or its table is mapped twice: give each collection its own")
	}
	m.collections, m.Schema.Children = append(m.collections, c), append(m.Schema.Children, c.Schema)
	return nil
}

func sliceField(record reflect.Type, name string) (field reflect.StructField, err error) {
	if record.Kind() == reflect.Struct {
		field, _ = record.FieldByName(strings.TrimSpace(name))
	}
	if field.Type == nil || !field.IsExported() || field.Type.Kind() != reflect.Slice {
		return field, fmt.Errorf("%v has no exported slice of that name: set Child.Field to one", record)
	}
	if _, err := reflect.Zero(record).FieldByIndexErr(field.Index); err != nil {
		return field, errors.New("the field is behind an embedded pointer: embed the struct itself")
	}
	if tag, ok := field.Tag.Lookup("db"); ok && tag != "-" {
		return field, errors.New("the field also has a db tag: remove it")
	}
	return field, nil
}

func (c *collection) build(parent *storage.Schema, child Child, types codec.Types) error {
	elem := c.elem
	if elem.Kind() == reflect.Pointer {
		elem = elem.Elem()
	}
	fields, err := codec.Fields(elem, types, func(reflect.StructField) bool { return false })
	if err != nil {
		return err
	}
	link := storage.Column{Name: strings.TrimSpace(child.ParentColumn), Access: storage.InsertOnly, Kind: parent.Columns[0].Kind}
	if link.Name == "" {
		return errors.New("it has no ParentColumn: name the column that holds the root's id")
	}
	c.Schema = &storage.Schema{KeyLen: parent.KeyLen + 1}
	c.add(link, nil)

	position := storage.Column{Name: cmp.Or(strings.TrimSpace(child.PositionColumn), "position"), Access: storage.InsertOnly, Kind: storage.IntKind}
	if name := strings.TrimSpace(child.KeyColumn); name != "" {
		i := slices.IndexFunc(fields, func(f codec.Field) bool { return strings.EqualFold(f.Name, name) })
		if i < 0 || fields[i].Access == storage.ReadOnly || !fields[i].Comparable {
			return fmt.Errorf("its KeyColumn %q is not a plain column that %v writes: name one, or leave it empty", name, elem)
		}
		key := fields[i]
		key.Access, position.Access = storage.InsertOnly, storage.Writable
		c.add(key.Column, &key)
		fields = slices.Delete(fields, i, i+1)
	} else if i := slices.IndexFunc(fields, func(f codec.Field) bool { return f.Access == storage.InsertOnly }); i >= 0 {
		return fmt.Errorf("field %s is insertonly, so it would stay behind when a child moves: set KeyColumn", fields[i].Path)
	}
	c.Schema.Position = len(c.Schema.Columns)
	c.add(position, nil)
	return c.complete(child.Table, fields, child.Unique)
}

// in returns the record's slice.
func (c *collection) in(record reflect.Value) reflect.Value { return record.FieldByIndex(c.index) }

// keyOf returns what tells a stored child from its siblings, in the form that encoding gives.
func (c *collection) keyOf(child *storage.Snapshot) storage.Key {
	value := child.Row[c.ownKey()]
	if f := c.fields[c.ownKey()]; f != nil {
		if canonical, err := f.Canonical(value); err == nil {
			value = canonical
		}
	}
	return storage.KeyOf(value)
}

func (c *collection) errIndistinct() error {
	return fmt.Errorf("its rows in %s cannot be told apart by %s: give each its own", c.Schema.Name, c.Schema.Columns[c.ownKey()].Name)
}
