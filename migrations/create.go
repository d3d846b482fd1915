package migrations

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/repository/storage"
)

// A Repository is a *repository.WriteRepository of any type, on any store.
type Repository interface{ Schema() *storage.Schema }

// Create returns the script that creates the tables of a repository's mapping, with
// their keys, foreign keys and indexes. They pass the repository's Check. Down drops them.
//
// A readonly column defaults to NULL or to its field's zero value, as in package inmemory.
// Edit the script for another default, and add the indexes that your queries want.
// What the dialect cannot express is an error.
func Create(dialect dbal.Dialect, repo Repository) (Script, error) {
	if err := checkDialect(dialect); err != nil {
		return Script{}, err
	}
	if repo == nil {
		return Script{}, errors.New("the repository is nil: make one with repository.New, on any store")
	}
	var script Script
	layouts := layOut(dialect, repo.Schema(), nil)
	width := keyWidth(layouts)
	for i, l := range layouts {
		l.keyWidth = width
		statements, err := l.create()
		if err = cmp.Or(l.check(layouts[:i]), err); err != nil {
			return Script{}, fmt.Errorf("table %s on %s: %w", l.Name, dialect, err)
		}
		script.Up = append(script.Up, statements...)
		script.Down = slices.Insert(script.Down, 0, "DROP TABLE "+l.qualified(l.table()))
	}
	return script, nil
}

func (l *layout) check(earlier []*layout) error {
	const maxParts, minWidth = 32, 36
	schema, table := splitName(l.Name)
	isTooWide := l.dialect == dbal.MariaDB && l.keyWidth < minWidth || l.dialect != dbal.SQLite && slices.ContainsFunc(l.all(), func(x index) bool {
		return len(x.Columns) > maxParts || len(x.Columns) == maxParts && x.Live
	})
	if isTooWide {
		return errors.New("a key of the mapping is too wide for an index: give it fewer columns")
	}
	if slices.ContainsFunc(earlier, func(other *layout) bool { return strings.EqualFold(other.Name, l.Name) }) {
		return errors.New("it is mapped twice: give each child a table of its own, or write this one by hand")
	}
	if l.parent != nil {
		// MariaDB looks for a parent with no schema in the child's.
		if parents, _ := splitName(l.parent.Name); parents != schema && (l.dialect == dbal.SQLite || l.dialect == dbal.MariaDB && parents == "") {
			return errors.New("its foreign key cannot name its parent's schema: give both tables the same")
		}
	}
	return cmp.Or(checkName(l.dialect, schema, false), checkName(l.dialect, table, false))
}

// create returns the CREATE TABLE, and then the indexes that are not a part of it.
func (l *layout) create() ([]string, error) {
	var lines, after []string
	for column, c := range l.Columns {
		line, err := l.column(column)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", c.Name, err)
		}
		lines = append(lines, line)
	}
	var options string
	if l.dialect == dbal.MariaDB {
		lines, options = append(lines, l.generatedColumns()...), " ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin"
	}
	if !l.Serial || l.dialect != dbal.SQLite {
		lines = append(lines, "PRIMARY KEY "+l.list(l.primary))
	}
	for _, x := range l.indexes {
		if l.dialect == dbal.MariaDB {
			lines = append(lines, l.inlineIndex(x))
		} else {
			after = append(after, l.createIndex(x))
		}
	}
	if l.parent != nil {
		lines = append(lines, l.foreignKey())
	}
	table := "CREATE TABLE " + l.qualified(l.table()) + " (\n    " + strings.Join(lines, ",\n    ") + "\n)" + options
	return append([]string{table}, after...), nil
}

func (l *layout) foreignKey() string {
	parent := l.parent.qualified(l.parent.table())
	if l.dialect == dbal.SQLite {
		parent = quote(l.dialect, l.parent.table())
	}
	return fmt.Sprintf("CONSTRAINT %s FOREIGN KEY %s REFERENCES %s %s ON DELETE CASCADE",
		quote(l.dialect, generatedName("fkey", l.table())), l.list(l.foreign), parent, l.parent.list(l.referenced()))
}

func (l *layout) createIndex(x index) string {
	name, table := quote(l.dialect, l.indexName(x)), l.qualified(l.table())
	if l.dialect == dbal.SQLite { // which wants the schema on the index
		name, table = l.qualified(l.indexName(x)), quote(l.dialect, l.table())
	}
	parts := l.parts(x, func(column int) string { return "lower(" + l.quoted(column) + ")" })
	text := fmt.Sprintf("CREATE %s %s ON %s (%s)", x.keyword(), name, table, strings.Join(parts, ", "))
	if x.Live {
		text += " WHERE " + l.quoted(l.Deleted) + " IS NULL"
	}
	return text
}

// inlineIndex is for MariaDB, which has generated columns in place of an index's expressions and its condition.
func (l *layout) inlineIndex(x index) string {
	parts := l.parts(x, l.lowerColumn)
	if x.Live {
		parts = append(parts, l.liveColumn())
	}
	return fmt.Sprintf("%s %s (%s)", x.keyword(), quote(l.dialect, l.indexName(x)), strings.Join(parts, ", "))
}

func (l *layout) generatedColumns() (lines []string) {
	for column := range l.Columns {
		if l.isLowered(column) {
			// The binary collation knows the cases of fewer letters.
			lines = append(lines, fmt.Sprintf("%s VARCHAR(%d) AS (LOWER(CONVERT(%s USING utf8mb4) COLLATE utf8mb4_unicode_520_ci)) STORED INVISIBLE",
				l.lowerColumn(column), l.keyWidth, l.quoted(column)))
		}
	}
	if slices.ContainsFunc(l.indexes, func(x index) bool { return x.Live }) {
		lines = append(lines, fmt.Sprintf("%s BOOLEAN AS (IF(%s IS NULL, 1, NULL)) STORED INVISIBLE", l.liveColumn(), l.quoted(l.Deleted)))
	}
	return lines
}

func (l *layout) lowerColumn(column int) string {
	return quote(l.dialect, generatedName("lower", l.Columns[column].Name))
}

func (l *layout) liveColumn() string {
	return quote(l.dialect, generatedName("null", l.Columns[l.Deleted].Name))
}

func (x index) keyword() string {
	if x.isUnique {
		return "UNIQUE INDEX"
	}
	return "INDEX"
}

func (l *layout) indexName(x index) string {
	words := []string{l.table()}
	for _, column := range x.Columns {
		if slices.Contains(x.Lower, column) {
			words = append(words, "lower")
		}
		words = append(words, l.Columns[column].Name)
	}
	switch {
	case x.Live:
		return generatedName("live", words...)
	case x.isUnique:
		return generatedName("key", words...)
	}
	return generatedName("idx", words...)
}

func (l *layout) parts(x index, lower func(column int) string) (parts []string) {
	for _, column := range x.Columns {
		if slices.Contains(x.Lower, column) {
			parts = append(parts, lower(column))
		} else {
			parts = append(parts, l.quoted(column))
		}
	}
	return parts
}

func (l *layout) list(columns []int) string {
	return "(" + strings.Join(l.parts(index{UniqueKey: storage.UniqueKey{Columns: columns}}, nil), ", ") + ")"
}

func (l *layout) quoted(column int) string { return quote(l.dialect, l.Columns[column].Name) }

func (l *layout) table() string {
	_, table := splitName(l.Name)
	return table
}

// qualified quotes a name, after the table's schema if it has one.
func (l *layout) qualified(name string) string {
	if schema, _ := splitName(l.Name); schema != "" {
		return quote(l.dialect, schema) + "." + quote(l.dialect, name)
	}
	return quote(l.dialect, name)
}
