package faults

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/lab/server"
)

// A connector lets a test stand between the pool and the driver's own connector.
type connector struct {
	driver.Connector
	connect func(context.Context, driver.Connector) (driver.Conn, error)
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	return c.connect(ctx, c.Connector)
}

func openBankThrough(t *testing.T, cfg setup, dsn string, connect func(context.Context, driver.Connector) (driver.Conn, error)) *bank {
	var inner driver.Connector
	var err error
	name := drivers[cfg.Driver].name
	if name == "postgres" {
		inner, err = pq.NewConnector(cfg.withSetting(dsn))
	} else {
		inner, err = stdlib.GetDefaultDriver().(driver.DriverContext).OpenConnector(cfg.withSetting(dsn))
	}
	require.NoError(t, err)
	db := sqlx.NewDb(sql.OpenDB(connector{inner, connect}), name)
	store := cfg.storeOn(t, db)
	b := newBank(t, cfg, store)
	b.store, b.db = store, db
	t.Cleanup(b.close)
	return b
}

func TestAConnectorsFailedRequestForATokenIsReportedAsThat(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		cause := errors.New("the token service is down")
		b := openBankThrough(t, cfg, s.dsn(s.pg.Addr()), func(context.Context, driver.Connector) (driver.Conn, error) {
			return nil, fmt.Errorf("fetch a token: %w", &url.Error{Op: "Post", URL: "https://tokens.invalid/", Err: cause})
		})
		for name, err := range map[string]error{
			"FindByID":     errorOf(b.accounts.FindByID(t.Context(), id(1))),
			"Save":         b.save(t.Context(), changed(1)),
			"Check":        b.accounts.Check(t.Context()),
			"unit of work": b.inUnit(t.Context(), ids(1, 2), addToEach),
			"Querier":      errorOf(b.store.Querier(t.Context()).ExecContext(t.Context(), payOne)),
		} {
			require.ErrorIs(t, err, cause, name)
			assert.NotContains(t, err.Error(), "connection string", name)
			assert.Equal(t, failed, outcomeOf(err), name)
		}
	})
}

func TestALoadAtTheConnectionLimitDialsAtMostThreeTimes(t *testing.T) {
	t.Parallel()
	const most = 10
	pg := ownServer(t, server.PostgresConfig{Settings: map[string]string{
		"max_connections": fmt.Sprint(most + 1), "superuser_reserved_connections": "1",
	}})
	s := newSite(t, pg)
	for whose, roleLimit := range map[string]int{"role": most - 2, "server": -1} {
		s.admin(fmt.Sprint("ALTER ROLE ", s.role, " CONNECTION LIMIT ", roleLimit))
		for _, cfg := range setups {
			t.Run(whose+"/"+cfg.String(), func(t *testing.T) {
				// A backend that is still ending would free its place later.
				s.await("(SELECT count(*) FROM pg_stat_activity WHERE usename IS NOT NULL AND datname IS NOT NULL) = 1")
				var dials atomic.Int64
				b := openBankThrough(t, cfg, s.dsn(pg.Addr()), func(ctx context.Context, inner driver.Connector) (driver.Conn, error) {
					dials.Add(1)
					return inner.Connect(ctx)
				})
				require.NoError(t, errorOf(b.accounts.FindByID(t.Context(), id(1))))
				for range most {
					if conn, err := b.db.Conn(t.Context()); err == nil {
						defer conn.Close()
					}
				}
				dials.Store(0)
				_, err := b.accounts.FindByID(t.Context(), id(1))
				require.ErrorContains(t, err, "53300")
				require.LessOrEqual(t, dials.Load(), int64(3))
			})
		}
	}
}

// An uncheckedConn has no CheckNamedValue, so database/sql converts each argument
// before pgx sees it.
type (
	uncheckedConn struct{ contextConn }
	contextConn   interface {
		driver.Conn
		driver.ConnBeginTx
		driver.ConnPrepareContext
		driver.ExecerContext
		driver.QueryerContext
		driver.SessionResetter
	}
)

func connectUnchecked(ctx context.Context, inner driver.Connector) (driver.Conn, error) {
	conn, err := inner.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &uncheckedConn{conn.(contextConn)}, nil
}

func TestPgxWorksInAWrapperWithoutCheckNamedValue(t *testing.T) {
	onEach(t, storesOn("pgx"), func(t *testing.T, s *site, cfg setup) {
		plain, wrapped := s.open(cfg), openBankThrough(t, cfg, s.dsn(s.pg.Addr()), connectUnchecked)
		for _, p := range paths {
			_, want := s.states(p, plain)
			_, got := s.states(p, wrapped)
			require.Equal(t, want, got, p.name)
		}
	})
}

func TestPgxInSuchAWrapperWorksBehindPgBouncerOrNamesTheRemedy(t *testing.T) {
	onEach(t, some(dice(t), 1, storesOn("pgx")), func(t *testing.T, s *site, cfg setup) {
		dsn := s.pooled(serverConnections)
		b := openBankThrough(t, cfg, dsn, connectUnchecked)
		if _, err := b.accounts.FindByID(t.Context(), id(1)); err != nil {
			require.Regexp(t, "default_query_exec_mode|CheckNamedValue", err.Error())
			b = openBankThrough(t, cfg, dsn+" default_query_exec_mode=exec", connectUnchecked)
		}
		s.requireSoundUnderLoad(b)
	})
}
