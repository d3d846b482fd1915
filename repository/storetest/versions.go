package storetest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type versions struct{ *fixture }

func (f versions) EachSaveRaisesTheVersionByOne(t *testing.T) {
	a := newAccount(100)
	requireVersion(t, 0, a)
	for version := int64(1); version <= 3; version++ {
		require.NoError(t, f.accounts.Save(f.ctx, a))
		requireVersion(t, version, a)
		require.Equal(t, a, f.load(f.ctx, a.ID()))
		if f.db != nil {
			require.Equal(t, version, f.number("SELECT lock_version FROM "+f.mapping.Table))
		}
	}
}

func (f versions) ZeroValuesAreWritten(t *testing.T) {
	a := newAccount(100)
	a.Email = new("a@example.com")
	require.NoError(t, f.accounts.Save(f.ctx, a))
	*a = account{Root: a.Root}
	require.NoError(t, f.accounts.Save(f.ctx, a))
	require.Equal(t, &account{Root: domain.RestoreRoot(a.ID(), 2)}, f.load(f.ctx, a.ID()))
}

func (f versions) AWriteTouchesOnlyItsOwnRow(t *testing.T) {
	as := f.savedMany(3)
	as[0].Balance = 7
	require.NoError(t, f.accounts.Save(f.ctx, as[0]))
	require.NoError(t, f.accounts.Delete(f.ctx, as[1]))
	f.requireStored(2, 7, as[0])
	require.ErrorIs(t, errorOf(f.accounts.FindByID(f.ctx, as[1].ID())), domain.ErrNotFound)
	f.requireStored(1, 100, as[2])
}

func (f versions) AStaleSaveOrDeleteConflicts(t *testing.T) {
	a := f.saved(100)
	f.overtake(a)
	err := f.accounts.Save(f.ctx, a)
	requireConflict(t, err, a.ID(), 1, -1)
	require.EqualError(t, err, "optimistic lock conflict on storetest.account#"+a.ID().String()+
		": expected version 1 but found -1: another process modified this aggregate concurrently")
	requireConflict(t, f.accounts.Delete(f.ctx, a), a.ID(), 1, -1)
	requireVersion(t, 1, a)
	f.requireStored(2, 1100, a)
}

func (f versions) AVersionAheadOfTheRowConflicts(t *testing.T) {
	a := f.saved(100)
	ahead := &account{Root: domain.RestoreRoot(a.ID(), 2)}
	requireConflict(t, f.accounts.Save(f.ctx, ahead), a.ID(), 2, -1)
	requireConflict(t, f.accounts.Delete(f.ctx, ahead), a.ID(), 2, -1)
	require.NoError(t, f.accounts.Save(f.ctx, &account{Root: domain.RestoreRoot(a.ID(), 1), Balance: 5}))
	f.requireStored(2, 5, a)
}

func (f versions) ADeletedAggregateIsNeverInsertedAgain(t *testing.T) {
	a := f.saved(100)
	loaded := f.load(f.ctx, a.ID())
	require.NoError(t, f.accounts.Delete(f.ctx, a))
	requireConflict(t, f.accounts.Save(f.ctx, loaded), a.ID(), 1, -1)
	requireConflict(t, f.accounts.Delete(f.ctx, loaded), a.ID(), 1, -1)
	require.ErrorIs(t, f.accounts.Save(f.ctx, a), domain.ErrConflict)
	require.Error(t, f.accounts.BatchInsert(f.ctx, []*account{a}))
	f.requireCount(0)
}

func (f versions) InsertingATakenIDConflicts(t *testing.T) {
	a := f.saved(100)
	twin := accountNamed(a.ID(), 5)
	requireConflict(t, f.accounts.Save(f.ctx, twin), a.ID(), 0, -1)
	require.True(t, twin.IsNew())
	require.Error(t, f.accounts.Delete(f.ctx, twin))
	f.requireStored(1, 100, a)
}

func (f versions) ATakenUniqueKeyIsADuplicate(t *testing.T) {
	holder, stored, fresh := f.saved(1), f.saved(2), newAccount(3)
	holder.Email = new("taken@example.com")
	require.NoError(t, f.accounts.Save(f.ctx, holder))
	for _, a := range []*account{stored, fresh} {
		before := a.Version()
		a.Email = holder.Email
		err := f.accounts.Save(f.ctx, a)
		var duplicate *domain.DuplicateError
		require.ErrorAs(t, err, &duplicate)
		require.ErrorIs(t, err, domain.ErrDuplicate)
		require.NotErrorIs(t, err, domain.ErrConflict)
		require.Contains(t, duplicate.Constraint, "email")
		requireVersion(t, before, a)
	}
	f.requireCount(2)

	holder.Email = nil
	require.NoError(t, f.accounts.Save(f.ctx, holder))
	require.NoError(t, f.accounts.Save(f.ctx, stored), "a change frees the key")
	require.NoError(t, f.accounts.Delete(f.ctx, stored))
	require.NoError(t, f.accounts.Save(f.ctx, fresh), "a delete frees the key")
}

func (f versions) AUniqueKeyMayHaveSeveralColumns(t *testing.T) {
	f.mapping.Unique = [][]string{{"owner", "email"}}
	f.mapping.Table = f.rootTable("{uuid}", "owner {name}, email {name}, balance bigint, UNIQUE (owner, email)")
	f.configure(repository.Config{})
	save := func(owner string, email *string) error {
		return f.accounts.Save(f.ctx, &account{Root: newAccount(0).Root, Owner: owner, Email: email})
	}
	require.NoError(t, errors.Join(save("a", new("bc")), save("ab", new("c")), save("a", new("c")), save("a", nil), save("a", nil)))
	require.ErrorIs(t, save("ab", new("c")), domain.ErrDuplicate)
}

func (f versions) AClientsStaleVersionReportsTheStoredOne(t *testing.T) {
	a := f.saved(100)
	f.overtake(a, a)
	never := func(*account) error { return errAbort }
	for _, version := range []int64{0, 2, 4} {
		requireConflict(t, errorOf(f.accounts.UpdateAt(f.ctx, a.ID(), version, never)), a.ID(), version, 3)
		requireConflict(t, f.accounts.DeleteAt(f.ctx, a.ID(), version, never), a.ID(), version, 3)
	}
	require.Error(t, errorOf(f.accounts.UpdateAt(f.ctx, a.ID(), domain.UnknownVersion, add(1))))
	require.ErrorIs(t, f.accounts.DeleteAt(f.ctx, a.ID(), 3, never), errAbort)

	updated, err := f.accounts.UpdateAt(f.ctx, a.ID(), 3, add(1))
	require.NoError(t, err)
	requireVersion(t, 4, updated)
	f.requireStored(4, 2101, a)
	require.NoError(t, f.accounts.DeleteAt(f.ctx, a.ID(), 4, nil))
	require.ErrorIs(t, f.accounts.DeleteAt(f.ctx, a.ID(), 4, nil), domain.ErrNotFound)
	require.ErrorIs(t, errorOf(f.accounts.UpdateAt(f.ctx, a.ID(), 4, add(1))), domain.ErrNotFound)
	require.ErrorIs(t, errorOf(f.accounts.Update(f.ctx, a.ID(), add(1))), domain.ErrNotFound)
}

func (f versions) EveryKindOfRollbackTakesVersionsBack(t *testing.T) {
	for name, undo := range map[string]func(work func(context.Context)){
		"error": func(work func(context.Context)) { f.rollBack(f.ctx, work) },
		"panic": func(work func(context.Context)) {
			require.PanicsWithValue(t, "boom", func() {
				f.commit(f.ctx, func(ctx context.Context) { work(ctx); panic("boom") })
			})
		},
		"savepoint": func(work func(context.Context)) {
			f.commit(f.ctx, func(ctx context.Context) { f.rollBack(ctx, work) })
		},
		"around a released savepoint": func(work func(context.Context)) {
			f.rollBack(f.ctx, func(ctx context.Context) { f.commit(ctx, work) })
		},
		"cancellation": func(work func(context.Context)) {
			ctx, cancel := context.WithCancel(f.ctx)
			defer cancel()
			require.ErrorIs(t, f.uow.Run(ctx, func(ctx context.Context) error {
				work(ctx)
				cancel()
				return nil
			}), context.Canceled)
		},
	} {
		t.Log(name)
		as, fresh := f.savedMany(4), newAccount(100)
		var seen, seenFresh, updated *account
		undo(func(ctx context.Context) {
			require.NoError(t, f.accounts.Save(ctx, as[0]))
			seen = f.load(ctx, as[0].ID())
			require.NoError(t, f.accounts.BatchUpdate(ctx, as[:2]))
			require.NoError(t, f.accounts.Delete(ctx, as[2]))
			require.NoError(t, f.accounts.Save(ctx, fresh))
			seenFresh = f.load(ctx, fresh.ID())
			var err error
			updated, err = f.accounts.Update(ctx, as[3].ID(), add(1))
			require.NoError(t, err)
			requireVersion(t, 3, as[0])
			requireVersion(t, 2, as[1], seen, updated)
		})
		requireVersion(t, 1, append(as, updated)...)
		requireVersion(t, 0, fresh)
		require.ErrorIs(t, f.accounts.Save(f.ctx, seen), domain.ErrConflict)
		require.ErrorIs(t, f.accounts.Save(f.ctx, seenFresh), domain.ErrConflict)
		f.requireStored(1, 100, as...)
		require.NoError(t, f.accounts.BatchUpdate(f.ctx, as))
		require.NoError(t, f.accounts.Save(f.ctx, fresh))
	}
}

func (f versions) ASavepointTakesBackOnlyItsOwnWrites(t *testing.T) {
	a := f.saved(100)
	var early, late *account
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, f.accounts.Save(ctx, a))
		f.rollBack(ctx, func(ctx context.Context) {
			early = f.load(ctx, a.ID())
			require.NoError(t, f.accounts.Save(ctx, a))
			late = f.load(ctx, a.ID())
		})
		requireVersion(t, 2, a, early)
		require.ErrorIs(t, f.accounts.Verify(ctx, late), domain.ErrConflict)
		require.NoError(t, f.accounts.Verify(ctx, early))
	})
	requireVersion(t, 1, a)
	require.ErrorIs(t, f.accounts.Save(f.ctx, early), domain.ErrConflict)
}

func (f versions) NothingThatAFinderGaveFromAnUndoneWriteCanBeSaved(t *testing.T) {
	a := f.saved(100)
	var seen []*account
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, f.accounts.Save(ctx, a))
		for _, find := range findersOf(ctx, f.accounts, a.ID()) {
			found, err := find()
			require.NoError(t, err)
			seen = append(seen, found)
		}
		explained, err := f.accounts.Explain(ctx, a)
		require.NoError(t, err)
		seen = append(seen, explained.Stored)
		requireVersion(t, 2, seen...)
	})
	f.overtake(a) // commits the version that they have
	for _, found := range seen {
		requireConflict(t, f.accounts.Save(f.ctx, found), a.ID(), 2, domain.UnknownVersion)
	}
}

func (f versions) AFailedCommitTakesTheVersionBack(t *testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "no constraint is deferred")
	f.mapping.Table = f.rootTable("{uuid}", accountColumns+
		", FOREIGN KEY (email) REFERENCES "+f.mapping.Table+" (email) DEFERRABLE INITIALLY DEFERRED")
	if f.dialect == dbal.SQLite && f.number("PRAGMA foreign_keys") == 0 {
		t.Skip("foreign keys are off")
	}
	f.configure(repository.Config{})
	a := f.saved(100)
	a.Email = new("nobody@example.com")
	ctx, end := f.begin(f.ctx)
	require.NoError(t, f.accounts.Save(ctx, a))
	requireRefused(t, end(nil))
	requireVersion(t, 1, a)
	requireRefused(t, f.accounts.Save(f.ctx, a))
	requireVersion(t, 1, a)
	f.requireStored(1, 100, a)
}

func (f versions) ARowAtVersionZeroIsNotNew(t *testing.T) {
	f.needSQL()
	as := f.savedMany(5)
	f.exec("UPDATE " + f.mapping.Table + " SET lock_version = 0")
	old, err := f.accounts.FindByIDs(f.ctx, idsOf(as...))
	require.NoError(t, err)
	requireVersion(t, 0, old...)
	require.False(t, old[0].IsNew())

	twin, rival := accountNamed(as[0].ID(), 5), f.load(f.ctx, as[0].ID())
	require.ErrorIs(t, f.accounts.Save(f.ctx, twin), domain.ErrConflict)
	require.Error(t, f.accounts.Delete(f.ctx, twin))
	require.Error(t, f.accounts.BatchUpdate(f.ctx, []*account{twin}))
	f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, f.accounts.Save(ctx, old[0])) })
	require.NoError(t, f.accounts.Save(f.ctx, old[0]))
	requireConflict(t, f.accounts.Save(f.ctx, rival), rival.ID(), 0, -1)
	require.NoError(t, f.accounts.BatchUpdate(f.ctx, old[1:3]))
	require.NoError(t, errorOf(f.accounts.UpdateAt(f.ctx, old[3].ID(), 0, add(0))))
	require.NoError(t, f.accounts.Delete(f.ctx, old[4]))
	require.ErrorIs(t, f.accounts.Save(f.ctx, old[4]), domain.ErrConflict)
	f.requireStored(1, 100, as[:4]...)
	f.requireCount(4)
}

func (f versions) ANullVersionIsAnErrorThatNamesTheColumn(t *testing.T) {
	f.needSQL()
	f.mapping.Table = f.table("id {uuid} PRIMARY KEY, lock_version bigint, " + accountColumns)
	f.configure(repository.Config{})
	a := f.saved(100)
	f.exec("UPDATE " + f.mapping.Table + " SET lock_version = NULL")
	requireRefused(t, errorOf(f.accounts.FindByID(f.ctx, a.ID())), "lock_version", "NULL")
	requireRefused(t, errorOf(f.accounts.Update(f.ctx, a.ID(), add(1))), "lock_version", "NULL")
}
