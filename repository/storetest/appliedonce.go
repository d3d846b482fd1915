package storetest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// appliedOnce is about changes that a retry could double, or a shared write could lose.
type appliedOnce struct{ *fixture }

// combined has the decisions queue, in any order, behind an Update that changes nothing.
func (f appliedOnce) combined(b baskets, a *basket, decisions ...func(*basket)) *basket {
	holding := make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(holding)
		time.Sleep(2 * pause)
	})
	first := start(func() error {
		defer hold()
		return errorOf(b.Update(f.ctx, a.ID(), func(*basket) error { hold(); return nil }))
	})
	<-holding
	require.NoError(f.t, errors.Join(append(together(len(decisions), func(i int) error {
		return errorOf(b.Update(f.ctx, a.ID(), func(a *basket) error { decisions[i](a); return nil }))
	}), <-first)...))
	return reloaded(f.fixture, b.WriteRepository, []*basket{a})[0]
}

func (f appliedOnce) AChildThatCombinedCallsRemoveAndAddAgainIsANewOne(t *testing.T) {
	b := f.basketsWith(repository.Config{Combine: true})
	toggle := func(a *basket) {
		if len(a.Items) == 2 {
			a.Items = a.Items[:1]
		} else {
			a.Items = append(a.Items, basketItem{SKU: "b", Label: "bread", Quantity: 2, Price: 200})
		}
	}
	got := f.combined(b, b.saved(1)[0], toggle, toggle)
	require.Len(t, got.Items, 2)
	require.EqualValues(t, 200, got.Items[1].Price)
}

func (f appliedOnce) CombinedCallsEachKeepTheColumnThatTheyChanged(t *testing.T) {
	b := f.basketsWith(repository.Config{Combine: true})
	decisions := []func(*basket){
		func(a *basket) { a.Total++ },
		func(a *basket) { a.Label = "paid" },
		func(a *basket) { a.Items[0].Quantity++ },
		func(a *basket) { a.Items[0].Label = "pear" },
	}
	a := b.saved(1)[0]
	got := f.combined(b, a, decisions...)
	for _, decide := range decisions {
		decide(a)
	}
	a.Root = got.Root
	require.Equal(t, a, got)
}

func (f appliedOnce) ACombinedCallDoesNotSeeAnInsertOnlyValueThatWillNotBeStored(t *testing.T) {
	b := f.basketsWith(repository.Config{Combine: true})
	decide := func(a *basket) {
		a.Total += a.Items[0].Price
		a.Items[0].Price = 1
	}
	require.EqualValues(t, 300, f.combined(b, b.saved(1)[0], decide, decide, decide).Total)
}

// eachInsert runs test for each way to insert one account. BeforeSave raises its
// balance by 1 and records an event, and sent returns the committed ones.
func (f appliedOnce) eachInsert(test func(t *testing.T, insert func(context.Context, *account) error, sent func() []any)) {
	var sent []any
	f.mapping.BeforeSave = func(a *account) {
		a.Balance++
		a.Record("stamped")
	}
	f.configure(repository.Config{Sink: func(ctx context.Context, events []repository.Event) error {
		for _, event := range events {
			unitofwork.AfterCommit(ctx, func(context.Context) { sent = append(sent, event.Data) })
		}
		return nil
	}})
	for name, insert := range map[string]func(context.Context, *account) error{
		"Save":        f.accounts.Save,
		"BatchInsert": func(ctx context.Context, a *account) error { return f.accounts.BatchInsert(ctx, []*account{a}) },
		"ForceUpsert": func(ctx context.Context, a *account) error { return f.accounts.ForceUpsert(ctx, []*account{a}) },
	} {
		sent = nil
		f.subtest(name, func(t *testing.T) { test(t, insert, func() []any { return sent }) })
	}
}

// thrice runs work under RunWithRetry, whose first two attempts lose after it.
func (f appliedOnce) thrice(work func(context.Context) error) error {
	return errorOf(f.attempts(f.ctx, func(ctx context.Context, attempt int) error {
		if err := work(ctx); err != nil || attempt > 2 {
			return err
		}
		return domain.ErrConflict
	}))
}

func (f appliedOnce) BeforeSaveCountsOnceForANewAggregateFromOutsideARetry(*testing.T) {
	f.eachInsert(func(t *testing.T, insert func(context.Context, *account) error, sent func() []any) {
		a := newAccount(100)
		a.Record("opened")
		require.NoError(t, f.thrice(func(ctx context.Context) error { return insert(ctx, a) }))
		require.Equal(t, []any{"opened", "stamped"}, sent())
		f.requireStored(1, 101, a)
		require.Equal(t, f.load(f.ctx, a.ID()), a)
	})
}

func (f appliedOnce) BeforeSavesEventIsSentOnceAfterASaveThatFailed(*testing.T) {
	taken := f.duplicate().Email
	f.eachInsert(func(t *testing.T, insert func(context.Context, *account) error, sent func() []any) {
		a := newAccount(100)
		a.Record("opened")
		a.Email = taken
		require.ErrorIs(t, insert(f.ctx, a), domain.ErrDuplicate)
		a.Email = nil
		require.NoError(t, insert(f.ctx, a))
		require.Equal(t, []any{"opened", "stamped"}, sent())

		a.Email = taken
		require.ErrorIs(t, f.accounts.Save(f.ctx, a), domain.ErrDuplicate)
		a.Email = nil
		require.NoError(t, f.accounts.Save(f.ctx, a))
		require.Equal(t, []any{"opened", "stamped", "stamped"}, sent())
	})
}

func (f appliedOnce) BeforeSavesEventIsSentOnceAfterARollback(*testing.T) {
	f.eachInsert(func(t *testing.T, insert func(context.Context, *account) error, sent func() []any) {
		a := newAccount(100)
		a.Record("opened")
		f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, insert(ctx, a)) })
		require.NoError(t, insert(f.ctx, a))
		require.Equal(t, []any{"opened", "stamped"}, sent())
	})
}

func (f appliedOnce) ARetryDoesNotAddTwiceToAnInsertOnlyField(*testing.T) {
	type (
		fee struct {
			Kind  string `db:"kind"`
			Cents int64  `db:"cents,insertonly"`
		}
		invoice struct {
			domain.Root[invoice]
			Cents int64 `db:"cents,insertonly"`
			Fees  []fee
		}
	)
	invoices := newRepo(f.fixture, repository.Mapping[invoice]{Table: f.rootTable("{uuid}", "cents bigint"), Children: []repository.Child{
		{Field: "Fees", Table: f.table("id {uuid}, place integer, kind {name}, cents bigint"), ParentColumn: "id", PositionColumn: "place", KeyColumn: "kind"},
	}}, repository.Config{})
	for name, field := range map[string]func(*invoice) *int64{
		"the root's": func(a *invoice) *int64 { return &a.Cents },
		"a child's":  func(a *invoice) *int64 { return &a.Fees[0].Cents },
	} {
		f.subtest(name, func(t *testing.T) {
			a := &invoice{Root: domain.NewRoot(domain.NewID[invoice]()), Fees: []fee{{Kind: "post"}}}
			err := f.thrice(func(ctx context.Context) error {
				*field(a) += 100
				return invoices.Save(ctx, a)
			})
			stored := reloaded(f.fixture, invoices, []*invoice{a})
			if err != nil {
				require.Empty(t, stored, err)
				return
			}
			require.Len(t, stored, 1)
			require.EqualValues(t, 100, *field(stored[0]))
		})
	}
}
