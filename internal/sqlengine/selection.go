package sqlengine

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A selection is one SELECT.
type selection struct {
	*Table
	storage.Query

	counts       bool
	withChildren bool
	// child, unless nil, is a table below this one whose rows are wanted instead, each
	// after its parent's key.
	child *Table
	// within, unless nil, is a caller's select that has to find the rows too.
	within *ownSelect

	dialect Dialect
	clause  Clause
	keys    []storage.Row
	tenant  any // of all the rows, or nil
	err     error
}

// run writes the part of the statement that depends on the query each time. The rest
// is written only if the statement is not cached.
func (x *executor) run(ctx context.Context, s *selection) (Reply, error) {
	s.dialect = x.engine.dialect
	s.keys, s.tenant = s.keyValues()
	var source, piggyback string
	var isUnion bool
	if s.child != nil {
		source = " FROM " + s.QuotedName + " r" + s.joinsTo(s.child, "t") + where(s.conditions("r"))
	} else {
		source, isUnion = s.source()
	}
	if s.err != nil {
		return Reply{}, s.err
	}
	if s.Lock != storage.NoLock {
		source, piggyback = source+" "+s.dialect.LockClause(s.Lock), x.session.Piggyback(s.Table, false)
	}
	args := s.clause.Args
	if s.withChildren && s.tenant != nil {
		args = append(args, s.tenantsOfJoins()...)
	}
	shape := append(make(Shape, 0, 128), 's').WithFlags(s.counts, s.withChildren, s.VersionsOnly, s.ForShow).WithText(piggyback).WithText(source)
	return x.session.Run(ctx, s.Statement(shape, func() *Statement {
		outputs := s.selected(isUnion)
		if piggyback != "" {
			outputs += ", " + piggyback
		}
		text := "SELECT " + outputs + source
		if s.withChildren {
			text = s.addChildren(text)
		}
		return &Statement{Text: text, Rows: true, Locks: s.Lock != storage.NoLock || s.within != nil && s.within.locks, Own: s.within != nil, Piggyback: piggyback}
	}), args)
}

// selected returns the select list. If the source is derived, it has the stamp as a column.
func (s *selection) selected(derived bool) string {
	var outputs []string
	switch {
	case s.counts:
		return "count(*)"
	case s.withChildren:
		return s.rawOutputs(derived)
	case s.child != nil:
		outputs = append(s.child.parentKey(), s.child.outputs("t", false)...)
	case s.VersionsOnly:
		outputs = s.outputs("t", derived)[:s.Header()]
	case s.ForShow && len(s.Children) == 0: // a save of such a row is one statement even so
		outputs = s.outputs("t", derived)[:len(s.Columns)]
	default:
		outputs = s.outputs("t", derived)
	}
	return strings.Join(outputs, ", ")
}

// outputs returns what selects a row: its columns, and its stamp if it has one.
func (t *Table) outputs(alias string, derived bool) []string {
	outputs := make([]string, len(t.Quoted), t.width())
	for i, column := range t.Quoted {
		outputs[i] = t.Types[i].Output(alias + "." + column)
	}
	switch {
	case t.Stamp != nil && derived:
		outputs = append(outputs, alias+".lockstep_stamp")
	case t.Stamp != nil:
		outputs = append(outputs, t.Stamp(alias))
	}
	return outputs
}

// rawOutputs returns the select list for a derived table of the rows t.
func (t *Table) rawOutputs(derived bool) string {
	list := t.columns("t", 0, len(t.Columns))
	if t.Stamp != nil {
		list += ", " + t.outputs("t", derived)[len(t.Columns)] + " AS lockstep_stamp"
	}
	return list
}

// Joins returns the condition that a row of this table belongs to one of its parent's. The
// parent comes first, so that its collation decides, as it does for a foreign key.
func (t *Table) Joins(alias, parentAlias string) string {
	terms := make([]string, len(t.Link))
	for i, column := range t.Link {
		terms[i] = parentAlias + "." + t.Parent.Quoted[column] + " = " + alias + "." + t.Quoted[i]
	}
	return strings.Join(terms, " AND ")
}

// alias is the table's name on the way down from the root to another.
func (t *Table) alias() string {
	if t.Parent == nil {
		return "r"
	}
	return t.Parent.alias() + "c"
}

// joinsTo leads from the roots r to a table below. It names the tenant for each table,
// so that only one partition of it is read.
func (s *selection) joinsTo(t *Table, alias string) string {
	if t.Parent == nil {
		return ""
	}
	text := s.joinsTo(t.Parent, t.Parent.alias()) + " JOIN " + t.QuotedName + " " + alias + " ON " + t.Joins(alias, t.Parent.alias())
	if t.HasTenant && s.tenant != nil {
		text += " AND " + t.IsTenant(alias, func() string { return s.clause.Bind(t.Types[0], s.tenant) })
	}
	return text
}

// tenantsOfJoins returns the arguments of [selection.addChildren].
func (s *selection) tenantsOfJoins() (args []any) {
	for _, t := range s.tree[1:] {
		for at := len(args); t.Parent != nil; t = t.Parent {
			if t.HasTenant {
				args = slices.Insert(args, at, t.Types[0].Arg(s.tenant))
			}
		}
	}
	return args
}

// parentKey returns the outputs for the key of a row's parent, as the parent spells it,
// which the row's own columns need not.
func (t *Table) parentKey() []string {
	return t.Parent.outputs(t.Parent.alias(), false)[:t.Parent.KeyLen]
}

// addChildren reads roots and all below them in one statement, and so at one moment. Each
// row of the result fills the outputs of one table, and its parent's key. The joins that
// match nothing give the other outputs their types. If the roots have an order, their
// rank is the last output.
func (s *selection) addChildren(roots string) string {
	outputs, joins := s.outputs("r", true), ""
	for i, t := range s.tree[1:] {
		if s.UntypedNulls {
			outputs = append(outputs, slices.Repeat([]string{"NULL"}, t.width())...)
			continue
		}
		alias := "c" + strconv.Itoa(i)
		outputs = append(outputs, t.outputs(alias, false)...)
		joins += " LEFT JOIN " + t.QuotedName + " " + alias + " ON 1 = 0"
	}
	if s.Order != nil {
		outputs = append(outputs, "row_number() OVER ("+s.orderBy("r", s.Order, false)+")")
	}
	s.clause.Args = nil // the caller has them all
	text := "WITH lockstep_roots AS (" + roots + ") SELECT " + strings.Join(outputs, ", ") + " FROM lockstep_roots r" + joins
	for _, t := range s.tree[1:] {
		padded := slices.Repeat([]string{"NULL"}, len(outputs))
		copy(padded[t.Parent.start:], t.parentKey())
		copy(padded[t.start:], t.outputs("t", false))
		text += " UNION ALL SELECT " + strings.Join(padded, ", ") + " FROM lockstep_roots r" + s.joinsTo(t, "t")
	}
	return text
}
