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
	ParentColumns                                         []string
	SerialKey, Unordered, NoTenant                        bool
	Unique                                                [][]string
	Children                                              []Child
}

// MaxDepth is documented as repository.MaxDepth.
const MaxDepth = 8

// A collection is a field's children and their table. A child's key is the link to its
// parent and one more column: its KeyColumn, or else its position. An only child needs neither.
type collection struct {
	table
	name  string
	index []int
	// elem is the type of a child: a struct, or a pointer to one.
	elem reflect.Type
	// isSingle says that the field is no slice but a pointer: to one child, or none.
	isSingle bool
	// key is the field of its KeyColumn, or nil.
	key *codec.Field
	// number is its place among all those of the mapper.
	number int
}

func (c *collection) ownKey() int { return c.Schema.KeyLen - 1 }

// in returns the record's field, which count and at look into.
func (c *collection) in(record reflect.Value) reflect.Value { return record.FieldByIndex(c.index) }

func (c *collection) count(field reflect.Value) int {
	switch {
	case !c.isSingle:
		return field.Len()
	case field.IsNil():
		return 0
	}
	return 1
}

// at returns a child's struct, which is not valid if its pointer is nil.
func (c *collection) at(field reflect.Value, i int) reflect.Value {
	if !c.isSingle {
		field = field.Index(i)
	}
	return reflect.Indirect(field)
}

var errChildTwice = errors.New("its field or its table is mapped twice: give each collection its own")

func childField(record reflect.Type, name string) (field reflect.StructField, err error) {
	if record.Kind() == reflect.Struct {
		field, _ = record.FieldByName(strings.TrimSpace(name))
	}
	switch {
	case field.Type == nil || !field.IsExported():
		return field, fmt.Errorf("%v has no exported slice or pointer of that name: set Child.Field to one", record)
	case field.Type.Kind() != reflect.Slice && field.Type.Kind() != reflect.Pointer:
		return field, fmt.Errorf("the field is a %v: make it a slice of structs or, for one child or none, a pointer to a struct", field.Type)
	}
	if _, err := reflect.Zero(record).FieldByIndexErr(field.Index); err != nil {
		return field, errors.New("the field is behind an embedded pointer: embed the struct itself")
	}
	if tag, ok := field.Tag.Lookup("db"); ok && tag != "-" {
		return field, errors.New("the field also has a db tag: remove it")
	}
	return field, nil
}

// addCollections builds the collections of a table that has its own columns.
func (m *Mapper) addCollections(parent *builder, depth int) error {
	for i, child := range parent.children {
		if err := m.addCollection(parent, parent.childFields[i], child, depth); err != nil {
			return fmt.Errorf("child %q: %w", child.Field, err)
		}
	}
	return nil
}

func (m *Mapper) addCollection(parent *builder, field reflect.StructField, child Child, depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("children nest deeper than %d levels: make an aggregate of its own of the deepest", MaxDepth)
	}
	c := &collection{name: field.Name, index: field.Index, elem: field.Type, isSingle: field.Type.Kind() == reflect.Pointer, number: len(m.below)}
	c.Schema = &storage.Schema{Serial: child.SerialKey, HasTenant: parent.Schema.HasTenant && !child.NoTenant}
	if !c.isSingle {
		c.elem = field.Type.Elem()
	}
	record := c.elem
	if record.Kind() == reflect.Pointer {
		record = record.Elem()
	}
	b, err := newBuilder(&c.table, record, child.Children, parent.spec)
	if err != nil {
		return err
	}
	if err := b.addLink(parent.Schema, child); err != nil {
		return err
	}
	if err := c.addOwnKey(b, child); err != nil {
		return err
	}
	if err := b.complete(child.Table, child.Unique, nil); err != nil {
		return err
	}
	link := func(c *collection) []storage.Column { return c.Schema.Columns[:c.first] }
	if slices.ContainsFunc(m.below, func(other *collection) bool {
		return other.Schema.Name == c.Schema.Name && slices.EqualFunc(link(other), link(c), func(x, y storage.Column) bool { return x.Name == y.Name })
	}) {
		return errChildTwice
	}
	m.below, parent.collections = append(m.below, c), append(parent.collections, c)
	parent.Schema.Children = append(parent.Schema.Children, c.Schema)
	return m.addCollections(b, depth+1)
}

// addLink adds the columns that hold the tenant and the parent's key.
func (b *builder) addLink(parent *storage.Schema, child Child) error {
	add := func(name string, to int) {
		column := parent.Columns[to]
		column.Name, column.Access = strings.TrimSpace(name), storage.InsertOnly
		_, f := b.take(column)
		b.add(column, f)
		b.Schema.Link = append(b.Schema.Link, to)
	}
	var whole []int // the parent's key, the tenant aside
	for column := range parent.KeyLen {
		if column > 0 || !parent.HasTenant {
			whole = append(whole, column)
		} else if b.Schema.HasTenant {
			add(parent.Columns[0].Name, 0)
		}
	}
	names, last := child.ParentColumns, parent.KeyLen-1
	switch one := strings.TrimSpace(child.ParentColumn); {
	case one != "" && len(names) > 0:
		return errors.New("it has both ParentColumn and ParentColumns: keep one")
	case one == "" && len(names) == 0:
		return errors.New("it has no ParentColumn: name the column that holds its parent's id")
	case one != "":
		names = []string{one}
	}
	if hasKeyColumn := parent.Link != nil && last >= len(parent.Link) && last != parent.Position; hasKeyColumn && len(names) == 1 {
		whole = []int{last}
	}
	if len(names) != len(whole) {
		return fmt.Errorf("its parent's key is (%s): list a column for each in ParentColumns", strings.Join(parent.Names(whole), ", "))
	}
	for i, name := range names {
		if err := b.checkNotTenant("ParentColumns", name); err != nil {
			return err
		}
		add(name, whole[i])
	}
	b.first = len(b.Schema.Link)
	return nil
}

// addOwnKey adds the columns that tell a child from its siblings, and order them.
func (c *collection) addOwnKey(b *builder, child Child) error {
	schema, ordered := c.Schema, !c.isSingle && !child.Unordered
	position := storage.Column{Name: strings.TrimSpace(child.PositionColumn), Access: storage.InsertOnly, Kind: storage.IntKind}
	switch name := strings.TrimSpace(child.KeyColumn); {
	case !ordered && position.Name != "":
		return errors.New("it has a PositionColumn and no order to keep: remove that, or make it a slice that is not Unordered")
	case name != "":
		if !child.SerialKey && slices.ContainsFunc(b.left, func(f codec.Field) bool { return strings.EqualFold(f.Name, name) && f.Access == storage.ReadOnly }) {
			return fmt.Errorf("its KeyColumn %q is readonly: set SerialKey if the database assigns it", name)
		}
		var column storage.Column
		if column, c.key = b.take(storage.Column{Name: name, Access: storage.InsertOnly}); c.key == nil || !c.key.Comparable {
			return fmt.Errorf("its KeyColumn %q is not the plain column of a field of %v: name one, or leave it empty", name, c.elem)
		}
		if child.SerialKey && column.Kind != storage.IntKind {
			return fmt.Errorf("it has SerialKey, and field %s is no integer: make it an int64", c.key.Path)
		}
		b.add(column, c.key)
		position.Access = storage.Writable
	case child.SerialKey || child.Unordered && !c.isSingle:
		return errors.New("it has SerialKey or Unordered, and no KeyColumn: name the column that tells the children apart")
	case ordered:
		if i := slices.IndexFunc(b.left, func(f codec.Field) bool { return f.Access == storage.InsertOnly }); i >= 0 {
			return fmt.Errorf("field %s is insertonly, so it would stay behind when a child moves: set KeyColumn", b.left[i].Path)
		}
	}
	if schema.KeyLen = len(schema.Columns); ordered {
		if schema.Position, position.Name = len(schema.Columns), cmp.Or(position.Name, "position"); c.key == nil {
			schema.KeyLen++
		}
		b.add(position, nil)
	}
	return nil
}
