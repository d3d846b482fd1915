package storage

import (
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

// IsDeleted reports whether a root is soft-deleted.
func (s *Schema) IsDeleted(root *Snapshot) bool { return s.Deleted > 0 && root.Row[s.Deleted] != nil }

// Same is the guard: it reports whether two snapshots have the same values, version
// and children, read-only columns aside.
func (s *Schema) Same(a, b *Snapshot) bool {
	for i, child := range s.Children {
		if !slices.EqualFunc(a.Children[i], b.Children[i], child.Same) {
			return false
		}
	}
	return s.SameRow(a, b)
}

// SameRow is [Schema.Same] without the children.
func (s *Schema) SameRow(a, b *Snapshot) bool {
	for i := range s.Columns {
		if s.Columns[i].Access != ReadOnly && !Equal(a.Row[i], b.Row[i]) {
			return false
		}
	}
	return true
}

// SortChildren puts a row's children, at every depth, in the order of their positions
// and then keys. It writes nothing to those that are in order already.
func (s *Schema) SortChildren(of *Snapshot) {
	for i, child := range s.Children {
		order := func(a, b *Snapshot) int {
			if child.Position > 0 {
				if order := compare(a.Row[child.Position], b.Row[child.Position]); order != 0 {
					return order
				}
			}
			return compare(a.Row[child.KeyLen-1], b.Row[child.KeyLen-1])
		}
		if !slices.IsSortedFunc(of.Children[i], order) {
			slices.SortFunc(of.Children[i], order)
		}
		for _, row := range of.Children[i] {
			child.SortChildren(row)
		}
	}
}

// LinkTo returns what the keys of a parent's children in this table start with.
func (s *Schema) LinkTo(parent Row) Row {
	link := make(Row, len(s.Link))
	for i, column := range s.Link {
		link[i] = parent[column]
	}
	return link
}

// PassKeyOn copies a new row's key, which the store has just chosen, to all below it.
func (s *Schema) PassKeyOn(of *Snapshot) {
	for i, child := range s.Children {
		for _, row := range of.Children[i] {
			copy(row.Row, child.LinkTo(of.Row))
			child.PassKeyOn(row)
		}
	}
}
