package mapper

import (
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// HasIdentity reports whether a column of the key or the version has a field.
func (m *Mapper) HasIdentity() bool {
	return slices.ContainsFunc(m.fields[:m.first], func(f *codec.Field) bool { return f != nil })
}

// Identity returns what the record's field says of a column of the key or the version,
// which is nil if it has no field, and whether the field is zero.
func (m *Mapper) Identity(record reflect.Value, column int) (value any, isZero bool, err error) {
	f := m.fields[column]
	if f == nil {
		return nil, true, nil
	}
	value, err = f.Encode(record)
	return value, f.In(record).IsZero(), err
}

// RefreshHeader is [Mapper.Refresh] for the key, the version and the time of a soft delete.
func (m *Mapper) RefreshHeader(record reflect.Value, stored *storage.Snapshot) error {
	for i, f := range m.fields[:m.Schema.Header()] {
		if f != nil {
			if err := f.Refresh(record, stored.Row[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Undoer comes between a write and the refresh of its record. It returns what takes the
// version and the keys that the write gave out of a record again, or nil if there are none.
func (m *Mapper) Undoer(record reflect.Value, d *Draft) func(record reflect.Value) {
	var header map[*codec.Field]reflect.Value
	for _, f := range m.fields[:m.Schema.Header()] {
		if f != nil {
			if header == nil {
				header = map[*codec.Field]reflect.Value{}
			}
			header[f] = reflect.New(f.In(record).Type()).Elem()
			header[f].Set(f.In(record))
		}
	}
	var unknown []int
	if id := m.Schema.KeyLen - 1; len(m.below) > 0 && d.Base.Row[id] == nil {
		unknown = []int{id}
	}
	if header == nil && !d.AwaitsKeys() && unknown == nil {
		return nil
	}
	chosen := map[chosenKey]bool{}
	for _, u := range d.unkeyed {
		chosen[chosenKey{u.collection, u.keyOf(u.next)}] = true
	}
	return func(record reflect.Value) {
		for f, before := range header {
			f.In(record).Set(before)
		}
		if len(chosen) > 0 || unknown != nil {
			m.clearKeys(record, chosen, unknown)
		}
	}
}

type chosenKey struct {
	of  *collection
	key storage.Key
}

// clearKeys goes by the keys' values, since the children may have moved since. It also clears
// their copies of those columns of the record's own key that are unknown again.
func (t *table) clearKeys(record reflect.Value, chosen map[chosenKey]bool, unknown []int) {
	for _, c := range t.collections {
		var copies []int
		for column, of := range c.Schema.Link {
			if slices.Contains(unknown, of) {
				copies = append(copies, column)
			}
		}
		field := c.in(record)
		for i := range c.count(field) {
			child, cleared := c.at(field, i), slices.Clip(copies)
			if !child.IsValid() {
				continue
			}
			if c.Schema.Serial {
				if value, _ := c.key.Encode(child); chosen[chosenKey{c, storage.KeyOf(value)}] {
					cleared = append(cleared, c.ownKey())
				}
			}
			for _, column := range cleared {
				if f := c.fields[column]; f != nil {
					f.In(child).SetZero()
				}
			}
			c.clearKeys(child, chosen, cleared)
		}
	}
}

// Holds reports whether each field of a record is as one of some snapshots has it.
// Keys that the store chooses do not count.
func (t *table) Holds(record reflect.Value, snapshots ...*storage.Snapshot) bool {
	for i, c := range t.collections {
		elements, err := c.match(c.in(record), nil)
		alike := slices.DeleteFunc(slices.Clone(snapshots), func(s *storage.Snapshot) bool { return len(s.Children[i]) != len(elements) })
		if err != nil || len(alike) == 0 {
			return false
		}
		for place, e := range elements {
			children := make([]*storage.Snapshot, len(alike))
			for j, s := range alike {
				children[j] = s.Children[i][place]
			}
			if !c.Holds(e.record, children...) {
				return false
			}
		}
	}
	for i, f := range t.fields {
		if f == nil || i < t.first || f.Access == storage.ReadOnly || t.Schema.Serial && i < t.Schema.KeyLen {
			continue
		}
		if !slices.ContainsFunc(snapshots, func(s *storage.Snapshot) bool {
			value, err := f.EncodeOver(record, s.Row[i])
			return err == nil && storage.Equal(value, s.Row[i])
		}) {
			return false
		}
	}
	return true
}
