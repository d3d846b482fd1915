package storage

import (
	"cmp"
	"slices"
)

// A Snapshot is a row and the rows of its children, as they were loaded or saved.
// Once a store has returned it, it never changes.
type Snapshot struct {
	Row Row
	// Children holds the rows of each of the schema's Children, in their order.
	Children [][]*Snapshot
	// Stamp, unless 0, is the store's own mark of this state of the row. If the row
	// still has it, it is unchanged; if not, only its values can tell.
	Stamp int64
	// IsNew marks a child in a plan that continues no stored row, even if one has its key.
	IsNew bool
}

// Clone returns a copy that shares only values with s.
func (s *Snapshot) Clone() *Snapshot {
	clone := *s
	clone.Row, clone.Children = slices.Clone(s.Row), slices.Clone(s.Children)
	for i, children := range s.Children {
		clone.Children[i] = make([]*Snapshot, len(children))
		for j, child := range children {
			clone.Children[i][j] = child.Clone()
		}
	}
	return &clone
}

// Key returns the key of a row of this table.
func (s *Schema) Key(of *Snapshot) Key { return KeyOf(of.Row[:s.KeyLen]...) }

// Keys returns the key of each row.
func (s *Schema) Keys(of []*Snapshot) []Key {
	keys := make([]Key, len(of))
	for i, snapshot := range of {
		keys[i] = s.Key(snapshot)
	}
	return keys
}

// ByKey returns the rows by their keys.
func (s *Schema) ByKey(all []*Snapshot) map[Key]*Snapshot {
	byKey := make(map[Key]*Snapshot, len(all))
	for _, snapshot := range all {
		byKey[s.Key(snapshot)] = snapshot
	}
	return byKey
}

// Same is the guard: it reports whether two snapshots have the same values, version
// and children, read-only columns aside.
func (s *Schema) Same(a, b *Snapshot) bool {
	for i := range s.Columns {
		if s.Columns[i].Access != ReadOnly && !Equal(a.Row[i], b.Row[i]) {
			return false
		}
	}
	for i, child := range s.Children {
		if !slices.EqualFunc(a.Children[i], b.Children[i], child.Same) {
			return false
		}
	}
	return true
}

// SortChildren puts a row's children in the order of their positions, and then keys.
func (s *Schema) SortChildren(of *Snapshot) {
	for i, child := range s.Children {
		slices.SortFunc(of.Children[i], func(a, b *Snapshot) int {
			if order := compare(a.Row[child.Position], b.Row[child.Position]); order != 0 {
				return order
			}
			return cmp.Compare(child.Key(a), child.Key(b))
		})
	}
}

// PassKeyOn copies a new row's key, which the store has just chosen, to its children.
func (s *Schema) PassKeyOn(of *Snapshot) {
	for _, children := range of.Children {
		for _, child := range children {
			copy(child.Row, of.Row[:s.KeyLen])
		}
	}
}
