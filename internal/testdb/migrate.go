package testdb

import (
	"io/fs"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
)

// Migrate runs the up files that a function of package migrations has for a dialect.
func Migrate[D any](tb testing.TB, db *sqlx.DB, set func(D) (fs.FS, error), dialect D) {
	tb.Helper()
	files, err := set(dialect)
	require.NoError(tb, err)
	names, err := fs.Glob(files, "*.up.sql")
	require.NoError(tb, err)
	for _, name := range names {
		statement, err := fs.ReadFile(files, name)
		require.NoError(tb, err)
		Exec(tb, db, string(statement))
	}
}
