package sqlengine

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Referrer knows a database's foreign keys. It is asked only about aggregates with children.
type Referrer interface {
	// ForeignKeys returns a row for each column of each of the table's foreign keys, a key's
	// together. A row has the key's name and the column's; the schema of the target, whether a name
	// without a schema finds it, its name and its column's; and the actions on delete and on
	// update, as SQL spells them.
	ForeignKeys(ctx context.Context, conn Conn, t *Table) ([]storage.Row, error)
	// Dependents returns a row with the name of each column that a foreign key of any table
	// refers to, and one with no name for each trigger that Describe does not report.
	Dependents(ctx context.Context, conn Conn, t *Table) ([]storage.Row, error)
}

// constraints holds what decides the order in which a table's rows can be written.
type constraints struct {
	unique []*constraint
	// incoming holds the foreign keys by which the aggregate's tables refer to this one.
	incoming []*constraint
	// referring holds the columns that are in a foreign key to any table.
	referring []int
	// dependents caches [Referrer.Dependents], which few saves need.
	dependents atomic.Pointer[[]storage.Row]
}

// A constraint is a unique key, or a foreign key within an aggregate.
type constraint struct {
	table *Table
	// columns holds those that are mapped. If isPartial it has others too, so that rows
	// which agree in these may have nothing to do with each other.
	columns   []int
	isPartial bool

	// condition holds the other columns that may decide whether a row counts in a unique key.
	condition  []int
	deferrable bool

	// target has the column that each of a foreign key's refers to.
	target             []int
	onDelete, onUpdate string
}

// action returns what a foreign key does when a write removes a value that a row refers to.
func (c *constraint) action(op storage.Op) string {
	if op == storage.Delete {
		return c.onDelete
	}
	return c.onUpdate
}

const noAction = "NO ACTION"

// acts reports whether that changes or deletes the row.
func (c *constraint) acts(op storage.Op) bool {
	return c.action(op) != noAction && c.action(op) != "RESTRICT"
}

// describeConstraints gives the tables of an aggregate their constraints.
func (x *executor) describeConstraints(ctx context.Context, tree []*Table) error {
	for _, t := range tree {
		rows, err := x.engine.dialect.ForeignKeys(ctx, x.session, t)
		if err != nil {
			return err
		}
		for len(rows) > 0 {
			n := 1
			for n < len(rows) && storage.Equal(rows[n][0], rows[0][0]) {
				n++
			}
			t.addForeignKey(tree, rows[:n])
			rows = rows[n:]
		}
		if t.Parent != nil {
			t.addUniqueKeys()
		}
	}
	return nil
}

func (t *Table) addForeignKey(tree []*Table, rows []storage.Row) {
	first := rows[0]
	for _, row := range rows {
		t.referring = append(t.referring, t.Mapped(storage.Text(row[1])))
	}
	for _, to := range tree {
		schema, name := to.NameParts()
		same := func(a string, b any) bool {
			return a == storage.Text(b) || t.Live.FoldsCase && strings.EqualFold(a, storage.Text(b))
		}
		if inSchema := same(schema, first[2]) || schema == "" && IsTrue(first[3]); !inSchema || !same(name, first[4]) {
			continue
		}
		key := &constraint{table: t, onDelete: storage.Text(first[6]), onUpdate: storage.Text(first[7])}
		for _, row := range rows {
			if column, target := t.Mapped(storage.Text(row[1])), to.Mapped(storage.Text(row[5])); column >= 0 && target >= 0 {
				key.columns, key.target = append(key.columns, column), append(key.target, target)
			}
		}
		key.isPartial = len(key.columns) < len(rows)
		to.incoming = append(to.incoming, key)
	}
}

// addUniqueKeys starts with the mapping's own key, which holds with or without an index.
func (t *Table) addUniqueKeys() {
	t.unique = []*constraint{{table: t}}
	for column := range t.KeyLen {
		t.unique[0].columns = append(t.unique[0].columns, column)
	}
	for _, live := range t.Live.Unique {
		key := &constraint{table: t, deferrable: live.Deferrable}
		for column, c := range t.Columns {
			switch {
			case slices.ContainsFunc(live.Columns, func(name string) bool { return t.Mapped(name) == column }):
				key.columns = append(key.columns, column)
			case slices.Contains(live.Columns, ""), strings.Contains(strings.ToLower(live.Where), strings.ToLower(c.Name)):
				key.condition = append(key.condition, column)
			}
		}
		if len(key.columns)+len(key.condition) > 0 && !slices.Equal(key.columns, t.unique[0].columns) {
			t.unique = append(t.unique, key)
		}
	}
}

// changes reports whether a write adds or removes a row, or gives one of some columns another value.
func changes(w *storage.Write, columns []int) bool {
	return w.Base == nil || w.Next == nil ||
		slices.ContainsFunc(columns, func(column int) bool { return !storage.Equal(w.Base.Row[column], w.Next.Row[column]) })
}

// valueIn returns what a row has in some columns, in a form in which the values that a database
// may take for the same are equal. It reports false if there is no row, or it has a NULL there.
func (t *Table) valueIn(s *storage.Snapshot, columns []int) (storage.Key, bool) {
	if s == nil {
		return "", false
	}
	parts := make([]any, len(columns))
	for i, column := range columns {
		if s.Row[column] == nil {
			return "", false
		}
		parts[i] = t.fold(column, s.Row[column])
	}
	return storage.KeyOf(parts...), true
}

func (t *Table) fold(column int, value any) string {
	switch c := t.Columns[column]; {
	case c.Kind == storage.BoolKind:
		value = IsTrue(value)
	case c.Kind == storage.TimeKind:
		if at, ok := storage.Time(value); ok {
			value = at
		}
	case c.Kind == storage.FloatKind || c.IsDecimal:
		if number, err := strconv.ParseFloat(storage.Text(value), 64); err == nil {
			value = number
		}
	}
	return strings.ToLower(strings.TrimRight(storage.Text(value), " "))
}

// eachRow visits the table's rows in an aggregate, which may be nil.
func (t *Table) eachRow(root *storage.Snapshot, visit func(*storage.Snapshot)) {
	switch {
	case root == nil:
	case t.Parent == nil:
		visit(root)
	default:
		place := slices.Index(t.Parent.ChildTables, t)
		t.Parent.eachRow(root, func(parent *storage.Snapshot) {
			for _, row := range parent.Children[place] {
				visit(row)
			}
		})
	}
}

// NeedsCare reports whether one statement could fail on a valid plan, or store something else
// than it says. Such a statement takes the steps in their order, and the rows of each in any. It
// checks a unique key for each row, and sees to foreign keys at its end.
func (p *Plan) NeedsCare() bool {
	for i := range p.Steps {
		step := &p.Steps[i]
		if step.Op == storage.Update && len(step.Writes) > 1 &&
			slices.ContainsFunc(p.Tables[i].unique, func(key *constraint) bool { return !key.deferrable && key.movesWithin(step) }) {
			return true
		}
	}
	return p.setsOffActions()
}

// movesWithin reports whether a row of the step takes a unique value that another frees.
func (c *constraint) movesWithin(step *storage.Step) bool {
	var moving []*storage.Write
	for i := range step.Writes {
		if w := &step.Writes[i]; c.isAffectedBy(w) {
			moving = append(moving, w)
		}
	}
	freedBy := make(map[storage.Key]*storage.Write, len(moving))
	for _, w := range moving {
		if value, ok := c.table.valueIn(w.Base, c.columns); ok {
			freedBy[value] = w
		}
	}
	return slices.ContainsFunc(moving, func(w *storage.Write) bool {
		value, ok := c.table.valueIn(w.Next, c.columns)
		return ok && freedBy[value] != nil && freedBy[value] != w
	})
}

func (c *constraint) isAffectedBy(w *storage.Write) bool {
	return changes(w, c.columns) || changes(w, c.condition)
}

// setsOffActions reports whether a row that is to stay refers to a value that a write removes,
// by a foreign key that would not wait to see whether another write brings the value back.
func (p *Plan) setsOffActions() (found bool) {
	for i, step := range p.Steps {
		for _, key := range p.Tables[i].incoming {
			if key.action(step.Op) == noAction {
				continue
			}
			removed := map[storage.Key]bool{}
			for j := range step.Writes {
				if w := &step.Writes[j]; changes(w, key.target) {
					if value, ok := p.Tables[i].valueIn(w.Base, key.target); ok {
						removed[value] = true
					}
				}
			}
			if len(removed) == 0 {
				continue
			}
			for _, root := range p.Roots().Writes {
				key.table.eachRow(root.Next, func(row *storage.Snapshot) {
					value, ok := key.table.valueIn(row, key.columns)
					found = found || ok && removed[value]
				})
			}
		}
	}
	return found
}
