package mariadb

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
)

// InnoDB cannot log statements at read committed, which is the level of a unit of work.
func TestStatementLoggingIsRefusedWithItsRemedy(t *testing.T) {
	t.Parallel()
	m, err := server.StartMariaDB(t.Context(), "--log-bin=binlog", "--server-id=1", "--binlog-format=STATEMENT")
	requireStarted(t, err)
	t.Cleanup(func() { require.NoError(t, m.Stop()) })
	dsn := newDatabase(t, m.DSN())
	b := newBank(t, dsn)

	var results []result
	refused := 0
	for _, c := range commands {
		err := c.run(t.Context(), b, c.name)
		results = append(results, result{c, c.name, err})
		if err != nil {
			refused++
			assert.ErrorContains(t, err, "binlog_format", c.name)
			assert.Regexp(t, "ROW.*MIXED|MIXED.*ROW", err.Error(), c.name)
		}
	}
	require.Positive(t, refused)

	for _, format := range []string{"ROW", "MIXED"} {
		testdb.Exec(t, b.db, "SET GLOBAL binlog_format = "+format)
		mended := openBank(t, dsn)
		for _, c := range commands {
			require.NoError(t, c.run(t.Context(), mended, c.name+format), "%s under %s", c.name, format)
			results = append(results, result{c, c.name + format, nil})
		}
	}
	b.requireTruthful(t, results)
}
