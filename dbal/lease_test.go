package dbal_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/unitofwork"
)

func TestALeaseThatEndsUnderOpenRowsIsRetried(t *testing.T) {
	t.Parallel()
	db := testdb.SQLite(t)
	store, counters := newCounters(t, db)
	stale, attempts := newCounter(), 0
	require.NoError(t, counters.Save(t.Context(), stale))
	testdb.Exec(t, db, "UPDATE counters SET lock_version = 2")
	require.NoError(t, unitofwork.New(store, nil).RunWithRetry(t.Context(), func(ctx context.Context) error {
		if attempts++; attempts == 1 {
			return counters.Save(ctx, stale)
		}
		c, err := counters.FindByID(ctx, stale.ID())
		if err != nil {
			return err
		}
		rows, err := store.Querier(ctx).QueryContext(ctx, "SELECT 1 UNION SELECT 2")
		if err != nil {
			return err
		}
		for rows.Next() {
			if attempts == 2 {
				require.Eventually(t, func() bool { return db.Stats().InUse == 0 }, time.Minute, 10*time.Millisecond)
			}
		}
		if err := errors.Join(rows.Err(), rows.Close()); err != nil {
			return err
		}
		return counters.Save(ctx, c)
	}))
	require.Equal(t, 3, attempts)
}
