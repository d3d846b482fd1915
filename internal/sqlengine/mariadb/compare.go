package mariadb

import (
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A comparer is a sqlengine.Comparer.
type comparer struct{ sqlengine.Standard }

// SortKey takes an ENUM for its label, as a comparison does. ORDER BY would take its number.
func (comparer) SortKey(t sqlengine.Type, column string) string {
	if c := t.(*columnType); c.Type == "enum" || c.Type == "set" {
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

// Search does not leave letter case to the column's collation, which may heed it, or
// ignore accents too.
func (comparer) Search(c *sqlengine.Clause, test storage.Test, column, text string) string {
	c.Raw(sqlengine.Like(test, strings.ToLower(text)))
	return "LOWER(CONVERT(" + column + " USING utf8mb4) COLLATE utf8mb4_unicode_520_ci) COLLATE utf8mb4_nopad_bin LIKE ? ESCAPE '!'"
}

func (comparer) Has(c *sqlengine.Clause, t sqlengine.Type, column string, elements storage.Array) string {
	return "JSON_CONTAINS(" + column + ", " + c.Bind(t, elements) + ") = 1"
}
