package mariadb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// tableDetails is what only this dialect needs to know of a table.
type tableDetails struct{ onGalera bool }

const ofTable = ` WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ?`

const (
	serverSQL = `SELECT NOW(), @@autocommit AND @@completion_type <> 'CHAIN',
		(SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)` + ofTable + ` AND transactions = 'NO'),
		EXISTS (SELECT 1 FROM information_schema.global_variables WHERE variable_name = 'wsrep_on' AND variable_value = 'ON'),
		EXISTS (SELECT 1 FROM information_schema.tables` + ofTable + ` AND table_type = 'VIEW'), ?`
	columnsSQL = `SELECT column_name, is_nullable = 'YES', column_default IS NOT NULL OR extra <> '', data_type, collation_name, column_type, generation_expression
		FROM information_schema.columns` + ofTable + ` ORDER BY ordinal_position`
)

// strictly has a value that does not fit refused. A lax server cuts values to size,
// and by default any takes an id of 0 for none.
const strictly = "sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')"

// atFixedOffset swaps the session's zone for its present offset, which leaves NOW() as it
// is. In a zone whose clocks go back, the second of two like hours could not be written.
// The server takes no offset past 13 hours.
const atFixedOffset = "time_zone = IF(" + offset + " > TIME '13:00', @@time_zone, " +
	"CONCAT(IF(" + offset + " < 0, '', '+'), TIME_FORMAT(" + offset + ", '%H:%i')))"

const offset = "TIMEDIFF(NOW(), UTC_TIMESTAMP())"

// writePrefix fixes the offset for instants, unless that would move a TIMESTAMP that is written as text.
func writePrefix(t *sqlengine.Table) string {
	var instants, texts bool
	for _, typ := range t.Types {
		if c, ok := typ.(*columnType); ok && c.Type == "timestamp" && c.field.Access != storage.ReadOnly {
			instants, texts = instants || c.holdsInstants(), texts || !c.holdsInstants()
		}
	}
	if instants && !texts {
		return "SET STATEMENT " + atFixedOffset + ", " + strictly + " FOR "
	}
	return "SET STATEMENT " + strictly + " FOR "
}

// Describe implements sqlengine.Dialect.
func (d *Dialect) Describe(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	t.Live.FoldsCase, t.LatestLock = true, storage.Shared
	if err := describeServer(ctx, conn, t); err != nil {
		return err
	}
	schema, table := t.NameParts()
	columns, err := sqlengine.Query(ctx, conn, columnsSQL, schema, table)
	if err != nil {
		return err
	}
	asParts := map[string]keyColumn{}
	for _, row := range columns {
		live := storage.LiveColumn{Name: storage.Text(row[0]), Nullable: sqlengine.IsTrue(row[1]), Filled: sqlengine.IsTrue(row[2]), Type: storage.Text(row[3])}
		t.Live.Columns = append(t.Live.Columns, live)
		asParts[live.Name] = keyColumn{collation: storage.Text(row[4]), generatedAs: storage.Text(row[6])}
		if column := t.Mapped(live.Name); column >= 0 {
			t.Types[column] = newType(t, column, catalogType{live, storage.Text(row[5]), row[4] != nil})
		}
	}
	t.WritePrefix = writePrefix(t)
	return describeKeys(ctx, conn, t, asParts)
}

// describeServer finds a cluster, and refuses the settings under which data would be
// lost without an error.
func describeServer(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	schema, table := t.NameParts()
	reply, err := conn.Run(ctx, &sqlengine.Statement{Text: serverSQL, Rows: true}, []any{schema, table, schema, table, 1})
	if err != nil {
		return err
	}
	row := reply.Rows[0]
	now, _ := row[0].(time.Time)
	onGalera := sqlengine.IsTrue(row[3])
	t.Private, t.NoPrepare, t.Live.IsView = &tableDetails{onGalera}, onGalera, sqlengine.IsTrue(row[4])
	switch {
	case !isUTC(now):
		return fmt.Errorf("times are stored in UTC, and the driver would read them in %s, whose clocks may skip some: "+
			"take loc out of the connection string", now.Location())
	case !sqlengine.IsTrue(row[1]):
		return errors.New("a statement outside a unit of work would leave a transaction open: " +
			"add autocommit=1&completion_type=NO_CHAIN to the connection string")
	case row[2] != nil:
		return fmt.Errorf("the table's engine, %s, cannot roll back: ALTER TABLE %s ENGINE = InnoDB", row[2], t.QuotedName)
	// If Galera aborts a transaction while that prepares or closes a statement, the
	// error can be lost: the rest is committed one by one, and COMMIT succeeds.
	// A parameter names its column "?" unless the driver has put its value in.
	case onGalera && reply.Columns[5] == "?":
		return errors.New("on Galera a prepared statement can hide that its transaction was rolled back: " +
			"add interpolateParams=true to the connection string")
	}
	return nil
}

// isUTC reports whether t's zone is UTC and always was, as Local is on most servers.
func isUTC(t time.Time) bool {
	start, end := t.ZoneBounds()
	_, east := t.Zone()
	return east == 0 && start.IsZero() && end.IsZero()
}
