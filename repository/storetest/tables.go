package storetest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
)

// sqlStore is what the SQL stores have beyond the store interface.
type sqlStore interface {
	Dialect() dbal.Dialect
	Querier(ctx context.Context) dbal.Querier
	Tx(ctx context.Context) (*sql.Tx, error)
	Join(ctx context.Context, tx *sql.Tx) (context.Context, func(committed bool))
	Close() error
}

// columnTypes spells the placeholders that the suite's DDL uses. A {name} is
// text that can be a key.
var columnTypes = map[dbal.Dialect]*strings.Replacer{
	dbal.PostgreSQL: strings.NewReplacer(
		"{uuid}", "uuid", "{serial}", "bigint GENERATED ALWAYS AS IDENTITY", "{name}", "text", "{text}", "text",
		"{bytes}", "bytea", "{time}", "timestamptz", "{json}", "jsonb", "{texts}", "text[]", "{integers}", "bigint[]",
		"{floats}", "float8[]", "{times}", "timestamptz[]"),
	dbal.SQLite: strings.NewReplacer(
		"{uuid}", "text", "{serial} PRIMARY KEY", "integer PRIMARY KEY AUTOINCREMENT", "{name}", "text", "{text}", "text",
		"{bytes}", "blob", "{time}", "timestamp", "{json}", "text", "{texts}", "text", "{integers}", "text",
		"{floats}", "text", "{times}", "text"),
	dbal.MariaDB: strings.NewReplacer(
		"{uuid}", "char(36)", "{serial}", "bigint AUTO_INCREMENT", "{name}", "varchar(191) COLLATE utf8mb4_nopad_bin",
		"{text}", "longtext COLLATE utf8mb4_nopad_bin", "{bytes}", "longblob", "{time}", "datetime(6)", "{json}", "json",
		"{texts}", "json", "{integers}", "json", "{floats}", "json", "{times}", "json", `"`, "`"),
}

// table creates a table, if the store needs that, and returns its name.
func (f *fixture) table(columns string) string {
	f.t.Helper()
	name := "st_" + strings.ToLower(rand.Text()[:12])
	f.createTable(name, columns)
	return name
}

// rootTable is table, with an id and a version before the columns.
func (f *fixture) rootTable(idType, columns string) string {
	f.t.Helper()
	return f.table("id " + idType + " PRIMARY KEY, lock_version bigint NOT NULL, " + columns)
}

func (f *fixture) createTable(name, columns string) {
	f.t.Helper()
	if f.createTenantTable != nil && strings.Contains(columns, "tenant_id") {
		f.createTenantTable(f.t, name, columnTypes[f.dialect].Replace(columns))
	} else if f.db != nil {
		f.exec("CREATE TABLE " + name + " (" + columns + ")")
		f.t.Cleanup(func() { f.exec("DROP TABLE " + name) })
	}
}

// exec runs a statement on the pool, past the store.
func (f *fixture) exec(statement string) {
	f.t.Helper()
	statement = columnTypes[f.dialect].Replace(statement)
	_, err := f.db.ExecContext(context.WithoutCancel(f.ctx), statement)
	require.NoError(f.t, err, statement)
}

// number reads one integer, in a way that is safe behind a pooler.
func (f *fixture) number(query string) (n int64) {
	f.t.Helper()
	require.NoError(f.t, f.sql.Querier(f.ctx).GetContext(f.ctx, &n, query), query)
	return n
}

// suppressUpdates adds a trigger that silently drops updates of accounts whose
// stored owner is "frozen".
func (f *fixture) suppressUpdates() {
	f.t.Helper()
	f.needSQL()
	f.skipOn(dbal.MariaDB, "a trigger cannot drop a write")
	table := f.mapping.Table
	trigger := "CREATE TRIGGER " + table + "_skip BEFORE UPDATE ON " + table + " FOR EACH ROW WHEN (OLD.owner = 'frozen') "
	if f.dialect == dbal.SQLite {
		f.exec(trigger + "BEGIN SELECT RAISE(IGNORE); END")
		return
	}
	f.exec("CREATE FUNCTION " + table + "_skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
	f.t.Cleanup(func() { f.exec("DROP FUNCTION " + table + "_skip CASCADE") })
	f.exec(trigger + "EXECUTE FUNCTION " + table + "_skip()")
}

func (f *fixture) needSQL() {
	f.t.Helper()
	if f.db == nil {
		f.t.Skip("the store has no SQL")
	}
}

func (f *fixture) needRowLocks() {
	f.t.Helper()
	f.skipOn(dbal.SQLite, "one writer at a time locks the whole database")
}

func (f *fixture) skipOn(dialect dbal.Dialect, reason string) {
	f.t.Helper()
	if f.dialect == dialect {
		f.t.Skipf("on %s %s", dialect, reason)
	}
}
