package storetest

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// leftovers is about objects that outlive the transaction or the attempt that changed them.
type leftovers struct{ *fixture }

func (f leftovers) WhatWasLoadedFromARolledBackWriteCannotBeSaved(t *testing.T) {
	a := f.saved(1000)
	var seen *account
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, f.change(ctx, a.ID(), add(-800)))
		seen = f.load(ctx, a.ID())
	})
	requireConflict(t, f.accounts.Save(f.ctx, seen), a.ID(), 2, domain.UnknownVersion)
	f.requireStored(1, 1000, a)
}

func (f leftovers) ACopyOfARolledBackSaveOverwritesNothing(t *testing.T) {
	a := f.saved(1000)
	var duplicate account
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, f.accounts.Save(ctx, a))
		duplicate = *a
	})
	f.overtake(a) // commits the version that the copy has
	require.ErrorIs(t, f.accounts.Save(f.ctx, &duplicate), domain.ErrConflict)
	f.requireStored(2, 2000, a)
}

func (f leftovers) ARetryInsertsAnOutsideAggregateOnlyIfItIsUnchanged(t *testing.T) {
	f.configure(repository.Config{Sink: func(context.Context, []repository.Event) error { return nil }})
	retried := func(a *account, change func()) error {
		lost := domain.ErrConflict
		return f.uow.RunWithRetry(f.ctx, func(ctx context.Context) (err error) {
			change()
			if err = f.accounts.Save(ctx, a); err == nil {
				err, lost = lost, nil
			}
			return err
		})
	}
	a := newAccount(0)
	require.ErrorContains(t, retried(a, func() { a.Balance += 100 }), "before this retry")
	require.ErrorContains(t, retried(a, func() { a.Record("deposited") }), "before this retry")
	f.requireCount(0)
	require.NoError(t, retried(a, func() { a.Balance = 100 }))
	f.requireStored(1, 100, a)
}

func (f leftovers) ASinksAfterCommitFindsTheAggregateSaved(t *testing.T) {
	a := newAccount(0)
	f.configure(repository.Config{Sink: func(ctx context.Context, _ []repository.Event) error {
		unitofwork.AfterCommit(ctx, func(context.Context) { panic(a.Version()) })
		return nil
	}})
	a.Record("opened")
	require.PanicsWithValue(t, int64(1), func() { _ = f.accounts.Save(f.ctx, a) })
	require.Empty(t, a.Events())
}

func (f leftovers) AClientsStaleVersionEndsTheRetryFromOutsideItsTransaction(t *testing.T) {
	a, runs := f.saved(0), 0
	err := f.uow.RunWithRetry(f.ctx, func(ctx context.Context) error {
		runs++
		return fmt.Errorf("edit: %w", errorOf(f.accounts.UpdateAt(unitofwork.Detach(ctx), a.ID(), 7, add(1))))
	})
	requireConflict(t, err, a.ID(), 7, 1)
	require.Equal(t, 1, runs)
}
