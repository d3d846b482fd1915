package mariadb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// retriers each load account a, decide and save, until that is no conflict.
var retriers = map[string]func(context.Context, *bank, func(*account) error) error{
	"Update": func(ctx context.Context, b *bank, decide func(*account) error) error {
		return errorOf(b.accounts.Update(ctx, "a", decide))
	},
	"RunWithRetry": func(ctx context.Context, b *bank, decide func(*account) error) error {
		return b.uow.RunWithRetry(ctx, func(ctx context.Context) error {
			a, err := b.accounts.FindByID(ctx, "a")
			if err != nil {
				return err
			}
			if err := decide(a); err != nil {
				return err
			}
			return b.accounts.Save(ctx, a)
		})
	},
}

// onceLocked makes each attempt lose account a to the rival, until one holds its lock.
// That one is left to decide.
func onceLocked(rival *bank, decide func(*account) error) func(*account) error {
	return func(a *account) error {
		err := rival.db.Get(new(string), "SELECT id FROM accounts WHERE id = 'a' FOR UPDATE SKIP LOCKED")
		if errors.Is(err, sql.ErrNoRows) {
			return decide(a)
		}
		return errors.Join(err, errorOf(rival.db.Exec("UPDATE accounts SET lock_version = lock_version + 1 WHERE id = 'a'")))
	}
}

func TestARetryLosesItsLockWhenItsClientFallsSilent(t *testing.T) {
	t.Parallel()
	for name, retry := range retriers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := DSN(t)
			rival := newBank(t, dsn)
			r, b := relayed(t, dsn)
			var waits []error
			err := retry(t.Context(), b, onceLocked(rival, func(a *account) error {
				if len(waits) == 0 {
					r.Silence()
					waits = append(waits, errorOf(rival.db.Exec(fmt.Sprint("SET STATEMENT innodb_lock_wait_timeout = ", stall.Seconds(),
						" FOR UPDATE accounts SET notes = 'rival', lock_version = lock_version + 1 WHERE id = 'a'"))))
					r.Cut(true)
				}
				a.Notes += " ours"
				return nil
			}))
			require.Len(t, waits, 1, "no retry held the lock: %v", err)
			require.NoError(t, waits[0], "the rival's wait for the lock")
			rival.requireTruthful(t, []result{{command{places: 1}, "rival", nil}, {command{places: 1}, "ours", err}})
		})
	}
}

func TestARetryLeavesTheTimeoutsOfItsConnectionAsTheyWere(t *testing.T) {
	t.Parallel()
	const timeouts = `SELECT GROUP_CONCAT(variable_name, '=', variable_value ORDER BY variable_name)
		FROM information_schema.session_variables WHERE variable_name LIKE '%TIMEOUT' OR variable_name = 'MAX_STATEMENT_TIME'`
	// Unlike the server's own values, these would not come back by setting DEFAULT.
	dsn := DSN(t, "idle_transaction_timeout=3600", "idle_write_transaction_timeout=3601", "idle_readonly_transaction_timeout=3602", "wait_timeout=3603")
	rival, b := newBank(t, dsn), openBank(t, dsn)
	var usual string
	require.NoError(t, b.db.Get(&usual, timeouts))
	for name, retry := range retriers {
		for _, result := range []error{nil, errUndo} {
			require.ErrorIs(t, retry(t.Context(), b, onceLocked(rival, func(*account) error { return result })), result, name)
			require.Eventually(t, func() bool { return b.db.Stats().InUse == 0 }, stall, time.Millisecond)
			var held []*sql.Conn
			for range max(1, b.db.Stats().Idle) {
				conn, err := b.db.Conn(t.Context())
				require.NoError(t, err)
				held = append(held, conn)
			}
			for _, conn := range held {
				var now string
				require.NoError(t, errors.Join(conn.QueryRowContext(t.Context(), timeouts).Scan(&now), conn.Close()))
				require.Equal(t, usual, now, "after %s ended in %v", name, result)
			}
		}
	}
}
