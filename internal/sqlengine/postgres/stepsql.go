package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// and joins the conditions that are not empty.
func and(terms ...string) string {
	if terms = slices.DeleteFunc(terms, func(term string) bool { return term == "" }); len(terms) == 0 {
		return "true"
	}
	return strings.Join(terms, " AND ")
}

// sql returns the step's statement for the rows of input that meet a condition. A
// bare insert fails on an id that is taken.
func (s *step) sql(input, condition string, bare bool) string {
	t := s.table
	var columns, values, set []string
	if s.tenant != nil {
		columns, values = append(columns, t.Quoted[0]), append(values, s.tenantParam)
	}
	for _, f := range s.fields {
		if f.role != newValue {
			continue
		}
		name, value := t.Quoted[f.column], s.ref(newValue, f.column)
		if flag := s.ref(isSet, f.column); flag != "" {
			value = "CASE WHEN " + flag + " THEN " + value + " ELSE t." + name + " END"
		}
		if s.Relative && f.column == t.KeyLen-1 {
			value += " + counter." + s.counters.table.Quoted[s.counters.table.Version]
		}
		columns, values, set = append(columns, name), append(values, value), append(set, name+" = "+value)
	}
	switch s.Op {
	case storage.Delete:
		return fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s RETURNING %s", t.QuotedName, input, condition, s.outputs("v.n"))
	case storage.Update:
		return fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s RETURNING %s", t.QuotedName, strings.Join(set, ", "), input, condition, s.outputs("v.n"))
	}
	var overriding, onConflict string
	if (s.Op == storage.Upsert || t.Parent != nil && !s.assigns) && typeOf(t, t.KeyLen-1).identityAlways {
		overriding = " OVERRIDING SYSTEM VALUE"
	}
	if t.Version > 0 && !s.assigns && !bare {
		onConflict = s.onConflict()
	}
	names := "0"
	if s.naming() > 0 {
		names = "t." + strings.Join(t.Quoted[:t.KeyLen], ", t.")
	}
	return fmt.Sprintf("INSERT INTO %s AS t (%s)%s SELECT %s FROM %s WHERE %s ORDER BY v.n%s RETURNING %s",
		t.QuotedName, strings.Join(columns, ", "), overriding, strings.Join(values, ", "), input, condition, onConflict, s.outputs(names))
}

// joinCounters joins to the input of a Relative step the outputs of the step before it.
func (s *step) joinCounters(outputs string) string {
	terms := make([]string, s.counters.table.KeyLen)
	for column := range terms {
		terms[column] = "counter." + s.counters.table.Quoted[column] + " = " + s.ref(newValue, column)
	}
	return " JOIN " + outputs + " counter ON " + and(terms...)
}

func (s *step) onConflict() string {
	t := s.table
	if t.HidesDuplicates {
		return " ON CONFLICT DO NOTHING"
	}
	clause := " ON CONFLICT " + t.ConflictTarget() + " DO "
	if s.Op == storage.Insert {
		return clause + "NOTHING"
	}
	var set, exactly []string
	for column, name := range t.Quoted {
		switch {
		case column == t.Version:
			set = append(set, name+" = t."+name+" + excluded."+name)
		case column < t.KeyLen: // the row may be another tenant's, or a collation may take its id for this one
			exactly = append(exactly, "t."+name+" = excluded."+name, t.Types[column].Exactly("t."+name, func() string { return "excluded." + name }))
		case t.Columns[column].Access == storage.Writable:
			set = append(set, name+" = excluded."+name)
		}
	}
	return clause + "UPDATE SET " + strings.Join(set, ", ") + " WHERE " + and(exactly...)
}

func (s *step) outputs(first string) string {
	outputs := []string{first}
	for _, column := range s.returned {
		output := "t." + s.table.Quoted[column]
		// A prepared statement's result must keep its type when the column is widened.
		if typ := typeOf(s.table, column); typ.cast == "bigint" {
			output += "::bigint"
		} else if typ.modifier >= 0 && typ.nameable {
			output += "::" + typ.name
		}
		outputs = append(outputs, output)
	}
	if s.returnsStamp() {
		outputs = append(outputs, s.table.Stamp("t"))
	}
	return strings.Join(outputs, ", ")
}

// finds returns the condition that t has the input's key and, under a guard, its version.
func (s *step) finds() string {
	t := s.table
	terms := []string{s.hasKey("t")}
	if t.Version > 0 && s.guard != noGuard {
		terms = append(terms, "t."+t.Quoted[t.Version]+" = "+s.ref(oldValue, t.Version))
	}
	return and(terms...)
}

func (s *step) hasKey(alias string) string {
	var terms []string
	for column, typ := range s.table.Types[:s.table.KeyLen] {
		name, value := alias+"."+s.table.Quoted[column], s.ref(oldValue, column)
		terms = append(terms, name+" = "+value, typ.Exactly(name, func() string { return value }))
	}
	return and(terms...)
}

// isUnchanged returns the rest of the guard, for a row that [step.finds] has found.
func (s *step) isUnchanged() string {
	t := s.table
	var terms []string
	switch s.guard {
	case versionGuard:
		if t.Deleted > 0 {
			terms = append(terms, "t."+t.Quoted[t.Deleted]+" IS NULL")
		}
	case stampGuard:
		if t.Parent == nil {
			terms = append(terms, s.stampsOf(t, "t")+" = "+s.ref(oldStamp, 0))
			break
		}
		// The root's guard has vouched for the child as the statement's snapshot has it. If the
		// statement then had to wait for the row, what counts is whether its values are the same.
		terms = append(terms, "("+t.Stamp("t")+" = "+s.ref(oldStamp, 0)+" OR "+s.guarded("t")+
			" = (SELECT "+s.guarded("seen")+" FROM "+t.QuotedName+" seen WHERE "+s.hasKey("seen")+"))")
	case valueGuard:
		for column := t.KeyLen; column < len(t.Columns); column++ {
			if old := s.ref(oldValue, column); old != "" && column != t.Version {
				terms = append(terms, typeOf(t, column).same("t."+t.Quoted[column], old))
			}
		}
	}
	if t.Version > 0 && s.guard != noGuard && !t.KeyIsUnique {
		terms = append(terms, "(SELECT count(*) FROM "+t.QuotedName+" twin WHERE "+s.hasKey("twin")+") = 1")
	}
	return and(terms...)
}

// stampsOf returns the sum of the stamps of a row and of all below it.
func (s *step) stampsOf(t *sqlengine.Table, alias string) string {
	sum, below := t.Stamp(alias), alias+"c"
	for _, child := range t.ChildTables {
		belongs := child.Joins(below, alias)
		if child.HasTenant && s.tenant != nil {
			belongs += " AND " + child.IsTenant(below, func() string { return s.tenantParam })
		}
		sum += " + (SELECT COALESCE(sum(" + s.stampsOf(child, below) + "), 0) FROM " + child.QuotedName + " " + below + " WHERE " + belongs + ")"
	}
	return sum
}

// guarded returns, as one text, the columns that the guard compares.
func (s *step) guarded(alias string) string {
	var columns []string
	for column, name := range s.table.Quoted {
		if s.table.Columns[column].Access != storage.ReadOnly {
			columns = append(columns, alias+"."+name)
		}
	}
	return "ROW(" + strings.Join(columns, ", ") + ")::text"
}
