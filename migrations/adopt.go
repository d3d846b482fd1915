package migrations

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/dbal"
)

// Table names an existing table, as its mapping does.
type Table struct {
	// Name is "accounts" or "billing.accounts", in the case that the database keeps.
	Name string
	// IDColumn defaults to "id", and VersionColumn to "lock_version".
	IDColumn, VersionColumn string
	// HasVersion says that the table has its version column already. The script then
	// neither adds nor drops it.
	HasVersion bool
}

// A Script is the statements of one migration. Run them in order, one at a time,
// or join them with ";\n" into a file.
type Script struct{ Up, Down []string }

// Adopt returns the script that adds a version column to a live table. Rows start
// at version 1, and PostgreSQL does not rewrite the table.
//
// It also adds a trigger that raises the version whenever an UPDATE does not: one
// by an older release, one typed by hand, or one that writes back a version it read
// earlier. A save that was loaded before such a change conflicts, and so cannot
// overwrite it. The trigger leaves the library's own writes alone.
//
// For a key of several columns, list them in keyColumns in place of IDColumn, the
// tenant's included.
//
// Old code has to survive a new column first: sqlx, for one, fails on SELECT * into
// a struct that lacks it.
//
// The trigger does not see changes to child tables, nor a row that is deleted and
// inserted again, as by REPLACE.
func Adopt(dialect dbal.Dialect, table Table, keyColumns ...string) (Script, error) {
	if err := checkDialect(dialect); err != nil {
		return Script{}, err
	}
	names, err := placeholders(dialect, table, keyColumns)
	if err != nil {
		return Script{}, err
	}
	fill := func(templates []string) (statements []string) {
		for _, template := range templates {
			if !table.HasVersion || template != addColumn && template != dropColumn {
				statements = append(statements, names.Replace(template))
			}
		}
		return statements
	}
	return Script{Up: fill(adoptions[dialect].Up), Down: fill(adoptions[dialect].Down)}, nil
}

const (
	addColumn  = "ALTER TABLE {schema}{table} ADD COLUMN {version} BIGINT NOT NULL DEFAULT 1"
	dropColumn = "ALTER TABLE {schema}{table} DROP COLUMN {version}"
)

var adoptions = map[dbal.Dialect]Script{
	dbal.PostgreSQL: {
		Up: []string{
			addColumn,
			"CREATE FUNCTION {schema}{trigger}() RETURNS trigger LANGUAGE plpgsql AS\n" +
				"'BEGIN NEW.{version in text} := OLD.{version in text} + 1; RETURN NEW; END'",
			"CREATE TRIGGER {trigger} BEFORE UPDATE ON {schema}{table} FOR EACH ROW\n" +
				"WHEN (NEW.{version} IS NULL OR NEW.{version} <= OLD.{version})\n" +
				"EXECUTE FUNCTION {schema}{trigger}()",
		},
		Down: []string{"DROP TRIGGER {trigger} ON {schema}{table}", "DROP FUNCTION {schema}{trigger}()", dropColumn},
	},
	dbal.SQLite: {
		Up: []string{
			// SQLite accepts a trigger with a wrong column, and then fails every UPDATE.
			"SELECT {existing columns} FROM {schema}{table} LIMIT 0",
			addColumn,
			"CREATE TRIGGER {schema}{trigger} AFTER UPDATE ON {table} FOR EACH ROW\n" +
				"WHEN NEW.{version} <= OLD.{version}\n" +
				"BEGIN UPDATE {table} SET {version} = OLD.{version} + 1 WHERE {same key}; END",
		},
		Down: []string{"DROP TRIGGER {schema}{trigger}", dropColumn},
	},
	dbal.MariaDB: {
		Up: []string{
			addColumn,
			"CREATE TRIGGER {schema}{trigger} BEFORE UPDATE ON {schema}{table} FOR EACH ROW\n" +
				"SET NEW.{version} = IF(NEW.{version} > OLD.{version}, NEW.{version}, OLD.{version} + 1)",
		},
		Down: []string{"DROP TRIGGER {schema}{trigger}", dropColumn},
	},
}

// placeholders returns what fills the templates with the table's quoted names.
func placeholders(dialect dbal.Dialect, t Table, key []string) (*strings.Replacer, error) {
	if len(key) == 0 {
		key = []string{cmp.Or(t.IDColumn, "id")}
	} else if t.IDColumn != "" {
		return nil, errors.New("the key is given both as IDColumn and as a list of columns: put all its columns in the list")
	}
	parts, version := strings.Split(t.Name, "."), cmp.Or(t.VersionColumn, "lock_version")
	switch {
	case len(parts) > 2 || slices.Contains(parts, ""):
		return nil, fmt.Errorf(`table name %q is neither "table" nor "schema.table"`, t.Name)
	case strings.ContainsRune(t.Name+strings.Join(key, "")+version, 0):
		return nil, fmt.Errorf("a name in %#v or its key has a NUL in it", t)
	case slices.Contains(key, ""):
		return nil, errors.New("a key column has no name")
	case slices.ContainsFunc(key, func(id string) bool { return strings.EqualFold(id, version) }):
		return nil, fmt.Errorf("column %q cannot be both the id and the version", version)
	}
	schema, table := "", parts[len(parts)-1]
	if len(parts) == 2 {
		schema = quote(dialect, parts[0]) + "."
	}
	version = quote(dialect, version)
	var existing, sameKey []string
	for _, column := range key {
		column = quote(dialect, column)
		existing, sameKey = append(existing, quote(dialect, table)+"."+column), append(sameKey, column+" = NEW."+column)
	}
	if t.HasVersion {
		existing = append(existing, quote(dialect, table)+"."+version)
	}
	return strings.NewReplacer(
		"{schema}", schema,
		"{table}", quote(dialect, table),
		"{trigger}", quote(dialect, triggerName(table)),
		"{existing columns}", strings.Join(existing, ", "),
		"{same key}", strings.Join(sameKey, " AND "),
		"{version}", version,
		"{version in text}", strings.ReplaceAll(version, "'", "''"),
	), nil
}

// triggerName fits PostgreSQL's 63 bytes, and keeps long names distinct.
func triggerName(table string) string {
	const suffix, limit = "_raise_version", 63
	if len(table+suffix) <= limit {
		return table + suffix
	}
	tail := fmt.Sprintf("_%08x%s", crc32.ChecksumIEEE([]byte(table)), suffix)
	return strings.ToValidUTF8(table[:limit-len(tail)], "") + tail
}
