package repository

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

// Child maps a slice of structs to a table of its own. It is part of the
// aggregate: it loads and saves with the root, under the root's version.
type Child struct {
	// Field names the slice, of structs or of pointers to them, in the aggregate
	// or in the Row of [Via]. It has no db tag itself; its elements' fields do.
	Field string
	// Table is the children's table.
	Table string
	// ParentColumn holds the root's id. It has no field, and wants an index.
	ParentColumn string
	// PositionColumn holds a child's place in the slice, from 0. It has no field,
	// and defaults to "position".
	PositionColumn string
	// KeyColumn, if set, is the mapped column that tells the children of one root
	// apart. A child then keeps its row when it moves or changes, so foreign keys
	// to it hold. Positions may repeat during a save: do not make them unique.
	// Without it, a row belongs to a position.
	KeyColumn string
	// Unique lists the table's unique keys, for the in-memory store.
	Unique [][]string
}

// A child's row starts with its key: the parent's id, and then its KeyColumn or
// else its position.
const (
	parentColumn = 0
	childKey     = 1
)

// A collection is a Child that has been checked.
type collection struct {
	layout
	index    []int
	position int
}

func newCollections(store Store, record reflect.Type, children []Child) ([]*collection, error) {
	var all []*collection
	for _, child := range children {
		c, err := newCollection(store, record, child)
		if err == nil && slices.ContainsFunc(all, func(other *collection) bool {
			return slices.Equal(other.index, c.index) || other.table.Name == c.table.Name && other.table.Columns[parentColumn] == c.table.Columns[parentColumn]
		}) {
			err = errors.New("its field or its table is mapped twice: give each collection its own")
		}
		if err != nil {
			return nil, fmt.Errorf("child %q: %w", child.Field, err)
		}
		all = append(all, c)
	}
	return all, nil
}

func newCollection(store Store, record reflect.Type, child Child) (*collection, error) {
	var field reflect.StructField
	if record.Kind() == reflect.Struct {
		field, _ = record.FieldByName(strings.TrimSpace(child.Field))
	}
	if field.Type == nil || !field.IsExported() || field.Type.Kind() != reflect.Slice {
		return nil, fmt.Errorf("%v has no exported slice of that name: set Child.Field to one", record)
	}
	if _, err := reflect.Zero(record).FieldByIndexErr(field.Index); err != nil {
		return nil, errors.New("the field is behind an embedded pointer: embed the struct itself")
	}
	if tag, ok := field.Tag.Lookup("db"); ok && tag != "-" {
		return nil, errors.New("the field also has a db tag: remove it")
	}
	elem := field.Type.Elem()
	if elem.Kind() == reflect.Pointer {
		elem = elem.Elem()
	}
	fields, err := codec.Fields(elem, func(reflect.StructField) bool { return false })
	if err != nil {
		return nil, err
	}
	parent := storage.Column{Name: strings.TrimSpace(child.ParentColumn), Access: storage.InsertOnly}
	if parent.Name == "" {
		return nil, errors.New("it has no ParentColumn: name the column that holds the root's id")
	}
	position := storage.Column{Name: cmp.Or(strings.TrimSpace(child.PositionColumn), "position"), Access: storage.InsertOnly}
	c := &collection{index: field.Index, position: childKey}
	schema := &storage.Schema{KeyLen: 2, Columns: []storage.Column{parent, position}}
	if name := strings.TrimSpace(child.KeyColumn); name != "" {
		i := slices.IndexFunc(fields, func(f codec.Field) bool { return strings.EqualFold(f.Name, name) })
		if i < 0 || fields[i].Access == storage.ReadOnly || !fields[i].Comparable {
			return nil, fmt.Errorf("its KeyColumn %q is not a plain column that %v writes: name one, or leave it empty", name, elem)
		}
		fields[i].Access, position.Access = storage.InsertOnly, storage.Writable
		fields[0], fields[i] = fields[i], fields[0]
		schema.Columns, c.position = []storage.Column{parent, {}, position}, childKey+1
	} else if i := slices.IndexFunc(fields, func(f codec.Field) bool { return f.Access == storage.InsertOnly }); i >= 0 {
		return nil, fmt.Errorf("field %s is insertonly, so it would stay behind when a child moves: set KeyColumn", fields[i].Path)
	}
	return c, c.open(store, schema, child.Table, fields, child.Unique)
}

// byParent groups stored rows by their root's id, in their order.
func (c *collection) byParent(rows []storage.Row) map[string][]storage.Row {
	groups := storage.ByParent(rows)
	for _, rows := range groups {
		slices.SortFunc(rows, func(a, b storage.Row) int {
			if order := storage.Compare(a[c.position], b[c.position]); order != 0 {
				return order
			}
			return storage.Compare(a[childKey], b[childKey])
		})
	}
	return groups
}

func (c *collection) decodeAll(record reflect.Value, rows []storage.Row) error {
	if len(rows) == 0 {
		return nil
	}
	slice := record.FieldByIndex(c.index)
	slice.Set(reflect.MakeSlice(slice.Type(), len(rows), len(rows)))
	for i, row := range rows {
		if c.position == childKey && i > 0 && storage.Equal(row[childKey], rows[i-1][childKey]) || row[childKey] == nil {
			return fmt.Errorf("its rows in %s cannot be told apart by %s: give each its own", c.table.Name, c.table.Columns[childKey].Name)
		}
		elem := slice.Index(i)
		if elem.Kind() == reflect.Pointer {
			elem.Set(reflect.New(elem.Type().Elem()))
		}
		if err := c.decode(reflect.Indirect(elem), row); err != nil {
			return err
		}
	}
	return nil
}

// encodeAll returns the children's rows, less the parent's id.
func (c *collection) encodeAll(record reflect.Value) (rows []storage.Row, err error) {
	slice := record.FieldByIndex(c.index)
	rows = make([]storage.Row, slice.Len())
	seen := make(map[string]bool, len(rows))
	for i := range rows {
		elem := reflect.Indirect(slice.Index(i))
		if !elem.IsValid() {
			return nil, fmt.Errorf("child %d for %s is nil", i, c.table.Name)
		}
		if rows[i], err = c.encode(elem); err != nil {
			return nil, err
		}
		rows[i][c.position] = int64(i)
		key := storage.Text(rows[i][childKey])
		if seen[key] || rows[i][childKey] == nil {
			return nil, fmt.Errorf("the key of child %d for %s is nil or there twice: give each child its own %s",
				i, c.table.Name, c.table.Columns[childKey].Name)
		}
		seen[key] = true
	}
	return rows, nil
}

func (c *collection) refreshAll(record reflect.Value, rows []storage.Row) error {
	slice := record.FieldByIndex(c.index)
	if len(rows) == 0 {
		slice.SetZero() // as a load leaves it
	}
	for i, row := range rows {
		if err := c.refresh(reflect.Indirect(slice.Index(i)), row); err != nil {
			return err
		}
	}
	return nil
}
