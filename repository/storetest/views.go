package storetest

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// views is about tables whose rows are kept somewhere else.
type views struct{ *fixture }

const viewColumns = "id, lock_version, owner, email, balance"

// view returns the name of a view of the accounts, and a repository on it.
func (f views) view() (string, *accountRepo) {
	f.needSQL()
	name := f.mapping.Table + "_view"
	f.exec("CREATE VIEW " + name + " AS SELECT " + viewColumns + " FROM " + f.mapping.Table)
	f.t.Cleanup(func() { f.exec("DROP VIEW " + name) })
	return name, newRepo(f.fixture, repository.Mapping[account]{Table: name}, repository.Config{})
}

func insertNewInto(table string) string {
	return "INSERT INTO " + table + " (" + viewColumns + ") VALUES (NEW.id, NEW.lock_version, NEW.owner, NEW.email, NEW.balance)"
}

// triggeredView is a view whose triggers find a row by its id alone, as most do.
func (f views) triggeredView() *accountRepo {
	f.skipOn(dbal.MariaDB, "a view has no triggers")
	name, r := f.view()
	table := f.mapping.Table
	f.rowTrigger("INSTEAD OF INSERT", name, insertNewInto(table))
	f.rowTrigger("INSTEAD OF UPDATE", name, "UPDATE "+table+" SET lock_version = NEW.lock_version, balance = NEW.balance WHERE id = OLD.id")
	f.rowTrigger("INSTEAD OF DELETE", name, "DELETE FROM "+table+" WHERE id = OLD.id")
	return r
}

// requireTruthful checks that a write either succeeds and lands in n rows, or is
// refused and lands in none, even if its unit of work is then committed.
func (f views) requireTruthful(where placement, n int, write func(context.Context) error, landed func() int64) {
	f.t.Helper()
	var err error
	if where == noUnit {
		err = write(f.ctx)
	} else {
		ctx, end := f.begin(f.ctx)
		err = write(ctx)
		if committed := end(nil); err == nil {
			require.NoError(f.t, committed)
		}
	}
	if err != nil {
		requireRefused(f.t, err)
		n = 0
	}
	require.EqualValues(f.t, n, landed(), "rows written by a call that returned %v", err)
}

// requireTruthfulInserts takes a query that counts the rows, wherever they went.
func (f views) requireTruthfulInserts(r *accountRepo, count string) {
	tryPaths(f.fixture, r, []writePath[account]{
		{name: "Save of new", size: 1, write: func(ctx context.Context, as []*account) error { return r.Save(ctx, as[0]) }},
		{name: "BatchInsert", size: 2, write: r.BatchInsert},
		{name: "BatchInsert", size: 9, write: r.BatchInsert},
		{name: "ForceUpsert", size: 2, write: r.ForceUpsert},
	}, []placement{noUnit, oneUnit}, func(_ *testing.T, c pathTrial[account]) {
		before := f.number(count)
		f.requireTruthful(c.where, c.size, func(ctx context.Context) error { return c.write(ctx, newAccounts(c.size)) },
			func() int64 { return f.number(count) - before })
	})
}

func (f views) APlainUpdatableViewIsAsGoodAsItsTable(*testing.T) {
	f.skipOn(dbal.SQLite, "no view is updatable")
	_, r := f.view()
	f.subtest("Check", func(t *testing.T) { require.NoError(t, r.Check(f.ctx)) })
	eachPath(f.fixture, r, []placement{noUnit, writeInUnit}, func(t *testing.T, c pathTrial[account]) {
		as := newAccounts(c.size)
		require.NoError(t, r.BatchInsert(f.ctx, as))
		_, err := c.run(as, func(_ context.Context, as []*account) { require.NoError(t, addToEach(as)) })
		require.NoError(t, err)
		switch c.effect {
		case savesIt:
			f.requireStored(2, 101, as...)
		case deletesIt:
			require.Empty(t, reloaded(f.fixture, f.accounts, as))
		}
		if c.write != nil {
			as = f.savedMany(c.size)
			_, err = c.run(as, func(context.Context, []*account) { f.overtake(as...) })
			require.ErrorIs(t, err, domain.ErrConflict)
			f.requireStored(2, 1100, as...)
		}
	})
}

func (f views) AWriteThroughInsteadOfTriggersIsStoredOrRefused(*testing.T) {
	r := f.triggeredView()
	f.requireTruthfulInserts(r, "SELECT count(*) FROM "+f.mapping.Table)
	unchanged := "SELECT count(*) FROM " + f.mapping.Table + " WHERE lock_version = 1 AND balance = 100"
	eachPath(f.fixture, r, []placement{noUnit, oneUnit}, func(_ *testing.T, c pathTrial[account]) {
		as := f.savedMany(c.size)
		before, n := f.number(unchanged), c.size
		if c.effect == verifiesIt {
			n = 0
		}
		f.requireTruthful(c.where, n, func(ctx context.Context) error {
			if c.write == nil {
				return errorOf(c.loadAndWrite(ctx, as, addToEach))
			}
			loaded, err := r.FindByIDs(ctx, idsOf(as...))
			if err != nil {
				return err
			}
			_ = addToEach(loaded)
			return c.write(ctx, loaded)
		}, func() int64 { return before - f.number(unchanged) })
	})
}

func (f views) ThroughInsteadOfTriggersTwoSavesOfOneVersionNeverBothSucceed(t *testing.T) {
	r, a := f.triggeredView(), f.saved(100)
	save := func(ctx context.Context, balance int64) error {
		return r.Save(ctx, &account{Root: domain.RestoreRoot(a.ID(), 1), Owner: "owner", Balance: balance})
	}
	ctx, end := f.begin(f.ctx)
	first := save(ctx, 1)
	rival := start(func() error { return save(f.ctx, 2) })
	if first == nil {
		requireWaiting(t, rival)
	}
	first, second := end(first), <-rival
	if first != nil {
		requireRefused(t, first)
		requireRefused(t, second)
		f.requireStored(1, 100, a)
		return
	}
	require.ErrorIs(t, second, domain.ErrConflict)
	f.requireStored(2, 1, a)
}

func (f views) AnInsertThatATriggerRoutesElsewhereIsStoredOrRefused(*testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "a trigger cannot drop a write")
	table := f.mapping.Table
	elsewhere, stop := f.rootTable("{uuid}", accountColumns), "; SELECT RAISE(IGNORE)"
	count := fmt.Sprintf("SELECT (SELECT count(*) FROM %s) + (SELECT count(*) FROM %s)", table, elsewhere)
	if f.dialect == dbal.PostgreSQL {
		f.exec("ALTER TABLE " + elsewhere + " INHERIT " + table)
		stop, count = "; RETURN NULL", "SELECT count(*) FROM "+table
	}
	f.rowTrigger("BEFORE INSERT", table, insertNewInto(elsewhere)+stop)
	f.requireTruthfulInserts(f.accounts, count)
}
