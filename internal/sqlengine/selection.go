package sqlengine

import (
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
	// child, unless 0, counts from 1 the child table whose rows are wanted instead,
	// each after its root's key.
	child int
	// within, unless nil, is a caller's select that has to find the rows too.
	within *ownSelect

	lockClause, piggyback string
}

// matches returns the query's conditions, its keys first.
func (s *selection) matches() []storage.Match {
	if s.Query.Keys == nil {
		return s.Where
	}
	ids := make([]any, len(s.Query.Keys))
	for i, key := range s.Query.Keys {
		ids[i] = key.Parts()[0]
	}
	return append([]storage.Match{{Values: ids}}, s.Where...)
}

func (s *selection) bind(shape Shape) (_ Shape, args []any) {
	shape = append(shape, 's').With(int(s.Lock), s.child).WithText(s.piggyback).
		WithFlags(s.counts, s.withChildren, s.VersionsOnly, s.Query.After != nil, s.Ordered, s.Limit > 0, s.within != nil)
	if s.within != nil {
		shape, args = shape.WithText(s.within.text), slices.Clone(s.within.args)
	}
	for _, m := range s.matches() {
		shape = shape.With(m.Column, s.Types[m.Column].Slots(len(m.Values))).WithFlags(m.NotNull)
		if len(m.Values) > 0 {
			args = s.Types[m.Column].InArgs(args, m.Values)
		}
	}
	if s.Query.After != nil {
		args = append(args, s.Types[s.KeyLen-1].Arg(s.Query.After))
	}
	return shape.With(s.Limit), args
}

func (s *selection) statement() *Statement {
	var outputs []string
	from, alias := s.QuotedName+" t", "t"
	switch {
	case s.counts:
		outputs = []string{"count(*)"}
	case s.child > 0:
		child := s.ChildTables[s.child-1]
		from, alias = s.QuotedName+" r JOIN "+child.QuotedName+" t ON "+s.Joins("r", child, "t"), "r"
		outputs = append(s.outputs("r")[:s.KeyLen], child.outputs("t")...)
	case s.VersionsOnly:
		outputs = s.outputs("t")[:s.Version+1]
	case s.withChildren:
		for _, column := range s.Quoted {
			outputs = append(outputs, "t."+column)
		}
		if s.Stamp != nil {
			outputs = append(outputs, s.Stamp("t")+" AS lockstep_stamp")
		}
	default:
		outputs = s.outputs("t")
	}
	if s.piggyback != "" {
		outputs = append(outputs, s.piggyback)
	}
	text := "SELECT " + strings.Join(outputs, ", ") + " FROM " + from + s.where(alias) + s.orderBy()
	if s.Limit > 0 {
		text += " LIMIT " + strconv.Itoa(s.Limit)
	}
	if s.lockClause != "" {
		text += " " + s.lockClause
	}
	if s.withChildren {
		text = s.addChildren(text)
	}
	return &Statement{Text: text, Rows: true, Locks: s.Lock != storage.NoLock || s.within != nil && s.within.locks, Own: s.within != nil, Piggyback: s.piggyback}
}

// outputs returns what selects a row: its columns, and its stamp if it has one.
func (t *Table) outputs(alias string) []string {
	outputs := make([]string, len(t.Quoted), t.width())
	for i, column := range t.Quoted {
		outputs[i] = t.Types[i].Output(alias + "." + column)
	}
	if t.Stamp != nil {
		outputs = append(outputs, t.Stamp(alias))
	}
	return outputs
}

// Joins returns the condition that a child's row belongs to the table's. The parent
// comes first, so that its collation decides, as it does for a foreign key.
func (t *Table) Joins(alias string, child *Table, childAlias string) string {
	terms := make([]string, t.KeyLen)
	for i := range terms {
		terms[i] = alias + "." + t.Quoted[i] + " = " + childAlias + "." + child.Quoted[i]
	}
	return strings.Join(terms, " AND ")
}

func (s *selection) where(alias string) string {
	var p Params
	var terms []string
	if s.within != nil {
		p.n = len(s.within.args)
		terms = append(terms, "t."+s.Quoted[0]+" IN (SELECT q."+s.within.id+" FROM ("+s.within.text+"\n) q)")
	}
	for _, m := range s.matches() {
		switch column := alias + "." + s.Quoted[m.Column]; {
		case m.NotNull:
			terms = append(terms, column+" IS NOT NULL")
		case len(m.Values) == 0:
			terms = append(terms, column+" IS NULL")
		default:
			terms = append(terms, s.Types[m.Column].In(&p, column, s.Types[m.Column].Slots(len(m.Values))))
		}
	}
	if last := s.KeyLen - 1; s.Query.After != nil {
		terms = append(terms, alias+"."+s.Quoted[last]+" > "+s.Types[last].Param(&p))
	}
	if len(terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(terms, " AND ")
}

func (s *selection) orderBy() string {
	locksSeveral := s.Lock != storage.NoLock && len(s.Query.Keys) != 1 && s.child == 0
	if !s.Ordered && !locksSeveral {
		return ""
	}
	var terms []string
	for i, column := range s.Quoted[:s.KeyLen] {
		term := "t." + column
		if !s.Ordered && s.LockOrder != nil {
			term = s.LockOrder(i, term)
		}
		// MariaDB may not see that a column has one value, and sort every row for a page.
		fixed := slices.ContainsFunc(s.Where, func(m storage.Match) bool { return m.Column == i && len(m.Values) == 1 })
		if !fixed || i == s.KeyLen-1 {
			terms = append(terms, term)
		}
	}
	return " ORDER BY " + strings.Join(terms, ", ")
}

// addChildren reads roots and children in one statement, and so at one moment. Each
// row of the result fills the outputs of one table, and the root's key. The joins that
// match nothing give the other outputs their types.
func (s *selection) addChildren(roots string) string {
	outputs, joins := s.outputs("r"), ""
	if s.Stamp != nil {
		outputs[len(outputs)-1] = "r.lockstep_stamp"
	}
	starts := make([]int, len(s.ChildTables))
	for i, child := range s.ChildTables {
		alias := "c" + strconv.Itoa(i)
		if starts[i] = len(outputs); s.UntypedNulls {
			outputs = append(outputs, slices.Repeat([]string{"NULL"}, child.width())...)
			continue
		}
		outputs = append(outputs, child.outputs(alias)...)
		joins += " LEFT JOIN " + child.QuotedName + " " + alias + " ON 1 = 0"
	}
	text := "WITH lockstep_roots AS (" + roots + ") SELECT " + strings.Join(outputs, ", ") + " FROM lockstep_roots r" + joins
	for i, child := range s.ChildTables {
		padded := slices.Repeat([]string{"NULL"}, len(outputs))
		copy(padded, outputs[:s.KeyLen])
		copy(padded[starts[i]:], child.outputs("c"))
		text += " UNION ALL SELECT " + strings.Join(padded, ", ") + " FROM lockstep_roots r JOIN " + child.QuotedName + " c ON " + s.Joins("r", child, "c")
	}
	if s.Ordered {
		text += " ORDER BY 1"
	}
	return text
}
