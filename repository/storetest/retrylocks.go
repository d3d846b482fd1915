package storetest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// retryLocks is about when a retry locks the rows that it lost on, and for how long.
type retryLocks struct{ *fixture }

// afterLosing runs work as the second attempt of a RunWithRetry whose first lost
// on the account, to a rival that added 1000. There must be no third.
func (f retryLocks) afterLosing(a *account, work func(context.Context) error) {
	f.t.Helper()
	f.overtake(a)
	n, err := f.attempts(f.ctx, func(ctx context.Context, attempt int) error {
		if attempt == 1 {
			return f.accounts.Save(ctx, a)
		}
		return work(ctx)
	})
	require.NoError(f.t, err)
	require.Equal(f.t, 2, n, "attempts")
}

func (f retryLocks) ARetryRunsNoStatementBeforeTheFunction(*testing.T) {
	f.needSQL()
	f.skipOn(dbal.SQLite, "no statement has to come first")
	f.skipOn(dbal.MariaDB, "no statement has to come first")
	a := f.saved(100)
	f.afterLosing(a, func(ctx context.Context) error {
		// The server refuses this after any query.
		f.execIn(ctx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
		return nil
	})
}

func (f retryLocks) ARetryLocksTheLostRowAsItLoadsItAndNotBefore(*testing.T) {
	f.needRowLocks()
	locked := locks(f).locked
	for _, finder := range []string{"FindByID", "FindByIDs", "FindOne"} {
		f.subtest(finder, func(t *testing.T) {
			a, bystander := f.saved(100), f.saved(100)
			f.afterLosing(a, func(ctx context.Context) error {
				require.False(t, locked(a), "before any load")
				require.NoError(t, errorOf(findersOf(ctx, f.accounts, bystander.ID())[finder]()))
				require.False(t, locked(a), "after a load of another row")
				require.False(t, locked(bystander), "a row that it did not lose on")
				loaded, err := findersOf(ctx, f.accounts, a.ID())[finder]()
				require.NoError(t, err)
				require.True(t, locked(a), "after its load")
				loaded.Balance++
				return f.accounts.Save(ctx, loaded)
			})
			f.requireStored(3, 1101, a)
		})
	}
}

func (f retryLocks) ARetryThatHasWrittenItsRowsMayOutlastTheLease(*testing.T) {
	a := f.saved(100)
	f.afterLosing(a, func(ctx context.Context) error {
		err := f.change(ctx, a.ID(), add(1))
		time.Sleep(1500 * time.Millisecond) // the lease is a second
		return err
	})
	f.requireStored(3, 1101, a)
}

func (f retryLocks) UnderJoinConcurrentUpdatesAllSucceed(*testing.T) {
	f.needSQL()
	f.needRowLocks()
	const callers = 16
	b := f.basketsWith(repository.Config{})
	for name, update := range map[string]func(context.Context, []domain.ID[basket], func(*basket) error) error{
		"Update": func(ctx context.Context, ids []domain.ID[basket], decide func(*basket) error) error {
			return errorOf(b.Update(ctx, ids[0], decide))
		},
		"UpdateMany": func(ctx context.Context, ids []domain.ID[basket], decide func(*basket) error) error {
			return errorOf(b.UpdateMany(ctx, ids, func(bs []*basket) error { return errors.Join(decide(bs[0]), decide(bs[1])) }))
		},
	} {
		f.subtest(name, func(t *testing.T) {
			stored := b.saved(2)
			require.NoError(t, errors.Join(together(callers, func(i int) error {
				tx, err := f.db.BeginTx(f.ctx, nil)
				if err != nil {
					return err
				}
				ctx, done := f.sql.Join(f.ctx, tx)
				err = update(ctx, rootIDs(stored), func(a *basket) error {
					time.Sleep(pause / 10) // so that the callers overlap
					a.Total, a.Notes = a.Total+1, append(a.Notes, note{fmt.Sprint(i)})
					return nil
				})
				if err == nil {
					err = tx.Commit()
				} else {
					_ = tx.Rollback()
				}
				done(err == nil)
				return err
			})...))
			got := reloaded(f.fixture, b.WriteRepository, stored)[0]
			require.EqualValues(t, callers, got.Total)
			require.Len(t, got.Notes, 1+callers)
		})
	}
}

func (f retryLocks) RetriesLeaveConnectionsForADecisionThatReadsThroughThePool(t *testing.T) {
	f.needSQL()
	f.needRowLocks()
	const callers, rounds = 32, 10
	f.configure(repository.Config{Retry: unitofwork.RetryPolicy{MaxAttempts: 1000}})
	hot, other := f.savedMany(2), f.saved(1)
	ctx, cancel := context.WithTimeout(f.ctx, 30*time.Second)
	defer cancel()
	for _, err := range together(callers, func(int) (err error) {
		for n := 0; n < rounds && err == nil; n++ {
			_, err = f.accounts.UpdateMany(ctx, idsOf(hot...), func(as []*account) error {
				return errors.Join(errorOf(f.accounts.FindByID(ctx, other.ID())), addToEach(as))
			})
		}
		return err
	}) {
		require.NoError(t, err)
	}
	f.requireStored(1+callers*rounds, 100+callers*rounds, hot...)
}

func (f retryLocks) AConflictThatDecideReturnsIsNotRetried(*testing.T) {
	a := f.saved(100)
	for name, update := range map[string]func(context.Context, func(*account) error) error{
		"Update": func(ctx context.Context, decide func(*account) error) error {
			return errorOf(f.accounts.Update(ctx, a.ID(), decide))
		},
		"UpdateMany": func(ctx context.Context, decide func(*account) error) error {
			return errorOf(f.accounts.UpdateMany(ctx, idsOf(a), func(as []*account) error { return decide(as[0]) }))
		},
		"UpdateAt": func(ctx context.Context, decide func(*account) error) error {
			return errorOf(f.accounts.UpdateAt(ctx, a.ID(), 1, decide))
		},
		"DeleteAt": func(ctx context.Context, decide func(*account) error) error {
			return f.accounts.DeleteAt(ctx, a.ID(), 1, decide)
		},
	} {
		f.subtest(name, func(t *testing.T) {
			for _, refusal := range []error{domain.ErrConflict, &domain.OptimisticLockError{ID: "elsewhere", Expected: 1, Actual: 2}} {
				n, err := f.attempts(f.ctx, func(ctx context.Context, _ int) error {
					return fmt.Errorf("wrapped: %w", update(ctx, func(*account) error { return refusal }))
				})
				require.ErrorIs(t, err, refusal)
				require.Equal(t, 1, n, "attempts")
			}
		})
	}
	f.requireStored(1, 100, a)
}
