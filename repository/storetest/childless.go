package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
)

// childless is about aggregates of one row, which a store may guard and read back in
// another way than those with children.
type childless struct{ *fixture }

func (f childless) WhatSelectFoundIsGuardedByEachValue(*testing.T) {
	f.needSQL()
	given := slices.DeleteFunc(writePaths(f.accounts), func(p writePath[account]) bool { return p.write == nil })
	tryPaths(f.fixture, f.accounts, given, []placement{noUnit, oneUnit}, func(t *testing.T, c pathTrial[account]) {
		c.load = func(ctx context.Context, ids []accountID) ([]*account, error) {
			return f.accounts.Select(ctx, sq.Select("*").From(f.mapping.Table).Where(sq.Eq{"id": ids}).OrderBy("id"))
		}
		for _, set := range []string{"balance = 500", "owner = 'OWNER'", "email = id"} {
			stored := f.savedMany(c.size)
			_, err := c.run(stored, func(other context.Context, as []*account) {
				f.execIn(other, "UPDATE "+f.mapping.Table+" SET "+set+" WHERE id = ?", as[0].ID().String())
				require.NoError(t, addToEach(as))
			})
			require.ErrorIs(t, err, domain.ErrConflict, set)
			requireVersion(t, 1, f.load(f.ctx, stored[0].ID()))
		}
	})
}

// capitaliseAfterUpdates adds a trigger that changes a row once its statement has returned it.
func (f childless) capitaliseAfterUpdates() {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "a trigger cannot write to its own table")
	table := f.mapping.Table
	f.rowTrigger("AFTER UPDATE", table, "UPDATE "+table+" SET owner = upper(owner) WHERE id = NEW.id AND owner <> upper(owner)")
}

func (f childless) AValueIsAsAnAfterTriggerSetIt(*testing.T) {
	f.capitaliseAfterUpdates()
	eachSave(f.fixture, f.accounts, func(t *testing.T, c pathTrial[account]) {
		saved := c.save(f.savedMany(c.size), func(_ int, a *account) { a.Owner = "ann" })
		require.Equal(t, "ANN", saved[0].Owner)
		require.Equal(t, reloaded(f.fixture, f.accounts, saved), saved)
	})
}

func (f childless) ASaveNeverReadsBackTheNextWritersState(t *testing.T) {
	f.capitaliseAfterUpdates()
	id := f.saved(0).ID()
	require.NoError(t, errors.Join(together(6, func(int) error {
		for range 40 {
			a, err := f.accounts.FindByID(f.ctx, id)
			if err != nil {
				return err
			}
			a.Balance++
			ours := a.Balance
			if err := f.accounts.Save(f.ctx, a); err != nil && !errors.Is(err, domain.ErrConflict) {
				return err
			}
			if a.Balance != ours {
				return fmt.Errorf("a save of %d left the object at %d", ours, a.Balance)
			}
		}
		return nil
	})...))
}
