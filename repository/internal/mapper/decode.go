package mapper

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// Decode fills a zero record from a snapshot.
func (t *table) Decode(record reflect.Value, from *storage.Snapshot) error {
	for i, c := range t.collections {
		if err := c.decodeAll(c.in(record), from.Children[i]); err != nil {
			return err
		}
	}
	for i, f := range t.fields {
		if f != nil {
			if err := f.Decode(record, from.Row[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *collection) decodeAll(field reflect.Value, children []*storage.Snapshot) error {
	switch {
	case len(children) == 0:
		field.SetZero()
		return nil
	case c.isSingle && len(children) > 1:
		return fmt.Errorf("it has %d rows in %s, and field %s holds one: make it a slice, or remove the others", len(children), c.Schema.Name, c.name)
	case c.isSingle:
		return c.decodeOne(field, children[0])
	}
	field.Set(reflect.MakeSlice(field.Type(), len(children), len(children)))
	for i, child := range children {
		key := child.Row[c.ownKey()]
		if key == nil || c.key == nil && i > 0 && storage.Equal(key, children[i-1].Row[c.ownKey()]) {
			return c.errIndistinct()
		}
		if err := c.decodeOne(field.Index(i), child); err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) decodeOne(elem reflect.Value, child *storage.Snapshot) error {
	if elem.Kind() == reflect.Pointer {
		elem.Set(reflect.New(elem.Type().Elem()))
	}
	return c.Decode(reflect.Indirect(elem), child)
}

// Refresh makes a record what a load would give, once its draft has been stored.
// It leaves alone whatever is not mapped.
func (m *Mapper) Refresh(record reflect.Value, d *Draft, stored *storage.Snapshot) error {
	for _, u := range d.unkeyed {
		if err := u.key.Refresh(u.record, u.next.Row[u.ownKey()]); err != nil {
			return err
		}
	}
	return m.refresh(record, d.Base.Children, stored, func(column int) bool {
		return !d.Blind && storage.Equal(d.Base.Row[column], stored.Row[column]) && storage.Equal(d.Base.Row[column], d.Next.Row[column])
	})
}

// refresh spares decoding the columns that neither the caller nor the database changed.
// The base of the children may be nil.
func (t *table) refresh(record reflect.Value, base [][]*storage.Snapshot, stored *storage.Snapshot, untouched func(column int) bool) error {
	for i, c := range t.collections {
		var before []*storage.Snapshot
		if base != nil {
			before = base[i]
		}
		if err := c.refreshAll(c.in(record), before, stored.Children[i]); err != nil {
			return err
		}
	}
	for i, f := range t.fields {
		if f == nil || i >= t.first && f.Access == storage.Writable && !f.Rounds() && untouched(i) {
			continue
		}
		if err := f.Refresh(record, stored.Row[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) refreshAll(field reflect.Value, base, stored []*storage.Snapshot) error {
	if len(stored) == 0 || len(stored) != c.count(field) {
		return c.decodeAll(field, stored)
	}
	if c.Schema.Position == 0 && len(stored) > 1 {
		if err := c.sort(field, stored); err != nil {
			return err
		}
	}
	for i, child := range stored {
		untouched := i < len(base) && base[i] == child
		var below [][]*storage.Snapshot
		if untouched {
			below = child.Children
		}
		if err := c.refresh(c.at(field, i), below, child, func(int) bool { return untouched }); err != nil {
			return err
		}
	}
	return nil
}

// sort puts children that have no position into key order. The caller may still hold
// their slice, so it stays as it is.
func (c *collection) sort(field reflect.Value, stored []*storage.Snapshot) error {
	elements, err := c.match(field, stored)
	if err != nil || slices.IsSortedFunc(elements, func(a, b element) int { return a.index - b.index }) {
		return err
	}
	sorted := reflect.MakeSlice(field.Type(), 0, len(elements))
	for _, e := range elements {
		sorted = reflect.Append(sorted, field.Index(e.index))
	}
	field.Set(sorted)
	return nil
}
