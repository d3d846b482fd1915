package mapper

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// An element is a child as the record has it.
type element struct {
	record reflect.Value
	// key is empty if it has no KeyColumn, or the store is to choose it.
	key storage.Key
	// index is its place in the field.
	index int
	// origin is the stored child that it continues, or nil.
	origin *storage.Snapshot
}

// encodeChildren returns a field's children, in the order in which they would load.
func (c *collection) encodeChildren(d *Draft, field reflect.Value, parent storage.Row, base []*storage.Snapshot) ([]*storage.Snapshot, error) {
	elements, err := c.match(field, base)
	if err != nil {
		return nil, err
	}
	children, position := make([]*storage.Snapshot, len(elements)), c.positions(elements, base)
	for i, e := range elements {
		if e.origin == nil {
			children[i], err = c.encodeNew(d, e.record, parent, position(i))
		} else {
			children[i], err = c.encodeOver(d, e.record, e.origin, position(i))
		}
		if err != nil {
			return nil, err
		}
	}
	if c.key != nil && len(base) > 1 && !slices.Equal(children, base) && len(c.byOwnKey(base)) < len(base) {
		return nil, c.errIndistinct()
	}
	return children, nil
}

func (c *collection) encodeNew(d *Draft, record reflect.Value, parent storage.Row, position any) (child *storage.Snapshot, err error) {
	child = &storage.Snapshot{Row: make(storage.Row, len(c.fields)), IsNew: true}
	for i, column := range c.Schema.Link {
		child.Row[i] = parent[column]
	}
	if position != nil {
		child.Row[c.Schema.Position] = position
	}
	if err := c.encodeAll(record, child.Row); err != nil {
		return nil, err
	}
	if c.awaitsKey(record) {
		child.Row[c.ownKey()], d.unkeyed = nil, append(d.unkeyed, unkeyed{c, record, child})
	}
	if len(c.collections) > 0 {
		child.Children, _, err = c.encodeCollections(d, record, child.Row, make([][]*storage.Snapshot, len(c.collections)))
	}
	return child, err
}

func (c *collection) awaitsKey(record reflect.Value) bool {
	return c.Schema.Serial && c.key.In(record).IsZero()
}

func (c *collection) encodeOver(d *Draft, record reflect.Value, origin *storage.Snapshot, position any) (*storage.Snapshot, error) {
	row, changed, err := c.encodeChanged(record, origin.Row)
	if err != nil {
		return nil, err
	}
	if position != nil && !storage.Equal(row[c.Schema.Position], position) {
		row, changed = slices.Clone(row), true
		row[c.Schema.Position] = position
	}
	children, changedBelow, err := c.encodeCollections(d, record, row, origin.Children)
	switch {
	case changed:
		return &storage.Snapshot{Row: row, Children: children, IsNew: origin.IsNew}, err
	case changedBelow:
		return &storage.Snapshot{Row: row, Children: children, IsNew: origin.IsNew, Stamp: origin.Stamp}, err
	}
	return origin, err
}

// match returns a field's children in the order in which they would load, each with its origin.
func (c *collection) match(field reflect.Value, base []*storage.Snapshot) ([]element, error) {
	elements := make([]element, c.count(field))
	inPlace := true
	for i := range elements {
		e := &elements[i]
		if e.record, e.index = c.at(field, i), i; !e.record.IsValid() {
			return nil, fmt.Errorf("child %d for %s is nil", i, c.Schema.Name)
		}
		if i < len(base) {
			e.origin = base[i]
		}
		inPlace = inPlace && (c.key == nil || e.origin != nil && c.hasKeyOf(e.record, e.origin))
	}
	if inPlace {
		return elements, nil
	}
	stored, seen := c.byOwnKey(base), make(map[storage.Key]bool, len(elements))
	for i := range elements {
		e := &elements[i]
		if e.origin = nil; c.awaitsKey(e.record) {
			continue
		}
		value, err := c.key.Encode(e.record)
		if err != nil {
			return nil, err
		}
		if e.key = storage.KeyOf(value); seen[e.key] || value == nil {
			return nil, fmt.Errorf("the key of child %d for %s is nil or there twice: give each child its own %s", i, c.Schema.Name, c.key.Name)
		}
		e.origin, seen[e.key] = stored[e.key], true
	}
	if c.Schema.Position == 0 {
		const last = "\xff"
		slices.SortStableFunc(elements, func(a, b element) int { return cmp.Compare(cmp.Or(a.key, last), cmp.Or(b.key, last)) })
	}
	return elements, nil
}

func (c *collection) hasKeyOf(record reflect.Value, stored *storage.Snapshot) bool {
	key := stored.Row[c.ownKey()]
	value, err := c.key.EncodeOver(record, key)
	return err == nil && key != nil && storage.Equal(value, key) && !c.awaitsKey(record)
}

// keyOf returns a stored child's KeyColumn, in the form that encoding gives.
func (c *collection) keyOf(child *storage.Snapshot) storage.Key {
	value := child.Row[c.ownKey()]
	if canonical, err := c.key.Canonical(value); err == nil {
		value = canonical
	}
	return storage.KeyOf(value)
}

func (c *collection) byOwnKey(children []*storage.Snapshot) map[storage.Key]*storage.Snapshot {
	byKey := make(map[storage.Key]*storage.Snapshot, len(children))
	for _, child := range children {
		byKey[c.keyOf(child)] = child
	}
	return byKey
}

func (c *collection) errIndistinct() error {
	return fmt.Errorf("its rows in %s cannot be told apart by %s: give each its own", c.Schema.Name, c.Schema.Columns[c.ownKey()].Name)
}

// positions returns the position for each place, or nil if there is no such column. While
// no child has moved, the stored positions stay, even if they do not count from 0.
func (c *collection) positions(elements []element, base []*storage.Snapshot) func(place int) any {
	kept := min(len(elements), len(base))
	var last int64
	inPlace := kept > 0 && slices.EqualFunc(elements[:kept], base[:kept], func(e element, s *storage.Snapshot) bool { return e.origin == s })
	if inPlace && len(elements) > kept {
		last, inPlace = storage.Int(base[kept-1].Row[c.Schema.Position])
	}
	return func(place int) any {
		switch {
		case c.Schema.Position == 0:
			return nil
		case !inPlace:
			return int64(place)
		case place < kept:
			return base[place].Row[c.Schema.Position]
		}
		return last + int64(place-kept) + 1
	}
}
