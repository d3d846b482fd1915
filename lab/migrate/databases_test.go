// Package migrate_test runs the SQL of package migrations on real databases.
package migrate_test

import (
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/mariadb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
)

func TestMain(m *testing.M) { mariadb.Main(m) }

type database struct {
	*sqlx.DB
	dialect dbal.Dialect
	store   repository.Store
}

func onDBAL(t *testing.T, db *sqlx.DB, test func(*testing.T, database)) {
	store, err := dbal.New(db, nil)
	require.NoError(t, err)
	defer store.Close()
	test(t, database{db, store.Dialect(), store})
}

func onMariaDB(t *testing.T, test func(*testing.T, database)) {
	onDBAL(t, mariadb.Open(t, "parseTime=true"), test)
}

func onEveryDatabase(t *testing.T, test func(*testing.T, database)) {
	t.Run("sqlite", func(t *testing.T) { onDBAL(t, testdb.SQLite(t), test) })
	t.Run("mariadb", func(t *testing.T) { onMariaDB(t, test) })
	t.Run("postgresql", func(t *testing.T) { onDBAL(t, testdb.Postgres(t, "postgres"), test) })
	t.Run("postgresbatch", func(t *testing.T) {
		db := testdb.Postgres(t, "postgres")
		store, err := postgresbatch.New(db, nil)
		require.NoError(t, err)
		defer store.Close()
		test(t, database{db, store.Dialect(), store})
	})
}

func (db database) quote(name string) string {
	mark := `"`
	if db.dialect == dbal.MariaDB {
		mark = "`"
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

func (db database) schema(t *testing.T) string {
	return get[string](t, db, map[dbal.Dialect]string{
		dbal.PostgreSQL: "SELECT current_schema()", dbal.SQLite: "SELECT 'main'", dbal.MariaDB: "SELECT database()",
	}[db.dialect])
}

func get[V any](t *testing.T, db database, query string) (v V) {
	t.Helper()
	require.NoError(t, db.Get(&v, query))
	return v
}
