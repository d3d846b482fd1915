// Package dbal is the SQL store, for PostgreSQL, SQLite and MariaDB. On PostgreSQL,
// package postgresbatch adds GroupCommit to it.
//
// It imports no driver. Import the one that you use, and give it the pool:
//
//	import _ "modernc.org/sqlite"
//
//	db, err := sqlx.Open("sqlite", "file:app.db?_pragma=journal_mode(wal)")
//	store, err := dbal.New(db, nil)
//
// The drivers are lib/pq, pgx's database/sql driver, modernc.org/sqlite and
// go-sql-driver/mysql. SQLite's ":memory:" is another database for each
// connection, so use a file, or package inmemory.
//
// # Your own SQL
//
// [Store.Querier] and [Store.Tx] put your statements in the unit of work's
// transaction, and [Store.Join] puts the repositories in yours. A repository's
// Select turns a squirrel query into aggregates.
package dbal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/internal/sqlengine/mariadb"
	"github.com/lockstep/lockstep/internal/sqlengine/postgres"
	"github.com/lockstep/lockstep/internal/sqlengine/sqlite"
	"github.com/lockstep/lockstep/internal/sqlengine/stdsql"
	"github.com/lockstep/lockstep/internal/txn"
)

// Dialect names a database's SQL.
type Dialect string

// The dialects.
const (
	PostgreSQL Dialect = "postgres"
	SQLite     Dialect = "sqlite"
	MariaDB    Dialect = "mariadb"
)

// aliases holds the names of the drivers, and the other usual spellings.
var aliases = map[string]Dialect{
	"postgres": PostgreSQL, "postgresql": PostgreSQL, "pgx": PostgreSQL, "pgx/v5": PostgreSQL,
	"sqlite": SQLite, "mariadb": MariaDB, "mysql": MariaDB,
}

// Pooler says whether a transaction pooler, such as PgBouncer, stands before
// PostgreSQL. Behind one, statements are not prepared.
type Pooler int

const (
	// DetectPooler finds out on first use, and assumes a pooler when in doubt.
	DetectPooler = Pooler(stdsql.DetectPooler)
	// NoPooler is for a proxy that gives each client a server connection of its
	// own. Behind one that does not, lib/pq can run the wrong statement.
	NoPooler = Pooler(stdsql.NoPooler)
	// TransactionPooler skips the detection.
	TransactionPooler = Pooler(stdsql.TransactionPooler)
)

// Config tunes a [Store]. Its zero value is the default.
type Config struct {
	// Dialect by default follows from the driver's name.
	Dialect Dialect
	// Pooler defaults to [DetectPooler].
	Pooler Pooler
}

// Store keeps aggregates in a SQL database. It is safe for concurrent use. Stores
// on one *sql.DB share units of work.
type Store struct {
	db      *sqlx.DB
	dialect Dialect
	pool    *stdsql.Pool
	errors  sqlengine.Classifier
	engine  *sqlengine.Engine
}

// New returns a store on db, without a round trip. A nil cfg means the defaults.
func New(db *sqlx.DB, cfg *Config) (*Store, error) {
	if db == nil || db.DB == nil {
		return nil, errors.New("the database is nil")
	}
	if cfg == nil {
		cfg = &Config{}
	}
	what, name := "driver", db.DriverName()
	if cfg.Dialect != "" {
		what, name = "dialect", string(cfg.Dialect)
	}
	dialect, ok := aliases[strings.ToLower(strings.TrimSpace(name))]
	if !ok {
		return nil, fmt.Errorf("unknown %s %q: set Config.Dialect to dbal.PostgreSQL, dbal.SQLite or dbal.MariaDB", what, name)
	}
	if cfg.Pooler < DetectPooler || cfg.Pooler > TransactionPooler {
		return nil, fmt.Errorf("unknown Pooler %d: use DetectPooler, NoPooler or TransactionPooler", cfg.Pooler)
	}
	s := &Store{db: db, dialect: dialect}
	var d sqlengine.Dialect
	switch s.pool = stdsql.New(db.DB, stdsql.ProbeNothing); dialect {
	case PostgreSQL:
		s.pool = stdsql.New(db.DB, stdsql.Pooler(cfg.Pooler).ProbePostgres)
		d = postgres.New(s.pool)
	case SQLite:
		d = sqlite.New(s.pool)
	case MariaDB:
		d = mariadb.New(s.pool)
	}
	s.errors, s.engine = d, sqlengine.New(s.pool, d)
	return s, nil
}

// Dialect returns the store's dialect.
func (s *Store) Dialect() Dialect { return s.dialect }

// Close frees the store's prepared statements, and leaves the pool open. Later
// calls on the store fail.
func (s *Store) Close() error {
	s.pool.Close()
	return nil
}

// Tx returns the unit of work's transaction, for a library that needs one, such
// as a job queue. It is an error if the context has none.
//
// Leave committing to the unit of work, and return the errors that you meet. Unlike
// [Store.Querier], it does not take turns with other goroutines.
func (s *Store) Tx(ctx context.Context) (*sql.Tx, error) {
	scope := txn.From(ctx)
	if scope == nil {
		return nil, errors.New("the context has no transaction: call Tx inside a unit of work")
	}
	session, err := s.acquire(ctx, scope)
	if err != nil {
		return nil, err
	}
	scope.Release(nil)
	return session.Native().(*sql.Tx), nil
}

// acquire takes the scope's turn for the caller's own SQL.
func (s *Store) acquire(ctx context.Context, scope *txn.Scope) (sqlengine.TxSession, error) {
	tx, err := scope.Acquire(ctx, s.Database())
	if err != nil {
		return nil, err
	}
	err = errHiddenTx
	if ours, ok := tx.Handle().(*sqlengine.Tx); ok {
		if err = ours.Session().BeforeOwnSQL(ctx); err == nil {
			return ours.Session(), nil
		}
	}
	scope.Release(err)
	return nil, err
}

var errHiddenTx = errors.New("the unit of work's transaction is not this store's: " +
	"a wrapper's Handle must return that of the transaction which it wraps")

// Join makes a transaction that the caller began on the store's database the
// unit of work of the returned context. Repositories are in it only when they are
// given that context. Once it has ended, call done with whether it committed: that
// runs the AfterCommit functions, or takes the versions back. Only the first call
// counts, so done(false) may be deferred.
func (s *Store) Join(ctx context.Context, tx *sql.Tx) (joined context.Context, done func(committed bool)) {
	theirs := s.pool.Join(tx)
	scope, end := txn.Join(ctx, s.Database(), s.engine.Join(theirs))
	if tx == nil {
		scope.Doom(errors.New("the transaction given to Join is nil"))
	}
	return txn.With(ctx, scope), func(committed bool) {
		theirs.Unbind()
		end(committed)
	}
}
