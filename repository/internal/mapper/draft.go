package mapper

import (
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Draft is one aggregate's way from the state that it is based on to the next.
type Draft struct {
	// Next shares with Base every value and child that is unchanged. It is nil for a delete.
	Base, Next *storage.Snapshot
	// Blind says that the record was not loaded from Base, whose row then need have
	// no more than the key and the version.
	Blind bool

	unkeyed []unkeyed
}

// An unkeyed is a new child whose key the store is to choose.
type unkeyed struct {
	*collection
	record reflect.Value
	next   *storage.Snapshot
}

// AwaitsKeys reports whether the store has to choose the key of a child.
func (d *Draft) AwaitsKeys() bool { return len(d.unkeyed) > 0 }

// Blank returns the base of an aggregate of which only the key and the version are
// known. The key lacks its last part if the store is to choose it.
func (m *Mapper) Blank(key storage.Row, version int64) *storage.Snapshot {
	blank := &storage.Snapshot{Row: make(storage.Row, len(m.fields)), Children: make([][]*storage.Snapshot, len(m.collections))}
	copy(blank.Row, key)
	blank.Row[m.Schema.Version] = version
	return blank
}

// Encode sets the draft's Next from the record. The version stays that of Base.
func (m *Mapper) Encode(record reflect.Value, d *Draft) (err error) {
	d.Next, d.unkeyed = &storage.Snapshot{}, nil
	var changed bool
	if !d.Blind {
		d.Next.Row, changed, err = m.encodeChanged(record, d.Base.Row)
	}
	if !changed {
		d.Next.Row = slices.Clone(d.Base.Row)
	}
	if d.Blind {
		err = m.encodeAll(record, d.Next.Row)
	}
	if err == nil {
		d.Next.Children, _, err = m.encodeCollections(d, record, d.Next.Row, d.Base.Children)
	}
	return err
}

// IsUnchanged reports whether the record that was encoded is as it was loaded.
func (m *Mapper) IsUnchanged(d *Draft) bool {
	return !d.Blind && m.Schema.SameRow(d.Base, d.Next) && slices.EqualFunc(d.Base.Children, d.Next.Children, slices.Equal)
}

func (t *table) encodeAll(record reflect.Value, row storage.Row) (err error) {
	for i, f := range t.fields {
		switch {
		case f == nil || i < t.first:
		case f.Access == storage.ReadOnly:
			row[i] = f.Zero
		default:
			if row[i], err = f.Encode(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// encodeChanged returns a stored row or, if writable fields were changed, a copy with those.
func (t *table) encodeChanged(record reflect.Value, stored storage.Row) (row storage.Row, changed bool, err error) {
	row = stored
	for i, f := range t.fields {
		if f == nil || i < t.first || f.Access != storage.Writable {
			continue
		}
		value, err := f.EncodeOver(record, stored[i])
		if err != nil {
			return nil, false, err
		}
		if !storage.Equal(value, stored[i]) {
			if !changed {
				row, changed = slices.Clone(stored), true
			}
			row[i] = value
		}
	}
	return row, changed, nil
}

// encodeCollections does for a row's children what encodeChanged does for its values.
func (t *table) encodeCollections(d *Draft, record reflect.Value, row storage.Row, base [][]*storage.Snapshot) (next [][]*storage.Snapshot, changed bool, err error) {
	next = base
	for i, c := range t.collections {
		children, err := c.encodeChildren(d, c.in(record), row, base[i])
		if err != nil {
			return nil, false, err
		}
		if !slices.Equal(children, base[i]) {
			if !changed {
				next, changed = slices.Clone(base), true
			}
			next[i] = children
		}
	}
	return next, changed, nil
}
