package mariadb

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/eventlog"
)

// stall is how long anything may take before it counts as a hang.
const stall = 10 * time.Second

// awaitStatements waits until the database has a statement that has run for so long,
// or until it has none.
func (b *bank) awaitStatements(t *testing.T, age time.Duration, some bool) {
	t.Helper()
	require.Eventually(t, func() bool {
		var found bool
		return b.db.Get(&found, `SELECT count(*) > 0 FROM information_schema.processlist
			WHERE db = DATABASE() AND id <> CONNECTION_ID() AND command <> 'Sleep' AND time_ms >= ?`, age.Milliseconds()) == nil && found == some
	}, stall, 5*time.Millisecond)
}

// The driver only gives up the connection, and the server would go on waiting. A write
// that landed later would fool a caller who had looked in between.
func TestAWriteThatGivesUpInALockWaitNeverLands(t *testing.T) {
	t.Parallel()
	late := func(id accountID) *account { return &account{domain.RestoreRoot(id, 1), "late"} }
	writes := map[string]func(context.Context, *bank) error{
		"Update": func(ctx context.Context, b *bank) error { return b.note(ctx, "b", "late") },
		"Save":   func(ctx context.Context, b *bank) error { return b.accounts.Save(ctx, late("b")) },
		"insert": func(ctx context.Context, b *bank) error { return b.accounts.Save(ctx, named("new", "late")) },
		"Delete": func(ctx context.Context, b *bank) error { return b.accounts.DeleteAt(ctx, "b", 1, nil) },
		"BatchUpdate": func(ctx context.Context, b *bank) error {
			return b.accounts.BatchUpdate(ctx, []*account{late("a"), late("b")})
		},
		"ForceUpsert": func(ctx context.Context, b *bank) error { return b.accounts.ForceUpsert(ctx, []*account{late("b")}) },
		"Append": func(ctx context.Context, b *bank) error {
			return errorOf(b.log.Append(ctx, "new", 0, eventlog.Event{Type: "late"}))
		},
		"unit of work": func(ctx context.Context, b *bank) error {
			err := b.uow.Run(ctx, func(ctx context.Context) error { return b.note(ctx, "b", "late") })
			if errors.Is(err, domain.ErrOutcomeUnknown) {
				return errors.New("in doubt, although no COMMIT was sent")
			}
			return err
		},
	}
	for name, write := range writes {
		for i, end := range []error{context.DeadlineExceeded, context.Canceled} {
			t.Run(name+"/"+end.Error(), func(t *testing.T) {
				t.Parallel()
				b := newBank(t, DSN(t, bothProtocols[(i+len(name))%2]))
				b.load(t, "a")
				holder := b.db.MustBegin()
				defer func() { _ = holder.Rollback() }()
				holder.MustExec("SELECT 1 FROM accounts WHERE id = 'b' FOR UPDATE")
				holder.MustExec("INSERT INTO accounts VALUES ('new', 1, '')")
				holder.MustExec("INSERT INTO event_streams VALUES ('new', 1)")

				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				cancelled := errors.Is(end, context.Canceled)
				if !cancelled {
					ctx, cancel = context.WithTimeout(ctx, 150*time.Millisecond)
					defer cancel()
				}
				done := start(func() error { return write(ctx, b) })
				if cancelled {
					b.awaitStatements(t, 50*time.Millisecond, true)
					cancel()
				}
				select {
				case err := <-done:
					require.ErrorIs(t, err, end)
				case <-time.After(stall):
					require.FailNow(t, "it goes on waiting")
				}

				require.NoError(t, holder.Rollback())
				b.awaitStatements(t, 0, false)
				var kept []accountID
				require.NoError(t, b.db.Select(&kept, "SELECT id FROM accounts WHERE lock_version = 1 ORDER BY id FOR UPDATE"))
				require.Equal(t, hot, kept)
				require.Empty(t, b.words(t))
			})
		}
	}
}
