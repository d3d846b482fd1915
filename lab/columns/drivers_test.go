// Package columns_test tries each common column type of each database against the
// Go types that a user would pick for it, on every driver. A pair either keeps its
// values on every path, or is refused with a remedy before anything is written.
package columns_test

import (
	"fmt"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/mariadb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
)

func TestMain(m *testing.M) {
	// Some drivers give times in the local zone, which goes unnoticed where that is UTC.
	time.Local = time.FixedZone("EST", -5*60*60)
	mariadb.Main(m)
}

// A client is one way to reach a database: a driver, its settings and a store.
type client struct {
	name    string
	db      *sqlx.DB
	batches bool // package postgresbatch, and not dbal
}

// The clients of one call share a database, since tables are slow to create.
func postgresClients(t *testing.T) []client {
	dsn := testdb.PostgresDSN(t, "synchronous_commit=off", "lc_monetary=C")
	open := func(driver, settings string) *sqlx.DB { return testdb.Open(t, driver, dsn+settings) }
	const zone = "&timezone=Asia/Shanghai"
	return []client{
		{"pq", open("postgres", ""), true},
		{"pq binary_parameters", open("postgres", "&binary_parameters=yes"), true},
		{"pgx", open("pgx", ""), true},
		{"pgx exec", open("pgx", "&default_query_exec_mode=exec"+zone), true},
		{"pq dbal", open("postgres", zone), false},
	}
}

func mariaDBClients(t *testing.T) []client {
	dsn := mariadb.DSN(t, "charset=utf8mb4")
	open := func(settings string) *sqlx.DB { return testdb.Open(t, "mysql", dsn+settings) }
	zone := "&time_zone=" + url.QueryEscape("'+08:00'")
	return []client{
		{name: "default", db: open("")},
		{name: "parseTime", db: open("&parseTime=true")},
		{name: "interpolateParams", db: open("&interpolateParams=true")},
		{name: "both", db: open("&parseTime=true&interpolateParams=true")},
		{name: "+08:00", db: open(zone)},
		{name: "+08:00 parseTime", db: open("&parseTime=true" + zone)},
	}
}

func sqliteDSN(t *testing.T) string {
	return "file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=journal_mode(wal)&_pragma=synchronous(off)"
}

func sqliteClients(t *testing.T) []client {
	return []client{{name: "modernc", db: testdb.Open(t, "sqlite", sqliteDSN(t))}}
}

// store returns a store that has learned nothing of any table yet.
func (c client) store(t *testing.T) repository.Store {
	t.Helper()
	if c.batches {
		store, err := postgresbatch.New(c.db, nil)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, store.Close()) })
		return store
	}
	store, err := dbal.New(c.db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// A table has the column under test, v, and another one, note.
type table struct {
	client
	name string
}

func (c client) create(t *testing.T, name, column string) table {
	t.Helper()
	testdb.Exec(t, c.db, fmt.Sprintf(
		"CREATE TABLE %s (id bigint PRIMARY KEY, lock_version bigint NOT NULL, note varchar(20) NOT NULL, v %s)", name, column))
	return table{c, name}
}

// insert writes a row as another program would.
func (tb table) insert(t *testing.T, id int, literal string) {
	t.Helper()
	testdb.Exec(t, tb.db, fmt.Sprintf("INSERT INTO %s VALUES (%d, 1, '', %s)", tb.name, id, literal))
}

// exactly is an expression that tells any two values of v apart, and that no driver converts.
func (tb table) exactly() string {
	switch tb.db.DriverName() {
	case "sqlite":
		return "quote(v)"
	case "mysql":
		return "hex(CAST(v AS binary))"
	}
	return "v::text"
}

// texts returns the expression's value in each row, by id.
func (tb table) texts(t *testing.T, expression string) map[string]string {
	t.Helper()
	var rows []struct{ ID, Shown string }
	require.NoError(t, tb.db.Select(&rows, "SELECT id, coalesce("+expression+", 'NULL') AS shown FROM "+tb.name))
	texts := map[string]string{}
	for _, row := range rows {
		texts[row.ID] = row.Shown
	}
	return texts
}

func runMatrix(t *testing.T, clients []client, pairs []pair) {
	tables := map[string]string{}
	for _, p := range pairs {
		t.Run(p.column+" as "+p.field, func(t *testing.T) {
			if tables[p.column] == "" {
				tables[p.column] = clients[0].create(t, fmt.Sprint("t", len(tables)), p.column).name
			}
			for _, c := range clients {
				t.Run(c.name, func(t *testing.T) {
					testdb.Exec(t, c.db, "DELETE FROM "+tables[p.column])
					p.run(t, table{c, tables[p.column]}, p)
				})
			}
		})
	}
}
