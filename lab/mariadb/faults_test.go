package mariadb

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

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

// relayed opens a bank behind a relay.
func relayed(t *testing.T, dsn string) (*relay.Relay, *bank) {
	cfg, err := mysql.ParseDSN(dsn)
	require.NoError(t, err)
	r, err := relay.Start(cfg.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	cfg.Addr = r.Addr()
	return r, openBank(t, cfg.FormatDSN())
}

// bothProtocols are the settings under which statements are prepared, and are not.
var bothProtocols = []string{"interpolateParams=false", "interpolateParams=true"}

func TestALostMessageGivesTheTruthOrAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	requireTruthfulAtEachTrip(t, relay.Fault{}, relay.Fault{Reset: true}, relay.Fault{DropRequest: true})
}

// A proxy that has lost its server says so in an error packet, as if the server had
// refused. The statement may have run, also if it is a COMMIT or commits by itself.
func TestAProxysErrorForAStatementThatRanIsNoRefusal(t *testing.T) {
	t.Parallel()
	const payload = "\xff\xdd\x07#HY000Lost connection to MySQL server during query" // error 2013
	header := []byte{byte(len(payload)), 0, 0, 1}
	requireTruthfulAtEachTrip(t, relay.Fault{Answer: string(header) + payload})
}

// requireTruthfulAtEachTrip runs each command with each fault at each of its round trips.
func requireTruthfulAtEachTrip(t *testing.T, faults ...relay.Fault) {
	for _, setting := range bothProtocols {
		dsn := DSN(t, setting)
		direct := newBank(t, dsn)
		r, b := relayed(t, dsn)

		var results []result
		run := func(c command) error {
			word := fmt.Sprint("w", len(results))
			results = append(results, result{c, word, c.run(t.Context(), b, word)})
			return results[len(results)-1].err
		}
		for _, c := range commands {
			for _, fault := range faults {
				for trip, struck := 1, true; struck; trip++ {
					require.NoError(t, run(c), "%s after a fault", c.name)
					strike := r.Inject(trip, fault)
					err := run(c)
					require.NotErrorIs(t, err, domain.ErrConflict, "%s, trip %d", c.name, trip)
					select {
					case <-strike:
						if fault.Answer != "" {
							r.Cut(false) // the next command must not race the close that follows it
						}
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
