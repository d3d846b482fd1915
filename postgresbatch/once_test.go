package postgresbatch_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
)

func TestAWarmUpdateOnceIsTwoRoundTripsWithChildrenAndEvents(t *testing.T) {
	type line struct {
		SKU      string `db:"sku"`
		Quantity int64  `db:"quantity"`
	}
	type order struct {
		domain.Root[order]
		Lines []line
	}
	on(t, everyKind, func(t *testing.T, f *fixture) {
		testdb.Migrate(t, f.direct, migrations.Receipts, dbal.PostgreSQL)
		testdb.Migrate(t, f.direct, migrations.EventLog, dbal.PostgreSQL)
		testdb.Exec(t, f.direct, "CREATE TABLE orders (id uuid PRIMARY KEY, lock_version bigint NOT NULL)",
			"CREATE TABLE lines (order_id uuid REFERENCES orders, position int, sku text, quantity bigint, PRIMARY KEY (order_id, sku))")
		c := f.saved(1)[0]
		require.Equal(t, 2, f.trips(func() error { return errorOf(f.counters.UpdateOnce(f.ctx, rand.Text(), c.ID(), increment)) }))
		require.Equal(t, 4, f.trips(func() error { return errorOf(f.counters.UpdateOnce(f.ctx, "k", c.ID(), increment)) }), "a repeat")

		log, err := eventlog.New(f.store, nil)
		require.NoError(t, err)
		orders, err := repository.New(f.store, repository.Mapping[order]{Table: "orders", Children: []repository.Child{
			{Field: "Lines", Table: "lines", ParentColumn: "order_id", KeyColumn: "sku"},
		}}, &repository.Config{Log: log})
		require.NoError(t, err)
		o := &order{domain.NewRoot(domain.NewID[order]()), []line{{SKU: "a"}, {SKU: "b"}}}
		require.NoError(t, orders.Save(f.ctx, o))
		for _, events := range []int{0, 2} {
			require.Equal(t, 2, f.trips(func() error {
				return errorOf(orders.UpdateOnce(f.ctx, rand.Text(), o.ID(), func(o *order) error {
					o.Lines = []line{{"a", o.Version()}, {SKU: fmt.Sprint(o.Version())}}
					for range events {
						o.Record(eventlog.Event{Type: "changed"})
					}
					return nil
				}))
			}), "with %d events", events)
		}
		require.EqualValues(t, 6, f.number("SELECT count(*) FROM events"))
		require.EqualValues(t, 10, f.number("SELECT count(*) FROM command_receipts"))
	})
}
