package storetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// upkeep is what runs beside the guarded writes: Explain, Force and Check.
type upkeep struct{ *fixture }

func (f upkeep) explain(a *account) repository.Explanation[account] {
	f.t.Helper()
	explained, err := f.accounts.Explain(f.ctx, a)
	require.NoError(f.t, err)
	return *explained
}

func (f upkeep) ExplainGivesTheStoredVersionAndTheColumnsThatDiffer(t *testing.T) {
	a := f.saved(100)
	f.overtake(a)
	a.Email = new("mine@example.com")
	stored := f.load(f.ctx, a.ID())
	require.Equal(t, repository.Explanation[account]{Version: 2, Stored: stored, Columns: []string{"email", "balance"}}, f.explain(a))
	requireVersion(t, 1, a)

	require.NoError(t, f.accounts.Delete(f.ctx, stored))
	explained := f.explain(a)
	require.True(t, explained.Gone)
	require.False(t, explained.Suppressed)
	require.Nil(t, explained.Stored)
}

func (f upkeep) ExplainSeesNoDifferenceInValuesThatTheDatabaseRespells(t *testing.T) {
	repo := values(f).repo()
	for name, value := range samples {
		s := value()
		s.Root = domain.NewRoot(domain.NewID[sample]())
		require.NoError(t, repo.Save(f.ctx, &s))
		require.NoError(t, errorOf(repo.Update(f.ctx, s.ID(), func(*sample) error { return nil })))
		explained, err := repo.Explain(f.ctx, &s)
		require.NoError(t, err)
		require.Empty(t, explained.Columns, name)
	}
}

func (f upkeep) ExplainTellsASuppressedWriteFromAConflict(t *testing.T) {
	f.suppressUpdates()
	a := newAccount(100)
	a.Owner = "frozen"
	require.NoError(t, f.accounts.Save(f.ctx, a))
	a.Balance++
	requireConflict(t, f.accounts.Save(f.ctx, a), a.ID(), 1, -1)
	require.Equal(t, repository.Explanation[account]{
		Suppressed: true, Version: 1, Stored: f.load(f.ctx, a.ID()), Columns: []string{"balance"},
	}, f.explain(a))
	require.False(t, f.explain(accountNamed(a.ID(), 0)).Suppressed, "a taken id")
}

func (f upkeep) ForceUpsertOverwritesAndStillRaisesTheVersion(t *testing.T) {
	for _, n := range sizes {
		stale, held, fresh := f.savedMany(n), f.saved(100), newAccount(100)
		f.overtake(stale[0])
		twin := accountNamed(held.ID(), 100)
		as := slices.Concat([]*account{fresh, twin}, stale)
		require.NoError(t, addToEach(as))

		f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, f.accounts.ForceUpsert(ctx, as)) })
		requireVersion(t, 0, fresh, twin)
		requireVersion(t, 1, stale...)

		require.NoError(t, f.accounts.ForceUpsert(f.ctx, as))
		f.requireStored(1, 101, fresh)
		f.requireStored(3, 101, stale[0])
		f.requireStored(2, 101, as[3:]...)
		stored, err := f.accounts.FindByIDs(f.ctx, idsOf(as...))
		require.NoError(t, err)
		require.Equal(t, stored, as)
		requireConflict(t, f.accounts.Save(f.ctx, held), held.ID(), 1, -1)
	}
}

func (f upkeep) WhatWasLoadedAfterARolledBackUpsertCannotBeSaved(t *testing.T) {
	a := f.saved(100)
	var seen *account
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, f.accounts.ForceUpsert(ctx, []*account{accountNamed(a.ID(), 5)}))
		seen = f.load(ctx, a.ID())
	})
	f.overtake(a)
	requireConflict(t, f.accounts.Save(f.ctx, seen), a.ID(), 2, domain.UnknownVersion)
}

func (f upkeep) ConcurrentUpsertsAllCount(t *testing.T) {
	as := newAccounts(3)
	require.NoError(t, errors.Join(together(6, func(i int) error {
		return f.accounts.ForceUpsert(f.ctx, []*account{
			accountNamed(as[i%3].ID(), 1), accountNamed(as[(i+1)%3].ID(), 1), accountNamed(as[(i+2)%3].ID(), 1),
		})
	})...))
	f.requireStored(6, 1, as...)
}

func (f upkeep) ForceDeleteCountsTheRowsThatWereThere(t *testing.T) {
	as := f.savedMany(3)
	f.overtake(as[0])
	for _, c := range []struct {
		ids  []accountID
		want int
	}{{nil, 0}, {idsOf(as[1], newAccount(0), as[0], as[1]), 2}, {idsOf(as[0]), 0}} {
		deleted, err := f.accounts.ForceDelete(f.ctx, c.ids)
		require.NoError(t, err)
		require.Equal(t, c.want, deleted)
	}
	f.requireCount(1)
	requireConflict(t, f.accounts.Save(f.ctx, as[1]), as[1].ID(), 1, -1)
}

// requireMismatches checks that Check finds one problem for each word.
func (f upkeep) requireMismatches(words ...string) {
	t := f.t
	t.Helper()
	f.configure(repository.Config{})
	var schema *repository.SchemaError
	require.ErrorAs(t, f.accounts.Check(f.ctx), &schema)
	require.Len(t, schema.Mismatches, len(words), schema)
	for _, word := range words {
		i := slices.IndexFunc(schema.Mismatches, func(m repository.Mismatch) bool { return strings.Contains(m.Problem, word) })
		require.NotEqual(t, -1, i, "no problem with %s in %v", word, schema)
		require.Equal(t, f.mapping.Table, schema.Mismatches[i].Table)
		require.NotEmpty(t, schema.Mismatches[i].Remedy)
		require.ErrorContains(t, schema, schema.Mismatches[i].Remedy)
	}
}

func (f upkeep) CheckPassesATableThatFits(t *testing.T) {
	require.NoError(t, f.accounts.Check(f.ctx))
	f.useKey(repository.SerialKey, "{serial}")
	require.NoError(t, f.accounts.Check(f.ctx))
}

func (f upkeep) CheckListsEveryMismatchWithItsRemedy(*testing.T) {
	f.needSQL()
	f.mapping = repository.Mapping[account]{IDColumn: "account_id", Table: f.table(
		"account_id {uuid} NOT NULL, lock_version bigint, email {name} UNIQUE, balance bigint NOT NULL")}
	f.requireMismatches("owner", "lock_version", "account_id", "email")

	f.mapping.Unique = [][]string{{"email"}}
	f.mapping.Table = f.table("account_id {uuid} NOT NULL, lock_version bigint NOT NULL, " + accountColumns +
		", PRIMARY KEY (account_id, lock_version)")
	f.configure(repository.Config{})
	require.ErrorContains(f.t, f.accounts.Check(f.ctx), "account_id", "an id that is only part of a key")

	f.mapping.Table += "_missing"
	f.configure(repository.Config{})
	require.ErrorContains(f.t, f.accounts.Check(f.ctx), f.mapping.Table)
}

func (f upkeep) CheckCoversChildTables(t *testing.T) {
	f.needSQL()
	s := f.shop(repository.UUIDKey)
	f.exec("ALTER TABLE " + s.notes + " DROP COLUMN body")
	requireRefused(t, s.Check(f.ctx), s.notes, "body")
}
