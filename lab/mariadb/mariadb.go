// Package mariadb gives a test a MariaDB database of its own. Its own tests run
// the library on one server and, under LOCKSTEP_FAULTS=full, on a Galera cluster.
package mariadb

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
)

var started *server.MariaDB

var shared = sync.OnceValues(func() (dsn string, err error) {
	if dsn = os.Getenv("LOCKSTEP_MARIADB_DSN"); dsn != "" {
		return dsn, nil
	}
	if started, err = server.StartMariaDB(context.Background()); err != nil {
		return "", err
	}
	return started.DSN(), nil
})

// Main is the TestMain of a package that calls [Open] or [DSN].
func Main(m *testing.M) {
	m.Run()
	if started != nil {
		if err := started.Stop(); err != nil {
			log.Fatal(err)
		}
	}
}

// Open opens a pool on [DSN].
func Open(tb testing.TB, settings ...string) *sqlx.DB {
	tb.Helper()
	return testdb.Open(tb, "mysql", DSN(tb, settings...))
}

// DSN creates a database and returns its DSN with the settings, each "name=value".
// The server is the one in LOCKSTEP_MARIADB_DSN, or else a throwaway one.
func DSN(tb testing.TB, settings ...string) string {
	tb.Helper()
	dsn, err := shared()
	requireStarted(tb, err)
	return newDatabase(tb, dsn) + "&" + strings.Join(settings, "&")
}

// requireStarted skips the test if the server is not installed, except in CI.
func requireStarted(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, server.ErrNotInstalled) && os.Getenv("CI") != "true" {
		tb.Skip(err)
	}
	require.NoError(tb, err)
}

// newDatabase returns a DSN that ends in a setting, so that more may follow.
func newDatabase(tb testing.TB, dsn string) string {
	tb.Helper()
	cfg, err := mysql.ParseDSN(dsn)
	require.NoError(tb, err)
	admin := testdb.Open(tb, "mysql", dsn)
	name := "test_" + strings.ToLower(rand.Text())
	testdb.Exec(tb, admin, "CREATE DATABASE "+name)
	tb.Cleanup(func() { testdb.Exec(tb, admin, "DROP DATABASE "+name) })
	cfg.DBName, cfg.Timeout = name, time.Minute
	return cfg.FormatDSN()
}
