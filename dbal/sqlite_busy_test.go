package dbal_test

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

func TestSQLiteOnABarePathGivesWritersOfDifferentRowsNoConflict(t *testing.T) {
	const writers, rounds = 64, 20
	for _, name := range []string{"Update", "RunWithRetry"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			var retries atomic.Int64
			hooks := monitor.Hooks{Retry: func(context.Context, monitor.Operation, int, error) { retries.Add(1) }}
			store, _ := newCounters(t, testdb.Open(t, "sqlite", filepath.Join(t.TempDir(), "bare.db")))
			counters, err := repository.New(store, repository.Mapping[counter]{Table: "counters"}, &repository.Config{Hooks: hooks})
			require.NoError(t, err)
			uow := unitofwork.New(store, &unitofwork.Config{Hooks: hooks})
			cs, errs := make([]*counter, writers), make([]error, writers)
			for i := range cs {
				cs[i] = newCounter()
			}
			require.NoError(t, counters.BatchInsert(ctx, cs))

			var wg sync.WaitGroup
			for i, c := range cs {
				raise := func(ctx context.Context) error {
					_, err := counters.Update(ctx, c.ID(), func(c *counter) error { c.N++; return nil })
					return err
				}
				wg.Go(func() {
					for n := 0; n < rounds && errs[i] == nil; n++ {
						if name == "Update" {
							errs[i] = raise(ctx)
						} else {
							errs[i] = uow.RunWithRetry(ctx, raise)
						}
					}
				})
			}
			wg.Wait()
			for _, err := range errs {
				require.NoError(t, err)
			}
			require.Zero(t, retries.Load(), "retries")
			done, err := counters.Count(ctx, repository.Eq("n", rounds))
			require.NoError(t, err)
			require.EqualValues(t, writers, done)
		})
	}
}

func TestExplainDoesNotBlameATriggerForSQLitesBusy(t *testing.T) {
	db := testdb.SQLite(t)
	store, counters := newCounters(t, db)
	c := newCounter()
	require.NoError(t, counters.Save(t.Context(), c))

	// A transaction that has read cannot write once another has committed.
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	ctx, done := store.Join(t.Context(), tx)
	c, err = counters.FindByID(ctx, c.ID())
	require.NoError(t, err)
	require.NoError(t, counters.Save(t.Context(), newCounter()))
	c.N++
	require.ErrorIs(t, counters.Save(ctx, c), domain.ErrConflict)
	require.NoError(t, tx.Rollback())
	done(false)

	explained, err := counters.Explain(t.Context(), c)
	require.NoError(t, err)
	require.False(t, explained.Suppressed)
	require.NoError(t, counters.Save(t.Context(), c), "a retry does help")
}
