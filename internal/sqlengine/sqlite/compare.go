package sqlite

import (
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A comparer is a sqlengine.Comparer.
type comparer struct{ sqlengine.Standard }

// InRows uses a select, since a bare list of rows gets no index.
func (comparer) InRows(c *sqlengine.Clause, types []sqlengine.Type, columns string, rows []storage.Row) string {
	return "(" + columns + ") IN (SELECT * FROM (VALUES " + c.Rows(types, rows) + "))"
}

func (comparer) SortKey(t sqlengine.Type, column string) string {
	switch t := t.(type) {
	case timeType:
		return t.moment(column)
	case bytesType:
		return "CAST(" + column + " AS BLOB)"
	}
	return column
}

func (d comparer) Compare(c *sqlengine.Clause, t sqlengine.Type, column, operator string, value any) string {
	compared := d.SortKey(t, column) + " " + operator + " "
	times, isTime := t.(timeType)
	if _, isBytes := t.(bytesType); isBytes {
		return compared + "CAST(" + c.Bind(t, value) + " AS BLOB)"
	} else if !isTime {
		return compared + c.Bind(t, value)
	}
	// The range of text is one that an index can serve.
	args := times.InArgs(nil, []any{value})
	var near string
	if operator[0] != '<' {
		c.Raw(args[0])
		near = column + " >= ? AND "
	}
	if operator[0] != '>' {
		c.Raw(args[1])
		near += column + " < ? AND "
	}
	c.Raw(args[2])
	return near + compared + "?"
}

// Search spells out each letter's cases, since SQLite knows only those of ASCII.
func (comparer) Search(c *sqlengine.Clause, test storage.Test, column, text string) string {
	var literal strings.Builder
	for _, r := range text {
		if cases := sqlengine.Cases(r); len(cases) > 1 || strings.ContainsRune("*?[", r) {
			literal.WriteString("[" + string(cases) + "]")
		} else {
			literal.WriteRune(r)
		}
	}
	c.Raw(sqlengine.Pattern(test, literal.String(), "", "", "*"))
	return "CAST(" + column + " AS TEXT) GLOB ?"
}

func (comparer) Has(c *sqlengine.Clause, t sqlengine.Type, column string, elements storage.Array) string {
	return "NOT EXISTS (SELECT value FROM json_each(" + c.Bind(t, elements) + ") EXCEPT SELECT value FROM json_each(" + column + "))"
}
