package dbal_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// Under a limit that no lease comes before, the server would end a retry that is merely
// slow, with an error that is no conflict.
func TestARetryHasAnIdleLimitOnlyDuringItsLease(t *testing.T) {
	db := testdb.Postgres(t, "postgres")
	store, counters := newCounters(t, db)
	uow, errUndo := unitofwork.New(store, nil), errors.New("the test rolls back")
	limit := func(ctx context.Context) (setting string) {
		require.NoError(t, store.Querier(ctx).GetContext(ctx, &setting, "SHOW idle_in_transaction_session_timeout"))
		return setting
	}
	for name, tc := range map[string]struct {
		rival string
		write func(context.Context, *counter) error
	}{
		"it writes the row": {"UPDATE counters SET lock_version = 2", counters.Save},
		"the row is gone":   {"DELETE FROM counters", counters.Save},
		"it undoes the write": {"UPDATE counters SET lock_version = 2", func(ctx context.Context, c *counter) error {
			return uow.Run(ctx, func(ctx context.Context) error { return errors.Join(counters.Save(ctx, c), errUndo) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			stale, attempts := newCounter(), 0
			require.NoError(t, counters.Save(t.Context(), stale))
			testdb.Exec(t, db, tc.rival)
			var during, after string
			require.NoError(t, uow.RunWithRetry(t.Context(), func(ctx context.Context) error {
				if attempts++; attempts == 1 {
					return counters.Save(ctx, stale)
				}
				c, err := counters.FindByID(ctx, stale.ID())
				if errors.Is(err, domain.ErrNotFound) {
					c = &counter{Root: domain.NewRoot(stale.ID())}
				} else if attempts == 2 {
					during = limit(ctx)
				}
				if err := tc.write(ctx, c); err != nil && !errors.Is(err, errUndo) {
					return err
				}
				after = limit(ctx)
				return nil
			}))
			require.NotEqual(t, limit(t.Context()), during)
			require.Equal(t, limit(t.Context()), after)
		})
	}
}

func TestASinkHasNoIdleLimitInARetryOfUpdate(t *testing.T) {
	db := testdb.Postgres(t, "postgres")
	store, rival := newCounters(t, db)
	var limits []string
	counters, err := repository.New(store, repository.Mapping[counter]{Table: "counters"}, &repository.Config{
		Sink: func(ctx context.Context, _ []repository.Event) error {
			limits = append(limits, "")
			return store.Querier(ctx).GetContext(ctx, &limits[len(limits)-1], "SHOW idle_in_transaction_session_timeout")
		},
	})
	require.NoError(t, err)
	c, attempts := newCounter(), 0
	c.Record("opened")
	require.NoError(t, counters.Save(t.Context(), c))
	_, err = counters.Update(t.Context(), c.ID(), func(loaded *counter) error {
		loaded.Record("counted")
		if attempts++; attempts == 1 {
			return rival.Save(t.Context(), c)
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, []string{limits[0], limits[0]}, limits)
}
