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
	l.row(&m.table, "", d.Base, d.Next, d.Blind)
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

// row adds the fields that differ, or with all, those that are written, and then the children.
func (l *changeList) row(t *table, prefix string, before, after *storage.Snapshot, all bool) {
	for i, f := range t.fields {
		if f == nil || i < t.first || f.Access == storage.ReadOnly || !all && storage.Equal(before.Row[i], after.Row[i]) {
			continue
		}
		change := Change{Path: prefix + f.Name, New: l.value(f.Load(after.Row[i]))}
		if !all {
			change.Old = l.value(f.Load(before.Row[i]))
		}
		l.changes = append(l.changes, change)
	}
	for i, c := range t.collections {
		l.children(c, prefix, before.Children[i], after.Children[i])
	}
}

func (l *changeList) children(c *collection, prefix string, base, next []*storage.Snapshot) {
	whole := func(child *storage.Snapshot) any {
		elem := reflect.New(c.elem).Elem()
		return l.value(elem, c.decodeOne(elem, c.withZeroKeys(child)))
	}
	// The base of a combining call may hold children that are not stored yet. A draft
	// continues one wherever it has its key.
	had := c.Schema.ByKey(base)
	isNew := func(child *storage.Snapshot) bool { return child.IsNew && had[c.Schema.Key(child)] == nil }
	kept := c.Schema.ByKey(slices.DeleteFunc(slices.Clone(next), isNew))
	// A child has moved if it has another rank among those that stay.
	type place struct{ index, rank int }
	was := map[storage.Key]place{}
	for i, child := range base {
		if key := c.Schema.Key(child); kept[key] != nil {
			was[key] = place{i, len(was)}
		} else {
			l.changes = append(l.changes, Change{Path: prefix + c.path(i, child), Old: whole(child)})
		}
	}
	rank := 0
	for i, child := range next {
		path := prefix + c.path(i, child)
		if isNew(child) {
			l.changes = append(l.changes, Change{Path: path, New: whole(child)})
			continue
		}
		before := was[c.Schema.Key(child)]
		if before.rank != rank && c.Schema.Position > 0 {
			l.changes = append(l.changes, Change{Path: path + "." + c.Schema.Columns[c.Schema.Position].Name, Old: before.index, New: i})
		}
		l.row(&c.table, path+".", base[before.index], child, false)
		rank++
	}
}

// withZeroKeys returns a child in which a zero stands for each part of a key that is not known yet.
func (c *collection) withZeroKeys(child *storage.Snapshot) *storage.Snapshot {
	child = child.Clone()
	for i, f := range c.fields[:c.Schema.KeyLen] {
		if f != nil && child.Row[i] == nil {
			child.Row[i] = f.ZeroValue()
		}
	}
	for i, below := range c.collections {
		for j, row := range child.Children[i] {
			child.Children[i][j] = below.withZeroKeys(row)
		}
	}
	return child
}

var wordStart = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})`)

// path names a child by its field, in snake case, and in a slice by its key or else its index.
func (c *collection) path(index int, child *storage.Snapshot) string {
	name := strings.ToLower(wordStart.ReplaceAllString(c.name, "${1}_$2"))
	switch {
	case c.isSingle:
		return name
	case c.key != nil:
		return name + "[" + c.keyOf(child).String() + "]"
	}
	return name + "[" + strconv.Itoa(index) + "]"
}

// Differences names the columns, and then the child tables, that an encoded draft changes.
func (m *Mapper) Differences(d *Draft) (names []string) {
	plan := m.Plan(storage.Update, []*Draft{d})
	for _, column := range plan.Roots().Columns(&plan.Roots().Writes[0]) {
		names = append(names, m.Schema.Columns[column].Name)
	}
	for _, c := range m.below {
		if slices.ContainsFunc(plan.Steps, func(step storage.Step) bool { return step.Schema == c.Schema }) {
			names = append(names, c.Schema.Name)
		}
	}
	return names
}
