package storetest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type locks struct{ *fixture }

// locked reports whether some transaction holds the row.
func (f locks) locked(a *account) bool {
	return errors.Is(f.uow.Run(f.ctx, func(ctx context.Context) error {
		return errorOf(f.accounts.FindByIDForUpdateNoWait(ctx, a.ID()))
	}), domain.ErrLocked)
}

func (f locks) OutsideAUnitOfWorkTheyAreErrors(t *testing.T) {
	calls := f.calls(f.ctx, f.saved(100))
	for name := range needsUnit {
		requireRefused(t, calls[name](), "unit of work")
	}
}

func (f locks) AMissingRowIsNotFound(t *testing.T) {
	f.commit(f.ctx, func(ctx context.Context) {
		require.ErrorIs(t, errorOf(f.accounts.FindByIDForUpdate(ctx, domain.NewID[account]())), domain.ErrNotFound)
		require.ErrorIs(t, errorOf(f.accounts.FindByIDForUpdateNoWait(ctx, domain.NewID[account]())), domain.ErrNotFound)
	})
}

func (f locks) LockedLoadsTakeTurnsAndNeverConflict(t *testing.T) {
	a := f.saved(0)
	require.NoError(t, errors.Join(together(6, func(int) error {
		return f.uow.Run(f.ctx, func(ctx context.Context) error {
			a, err := f.accounts.FindByIDForUpdate(ctx, a.ID())
			if err != nil {
				return err
			}
			a.Balance++
			return f.accounts.Save(ctx, a)
		})
	})...))
	f.requireStored(7, 6, a)
}

func (f locks) ALockKeepsWritersOutUntilTheEndButNotReaders(t *testing.T) {
	for name := range needsUnit {
		a := f.saved(100)
		ctx, end := f.begin(f.ctx)
		f.commit(ctx, func(ctx context.Context) { require.NoError(t, f.calls(ctx, a)[name](), name) })
		writer := start(func() error { return f.change(f.ctx, a.ID(), add(1)) })
		requireWaiting(t, writer)
		f.requireStored(1, 100, a)
		require.NoError(t, end(nil))
		require.NoError(t, <-writer, name)
		f.requireStored(2, 101, a)
	}
}

func (f locks) NoWaitFailsAtOnceAndDoomsNothing(t *testing.T) {
	as := f.savedMany(2)
	holder, end := f.begin(f.ctx)
	require.NoError(t, errorOf(f.accounts.FindByIDForUpdate(holder, as[0].ID())))
	require.NoError(t, errorOf(f.accounts.FindByIDForUpdateNoWait(holder, as[0].ID())), "its own lock")
	// A wait would last until this ends, or until SQLite's longer timeout.
	impatient, cancel := context.WithTimeout(f.ctx, 3*time.Second)
	defer cancel()
	f.commit(impatient, func(ctx context.Context) {
		_, err := f.accounts.FindByIDForUpdateNoWait(ctx, as[0].ID())
		require.ErrorIs(t, err, domain.ErrLocked)
		requireRefused(t, err)
		require.ErrorIs(t, end(errAbort), errAbort)
		require.NoError(t, f.accounts.Save(ctx, as[1]))
	})
	f.requireStored(2, 100, as[1])
	require.False(t, f.locked(as[0]))
}

func (f locks) ALockedLoadThatWaitedSeesTheWinnersChildren(t *testing.T) {
	f.needRowLocks()
	s := f.shop(repository.UUIDKey)
	o := s.saved()
	holder, end := f.begin(f.ctx)
	o.Total, o.Lines = 1, append(o.Lines[1:], line{SKU: "d"})
	require.NoError(t, s.Save(holder, o))
	var loaded *order
	waiter := start(func() error {
		return f.uow.Run(f.ctx, func(ctx context.Context) (err error) {
			loaded, err = s.FindByIDForUpdate(ctx, o.ID())
			return err
		})
	})
	requireWaiting(t, waiter)
	require.NoError(t, end(nil))
	require.NoError(t, <-waiter)
	require.Equal(t, o, loaded)
}

func (f locks) VerifyChecksTheVersionAndLeavesIt(t *testing.T) {
	as := f.savedMany(3)
	f.overtake(as[1])
	require.NoError(t, f.accounts.Delete(f.ctx, f.load(f.ctx, as[2].ID())))
	f.commit(f.ctx, func(ctx context.Context) {
		require.NoError(t, f.accounts.Verify(ctx, as[0]))
		require.ErrorAs(t, f.accounts.Verify(ctx, as[1]), new(*domain.OptimisticLockError))
		requireConflict(t, f.accounts.Verify(ctx, as[2]), as[2].ID(), 1, -1)
		require.Error(t, f.accounts.Verify(ctx, newAccount(0)))
	})
	requireVersion(t, 1, as...)
	f.requireStored(1, 100, as[0])
}

func (f locks) OfTwoUnitsInAWriteSkewAtMostOneCommits(t *testing.T) {
	for _, verifyFirst := range []bool{true, false} {
		as, meet := f.savedMany(2), f.unitBarrier(2)
		errs := together(2, func(i int) error {
			read, written := *as[i], *as[1-i]
			written.Balance = 0
			steps := []func(context.Context, *account) error{f.accounts.Verify, f.accounts.Save}
			subjects := []*account{&read, &written}
			if !verifyFirst {
				slices.Reverse(steps)
				slices.Reverse(subjects)
			}
			return f.uow.Run(f.ctx, func(ctx context.Context) error {
				err := steps[0](ctx, subjects[0])
				meet()
				return errors.Join(err, steps[1](ctx, subjects[1]))
			})
		})
		require.ErrorIs(t, errors.Join(errs...), domain.ErrConflict)
		emptied, err := f.accounts.Count(f.ctx, repository.In("id", idsOf(as...)...), repository.Eq("balance", 0))
		require.NoError(t, err)
		require.Equal(t, successes(errs), emptied)
	}
}

func (f locks) ARetryLocksTheRowThatItLostOnSoThatItCannotStarve(t *testing.T) {
	a, calls := f.saved(100), 0
	require.NoError(t, errorOf(f.accounts.UpdateMany(f.ctx, idsOf(a), func(as []*account) error {
		require.Equal(t, calls > 0, f.locked(a), "after %d calls", calls)
		return f.loseOnce(&calls)(as[0])
	})))
	require.NoError(t, errorOf(f.attempts(f.ctx, func(ctx context.Context, attempt int) error {
		if attempt == 1 {
			return f.accounts.Save(ctx, a)
		}
		return f.change(ctx, a.ID(), func(*account) error {
			require.True(t, f.locked(a))
			return nil
		})
	})))
}

// requireLockOrder holds the middle one of three rows. A batch that waits for it
// must hold the first by then, and not the last.
func (f locks) requireLockOrder(ids ...accountID) {
	t, r := f.t, f.accounts
	f.needRowLocks()
	for name, write := range map[string]func(context.Context, []*account) error{
		"BatchUpdate":   r.BatchUpdate,
		"BatchDelete":   r.BatchDelete,
		"ForceUpsert":   r.ForceUpsert,
		"SkipConflicts": func(ctx context.Context, as []*account) error { return errorOf(r.BatchUpdateSkipConflicts(ctx, as)) },
		"UpdateMany": func(ctx context.Context, as []*account) error {
			return errorOf(r.UpdateMany(ctx, idsOf(as...), addToEach))
		},
		"ForceDelete": func(ctx context.Context, as []*account) error { return errorOf(r.ForceDelete(ctx, idsOf(as...))) },
	} {
		first, middle, last := accountNamed(ids[0], 0), accountNamed(ids[1], 0), accountNamed(ids[2], 0)
		as := []*account{last, middle, first}
		for _, a := range as {
			require.NoError(t, r.Save(f.ctx, a))
		}
		probes := []account{*first, *last}
		holder, end := f.begin(f.ctx)
		require.NoError(t, errorOf(r.FindByIDForUpdate(holder, middle.ID())))
		batch := start(func() error { return f.uow.Run(f.ctx, func(ctx context.Context) error { return write(ctx, as) }) })
		require.Eventually(t, func() bool { return f.locked(&probes[0]) }, 5*time.Second, 2*time.Millisecond, "%s locks %s first", name, ids[0])
		require.False(t, f.locked(&probes[1]), "%s locks %s last", name, ids[2])
		require.NoError(t, end(nil))
		require.NoError(t, <-batch, name)
		require.NoError(t, errorOf(r.ForceDelete(f.ctx, ids)))
	}
}

func (f locks) UUIDsAreLockedInOrder(*testing.T) { f.requireLockOrder(idsOf(newAccounts(3)...)...) }

func (f locks) IntegersAreLockedInOrderOfSize(*testing.T) {
	f.useKey(repository.IntegerKey, "bigint")
	f.requireLockOrder("9", "10", "100")
}

func (f locks) TextIsLockedInByteOrderWhateverTheCollation(*testing.T) {
	column := "varchar(10)"
	if f.dialect == dbal.PostgreSQL && f.number("SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'") > 0 {
		column += ` COLLATE "en-x-icu"`
	}
	f.useKey(repository.TextKey, column)
	f.requireLockOrder("Z", "a", "b")
}
