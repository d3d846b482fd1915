package mariadb

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACancelledRetryLeavesNoIdleLimitOnItsConnection(t *testing.T) {
	t.Parallel()
	dsn := DSN(t)
	rival, b := newBank(t, dsn), openBank(t, dsn)
	b.db.SetMaxOpenConns(1)
	// The cancellation and the rollback race, so it takes several rounds.
	for round := range 60 {
		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, retriers["RunWithRetry"](ctx, b, onceLocked(rival, func(*account) error {
			cancel()
			for range round % 3 {
				runtime.Gosched()
			}
			return errUndo
		})), errUndo)
		var limit int
		require.NoError(t, b.db.Get(&limit, "SELECT @@idle_transaction_timeout"))
		require.Zero(t, limit, "in round %d", round)
	}
}

func TestARetryThatEndsUnderOpenRowsLeavesNoIdleLimitOnItsConnection(t *testing.T) {
	t.Parallel()
	dsn := DSN(t)
	rival, b := newBank(t, dsn), openBank(t, dsn)
	b.db.SetMaxOpenConns(1)
	var held bool
	require.NoError(t, b.uow.RunWithRetry(t.Context(), func(ctx context.Context) error {
		a, err := b.accounts.FindByID(ctx, "a")
		if err == nil && !held {
			err = onceLocked(rival, func(*account) error {
				held = true
				rows, err := b.store.Querier(ctx).QueryContext(ctx, "SELECT 1 UNION SELECT 2")
				require.NoError(t, err)
				require.Eventually(t, func() bool { return b.db.Stats().InUse == 0 }, stall, time.Millisecond, "the lease ends")
				return errors.Join(rows.Err(), rows.Close())
			})(a)
		}
		if err != nil {
			return err
		}
		return b.accounts.Save(ctx, a)
	}))
	var limit int
	require.NoError(t, b.db.Get(&limit, "SELECT @@idle_transaction_timeout"))
	require.Zero(t, limit)
}
