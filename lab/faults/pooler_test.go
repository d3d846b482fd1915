package faults

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storetest"
)

// pooled returns a DSN that leads through a PgBouncer with so many server
// connections. They are all open, so that clients move between them from the start.
func (s *site) pooled(connections int) string {
	need(s.t, errorOf(server.FindPgBouncer()), false)
	bouncer, err := s.pg.StartPgBouncer(s.t.Context(), s.role, connections)
	dsn := s.dsn(stopLater(s.t, bouncer, err).Addr())
	s.onEachServerConnection(dsn, connections, func(*sqlx.Tx) {})
	return dsn
}

func (s *site) onEachServerConnection(dsn string, connections int, f func(*sqlx.Tx)) {
	db := testdb.Open(s.t, "postgres", dsn)
	for range connections {
		tx, err := db.BeginTxx(context.Background(), &sql.TxOptions{ReadOnly: true}) // a standby allows no other
		require.NoError(s.t, err)
		defer func() { require.NoError(s.t, tx.Rollback()) }()
		f(tx)
	}
}

func TestTheWholeSuitePassesBehindPgBouncer(t *testing.T) {
	slice := []setup{{Driver: "pq", Store: "GroupCommit", Combine: true}, {Driver: "pgx", Store: "dbal"}}
	onEach(t, sized(slice, storesOn("pq", "pq-binary", "pgx", "pgx-exec")), func(t *testing.T, s *site, cfg setup) {
		// Two tests at a time, each with up to 8 connections, share 7.
		dsn, turns := s.pooled(7), make(chan struct{}, 2)
		storetest.Run(t, storetest.Config{Combine: cfg.Combine, Open: func(t *testing.T) (repository.Store, *sqlx.DB) {
			turns <- struct{}{}
			t.Cleanup(func() { <-turns })
			return cfg.connect(t, dsn)
		}})
	})
}

const serverConnections = 3

func TestNoDriverSettingTouchesAWrongRowBehindPgBouncer(t *testing.T) {
	var all []setup
	dice := dice(t)
	for _, driver := range slices.Sorted(maps.Keys(drivers)) {
		all = append(all, some(dice, 1, storesOn(driver))...)
	}
	onEach(t, all, func(t *testing.T, s *site, cfg setup) {
		dsn := s.pooled(serverConnections)
		b := openBank(t, cfg, dsn)
		s.requireSoundUnderLoad(b)

		// The caller's own SQL: statements of one shape, whose results tell them apart.
		splits := slices.Contains([]string{"pq", "pq-wrapped", "pq-hidden"}, cfg.Driver)
		var callers sync.WaitGroup
		for _, digit := range "0123456789" {
			ask := func(ctx context.Context) error {
				var got string
				err := b.store.Querier(ctx).GetContext(ctx, &got, "SELECT $1::text || '"+string(digit)+"'", "x")
				assert.True(t, err != nil || got == "x"+string(digit), "caller %c got %q", digit, got)
				return err
			}
			callers.Go(func() {
				for range 10 {
					assert.NoError(t, b.uow.Run(t.Context(), ask))
					if err := ask(t.Context()); splits {
						assert.ErrorContains(t, err, "binary_parameters=yes")
					} else {
						assert.NoError(t, err)
					}
				}
			})
		}
		callers.Wait()

		s.onEachServerConnection(dsn, serverConnections, func(tx *sqlx.Tx) {
			var prepared []string
			require.NoError(t, tx.Select(&prepared, "SELECT statement FROM pg_prepared_statements"))
			require.Empty(t, prepared)
		})
	})
}

// This shows that the pooler of the other tests is one that the store has to detect.
func TestDenyingThePoolerBreaksStatements(t *testing.T) {
	denials := []setup{{Driver: "pq", Store: "dbal", Pooler: dbal.NoPooler}, {Driver: "pgx", Store: "dbal", Pooler: dbal.NoPooler}}
	onEach(t, denials, func(t *testing.T, s *site, cfg setup) {
		// One caller only: with more, lib/pq can panic on the rows of another's statement.
		b := openBank(t, cfg, s.pooled(serverConnections))
		var errs []error
		for range serverConnections {
			errs = append(errs, errorOf(b.accounts.FindByID(t.Context(), id(1))))
		}
		require.ErrorContains(t, errors.Join(errs...), "prepared statement")
	})
}
