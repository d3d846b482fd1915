package storetest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// skipUnchanged is about saves that have nothing to write.
type skipUnchanged struct{ *fixture }

func (f skipUnchanged) skipping() baskets {
	return f.basketsWith(repository.Config{SkipUnchanged: true, Retry: unitofwork.RetryPolicy{MaxAttempts: 1}})
}

func (f skipUnchanged) OnlyThoseThatChangedGetANewVersion(*testing.T) {
	b := f.skipping()
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		stored := b.saved(c.size)
		for _, changed := range []func(i int) bool{func(int) bool { return false }, func(i int) bool { return i%3 != 1 }} {
			saved := c.save(stored, func(i int, a *basket) {
				if a.Origin = "no save writes this"; changed(i) {
					editBasket(i, a)
				}
			})
			b.requireStored(saved)
			for i, a := range saved {
				require.Equal(t, changed(i), a.Version() == 2, "basket %d is at version %d", i, a.Version())
			}
		}
	})
}

func (f skipUnchanged) TheGuardIsStillChecked(*testing.T) {
	b := f.skipping()
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		// The successor has the version and the root of the one that was loaded.
		var stale []*basket
		_, err := c.run(b.saved(c.size), func(other context.Context, bs []*basket) {
			stale = bs[c.size-1:]
			successor := newBasket(stale[0].ID())
			successor.Notes = nil
			require.NoError(t, errors.Join(errorOf(b.ForceDelete(other, rootIDs(stale))), b.Save(other, successor)))
		})
		b.requireNamed(c, err, stale)
	})
}

func (f skipUnchanged) NoTriggerFires(t *testing.T) {
	f.needSQL()
	b := f.skipping()
	log := f.table("n bigint")
	f.rowTrigger("AFTER UPDATE", b.roots, "INSERT INTO "+log+" (n) VALUES (1)")
	bs := b.saved(3)
	require.NoError(t, b.Save(f.ctx, bs[0]))
	bs[1].Total++
	require.NoError(t, b.BatchUpdate(f.ctx, bs))
	require.EqualValues(t, 1, f.number("SELECT count(*) FROM "+log))
}

func (f skipUnchanged) BeforeSaveIsNoChangeButAnEventIs(t *testing.T) {
	var sent []repository.Event
	f.mapping.BeforeSave = func(a *account) { a.Balance++ }
	f.configure(repository.Config{SkipUnchanged: true, Sink: func(_ context.Context, events []repository.Event) error {
		sent = append(sent, events...)
		return nil
	}})
	a := f.saved(100)
	require.NoError(t, f.accounts.Save(f.ctx, a))
	require.EqualValues(t, 101, a.Balance)
	f.requireStored(1, 101, a)

	a.Record("audited")
	require.NoError(t, f.accounts.Save(f.ctx, a))
	f.requireStored(2, 102, a)
	require.Len(t, sent, 1)
}

func (f skipUnchanged) ARestoredRootIsAlwaysWritten(t *testing.T) {
	f.configure(repository.Config{SkipUnchanged: true})
	a := f.saved(100)
	require.NoError(t, f.accounts.Save(f.ctx, &account{Root: domain.RestoreRoot(a.ID(), 1)}))
	f.requireStored(2, 0, a)
}

func (f skipUnchanged) CombinedCallsCountOnlyIfTheyChangeSomething(t *testing.T) {
	f.configure(repository.Config{SkipUnchanged: true, Combine: true})
	a := f.saved(0)
	results := make([]*account, crowd)
	require.NoError(t, errors.Join(f.crowded(a.ID(), func(i int) (err error) {
		results[i], err = f.accounts.Update(f.ctx, a.ID(), add(int64(i%2)))
		return err
	})...))
	f.requireStored(2+crowd/2, 1+crowd/2, a)
	for _, result := range results {
		requireVersion(t, 1+result.Balance, result)
	}
}
