package postgres

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/internal/sqlengine/postgres/pgarray"
	"github.com/lockstep/lockstep/repository/storage"
)

// A comparer is a sqlengine.Comparer.
type comparer struct{ sqlengine.Standard }

func (comparer) InRows(c *sqlengine.Clause, types []sqlengine.Type, columns string, rows []storage.Row) string {
	if len(rows) <= sqlengine.MaxListed || slices.ContainsFunc(types, func(t sqlengine.Type) bool { return !t.(*columnType).scalar }) {
		return "(" + columns + ") IN (VALUES " + c.Rows(types, rows) + ")"
	}
	arrays := make([]string, len(types))
	var array pgarray.Builder
	for i, t := range types {
		for _, row := range rows {
			array.Add(t.Arg(row[i]))
		}
		c.Args, arrays[i] = append(c.Args, array.Take()), t.(*columnType).arrayParam(&c.Params)
	}
	return "(" + columns + ") IN (SELECT * FROM unnest(" + strings.Join(arrays, ", ") + "))"
}

// SortKey takes an enum for its label, which is all that its field and the other stores know.
func (comparer) SortKey(t sqlengine.Type, column string) string {
	if t.(*columnType).isEnum {
		return column + "::text"
	}
	return column
}

func (d comparer) Compare(c *sqlengine.Clause, t sqlengine.Type, column, operator string, value any) string {
	compared := d.SortKey(t, column) + " " + operator + " "
	switch typ := t.(*columnType); {
	case typ.isEnum:
		return compared + textParam(c, storage.Text(value))
	case typ.name == "real": // which is not the double that its digits spell
		return compared + c.Bind(t, value) + "::real"
	}
	return compared + c.Bind(t, value)
}

// Tie ends with a range. The planner drops a column that is equal to something from the order,
// and may then read the primary key to the table's end. An earlier range would keep the index
// scan from stopping.
func (comparer) Tie(compare func(string) string, last bool) string {
	if last {
		return compare(">=") + " AND " + compare("<=")
	}
	return compare("=")
}

func textParam(c *sqlengine.Clause, text string) string {
	return "$" + strconv.Itoa(c.Raw(text)) + "::text"
}

// Search uses lower(column), which an index may have, in the database's own locale: the
// column's may differ from the text's, or allow no LIKE. The C locale knows only ASCII, so
// for other text the planner then keeps a pattern that spells out each case.
func (comparer) Search(c *sqlengine.Clause, test storage.Test, column, text string) string {
	column += `::text COLLATE "default"`
	lowered := "lower(" + column + ")"
	if test == storage.EqualFold {
		lowered += " = lower(" + textParam(c, text) + ")"
	} else {
		lowered += " LIKE lower(" + textParam(c, sqlengine.Like(test, text)) + ") ESCAPE '!'"
	}
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return lowered
	}
	var literal strings.Builder
	for _, r := range text {
		var cases []string
		for _, other := range sqlengine.Cases(r) {
			cases = append(cases, regexp.QuoteMeta(string(other)))
		}
		literal.WriteString("(?:" + strings.Join(cases, "|") + ")")
	}
	return "(" + lowered + " OR lower('É') <> 'é' AND " + column + " ~ " + textParam(c, sqlengine.Pattern(test, literal.String(), "^", "$", "")) + ")"
}

func (comparer) Has(c *sqlengine.Clause, t sqlengine.Type, column string, elements storage.Array) string {
	switch name := t.(*columnType).name; {
	case name == "json" || name == "jsonb":
		return column + "::jsonb @> " + c.Bind(t, elements) + "::jsonb"
	case strings.HasSuffix(name, "[]"):
		return column + " @> " + c.Bind(t, elements)
	}
	return ""
}

func (comparer) Number(c *sqlengine.Clause, n int) string { return c.Bind(bigintType, int64(n)) }
