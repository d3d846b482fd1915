package mariadb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/relay"
	"github.com/lockstep/lockstep/unitofwork"
)

func TestAfterADeadlockNothingIsCommitted(t *testing.T) {
	t.Parallel()
	b := newBank(t, DSN(t))
	const touch = "UPDATE accounts SET notes = 'ours' WHERE id = ?"
	type way = func(ctx context.Context, id accountID) error
	save := func(ctx context.Context, id accountID) error { return b.note(ctx, id, "ours") }
	querier := func(ctx context.Context, id accountID) error {
		return errorOf(b.store.Querier(ctx).ExecContext(ctx, touch, id))
	}
	nested := func(w way) way {
		return func(ctx context.Context, id accountID) error {
			return b.uow.Run(ctx, func(ctx context.Context) error { return w(ctx, id) })
		}
	}
	ways := map[string]way{
		"repository": save, "Querier": querier, "nested repository": nested(save), "nested Querier": nested(querier),
		"rows": func(ctx context.Context, id accountID) error {
			return b.store.Querier(ctx).SelectContext(ctx, new([]string), "SELECT id FROM accounts WHERE id <= ? FOR UPDATE", id)
		},
		"Tx": func(ctx context.Context, id accountID) error {
			tx, err := b.store.Tx(ctx)
			if err != nil {
				return err
			}
			return errorOf(tx.ExecContext(ctx, touch, id))
		},
	}
	join := func(ctx context.Context, work func(context.Context) error) error {
		tx := b.db.MustBeginTx(ctx, nil)
		ctx, done := b.store.Join(ctx, tx.Tx)
		_ = work(ctx)
		require.ErrorIs(t, errorOf(tx.Exec(touch, "c")), sql.ErrTxDone)
		err := tx.Commit()
		done(err == nil)
		return err
	}
	for unit, run := range map[string]func(context.Context, func(context.Context) error) error{"Run": b.uow.Run, "Join": join} {
		for first, deadlock := range ways {
			for second, goOn := range ways {
				name := fmt.Sprintf("%s: %s, then %s", unit, first, second)
				// InnoDB gives up the transaction that has written less.
				rival, a := b.db.MustBegin(), b.load(t, "a")
				rival.MustExec("INSERT INTO orders SELECT NULL, 1, '' FROM seq_1_to_20")
				rival.MustExec(touch, "b")
				err := run(t.Context(), func(ctx context.Context) error {
					unitofwork.AfterCommit(ctx, func(context.Context) { t.Error(name, "ran AfterCommit") })
					require.NoError(t, b.accounts.Save(ctx, a))
					waiting := start(func() error { return errorOf(rival.Exec(touch, "a")) })
					require.ErrorIs(t, deadlock(ctx, "b"), &mysql.MySQLError{Number: 1213}, name)
					require.NoError(t, <-waiting)
					require.NoError(t, rival.Rollback())
					require.Error(t, goOn(ctx, "c"), name)
					return nil
				})
				require.Error(t, err, name)
				if unit == "Run" {
					require.ErrorIs(t, err, domain.ErrConflict, name)
				}
				require.Empty(t, b.words(t), name)
				require.Equal(t, b.load(t, "a"), a, name)
			}
		}
	}
}

func TestALostMessageGivesTheTruthOrAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"interpolateParams=false", "interpolateParams=true"} {
		dsn := DSN(t, setting)
		direct := newBank(t, dsn)
		cfg, err := mysql.ParseDSN(dsn)
		require.NoError(t, err)
		r, err := relay.Start(cfg.Addr)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, r.Close()) })
		cfg.Addr = r.Addr()
		b := openBank(t, cfg.FormatDSN())

		var results []result
		run := func(c command) error {
			word := fmt.Sprint("w", len(results))
			results = append(results, result{c, word, c.run(t.Context(), b, word)})
			return results[len(results)-1].err
		}
		for _, c := range commands {
			for _, fault := range []relay.Fault{{}, {Reset: true}, {DropRequest: true}} {
				for trip, struck := 1, true; struck; trip++ {
					require.NoError(t, run(c), "%s after a fault", c.name)
					strike := r.Inject(trip, fault)
					err := run(c)
					require.NotErrorIs(t, err, domain.ErrConflict, "%s, trip %d", c.name, trip)
					select {
					case <-strike:
					default:
						require.NoError(t, err)
						require.Greater(t, trip, 1)
						r.Disarm()
						struck = false
					}
				}
			}
		}
		direct.requireTruthful(t, results)
	}
}

// The driver gives up the connection, and the server goes on waiting.
func TestAWriteCancelledInALockWaitIsUnknownUnlessInAUnit(t *testing.T) {
	t.Parallel()
	for _, inUnit := range []bool{false, true} {
		b := newBank(t, DSN(t))
		a, holder := b.load(t, "a"), b.db.MustBegin()
		holder.MustExec("SELECT 1 FROM accounts WHERE id = 'a' FOR UPDATE")
		writers := func(n int) func() bool {
			return func() bool {
				var found int
				return b.db.Get(&found, `SELECT count(*) FROM information_schema.processlist
					WHERE db = DATABASE() AND state = 'Updating'`) == nil && found == n
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		a.Notes = "late"
		save := func(ctx context.Context) error { return b.accounts.Save(ctx, a) }
		done := start(func() error {
			if inUnit {
				return b.uow.Run(ctx, save)
			}
			return save(ctx)
		})
		require.Eventually(t, writers(1), 10*time.Second, time.Millisecond)
		cancel()
		err := <-done
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, !inUnit, errors.Is(err, domain.ErrOutcomeUnknown), err)
		require.EqualValues(t, 1, a.Version())

		require.NoError(t, holder.Rollback())
		require.Eventually(t, writers(0), 10*time.Second, time.Millisecond)
		b.requireTruthful(t, []result{{command{places: 1}, "late", err}})
		t.Log(b.words(t))
	}
}

func TestAStatementThatCommitsTheUnitIsNotRetried(t *testing.T) {
	b := newBank(t, DSN(t))
	err := b.uow.RunWithRetry(t.Context(), func(ctx context.Context) error {
		_, err := b.accounts.Update(ctx, "a", func(a *account) error {
			a.Notes += "x"
			return nil
		})
		require.NoError(t, err)
		return errorOf(b.store.Querier(ctx).ExecContext(ctx, "TRUNCATE TABLE events"))
	})
	require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, domain.ErrConflict)
	require.Equal(t, "x", b.load(t, "a").Notes)
}
