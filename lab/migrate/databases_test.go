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

func onEveryDatabase(t *testing.T, test func(*testing.T, database)) {
	portable := func(t *testing.T, db *sqlx.DB) {
		store, err := dbal.New(db, nil)
		require.NoError(t, err)
		defer store.Close()
		test(t, database{db, store.Dialect(), store})
	}
	t.Run("sqlite", func(t *testing.T) { portable(t, testdb.SQLite(t)) })
	t.Run("mariadb", func(t *testing.T) { portable(t, mariadb.Open(t, "parseTime=true")) })
	t.Run("postgresql", func(t *testing.T) { portable(t, testdb.Postgres(t, "postgres")) })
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

func get[V any](t *testing.T, db database, query string) (v V) {
	t.Helper()
	require.NoError(t, db.Get(&v, query))
	return v
}
