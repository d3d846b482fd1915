package faults

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
)

// A setup is one way to assemble the library.
type setup struct {
	Driver    string // a key of drivers
	Store     string // "dbal", "postgresbatch" or "GroupCommit"
	Combine   bool
	Isolation sql.IsolationLevel
	Pooler    dbal.Pooler
	// Log sets Config.Log in place of a sink, and has transfers record events.
	Log bool
}

func (s setup) String() string {
	name := s.Driver + "," + s.Store
	if s.Combine {
		name += ",Combine"
	}
	if s.Isolation != sql.LevelDefault {
		name += "," + s.Isolation.String()
	}
	return strings.Trim(name, ",")
}

// storesOn pairs each driver with the plain stores, and with every option on.
func storesOn(drivers ...string) (all []setup) {
	for _, d := range drivers {
		all = append(all, setup{Driver: d, Store: "dbal"}, setup{Driver: d, Store: "postgresbatch"},
			setup{Driver: d, Store: "GroupCommit", Combine: true})
	}
	return all
}

var setups = storesOn("pq", "pgx")

// eachStore has every store and both drivers, and in a full run every pair of them.
var eachStore = sized([]setup{setups[0], setups[2], setups[4]}, setups)

var drivers = map[string]struct{ name, setting string }{
	"pq":                  {"postgres", ""},
	"pq-binary":           {"postgres", "binary_parameters=yes"},
	"pq-wrapped":          {"pq-wrapped", ""},
	"pq-wrapped-binary":   {"pq-wrapped", "binary_parameters=yes"},
	"pq-hidden":           {"pq-hidden", ""},
	"pgx":                 {"pgx", ""},
	"pgx-cache_describe":  {"pgx", "default_query_exec_mode=cache_describe"},
	"pgx-describe_exec":   {"pgx", "default_query_exec_mode=describe_exec"},
	"pgx-exec":            {"pgx", "default_query_exec_mode=exec"},
	"pgx-simple_protocol": {"pgx", "default_query_exec_mode=simple_protocol"},
	"pgx-wrapped":         {"pgx-wrapped", ""},
}

func init() {
	sql.Register("pq-wrapped", wrapper{&pq.Driver{}, 1})
	sql.Register("pq-hidden", wrapper{&pq.Driver{}, 10}) // deeper than the store looks
	sql.Register("pgx-wrapped", wrapper{stdlib.GetDefaultDriver(), 1})
}

// A wrapper puts layers round a driver's connections, as a tracing library does.
type wrapper struct {
	inner  driver.Driver
	layers int
}

type (
	wrappedConn struct{ driverConn }
	driverConn  interface {
		driver.Conn
		driver.ConnBeginTx
		driver.ConnPrepareContext
		driver.ExecerContext
		driver.QueryerContext
		driver.NamedValueChecker
		driver.SessionResetter
	}
)

func (w wrapper) Open(dsn string) (driver.Conn, error) {
	conn, err := w.inner.Open(dsn)
	if err != nil {
		return nil, err
	}
	for range w.layers {
		conn = &wrappedConn{conn.(driverConn)}
	}
	return conn, nil
}

type sqlStore interface {
	repository.Store
	Querier(ctx context.Context) dbal.Querier
	Close() error
}

const poolSize = 12

// withSetting adds the driver's setting to a DSN.
func (s setup) withSetting(dsn string) string {
	return strings.TrimSpace(dsn + " " + drivers[s.Driver].setting)
}

func (s setup) connect(t *testing.T, dsn string) (sqlStore, *sqlx.DB) {
	db := testdb.Open(t, drivers[s.Driver].name, s.withSetting(dsn))
	return s.storeOn(t, db), db
}

func (s setup) storeOn(t *testing.T, db *sqlx.DB) sqlStore {
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	cfg := dbal.Config{Dialect: dbal.PostgreSQL, Pooler: s.Pooler}
	if s.Store == "dbal" {
		store, err := dbal.New(db, &cfg)
		require.NoError(t, err)
		return store
	}
	store, err := postgresbatch.New(db, &postgresbatch.Config{Config: cfg, GroupCommit: s.Store == "GroupCommit"})
	require.NoError(t, err)
	return store
}
