package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq"  // registers "postgres"
	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/internal/relay"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
)

// poolSize is the number of connections that each contender may hold.
const poolSize = 8

// An env owns the pools, stores and tables of one workload.
type env struct {
	workload
	ctx     context.Context
	dsn     string
	maxRows int
	tables  map[string]*ledger
	closers []func() error
}

// setUpError carries a failure out of a cast function, which keeps the workload tables free of error handling.
type setUpError struct{ error }

func check(err error) {
	if err != nil {
		panic(setUpError{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// setUp makes the workload's contenders and tables, in an empty schema.
func (e *env) setUp() (cast []contender, err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case setUpError:
			err = failure.error
		default:
			panic(failure)
		}
	}()
	e.tables = map[string]*ledger{}
	admin := e.pool(sql.Open("postgres", e.dsn))
	must(admin.ExecContext(e.ctx, "DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
	if e.latency > 0 {
		defer e.throughRelay().SetLatency(e.latency)
	}
	cast = e.cast(e)
	must(admin.ExecContext(e.ctx, "VACUUM ANALYZE"))
	return cast, nil
}

// throughRelay sends the connections that are opened from now on through a relay.
func (e *env) throughRelay() *relay.Relay {
	u := must(url.Parse(e.dsn))
	r := must(relay.Start(u.Host))
	e.onClose(r.Close)
	u.Host = r.Addr()
	e.dsn = u.String()
	return r
}

func (e *env) onClose(f func() error) { e.closers = append(e.closers, f) }

func (e *env) close() (err error) {
	for _, f := range slices.Backward(e.closers) {
		err = errors.Join(err, f())
	}
	return err
}

// capped is n, or less in a smoke test.
func (e *env) capped(n int) int { return min(n, cmp.Or(e.maxRows, n)) }

func (e *env) pool(db *sql.DB, err error) *sql.DB {
	check(err)
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	e.onClose(db.Close)
	return db
}

// A backend is one of lockstep's stores.
type backend struct {
	name  string // of a contender on it
	place string // backends in one place share their tables
	store repository.Store
	db    *sql.DB // nil in memory
}

const (
	inPostgres = "PostgreSQL"
	inSQLite   = "SQLite"
	inMemory   = "memory"
)

func (e *env) postgresPool() *sqlx.DB {
	driver := cmp.Or(e.driver, "postgres")
	return sqlx.NewDb(e.pool(sql.Open(driver, e.dsn)), driver)
}

func (e *env) postgresBatch(cfg *postgresbatch.Config) backend {
	db := e.postgresPool()
	store := must(postgresbatch.New(db, cfg))
	e.onClose(store.Close)
	return backend{"lockstep", inPostgres, store, db.DB}
}

func (e *env) dbal(name, place string, db *sqlx.DB) backend {
	store := must(dbal.New(db, nil))
	e.onClose(store.Close)
	return backend{name, place, store, db.DB}
}

func (e *env) sqlite() backend {
	dir := must(os.MkdirTemp("", "lockstep-bench-"))
	e.onClose(func() error { return os.RemoveAll(dir) })
	dsn := "file:" + filepath.Join(dir, "bench.db") + "?_pragma=journal_mode(wal)&_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)"
	return e.dbal("lockstep SQLite", inSQLite, sqlx.NewDb(e.pool(sql.Open("sqlite", dsn)), "sqlite"))
}

func memory() backend { return backend{"lockstep inmemory", inMemory, inmemory.New(), nil} }

func (e *env) sqlStores() []backend {
	return []backend{e.postgresBatch(nil), e.dbal("lockstep dbal", inPostgres, e.postgresPool()), e.sqlite()}
}

func (e *env) everyStore() []backend { return append(e.sqlStores(), memory()) }

var toSQLite = strings.NewReplacer(" uuid", " text", " timestamptz", " timestamp", " bigint GENERATED ALWAYS AS IDENTITY", " integer")

// table returns the ledger of a table, which seed fills the first time that it
// is asked for. A SQL table is made by ddl and checked by tally; a table in
// memory is checked by scan.
func (e *env) table(b backend, name, ddl, tally string, seed func() (ids []string), scan scanner) *ledger {
	key := name + " in " + b.place
	if e.tables[key] == nil {
		if b.place == inSQLite {
			ddl = toSQLite.Replace(ddl)
		}
		if b.db != nil {
			must(b.db.ExecContext(e.ctx, ddl))
			scan = scanSQL(b.db, tally)
		}
		e.tables[key] = newLedger(key, seed(), scan)
	}
	return e.tables[key]
}
