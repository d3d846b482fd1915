package storetest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository"
)

type updateEach struct{ *fixture }

func (f updateEach) SavesEachThatMatchesOnceWithItsEvents(t *testing.T) {
	as := f.savedMany(1010)
	f.overtake(as[0])
	sent := map[string]int{}
	f.configure(repository.Config{Sink: func(_ context.Context, events []repository.Event) error {
		for _, e := range events {
			sent[e.ID]++
		}
		return nil
	}})
	n, err := f.accounts.UpdateEach(f.ctx, func(a *account) error {
		if a.Record("charged"); a.ID() == as[5].ID() && a.Version() == 1 {
			require.NoError(t, f.change(f.ctx, a.ID(), add(0)))
		}
		return add(-1)(a)
	}, repository.Le("balance", 100))
	require.NoError(t, err)
	require.Equal(t, 1009, n)
	require.Len(t, sent, n)
	require.Equal(t, 1, sent[as[5].ID().String()])
	f.requireStored(2, 1100, as[0])
	f.requireStored(3, 99, as[5])
	f.requireStored(2, 99, as[6:]...)
}

// beaten runs UpdateEach on four accounts. Meanwhile a rival changes one, takes one out of
// the conditions, and deletes one.
func (f updateEach) beaten(within func(work func(context.Context))) {
	as := f.savedMany(4)
	within(func(ctx context.Context) {
		first := true
		n, err := f.accounts.UpdateEach(ctx, func(a *account) error {
			if first {
				first = false
				require.NoError(f.t, errors.Join(f.change(f.ctx, as[1].ID(), add(10)), f.change(f.ctx, as[2].ID(), add(1000)), f.accounts.Delete(f.ctx, as[3])))
			}
			return add(1)(a)
		}, repository.Lt("balance", 1000))
		require.NoError(f.t, err)
		require.Equal(f.t, 2, n)
	})
	f.requireStored(2, 101, as[0])
	f.requireStored(3, 111, as[1])
	f.requireStored(2, 1100, as[2])
	f.requireCount(3)
}

func (f updateEach) DecidesAgainForThoseThatStillMatch(*testing.T) {
	f.beaten(func(work func(context.Context)) { work(f.ctx) })
}

func (f updateEach) DecidesAgainInsideAUnitOfWork(*testing.T) {
	f.needRowLocks()
	f.beaten(func(work func(context.Context)) { f.commit(f.ctx, work) })
}

func (f updateEach) DecidesAgainUnderJoin(t *testing.T) {
	f.needSQL()
	f.needRowLocks()
	f.beaten(func(work func(context.Context)) {
		tx, err := f.db.BeginTx(f.ctx, nil)
		require.NoError(t, err)
		defer func() { _ = tx.Rollback() }()
		ctx, done := f.sql.Join(f.ctx, tx)
		work(ctx)
		require.NoError(t, tx.Commit())
		done(true)
	})
}

func (f updateEach) GetsThroughRivalsWhoNeverPause(t *testing.T) {
	as := f.savedMany(3)
	var over atomic.Bool
	var added [3]int64
	const rounds = 10
	require.NoError(t, errors.Join(together(len(as)+1, func(i int) (err error) {
		for ; i < len(as) && err == nil && !over.Load(); added[i]++ {
			_, err = f.accounts.Update(f.ctx, as[i].ID(), add(1))
		}
		for round := 0; i == len(as) && err == nil && round < rounds; round++ {
			_, err = f.accounts.UpdateEach(f.ctx, add(1))
		}
		over.Store(true)
		return err
	})...))
	for i, a := range as {
		f.requireStored(1+rounds+added[i], 100+rounds+added[i], a)
	}
}

func (f updateEach) AFailureSaysHowManyWereSaved(t *testing.T) {
	as := f.savedMany(1010)
	n, err := f.accounts.UpdateEach(f.ctx, func(a *account) error {
		if a.ID() == as[1005].ID() {
			return errFunds
		}
		return add(1)(a)
	})
	require.ErrorIs(t, err, errFunds)
	require.ErrorContains(t, err, "1000 done")
	f.requireStored(2, 101, as[:n]...)
	f.requireStored(1, 100, as[n:]...)

	n, err = f.accounts.UpdateEach(f.ctx, func(a *account) error {
		a.Email = new("taken")
		return nil
	}, repository.Eq("balance", 100))
	require.Error(t, err)
	require.Zero(t, n)
	f.requireStored(1, 100, as[1000:]...)
	requireRefused(t, errorOf(f.accounts.UpdateEach(f.ctx, nil)), "nil")
}

func (f updateEach) RollsBackWithItsUnitOfWork(t *testing.T) {
	as := f.savedMany(3)
	f.rollBack(f.ctx, func(ctx context.Context) {
		n, err := f.accounts.UpdateEach(ctx, add(1))
		require.NoError(t, err)
		require.Equal(t, 3, n)
	})
	f.requireStored(1, 100, as...)
}

func (f updateEach) KeepsToItsTenantOrTakesThemAll(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.other, 3, nil)
	require.NoError(t, l.Delete(l.ctx, l.fill(l.ctx, 3, nil)[2]))
	n, err := l.UpdateEach(l.ctx, refill)
	require.NoError(t, err)
	require.Equal(t, 2, n)

	first := true
	n, err = l.UpdateEach(repository.AllTenants(f.ctx), func(a *listing) error {
		if first {
			first = false
			require.NoError(t, errors.Join(errorOf(l.Update(l.ctx, "2", refill)), errorOf(l.Update(l.other, "1", refill))))
		}
		a.Notes = append(a.Notes, note{"counted"})
		return refill(a)
	}, repository.WithDeleted())
	require.NoError(t, err)
	require.Equal(t, 6, n)
	all, err := l.FindAll(repository.AllTenants(f.ctx), repository.WithDeleted())
	require.NoError(t, err)
	for i, stock := range []int64{2, 3, 1, 2, 1, 1} {
		require.Equal(t, stock, all[i].Stock, "listing %d", i)
		require.Len(t, all[i].Notes, 1)
	}
	require.Equal(t, []int{1, 2}, l.matching(), "the deleted one stays so")
}
