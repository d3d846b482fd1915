package migrations_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/migrations"
)

// The tests that run this SQL on all three databases are in lab/migrate.

func TestEveryDialectHasTheSameFiles(t *testing.T) {
	for _, set := range []func(dbal.Dialect) (fs.FS, error){migrations.Bank, migrations.EventLog, migrations.Receipts} {
		list := func(dialect dbal.Dialect) []string {
			files, err := set(dialect)
			require.NoError(t, err)
			names, err := fs.Glob(files, "*")
			require.NoError(t, err)
			require.NotEmpty(t, names)
			return names
		}
		assert.Equal(t, list(dbal.PostgreSQL), list(dbal.SQLite))
		assert.Equal(t, list(dbal.PostgreSQL), list(dbal.MariaDB))
	}
}

func TestAnUnknownDialectIsRefused(t *testing.T) {
	const want = `use "postgres", "sqlite" or "mariadb"`
	for _, dialect := range []dbal.Dialect{"", "oracle", "../bank/sqlite"} {
		_, err := migrations.EventLog(dialect)
		assert.ErrorContains(t, err, want)
		_, err = migrations.Adopt(dialect, migrations.Table{Name: "accounts"})
		assert.ErrorContains(t, err, want)
	}
}

func TestAdoptRefusesImpossibleNames(t *testing.T) {
	for table, want := range map[migrations.Table]string{
		{}:                                 "neither",
		{Name: "a."}:                       "neither",
		{Name: "a.b.c"}:                    "neither",
		{Name: "a", VersionColumn: "\000"}: "NUL",
		{Name: "a", VersionColumn: "id"}:   "both the id and the version",
	} {
		_, err := migrations.Adopt(dbal.PostgreSQL, table)
		assert.ErrorContains(t, err, want)
	}
}
