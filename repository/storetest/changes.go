package storetest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// changes is about what Changes lists.
type changes struct{ *fixture }

func changeOf(path string, from, to any) repository.Change {
	return repository.Change{Path: path, Old: from, New: to}
}

func (b baskets) requireChanges(a *basket, want ...repository.Change) {
	b.f.t.Helper()
	got, err := b.Changes(a)
	require.NoError(b.f.t, err)
	require.ElementsMatch(b.f.t, want, got)
}

func (f changes) NoValueIsAChangeOnceItIsSavedOrLoaded(t *testing.T) {
	repo := values(f).repo()
	for name, value := range samples {
		a := new(value())
		a.Root = domain.NewRoot(domain.NewID[sample]())
		require.NoError(t, repo.Save(f.ctx, a), name)
		for _, a := range append(reloaded(f.fixture, repo, []*sample{a}), a) {
			got, err := repo.Changes(a)
			require.NoError(t, err, name)
			require.Empty(t, got, name)
		}
	}
}

func (f changes) EachHasItsPathAndBothValuesUntilItIsSaved(*testing.T) {
	b := f.baskets()
	apple, bread, cheese := newBasket("").Items[0], newBasket("").Items[1], basketItem{SKU: "c", Quantity: 3}
	for name, tc := range map[string]struct {
		edit func(*basket)
		want []repository.Change
	}{
		"columns":     {func(a *basket) { a.Total, a.Remark = 5, nil }, []repository.Change{changeOf("total", int64(0), int64(5)), changeOf("remark", new("gift"), (*string)(nil))}},
		"not written": {func(a *basket) { a.Origin, a.Seen, a.Items[0].Price = "shop", 7, 7 }, nil},
		"by key":      {func(a *basket) { a.Items[1].Quantity = 9 }, []repository.Change{changeOf("items[b].quantity", int64(2), int64(9))}},
		"by index":    {func(a *basket) { a.Notes[0].Text = "knock" }, []repository.Change{changeOf("notes[0].body", "ring", "knock")}},
		"replaced":    {func(a *basket) { a.Items = []basketItem{bread, cheese} }, []repository.Change{changeOf("items[a]", apple, nil), changeOf("items[c]", nil, cheese)}},
		"moved":       {func(a *basket) { a.Items = []basketItem{bread, apple} }, []repository.Change{changeOf("items[a].place", 0, 1), changeOf("items[b].place", 1, 0)}},
	} {
		f.subtest(name, func(t *testing.T) {
			a := reloaded(f.fixture, b.WriteRepository, b.saved(1))[0]
			tc.edit(a)
			b.requireChanges(a, tc.want...)
			require.NoError(t, b.Save(f.ctx, a))
			b.requireChanges(a)
		})
	}
}

func (f changes) TheyOutlastARollbackAndAConflict(t *testing.T) {
	b := f.baskets()
	a := b.saved(1)[0]
	a.Total = 5
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, b.Save(ctx, a))
		b.requireChanges(a)
	})
	require.NoError(t, errorOf(b.Update(f.ctx, a.ID(), func(a *basket) error { a.Total = 9; return nil })))
	require.ErrorIs(t, b.Save(f.ctx, a), domain.ErrConflict)
	b.requireChanges(a, changeOf("total", int64(0), int64(5)))
}

func (f changes) WithoutARowToRememberEverythingIsOne(t *testing.T) {
	for _, root := range []domain.Root[account]{domain.NewRoot(domain.NewID[account]()), domain.RestoreRoot(domain.NewID[account](), 3)} {
		got, err := f.accounts.Changes(&account{Root: root, Owner: "ann"})
		require.NoError(t, err)
		require.Equal(t, []repository.Change{changeOf("owner", nil, "ann"), changeOf("email", nil, (*string)(nil)), changeOf("balance", nil, int64(0))}, got)
	}
}

func (f changes) TheyShareNoMemoryWithTheAggregate(t *testing.T) {
	b := f.baskets()
	a := b.saved(1)[0]
	*a.Remark = "urgent"
	got, err := b.Changes(a)
	require.NoError(t, err)
	*got[0].Old.(*string), *got[0].New.(*string) = "", ""
	b.requireChanges(a, changeOf("remark", new("gift"), new("urgent")))
}

func (f changes) WhatASaveWouldRefuseIsAnError(t *testing.T) {
	requireRefused(t, errorOf(f.accounts.Changes(nil)), "nil")
	a := f.saved(100)
	a.Owner = "\x00"
	require.ErrorIs(t, errorOf(f.accounts.Changes(a)), domain.ErrInvalidValue)
}
