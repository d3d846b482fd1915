package mariadb

import (
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A comparer is a sqlengine.Comparer.
type comparer struct{ sqlengine.Standard }

// SortKey takes an ENUM for its label, as a comparison does. ORDER BY would take its number,
// and a UUID's parts from the right. A key keeps that order, since every walk needs its index.
func (comparer) SortKey(t sqlengine.Type, column string) string {
	if c := t.(*columnType); c.Type == "enum" || c.Type == "set" || c.Type == "uuid" && !c.isKey {
		return "CONCAT(" + column + ")"
	}
	return column
}

// SortLast rests on NULL being the least value.
func (comparer) SortLast(key string, desc bool) string {
	if desc {
		return key + " DESC"
	}
	return key + " IS NULL, " + key
}

func (d comparer) Compare(c *sqlengine.Clause, t sqlengine.Type, column, operator string, value any) string {
	return d.SortKey(t, column) + " " + operator + " " + c.Bind(t, value)
}

// Tie is a range, since for an equality the server may read a run of ties from its start.
func (comparer) Tie(compare func(string) string, _ bool) string {
	return compare(">=") + " AND " + compare("<=")
}

// NullTie is a range too, by a term that is never true.
func (comparer) NullTie(key string) string { return "(" + key + " IS NULL OR " + key + " < NULL)" }

// Search does not leave letter case to the column's collation, which may heed it, or
// ignore accents too.
func (comparer) Search(c *sqlengine.Clause, test storage.Test, column, text string) string {
	c.Raw(sqlengine.Like(test, strings.ToLower(text)))
	return "LOWER(CONVERT(" + column + " USING utf8mb4) COLLATE utf8mb4_unicode_520_ci) COLLATE utf8mb4_nopad_bin LIKE ? ESCAPE '!'"
}

// Has also looks for the digits of a large integer, since the server compares JSON numbers as floats.
func (comparer) Has(c *sqlengine.Clause, t sqlengine.Type, column string, elements storage.Array) string {
	var has strings.Builder
	has.WriteString("JSON_CONTAINS(" + column + ", " + c.Bind(t, elements) + ") = 1")
	for _, element := range elements {
		if n, ok := element.(int64); ok && (n >= 1<<53 || n <= -1<<53) {
			c.Raw(`[^-\d]` + storage.Text(n) + `\D`)
			has.WriteString(" AND " + column + " REGEXP ?")
		}
	}
	return has.String()
}
