package postgresbatch_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

func TestAWarmUpdateIsTwoRoundTrips(t *testing.T) {
	on(t, everyKind, func(t *testing.T, f *fixture) {
		require.Zero(t, f.relay.RoundTrips(), "New makes none")
		c := f.saved(1)[0]
		update := func(ctx context.Context) error { return errorOf(f.counters.Update(ctx, c.ID(), increment)) }
		require.Equal(t, 2, f.trips(func() error { return update(f.ctx) }))
		require.Equal(t, 4, f.trips(func() error { return f.uow.Run(f.ctx, update) }), "with BEGIN and COMMIT")
		require.Equal(t, 2, f.trips(func() error {
			require.ErrorIs(t, f.counters.Save(f.ctx, c), domain.ErrConflict)
			return nil
		}), "a conflict costs one look at the row")

		combining, err := repository.New(f.store, countersMapping, &repository.Config{Combine: true})
		require.NoError(t, err)
		require.Equal(t, 2, f.trips(func() error { return errorOf(combining.Update(f.ctx, c.ID(), increment)) }))
	})
}

func TestABatchIsOneRoundTripAndUpdateManyTwo(t *testing.T) {
	on(t, []kind{batching, grouping}, func(t *testing.T, f *fixture) {
		for _, n := range []int{2, 9, 300} {
			cs := f.saved(n)
			require.Equal(t, 1, f.trips(func() error { return f.counters.BatchUpdate(f.ctx, cs) }), n)
			require.Equal(t, 2, f.trips(func() error { return errorOf(f.counters.UpdateMany(f.ctx, idsOf(cs...), incrementEach)) }), n)
		}
	})
}

func TestAThousandOrdersTakeAsManyRoundTripsAsTen(t *testing.T) {
	t.Parallel()
	type line struct {
		SKU      string `db:"sku"`
		Quantity int64  `db:"quantity"`
	}
	type order struct {
		domain.Root[order]
		Lines []line
	}
	f := newFixture(t, batching)
	testdb.Exec(t, f.direct, "CREATE TABLE orders (id uuid PRIMARY KEY, lock_version bigint NOT NULL)",
		"CREATE TABLE lines (order_id uuid REFERENCES orders, position int, sku text, quantity bigint, PRIMARY KEY (order_id, sku))")
	orders := newRepo(f, repository.Mapping[order]{Table: "orders", Children: []repository.Child{
		{Field: "Lines", Table: "lines", ParentColumn: "order_id", KeyColumn: "sku"},
	}})
	trips := func(n int) int {
		os, ids := make([]*order, n), make([]domain.ID[order], n)
		for i := range os {
			ids[i] = domain.NewID[order]()
			os[i] = &order{domain.NewRoot(ids[i]), []line{{SKU: "a"}, {SKU: "b"}}}
		}
		require.NoError(t, orders.BatchInsert(f.ctx, os))
		return f.trips(func() error {
			return errorOf(orders.UpdateMany(f.ctx, ids, func(os []*order) error {
				for _, o := range os {
					o.Lines = append(o.Lines[1:], line{SKU: fmt.Sprint(o.Version())})
				}
				return nil
			}))
		})
	}
	require.LessOrEqual(t, trips(1000), trips(10))
}

func TestPreparedStatementsSurviveAMigration(t *testing.T) {
	on(t, everyKind, func(t *testing.T, f *fixture) {
		f.db.SetMaxOpenConns(1)
		testdb.Exec(t, f.direct, "ALTER TABLE counters ALTER n TYPE integer")
		cs := f.saved(2)
		for _, step := range []struct {
			migration, code string
			n               int64
		}{
			{"ADD COLUMN added text", "a", 1},
			{"ALTER code TYPE varchar(9)", "longer", 2},
			{"ALTER n TYPE bigint", "b", 1 << 40},
		} {
			testdb.Exec(t, f.direct, "ALTER TABLE counters "+step.migration)
			cs[0].Code, cs[0].N = &step.code, step.n
			require.NoError(t, f.counters.Save(f.ctx, cs[0]), step.migration)
			require.NoError(t, f.counters.BatchUpdate(f.ctx, cs), step.migration)
			loaded, err := f.counters.FindByID(f.ctx, cs[0].ID())
			require.NoError(t, err, step.migration)
			require.Equal(t, cs[0], loaded)
		}
	})
}
