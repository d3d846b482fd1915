package storetest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type updateOrCreate struct{ *fixture }

// blank is a create function that leaves all to the repository.
func blank[T any](domain.ID[T]) (*T, error) { return new(T), nil }

func (f updateOrCreate) ItCreatesOnceAndThenUpdates(t *testing.T) {
	id := domain.NewID[account]()
	for version := range int64(2) {
		a, err := f.accounts.UpdateOrCreate(f.ctx, id, func(id accountID) (*account, error) { return accountNamed(id, 100), nil }, add(1))
		require.NoError(t, err)
		require.Equal(t, a, f.load(f.ctx, id))
		f.requireStored(1+version, 101+version, a)
	}
}

func (f updateOrCreate) ARefusalCreatesNothing(t *testing.T) {
	id := domain.NewID[account]()
	try := func(a *account, err error) error {
		return errorOf(f.accounts.UpdateOrCreate(f.ctx, id, func(accountID) (*account, error) { return a, err }, add(1)))
	}
	require.Equal(t, errAbort, try(nil, errAbort))
	require.ErrorIs(t, try(newAccount(1), nil), domain.ErrInvalidID)
	requireRefused(t, try(nil, nil), "nil")
	requireRefused(t, try(&account{Root: domain.RestoreRoot(id, 1)}, nil))
	require.Equal(t, errFunds, errorOf(f.accounts.UpdateOrCreate(f.ctx, id, blank, add(-1))))
	require.ErrorIs(t, errorOf(f.accounts.UpdateOrCreate(f.ctx, "no uuid", blank, add(1))), domain.ErrInvalidID)
	requireRefused(t, errorOf(f.accounts.UpdateOrCreate(f.ctx, id, nil, add(1))), "nil")
	f.requireCount(0)

	require.NoError(t, f.accounts.Save(f.ctx, &account{Root: domain.NewRoot(domain.NewID[account]()), Email: new("taken")}))
	require.ErrorIs(t, try(&account{Email: new("taken")}, nil), domain.ErrDuplicate)
}

// race has callers in several processes all find that an account is missing.
func (f updateOrCreate) race(meet func(n int) func(), around func(call func(context.Context) error) error) {
	const callers = 5
	for range 4 {
		id, met := domain.NewID[account](), meet(callers)
		var repos [callers]*accountRepo
		for i := range repos {
			repos[i] = newRepo(f.fixture, f.mapping, repository.Config{})
		}
		var creators atomic.Int64
		require.NoError(f.t, errors.Join(together(callers, func(i int) error {
			var a *account
			err := around(func(ctx context.Context) (err error) {
				a, err = repos[i].UpdateOrCreate(ctx, id, func(id accountID) (*account, error) {
					met()
					return &account{Email: new(id.String()), Balance: 100}, nil
				}, add(1))
				return err
			})
			if err == nil && a.Version() == 1 {
				creators.Add(1)
			}
			return err
		})...))
		require.EqualValues(f.t, 1, creators.Load())
		f.requireStored(callers, 100+callers, accountNamed(id, 0))
	}
}

func (f updateOrCreate) OfRacingCallersOneCreatesAndAllDecide(*testing.T) {
	f.race(f.barrier, func(call func(context.Context) error) error { return call(f.ctx) })
}

func (f updateOrCreate) OfRacingUnitsOfWorkOneCreatesAndAllDecide(*testing.T) {
	f.race(f.unitBarrier, func(call func(context.Context) error) error { return f.uow.RunWithRetry(f.ctx, call) })
}

func (f updateOrCreate) OfRacingJoinedTransactionsOneCreatesAndAllDecide(*testing.T) {
	f.needSQL()
	f.needRowLocks()
	f.race(f.barrier, func(call func(context.Context) error) error {
		tx, err := f.db.BeginTx(f.ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		ctx, done := f.sql.Join(f.ctx, tx)
		if err = call(ctx); err == nil {
			err = tx.Commit()
		}
		done(err == nil)
		return err
	})
}
