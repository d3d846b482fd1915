package mapper

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// Change is documented as repository.Change.
type Change struct {
	Path     string
	Old, New any
}

// Changes lists what an encoded draft changes, with values that share no memory
// with its record.
func (m *Mapper) Changes(d *Draft) ([]Change, error) {
	var l changeList
	if d.Blind {
		l.row(&m.table, "", nil, d.Next.Row)
	} else {
		l.row(&m.table, "", d.Base.Row, d.Next.Row)
	}
	for i, c := range m.collections {
		l.children(c, d.Base.Children[i], d.Next.Children[i])
	}
	return l.changes, l.err
}

type changeList struct {
	changes []Change
	err     error // the first
}

// value returns what was decoded, and keeps the error.
func (l *changeList) value(v reflect.Value, err error) any {
	if l.err == nil {
		l.err = err
	}
	return v.Interface()
}

// row adds the fields that differ. With no row before, all that are written do.
func (l *changeList) row(t *table, prefix string, before, after storage.Row) {
	for i, f := range t.fields {
		if f == nil || f.Access == storage.ReadOnly || before != nil && storage.Equal(before[i], after[i]) {
			continue
		}
		change := Change{Path: prefix + f.Name, New: l.value(f.Load(after[i]))}
		if before != nil {
			change.Old = l.value(f.Load(before[i]))
		}
		l.changes = append(l.changes, change)
	}
}

func (l *changeList) children(c *collection, base, next []*storage.Snapshot) {
	whole := func(child *storage.Snapshot) any {
		elem := reflect.New(c.elem).Elem()
		return l.value(elem, c.decodeOne(elem, child))
	}
	kept := c.Schema.ByKey(slices.DeleteFunc(slices.Clone(next), func(child *storage.Snapshot) bool { return child.IsNew }))
	// A child has moved if it has another rank among those that stay.
	type place struct{ index, rank int }
	was := map[storage.Key]place{}
	for i, child := range base {
		if key := c.Schema.Key(child); kept[key] != nil {
			was[key] = place{i, len(was)}
		} else {
			l.changes = append(l.changes, Change{Path: c.path(i, child), Old: whole(child)})
		}
	}
	rank := 0
	for i, child := range next {
		path := c.path(i, child)
		if child.IsNew {
			l.changes = append(l.changes, Change{Path: path, New: whole(child)})
			continue
		}
		before := was[c.Schema.Key(child)]
		if before.rank != rank {
			l.changes = append(l.changes, Change{Path: path + "." + c.Schema.Columns[c.Schema.Position].Name, Old: before.index, New: i})
		}
		l.row(&c.table, path+".", base[before.index].Row, child.Row)
		rank++
	}
}

var wordStart = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})`)

// path names a child by its field, in snake case, and its key or else its index.
func (c *collection) path(index int, child *storage.Snapshot) string {
	key := strconv.Itoa(index)
	if c.isKeyed() {
		key = c.keyOf(child).String()
	}
	return strings.ToLower(wordStart.ReplaceAllString(c.name, "${1}_$2")) + "[" + key + "]"
}

// Differences names the columns, and then the child tables, that an encoded draft changes.
func (m *Mapper) Differences(d *Draft) (names []string) {
	if len(d.changed) > 0 {
		names = m.Schema.Names(d.changed)
	}
	for i, c := range m.collections {
		if !slices.Equal(d.Base.Children[i], d.Next.Children[i]) {
			names = append(names, c.Schema.Name)
		}
	}
	return names
}

// Holds reports whether each field of a record is as one of some snapshots has it.
func (m *Mapper) Holds(record reflect.Value, snapshots ...*storage.Snapshot) bool {
	for i, c := range m.collections {
		slice := c.in(record)
		if !slices.ContainsFunc(snapshots, func(s *storage.Snapshot) bool { return len(s.Children[i]) == slice.Len() }) {
			return false
		}
		for place := range slice.Len() {
			var children []*storage.Snapshot
			for _, s := range snapshots {
				if len(s.Children[i]) == slice.Len() {
					children = append(children, s.Children[i][place])
				}
			}
			if elem := reflect.Indirect(slice.Index(place)); !elem.IsValid() || !c.holds(elem, children) {
				return false
			}
		}
	}
	return m.holds(record, snapshots)
}

func (t *table) holds(record reflect.Value, snapshots []*storage.Snapshot) bool {
	for i, f := range t.fields {
		if f != nil && f.Access != storage.ReadOnly && !slices.ContainsFunc(snapshots, func(s *storage.Snapshot) bool {
			value, err := f.EncodeOver(record, s.Row[i])
			return err == nil && storage.Equal(value, s.Row[i])
		}) {
			return false
		}
	}
	return true
}
