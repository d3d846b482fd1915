// Package format_test holds the library to the data that its releases have stored.
//
// The files in testdata/format1 are dumps of what the library itself wrote. They
// stand for users' databases, so they are never edited or made again: a release
// that stores anything differently adds a folder, and goes on passing on this one.
package format_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/mariadb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
)

func TestMain(m *testing.M) { mariadb.Main(m) }

type database struct {
	*sqlx.DB
	dialect   dbal.Dialect
	log       *eventlog.Log
	customers *repository.WriteRepository[Customer]
	orders    *repository.WriteRepository[Order]
	accounts  *repository.WriteRepository[Account]
}

func onEveryDatabase(t *testing.T, test func(*testing.T, database)) {
	portable := func(t *testing.T, db *sqlx.DB) {
		store, err := dbal.New(db, nil)
		require.NoError(t, err)
		defer store.Close()
		restore(t, db, store.Dialect())
		test(t, open(t, db, store.Dialect(), store))
	}
	batched := func(t *testing.T, db *sqlx.DB) {
		store, err := postgresbatch.New(db, nil)
		require.NoError(t, err)
		defer store.Close()
		restore(t, db, store.Dialect())
		test(t, open(t, db, store.Dialect(), store))
	}
	t.Run("sqlite", func(t *testing.T) { portable(t, testdb.SQLite(t)) })
	t.Run("mariadb", func(t *testing.T) { portable(t, mariadb.Open(t, "time_zone=%27%2B00:00%27")) })
	t.Run("mariadb parseTime", func(t *testing.T) { portable(t, mariadb.Open(t, "time_zone=%27%2B00:00%27", "parseTime=true")) })
	t.Run("postgresql", func(t *testing.T) { portable(t, testdb.Postgres(t, "postgres")) })
	t.Run("postgresbatch", func(t *testing.T) { batched(t, testdb.Postgres(t, "postgres")) })
	t.Run("postgresbatch pgx", func(t *testing.T) { batched(t, testdb.Postgres(t, "pgx")) })
}

func restore(t *testing.T, db *sqlx.DB, dialect dbal.Dialect) {
	dump, err := os.ReadFile(filepath.Join("testdata", "format1", string(dialect)+".sql"))
	require.NoError(t, err)
	testdb.Exec(t, db, strings.Split(strings.TrimSpace(string(dump)), ";\n")...)
}

func open(t *testing.T, db *sqlx.DB, dialect dbal.Dialect, store repository.Store) database {
	log, err := eventlog.New(store, nil)
	require.NoError(t, err)
	cfg := &repository.Config{Sink: log.Sink()}
	customers, err := repository.New(store, customerMapping, cfg)
	require.NoError(t, err)
	orders, err := repository.New(store, orderMapping, cfg)
	require.NoError(t, err)
	accounts, err := repository.New(store, accountMapping, cfg)
	require.NoError(t, err)
	return database{db, dialect, log, customers, orders, accounts}
}

// keyColumns says how many of each table's first columns name a row.
var keyColumns = map[string]int{
	"customers": 1, "orders": 1, "order_lines": 2, "order_remarks": 2, "accounts": 1, "event_streams": 1, "events": 2,
}

// cells returns every stored value as the database itself spells it, under a name
// such as "order_lines[1 pen].quantity".
func (db database) cells(t *testing.T) map[string]string {
	t.Helper()
	spell := map[dbal.Dialect]string{
		dbal.PostgreSQL: "quote_nullable(%s)", dbal.SQLite: "quote(%s)", dbal.MariaDB: "quote(CAST(%s AS binary))",
	}[db.dialect]
	cells := map[string]string{}
	for table, keys := range keyColumns {
		columns, _ := db.rows(t, "SELECT * FROM "+table+" WHERE 1 = 0")
		selected := slices.Clone(columns[:keys])
		for _, column := range columns {
			selected = append(selected, fmt.Sprintf(spell, column))
		}
		_, rows := db.rows(t, "SELECT "+strings.Join(selected, ", ")+" FROM "+table)
		for _, row := range rows {
			for i, column := range columns {
				cells[fmt.Sprintf("%s%v.%s", table, row[:keys], column)] = row[keys+i]
			}
		}
	}
	return cells
}

func (db database) rows(t *testing.T, query string) (columns []string, all [][]string) {
	t.Helper()
	rows, err := db.Query(query)
	require.NoError(t, err)
	defer rows.Close()
	columns, err = rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		row, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		require.NoError(t, rows.Scan(targets...))
		all = append(all, row)
	}
	require.NoError(t, rows.Err())
	return columns, all
}

// changedSince names the cells of before that are now different or gone.
func (db database) changedSince(t *testing.T, before map[string]string) []string {
	t.Helper()
	now := db.cells(t)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(cell string) bool { return before[cell] == now[cell] })
}
