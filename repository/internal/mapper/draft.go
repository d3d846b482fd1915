package mapper

import (
	"fmt"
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

	changed []int // the root's columns
}

// Blank returns the base of an aggregate of which only the key and the version are
// known. The key is empty if the store is to choose it.
func (m *Mapper) Blank(key storage.Key, version int64) *storage.Snapshot {
	blank := &storage.Snapshot{Row: make(storage.Row, len(m.fields)), Children: make([][]*storage.Snapshot, len(m.collections))}
	copy(blank.Row, key.Parts())
	blank.Row[m.Schema.Version] = version
	return blank
}

// Encode sets the draft's Next from the record. The version stays that of Base.
func (m *Mapper) Encode(record reflect.Value, d *Draft) (err error) {
	next := &storage.Snapshot{Row: slices.Clone(d.Base.Row), Children: slices.Clone(d.Base.Children)}
	if d.Blind {
		err = m.encodeAll(record, next.Row)
	} else {
		d.changed, err = m.encodeChanged(record, next.Row)
	}
	for i, c := range m.collections {
		if err == nil {
			next.Children[i], err = c.encodeChildren(c.in(record), next.Row[:m.Schema.KeyLen], d.Base.Children[i])
		}
	}
	d.Next = next
	return err
}

// IsUnchanged reports whether the record that was encoded is as it was loaded.
func (d *Draft) IsUnchanged() bool {
	return !d.Blind && len(d.changed) == 0 && slices.EqualFunc(d.Base.Children, d.Next.Children, slices.Equal)
}

func (t *table) encodeAll(record reflect.Value, row storage.Row) (err error) {
	for i, f := range t.fields {
		switch {
		case f == nil:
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

// encodeChanged puts the writable fields that were changed into their stored row.
func (t *table) encodeChanged(record reflect.Value, row storage.Row) (changed []int, err error) {
	for i, f := range t.fields {
		if f == nil || f.Access != storage.Writable {
			continue
		}
		value, err := f.EncodeOver(record, row[i])
		if err != nil {
			return nil, err
		}
		if !storage.Equal(value, row[i]) {
			row[i], changed = value, append(changed, i)
		}
	}
	return changed, nil
}

func (c *collection) encodeChildren(slice reflect.Value, parent storage.Row, base []*storage.Snapshot) ([]*storage.Snapshot, error) {
	origins, err := c.origins(slice, base)
	if err != nil {
		return nil, err
	}
	children, position := make([]*storage.Snapshot, len(origins)), c.positions(origins, base)
	for i, origin := range origins {
		elem := reflect.Indirect(slice.Index(i))
		if origin == nil {
			child := &storage.Snapshot{Row: make(storage.Row, len(c.fields)), IsNew: true}
			copy(child.Row, parent)
			child.Row[c.Schema.Position] = position(i)
			children[i], err = child, c.encodeAll(elem, child.Row)
		} else {
			children[i], err = c.encodeOver(elem, origin, position(i))
		}
		if err != nil {
			return nil, err
		}
	}
	return children, nil
}

func (c *collection) encodeOver(elem reflect.Value, origin *storage.Snapshot, position any) (*storage.Snapshot, error) {
	row := slices.Clone(origin.Row)
	changed, err := c.encodeChanged(elem, row)
	if len(changed) == 0 && storage.Equal(row[c.Schema.Position], position) {
		return origin, err
	}
	row[c.Schema.Position] = position
	return &storage.Snapshot{Row: row, IsNew: origin.IsNew}, err
}

// origins returns the stored child that each element continues, or nil for a new one.
func (c *collection) origins(slice reflect.Value, base []*storage.Snapshot) ([]*storage.Snapshot, error) {
	origins := make([]*storage.Snapshot, slice.Len())
	for i := range origins {
		if !reflect.Indirect(slice.Index(i)).IsValid() {
			return nil, fmt.Errorf("child %d for %s is nil", i, c.Schema.Name)
		}
	}
	if !c.isKeyed() {
		copy(origins, base)
		return origins, nil
	}
	stored := make(map[storage.Key]*storage.Snapshot, len(base))
	for _, child := range base {
		stored[c.keyOf(child)] = child
	}
	if len(stored) < len(base) {
		return nil, c.errIndistinct()
	}
	seen := make(map[storage.Key]bool, len(origins))
	for i := range origins {
		value, err := c.fields[c.ownKey()].Encode(reflect.Indirect(slice.Index(i)))
		if err != nil {
			return nil, err
		}
		key := storage.KeyOf(value)
		if seen[key] || value == nil {
			return nil, fmt.Errorf("the key of child %d for %s is nil or there twice: give each child its own %s",
				i, c.Schema.Name, c.Schema.Columns[c.ownKey()].Name)
		}
		origins[i], seen[key] = stored[key], true
	}
	return origins, nil
}

// positions returns the position for each place in the slice. While no child has
// moved, the stored positions stay, even if they do not count from 0.
func (c *collection) positions(origins, base []*storage.Snapshot) func(place int) any {
	kept := min(len(origins), len(base))
	var last int64
	inPlace := kept > 0 && slices.Equal(origins[:kept], base[:kept])
	if inPlace && len(origins) > kept {
		last, inPlace = storage.Int(base[kept-1].Row[c.Schema.Position])
	}
	return func(place int) any {
		switch {
		case !inPlace:
			return int64(place)
		case place < kept:
			return base[place].Row[c.Schema.Position]
		}
		return last + int64(place-kept) + 1
	}
}
