// Package feed_test runs the event log's feed on servers of its own, which it restarts and inspects.
package feed_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository/eventlog"
)

func startPostgres(t *testing.T, cfg server.PostgresConfig) *server.Postgres {
	if err := server.FindPostgres(); err != nil && os.Getenv("LOCKSTEP_REQUIRE_DB") == "" {
		t.Skip(err)
	}
	db, err := server.StartPostgres(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Stop()) })
	return db
}

func startMariaDB(t *testing.T, options ...string) (db *server.MariaDB, dsn string) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it logs each connection that is cut
	db, err := server.StartMariaDB(t.Context(), options...)
	if errors.Is(err, server.ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Stop()) })
	testdb.Exec(t, testdb.Open(t, "mysql", db.DSN()), "CREATE DATABASE feed")
	return db, db.DSN() + "feed"
}

// migrate makes the log's tables afresh.
func migrate(t *testing.T, db *sqlx.DB) (*dbal.Store, *eventlog.Log) {
	store, err := dbal.New(db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	testdb.Exec(t, db, "DROP TABLE IF EXISTS event_streams, events, event_checkpoints")
	files, err := migrations.EventLog(store.Dialect())
	require.NoError(t, err)
	names, err := fs.Glob(files, "*.up.sql")
	require.NoError(t, err)
	for _, name := range names {
		text, err := fs.ReadFile(files, name)
		require.NoError(t, err)
		testdb.Exec(t, db, string(text))
	}
	log, err := eventlog.New(store, nil)
	require.NoError(t, err)
	return store, log
}

func appendOne(ctx context.Context, t *testing.T, log *eventlog.Log) {
	_, err := log.Append(ctx, "s", eventlog.AnyVersion, eventlog.Event{Type: "e"})
	require.NoError(t, err)
}
