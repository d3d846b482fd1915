package storetest

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// rightTx is about a call running in the transaction that its context names.
type rightTx struct{ *fixture }

// An embeddingStore wraps a store and its transactions, as one that adds tracing would.
type (
	embeddingStore struct{ repository.Store }
	embeddingTx    struct{ unitofwork.Tx }
)

func (s embeddingStore) Begin(ctx context.Context, opts sql.TxOptions) (unitofwork.Tx, error) {
	tx, err := s.Store.Begin(ctx, opts)
	if err != nil {
		return nil, err
	}
	return embeddingTx{tx}, nil
}

func (f rightTx) wrapStore() {
	f.store = embeddingStore{f.store}
	f.uow = unitofwork.New(f.store, nil)
	f.configure(repository.Config{})
}

func (f rightTx) WritesInAWrappedTransactionRollBackAndCommitWithIt(t *testing.T) {
	f.wrapStore()
	b := f.baskets()
	for _, path := range append(writePaths(b.WriteRepository), writePath[basket]{name: "ForceUpsert", size: 2, write: b.ForceUpsert}) {
		stored := b.saved(path.size)
		before := b.contents(f.ctx, stored)
		var inside []*basket
		work := func(ctx context.Context) {
			edit := func(bs []*basket) error {
				for i, a := range bs {
					editBasket(i+1, a)
				}
				return nil
			}
			loaded, err := b.FindByIDs(ctx, rootIDs(stored))
			require.NoError(t, err, path.name)
			if path.write == nil {
				require.NoError(t, errorOf(path.loadAndWrite(ctx, loaded, edit)), path.name)
			} else {
				require.NoError(t, edit(loaded))
				require.NoError(t, path.write(ctx, loaded), path.name)
			}
			inside = b.contents(ctx, stored)
			require.Equal(t, path.effect == verifiesIt, len(inside) > 0 && inside[0].Version() == 1, "%s shows in the unit", path.name)
		}
		f.rollBack(f.ctx, work)
		require.Equal(t, before, b.contents(f.ctx, stored), path.name)
		f.commit(f.ctx, work)
		require.Equal(t, inside, b.contents(f.ctx, stored), path.name)
	}
	f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, f.accounts.Save(ctx, newAccount(1))) })
	f.requireCount(0)
}

func (f rightTx) QuerierAndTxAreInAWrappedTransaction(t *testing.T) {
	f.needSQL()
	f.wrapStore()
	a, raise := f.saved(100), ownSQL(f).raise()
	work := func(ctx context.Context) {
		f.execIn(ctx, raise)
		tx, err := f.sql.Tx(ctx)
		require.NoError(t, err)
		require.NoError(t, errorOf(tx.ExecContext(ctx, raise)))
		require.EqualValues(t, 102, f.load(ctx, a.ID()).Balance)
	}
	f.rollBack(f.ctx, work)
	f.requireStored(1, 100, a)
	f.commit(f.ctx, work)
	f.requireStored(3, 102, a)
}

func (f rightTx) AQuerierFromInsideAUnitObeysDetach(t *testing.T) {
	f.needSQL()
	audit, count := f.table("n bigint"), "SELECT count(*) FROM "+f.mapping.Table
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, f.accounts.Save(ctx, newAccount(1)))
		q, detached := f.sql.Querier(ctx), unitofwork.Detach(ctx)
		var inside, got, scanned int64
		require.NoError(t, q.GetContext(detached, &got, count))
		require.NoError(t, q.QueryRowContext(detached, count).Scan(&scanned))
		require.NoError(t, q.GetContext(f.ctx, &inside, count), "a context that was never in a unit")
		require.Equal(t, []int64{0, 0, 1}, []int64{got, scanned, inside})
		if f.dialect != dbal.SQLite { // where the unit keeps other writers out
			require.NoError(t, errorOf(q.ExecContext(detached, "INSERT INTO "+audit+" VALUES (1)")))
		}
	})
	require.Equal(t, f.dialect != dbal.SQLite, f.number("SELECT count(*) FROM "+audit) == 1)
}
