package sqlengine

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// keyValues returns the values of the query's keys, and the tenant if all rows are one's.
func (s *selection) keyValues() (keys []storage.Row, tenant any) {
	if s.Keys == nil {
		return nil, s.Tenant
	}
	keys = make([]storage.Row, len(s.Keys))
	for i, key := range s.Keys {
		keys[i] = key.Parts()
	}
	if !s.HasTenant || slices.ContainsFunc(keys, func(key storage.Row) bool { return key[0] != keys[0][0] }) {
		return keys, nil
	}
	return keys, keys[0][0]
}

// conditions returns all that the query asks of a root, After aside.
func (s *selection) conditions(alias string) (terms []string) {
	c := &s.clause
	if own := s.within; own != nil {
		c.Args, c.n = append(c.Args, own.args...), len(own.args)
		terms = append(terms, "("+s.columns(alias, 0, s.KeyLen)+") IN (SELECT "+strings.Join(own.key, ", ")+" FROM ("+own.text+"\n) q)")
	}
	first := 0
	if s.tenant != nil {
		first, terms = 1, append(terms, s.IsTenant(alias, func() string { return c.Bind(s.Types[0], s.tenant) }))
	}
	if s.keys != nil {
		terms = append(terms, s.hasKeys(alias, first))
	}
	if s.SkipDeleted {
		terms = append(terms, alias+"."+s.Quoted[s.Deleted]+" IS NULL")
	}
	for _, cond := range s.Where {
		terms = append(terms, s.condition(alias, cond))
	}
	return terms
}

// IsTenant returns the condition that a row is of the very tenant that each call of param gives.
func (t *Table) IsTenant(alias string, param func() string) string {
	column := alias + "." + t.Quoted[0]
	term := column + " = " + param()
	if t.Version > 0 { // a child is its parent's, however it spells that
		if exactly := t.Types[0].Exactly(column, param); exactly != "" {
			term += " AND " + exactly
		}
	}
	return term
}

func (t *Table) columns(alias string, from, to int) string {
	return alias + "." + strings.Join(t.Quoted[from:to], ", "+alias+".")
}

// hasKeys compares the key's columns from the first on.
func (s *selection) hasKeys(alias string, first int) string {
	if len(s.keys) > 1 && s.KeyLen-first > 1 {
		rows := make([]storage.Row, len(s.keys))
		for i, key := range s.keys {
			rows[i] = key[first:]
		}
		return s.dialect.InRows(&s.clause, s.Types[first:s.KeyLen], s.columns(alias, first, s.KeyLen), rows)
	}
	var all string
	values := make([]any, len(s.keys))
	for column := first; column < s.KeyLen; column++ {
		for i, key := range s.keys {
			values[i] = key[column]
		}
		if column > first {
			all += " AND "
		}
		all += s.clause.In(s.Types[column], alias+"."+s.Quoted[column], values...)
	}
	return all
}

var operators = map[storage.Test]string{storage.Greater: ">", storage.AtLeast: ">=", storage.Less: "<", storage.AtMost: "<="}

// condition returns SQL that can stand beside an AND.
func (s *selection) condition(alias string, cond storage.Cond) string {
	c, typ, column := &s.clause, s.Types[cond.Column], alias+"."+s.Quoted[cond.Column]
	switch cond.Test {
	case storage.And, storage.Or:
		return s.junction(alias, cond.Test, cond.Conds)
	case storage.Not:
		if inner := cond.Conds[0]; inner.Test == storage.IsNull { // in the form that an index serves
			return alias + "." + s.Quoted[inner.Column] + " IS NOT NULL"
		}
		return "((" + s.condition(alias, cond.Conds[0]) + ") IS NOT TRUE)"
	case storage.IsNull:
		return column + " IS NULL"
	case storage.In:
		return c.In(typ, column, cond.Values...)
	case storage.EqualFold, storage.Contains, storage.HasPrefix:
		if s.Columns[cond.Column].IsUUID && binaryType.MatchString(s.live[cond.Column].Type) {
			s.refuse(cond.Column, "use Eq")
		}
		return s.dialect.Search(c, cond.Test, column, storage.Text(cond.Values[0]))
	case storage.Has:
		has := s.dialect.Has(c, typ, column, cond.Values[0].(storage.Array))
		if has == "" {
			s.refuse(cond.Column, "give it an array type, or jsonb")
		}
		return has
	}
	s.checkSortable(cond.Column)
	return s.dialect.Compare(c, typ, column, operators[cond.Test], cond.Values[0])
}

// junction joins conditions by halves, since SQLite limits the depth of a chain.
func (s *selection) junction(alias string, test storage.Test, conds []storage.Cond) string {
	word, ofNone := " AND ", "1 = 1"
	if test == storage.Or {
		word, ofNone = " OR ", "1 = 0"
	}
	switch half := len(conds) / 2; len(conds) {
	case 0:
		return ofNone
	case 1:
		return s.condition(alias, conds[0])
	default:
		return "(" + s.junction(alias, test, conds[:half]) + word + s.junction(alias, test, conds[half:]) + ")"
	}
}

var (
	numberType = regexp.MustCompile(`(?i)int|num|dec|real|float|double|money|bit|year`)
	binaryType = regexp.MustCompile(`(?i)binary`)
	timeType   = regexp.MustCompile(`(?i)date|time`)
)

// checkSortable refuses a column that the database would sort as text, and Go would not.
func (s *selection) checkSortable(column int) {
	switch c, live := s.Columns[column], s.live[column]; {
	case column < s.KeyLen:
	case live.Type == "" && !c.IsDecimal: // SQLite then keeps each value as it is given
	case (c.Kind == storage.IntKind || c.Kind == storage.FloatKind || c.IsDecimal) && !numberType.MatchString(live.Type):
		s.refuse(column, "give it a numeric type, or keep whole numbers in it")
	case c.Kind == storage.TimeKind && !s.ParsesTimes && !timeType.MatchString(live.Type):
		s.refuse(column, "give it a type for times")
	}
}

func (s *selection) refuse(column int, remedy string) {
	s.err = fmt.Errorf("%w: column %s is of type %s, which the database cannot compare as its field would be: %s",
		domain.ErrInvalidValue, s.Columns[column].Name, s.live[column].Type, remedy)
}
