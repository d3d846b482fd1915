package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// tableDetails is what only this dialect needs to know of a table.
type tableDetails struct{ timeKeys []timeKey }

// A timeKey is the columns of a unique key that holds a time, or another value
// that may be stored in several forms.
type timeKey []int

// isAffected reports whether a row could break the key by setting some columns.
func (key timeKey) isAffected(set []int, row storage.Row) bool {
	return slices.ContainsFunc(key, func(column int) bool { return slices.Contains(set, column) }) &&
		!slices.ContainsFunc(key, func(column int) bool { return row[column] == nil })
}

// A lone INTEGER PRIMARY KEY is the row id, which has no index and fills itself.
const isRowID = `(pk = 1 AND upper(type) = 'INTEGER' AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1, ?2) WHERE origin = 'pk'))`

const columnsSQL = `SELECT name, NOT "notnull", dflt_value IS NOT NULL OR hidden > 0 OR ` + isRowID + `, type FROM pragma_table_xinfo(?1, ?2)`

// Describe implements sqlengine.Dialect.
func (d *Dialect) Describe(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	t.Live.FoldsCase, t.Live.TimesAreText, t.UntypedNulls, t.ParsesTimes = true, true, true, true
	schema, table := t.NameParts()
	schema = cmp.Or(schema, "main")
	columns, err := sqlengine.Query(ctx, conn, columnsSQL, table, schema)
	if err != nil {
		return err
	}
	if len(columns) == 0 {
		return checkHasFile(ctx, conn, t)
	}
	for _, row := range columns {
		live := storage.LiveColumn{Name: storage.Text(row[0]), Nullable: sqlengine.IsTrue(row[1]), Filled: sqlengine.IsTrue(row[2]), Type: storage.Text(row[3])}
		t.Live.Columns = append(t.Live.Columns, live)
		if column := t.Mapped(live.Name); column >= 0 {
			t.Types[column] = newType(t, column, live)
		}
	}
	if err := describeKeys(ctx, conn, t, d.Quote(schema), table, schema); err != nil {
		return err
	}
	t.KeyIsUnique, t.Private = t.HasUniqueKey(), &tableDetails{timeKeys(t)}

	objects, err := sqlengine.Query(ctx, conn, "SELECT type, sql, (SELECT journal_mode FROM pragma_journal_mode) FROM "+
		d.Quote(schema)+".sqlite_master WHERE tbl_name = ? COLLATE NOCASE", table)
	for _, row := range objects {
		describeObject(t, storage.Text(row[0]), storage.Text(row[1]))
		d.isWAL.Store(row[2] == "wal")
	}
	return err
}

// timeKeys leaves partial keys, and those in lower case, to their indexes.
func timeKeys(t *sqlengine.Table) (keys []timeKey) {
	for _, live := range t.Live.Unique {
		var key timeKey
		for _, name := range live.Columns {
			key = append(key, t.Mapped(name))
		}
		unknown := func(column int) bool { return column < 0 || t.Columns[column].Access == storage.ReadOnly }
		hasForms := func(column int) bool {
			_, isBytes := t.Types[column].(bytesType)
			return isBytes || holdsTimes(t.Columns[column])
		}
		if live.HoldsForAll() && len(live.Lower) == 0 && !slices.ContainsFunc(key, unknown) && slices.ContainsFunc(key, hasForms) {
			keys = append(keys, key)
		}
	}
	return keys
}

var conflictPolicy = regexp.MustCompile(`(?i)\bON\s+CONFLICT\b`)

func describeObject(t *sqlengine.Table, kind, definition string) {
	switch {
	case kind == "view":
		t.Live.IsView = true
		t.Refuse("it is a view, whose INSTEAD OF triggers take the place of its writes, and with them of the guard",
			"map the table that holds the rows", storage.Insert, storage.Update, storage.Delete)
	case kind == "trigger":
		t.Before, t.After = sqlengine.AnyOp, sqlengine.AnyOp
	case kind == "table" && conflictPolicy.MatchString(definition):
		// REPLACE would delete another aggregate. A statement's own policy overrides
		// those in triggers too, so it has one only where that is needed.
		t.InsertVerb, t.UpdateVerb = "INSERT OR ABORT", "UPDATE OR ABORT"
	}
}

// checkHasFile explains the usual cause of a table that was there a moment ago.
func checkHasFile(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	rows, err := sqlengine.Query(ctx, conn, "SELECT 1 FROM pragma_database_list WHERE name = 'main' AND file = ''")
	if len(rows) > 0 {
		return fmt.Errorf("table %s does not exist: a SQLite database in memory is another one for each connection, "+
			"so use a file, or package inmemory", t.Name)
	}
	return err
}
