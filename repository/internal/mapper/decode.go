package mapper

import (
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// Decode fills a zero record from a snapshot.
func (m *Mapper) Decode(record reflect.Value, from *storage.Snapshot) error {
	for i, c := range m.collections {
		if err := c.decodeAll(c.in(record), from.Children[i]); err != nil {
			return err
		}
	}
	return m.decode(record, from.Row)
}

func (t *table) decode(record reflect.Value, row storage.Row) error {
	for i, f := range t.fields {
		if f != nil {
			if err := f.Decode(record, row[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *collection) decodeAll(slice reflect.Value, children []*storage.Snapshot) error {
	if len(children) == 0 {
		slice.SetZero()
		return nil
	}
	slice.Set(reflect.MakeSlice(slice.Type(), len(children), len(children)))
	for i, child := range children {
		key := child.Row[c.ownKey()]
		if key == nil || !c.isKeyed() && i > 0 && storage.Equal(key, children[i-1].Row[c.ownKey()]) {
			return c.errIndistinct()
		}
		if err := c.decodeOne(slice.Index(i), child); err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) decodeOne(elem reflect.Value, child *storage.Snapshot) error {
	if elem.Kind() == reflect.Pointer {
		elem.Set(reflect.New(elem.Type().Elem()))
	}
	return c.decode(reflect.Indirect(elem), child.Row)
}

// Refresh makes a record what a load would give, once its draft has been stored.
// It leaves alone whatever is not mapped.
func (m *Mapper) Refresh(record reflect.Value, d *Draft, stored *storage.Snapshot) error {
	for i, c := range m.collections {
		if err := c.refreshAll(c.in(record), d.Base.Children[i], stored.Children[i]); err != nil {
			return err
		}
	}
	return m.refresh(record, stored.Row, func(column int) bool {
		return !d.Blind && !slices.Contains(d.changed, column) && storage.Equal(d.Base.Row[column], stored.Row[column])
	})
}

// refresh spares decoding the columns that neither the caller nor the database changed.
func (t *table) refresh(record reflect.Value, row storage.Row, untouched func(column int) bool) error {
	for i, f := range t.fields {
		if f == nil || f.Access == storage.Writable && !f.Rounds() && untouched(i) {
			continue
		}
		if err := f.Refresh(record, row[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) refreshAll(slice reflect.Value, base, stored []*storage.Snapshot) error {
	if len(stored) == 0 || len(stored) != slice.Len() {
		return c.decodeAll(slice, stored)
	}
	for i, child := range stored {
		untouched := i < len(base) && base[i] == child
		if err := c.refresh(reflect.Indirect(slice.Index(i)), child.Row, func(int) bool { return untouched }); err != nil {
			return err
		}
	}
	return nil
}
