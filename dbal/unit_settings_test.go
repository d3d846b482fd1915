package dbal_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/unitofwork"
)

func TestTheQuerierIsUnsafeInAUnitJustWhenThePoolIs(t *testing.T) {
	const query = "SELECT 7 AS n, 8 AS unknown"
	type row struct{ N int64 }
	for _, unsafe := range []bool{true, false} {
		db := testdb.SQLite(t)
		if unsafe {
			db = db.Unsafe()
		}
		store, _ := newCounters(t, db)
		scan := func(ctx context.Context, where string) {
			q := store.Querier(ctx)
			for name, err := range map[string]error{
				"GetContext":       q.GetContext(ctx, new(row), query),
				"SelectContext":    q.SelectContext(ctx, new([]row), query),
				"QueryRowxContext": q.QueryRowxContext(ctx, query).StructScan(new(row)),
			} {
				if unsafe {
					require.NoError(t, err, "%s %s", name, where)
				} else {
					require.ErrorContains(t, err, "missing destination name", "%s %s", name, where)
				}
			}
		}
		scan(t.Context(), "on the pool")
		errDone := errors.New("the test rolls back")
		require.ErrorIs(t, unitofwork.New(store, nil).Run(t.Context(), func(ctx context.Context) error {
			scan(ctx, "in a unit")
			return errDone
		}), errDone)

		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		ctx, done := store.Join(t.Context(), tx)
		scan(ctx, "under Join")
		require.NoError(t, tx.Rollback())
		done(false)
	}
}

func TestARetryFindsItsTableOnTheSearchPathThatTheFunctionSets(t *testing.T) {
	tenant := testdb.Postgres(t, "postgres")
	_, rivals := newCounters(t, tenant)
	c := newCounter()
	require.NoError(t, rivals.Save(t.Context(), c))
	var schema string
	require.NoError(t, tenant.Get(&schema, "SELECT quote_ident(current_schema())"))

	// This pool's own path leads to no such table.
	db := testdb.Postgres(t, "postgres")
	store, counters := newCounters(t, db)
	testdb.Exec(t, db, "DROP TABLE counters")
	attempts := 0
	require.NoError(t, unitofwork.New(store, nil).RunWithRetry(t.Context(), func(ctx context.Context) error {
		if _, err := store.Querier(ctx).ExecContext(ctx, "SET LOCAL search_path = "+schema); err != nil {
			return err
		}
		_, err := counters.Update(ctx, c.ID(), func(loaded *counter) error {
			loaded.N++
			if attempts++; attempts > 1 {
				return nil
			}
			c.N = 1000
			return rivals.Save(t.Context(), c)
		})
		return err
	}))
	require.Equal(t, 2, attempts)
	stored, err := rivals.FindByID(t.Context(), c.ID())
	require.NoError(t, err)
	require.EqualValues(t, 1001, stored.N)
}
