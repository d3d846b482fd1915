package sqlengine

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A stretch is a part of a query's order that an index has in one piece: the rows that agree
// with After in the first columns of the order, and in the next one lie beyond it, or are NULL.
type stretch struct {
	agree  int
	isNull bool
}

// stretches returns those that make up the rows after After. With no After, they part
// the NULLs of the first column from the rest, since indexes differ on where those go.
func (s *selection) stretches() (all []stretch) {
	for i, order := range s.Order {
		if s.After == nil && i > 0 {
			break
		}
		if s.After != nil && s.After[i] == nil {
			continue // nothing lies beyond NULL
		}
		if all = append(all, stretch{agree: i}); s.isNullable(order.Column) {
			all = append(all, stretch{agree: i, isNull: true})
		}
	}
	return all
}

func (s *selection) isNullable(column int) bool { return s.MayBeNull(column, s.Where) }

// MayBeNull reports whether a column may be NULL in a row that meets some conditions. If
// not, a plain index has the column's order.
func (t *Table) MayBeNull(column int, where []storage.Cond) bool {
	return column >= t.KeyLen && t.live[column].Nullable && !slices.ContainsFunc(where, func(c storage.Cond) bool {
		switch c.Test {
		case storage.And:
			return !t.MayBeNull(column, c.Conds)
		case storage.Not:
			return c.Conds[0].Test == storage.IsNull && c.Conds[0].Column == column
		case storage.Or, storage.IsNull:
			return false
		}
		return c.Column == column
	})
}

func (s *selection) isIn(part stretch) string {
	var terms []string
	for i, order := range s.Order[:part.agree+1] {
		typ, column := s.Types[order.Column], "t."+s.Quoted[order.Column]
		compare := func(operator string) string {
			return s.dialect.Compare(&s.clause, typ, column, operator, s.After[i])
		}
		switch last := i == part.agree; {
		case last && part.isNull, !last && s.After[i] == nil:
			terms = append(terms, s.dialect.NullTie(s.dialect.SortKey(typ, column)))
		case s.After == nil:
			return s.dialect.SortKey(typ, column) + " IS NOT NULL"
		case !last:
			terms = append(terms, s.dialect.Tie(compare, i == part.agree-1))
		case order.Desc:
			terms = append(terms, compare("<"))
		default:
			terms = append(terms, compare(">"))
		}
	}
	return strings.Join(terms, " AND ")
}

// pastTies starts at the first of the rows that tie with After, and passes over those that are
// in none of the stretches. For a few that is quicker than a union. The planner has to see
// that the rest all pass, or it would plan each page anew.
func (s *selection) pastTies(stretches []stretch) string {
	first := s.Order[0]
	compare := func(operator string) string {
		return s.dialect.Compare(&s.clause, s.Types[first.Column], "t."+s.Quoted[first.Column], operator, s.After[0])
	}
	text := compare(map[bool]string{false: ">=", true: "<="}[first.Desc]) + " AND (NOT (" + compare("=") + ")"
	for _, part := range stretches {
		text += " OR " + s.isIn(part)
	}
	return text + ")"
}

// source returns what follows the outputs in a select of roots, which are t.
//
// No one condition has an index start in the midst of a run of ties, or of mixed directions.
// So a page is the first rows of each stretch, put together.
func (s *selection) source() (text string, isUnion bool) {
	from, stretches := " FROM "+s.QuotedName+" t", s.stretches()
	terms := s.conditions("t")
	inOnePiece := len(stretches)*len(s.clause.Args) > storage.MaxValues // each stretch would repeat the conditions
	if s.FewTies && len(stretches) > 1 && s.After[0] != nil && !s.isNullable(s.Order[0].Column) {
		terms, stretches, inOnePiece = append(terms, s.pastTies(stretches[1:])), nil, true
	}
	if inOnePiece || len(stretches) < 2 || s.Limit == 0 || s.Offset > 0 || s.Lock != storage.NoLock {
		if s.After != nil && stretches != nil {
			either := make([]string, len(stretches))
			for i, part := range stretches {
				either[i] = s.isIn(part)
			}
			terms = append(terms, "("+strings.Join(either, " OR ")+")")
		}
		if text = from + where(terms); !s.counts {
			text += s.orderBy("t", s.Order, len(stretches) == 1) + s.limit()
		}
		return text, false
	}
	selects, order := make([]string, len(stretches)), s.orderBy("t", s.Order, true)
	for i, part := range stretches {
		if i > 0 {
			terms = s.conditions("t")
		}
		selects[i] = "SELECT * FROM (SELECT " + s.rawOutputs(false) + from + where(append(terms, s.isIn(part))) + order + s.limit() + ") s" + strconv.Itoa(i)
	}
	return " FROM (" + strings.Join(selects, " UNION ALL ") + ") t" + s.orderBy("t", s.Order, false) + s.limit(), true
}

func where(terms []string) string {
	if len(terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(terms, " AND ")
}

// orderBy also has a select that locks several rows lock them in key order. Within a stretch
// the first column is NULL in all rows or in none, so a plain index serves.
func (s *selection) orderBy(alias string, order []storage.Order, inStretch bool) string {
	var terms []string
	for i, o := range order {
		s.checkSortable(o.Column)
		key := s.dialect.SortKey(s.Types[o.Column], alias+"."+s.Quoted[o.Column])
		if s.isNullable(o.Column) && (i > 0 || !inStretch) {
			terms = append(terms, s.dialect.SortLast(key, o.Desc))
		} else {
			terms = append(terms, Directed(key, o.Desc))
		}
	}
	if s.Order == nil && s.Lock != storage.NoLock && len(s.keys) != 1 {
		for column, name := range s.Quoted[:s.KeyLen] {
			if terms = append(terms, alias+"."+name); s.LockOrder != nil {
				terms[column] = s.LockOrder(column, terms[column])
			}
		}
	}
	if len(terms) == 0 {
		return ""
	}
	return " ORDER BY " + strings.Join(terms, ", ")
}

// limit has a number for the planner to see, and a parameter for the offset, which has many values.
func (s *selection) limit() (text string) {
	if s.Limit > 0 {
		text = " LIMIT " + strconv.Itoa(s.Limit)
	}
	if s.Offset > 0 {
		text += " OFFSET " + s.dialect.Number(&s.clause, s.Offset)
	}
	return text
}
