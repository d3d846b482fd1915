package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
)

func TestOnlyACertainConflictIsRetried(t *testing.T) {
	with(t, func(t *testing.T, _ fixture) {
		for name, tc := range map[string]struct {
			err      func(*Attempt) error
			attempts int
		}{
			"a conflict":         {func(*Attempt) error { return domain.ErrConflict }, 10},
			"another error":      {func(*Attempt) error { return errAbort }, 1},
			"an unknown outcome": {func(*Attempt) error { return errors.Join(domain.ErrConflict, domain.ErrOutcomeUnknown) }, 1},
			"a final conflict":   {func(a *Attempt) error { return fmt.Errorf("wrapped: %w", a.Final(domain.ErrConflict)) }, 1},
		} {
			var attempts int
			require.Error(t, retry(t.Context(), func(a *Attempt) error {
				attempts = a.Number
				return tc.err(a)
			}))
			require.Equal(t, tc.attempts, attempts, name)
		}
	})
}

func TestARetryLocksAllThatItLostOnAsItLoadsOneAndKeepsThemOnceWritten(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		require.NoError(t, f.afterLosing(func(ctx context.Context, _ int) error {
			err := errors.Join(f.read(ctx, "other"), f.read(ctx, "b"), f.write(ctx, "b"), f.write(ctx, "a"))
			time.Sleep(time.Hour)
			return err
		}, "b", "a"))
		require.Equal(t, "begin, read [other], idle 1.5s, lock [a b], read [b], write [b], idle 0s, write [a], commit", f.took())
	})
}

func TestALockThatIsNotUsedEndsWithItsLeaseAndIsNotTakenAgain(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		require.NoError(t, f.afterLosing(func(ctx context.Context, attempt int) error {
			require.NoError(t, f.read(ctx, "a"))
			if attempt == 2 {
				time.Sleep(lease - time.Millisecond)
				require.Equal(t, "begin, idle 1.5s, lock [a]", f.took())
				time.Sleep(2 * time.Millisecond)
				require.Equal(t, "rollback", f.took())
			}
			return f.write(ctx, "a")
		}, "a"))
		require.Equal(t, "begin, read [a], write [a], commit", f.took())
	})
}

func TestAfterALeaseOnlyWhatItsEndMayHaveCausedIsRetried(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		for result, want := range map[error]int{
			nil: 3, sql.ErrTxDone: 3, context.Canceled: 3, errAbort: 2, errors.Join(sql.ErrTxDone, domain.ErrOutcomeUnknown): 2,
		} {
			var attempts int
			_ = f.afterLosing(func(ctx context.Context, attempt int) error {
				attempts = attempt
				require.NoError(t, f.read(ctx, "a"))
				time.Sleep(2 * lease)
				return result
			}, "a")
			require.Equal(t, want, attempts, "after %v", result)
		}
	})
}

func TestRetriesTakeAtMostHalfOfThePoolForTheirLocks(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		f.db.limit = 6
		decided := make(chan struct{})
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() {
				assert.NoError(t, f.aloneAfterLosing("a", func(ctx context.Context, _ int) error {
					<-decided
					assert.NotNil(t, From(ctx), "each gets its lock in the end")
					return f.write(ctx, "a")
				}))
			})
		}
		time.Sleep(lease / 2)
		inUse, _ := f.db.Connections()
		close(decided)
		callers.Wait()
		require.Equal(t, 3, inUse)
	})
}

func TestARetryTakesNoLockOnAPoolOfOne(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		f.db.limit = 1
		require.NoError(t, f.aloneAfterLosing("a", func(ctx context.Context, _ int) error { return f.write(ctx, "a") }))
		require.Equal(t, "read [a], write [a]", f.took())
	})
}

func TestARetryLetsGoWhenThePoolRunsDryAndLocksComeBackAfterAPause(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		f.db.limit = 4
		f.db.use(+3)
		slowly := func(ctx context.Context, _ int) error {
			time.Sleep(2 * starvedAfter)
			synctest.Wait()
			return f.write(ctx, "a")
		}
		require.NoError(t, f.aloneAfterLosing("a", slowly))
		require.Equal(t, "begin, idle 1.5s, lock [a], rollback, read [a], write [a]", f.took())

		f.db.use(-3)
		time.Sleep(pause)
		require.NoError(t, f.aloneAfterLosing("a", slowly))
		require.Equal(t, "begin, idle 1.5s, lock [a], write [a], commit", f.took())
	})
}

func TestARetryDoesNotWaitForEverForTheOneThatItIsCalledFrom(t *testing.T) {
	for name, call := range map[string]func(ctx context.Context, inner func(context.Context)){
		"in its work":      func(ctx context.Context, inner func(context.Context)) { inner(ctx) },
		"after its commit": AfterCommit,
	} {
		t.Run(name, func(t *testing.T) {
			with(t, func(t *testing.T, f fixture) {
				f.db.limit = 2
				require.NoError(t, f.aloneAfterLosing("a", func(ctx context.Context, _ int) error {
					call(ctx, func(context.Context) {
						require.NoError(t, f.aloneAfterLosing("b", func(ctx context.Context, _ int) error { return f.write(ctx, "b") }))
					})
					return f.write(ctx, "a")
				}))
			})
		})
	}
}
