package mariadb

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

const keysSQL = `SELECT index_name, column_name, sub_part IS NULL
	FROM information_schema.statistics` + ofTable + ` AND non_unique = 0 ORDER BY index_name, seq_in_index`

// A keyColumn is what decides how a column counts in a key.
type keyColumn struct{ collation, generatedAs string }

func describeKeys(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table, columns map[string]keyColumn) error {
	schema, table := t.NameParts()
	rows, err := sqlengine.Query(ctx, conn, keysSQL, schema, table)
	parts := make([]sqlengine.KeyPart, len(rows))
	for i, row := range rows {
		name := storage.Text(row[1])
		if parts[i].Column = name; columns[name].generatedAs != "" && !isInMappedKey(t, name) {
			parts[i] = generatedPart(name, columns[name].generatedAs)
		}
		parts[i].Key, parts[i].Caseless = storage.Text(row[0]), strings.HasSuffix(columns[name].collation, "_ci")
	}
	t.SetKeys(parts)
	t.KeyIsUnique = t.HasUniqueKey()
	// A key on the first characters of a column makes it unique, but is no key that a mapping can name.
	for i, row := range rows {
		if !sqlengine.IsTrue(row[2]) {
			parts[i].Column, parts[i].Expression = "", ""
		}
	}
	t.SetKeys(parts)
	return err
}

func isInMappedKey(t *sqlengine.Table, name string) bool {
	column := t.Mapped(name)
	return column >= 0 && column < t.KeyLen ||
		slices.ContainsFunc(t.Unique, func(key storage.UniqueKey) bool { return slices.Contains(key.Columns, column) })
}

const quotedName = "`(?:[^`]|``)*`"

// Each of these is a way to count a value only while a column is NULL, as the server spells it.
// Under the last, rows that have other values in that column do not clash either.
var whileNull = []*regexp.Regexp{
	regexp.MustCompile(`^if\((?P<column>` + quotedName + `) is null,(?P<value>.+),NULL\)$`),
	regexp.MustCompile(`^if\((?P<column>` + quotedName + `)(?: is not null)?,NULL,(?P<value>.+)\)$`),
	regexp.MustCompile(`^case when (?P<column>` + quotedName + `) is null then (?P<value>.+?)(?: else NULL)? end$`),
	regexp.MustCompile(`^case when (?P<column>` + quotedName + `) is not null then NULL else (?P<value>.+) end$`),
	regexp.MustCompile(`^nullif\((?P<column>` + quotedName + `) is null,(?P<value>0)\)$`),
	regexp.MustCompile(`^(?:ifnull|coalesce)\((?P<column>` + quotedName + `),(?P<value>(?:TIMESTAMP)?'\d{4}-\d\d-\d\d[^']*')\)$`),
}

// generatedPart reads a generated column, which stands in for an index's expression or its condition.
func generatedPart(name, expression string) sqlengine.KeyPart {
	for _, pattern := range whileNull {
		if match := pattern.FindStringSubmatch(expression); match != nil {
			column, value := match[pattern.SubexpIndex("column")], match[pattern.SubexpIndex("value")]
			return sqlengine.KeyPart{Where: column + " is null", Expression: value, IsMarker: !strings.Contains(value, "`")}
		}
	}
	if strings.Contains(expression, "NULL") || strings.HasPrefix(expression, "case ") {
		return sqlengine.KeyPart{Where: name + " has a value"}
	}
	return sqlengine.KeyPart{Expression: expression}
}
