package postgresbatch_test

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
)

func TestAnUpdateWithChildrenAndEventsIsTwoRoundTrips(t *testing.T) {
	type line struct {
		SKU      string `db:"sku"`
		Quantity int64  `db:"quantity"`
	}
	type order struct {
		domain.Root[order]
		Lines []line
	}
	on(t, everyKind, func(t *testing.T, f *fixture) {
		testdb.Exec(t, f.direct, "CREATE TABLE orders (id uuid PRIMARY KEY, lock_version bigint NOT NULL)",
			"CREATE TABLE lines (order_id uuid REFERENCES orders, position int, sku text, quantity bigint, PRIMARY KEY (order_id, sku))")
		files, err := migrations.EventLog(dbal.PostgreSQL)
		require.NoError(t, err)
		names, _ := fs.Glob(files, "*.up.sql")
		for _, name := range names {
			text, _ := fs.ReadFile(files, name)
			testdb.Exec(t, f.direct, string(text))
		}
		log, err := eventlog.New(f.store, nil)
		require.NoError(t, err)
		mapping := repository.Mapping[order]{Table: "orders", Children: []repository.Child{
			{Field: "Lines", Table: "lines", ParentColumn: "order_id", KeyColumn: "sku"},
		}}
		for _, combine := range []bool{false, true} {
			orders, err := repository.New(f.store, mapping, &repository.Config{Log: log, Combine: combine})
			require.NoError(t, err)
			for _, events := range []int{1, 20} {
				o := &order{domain.NewRoot(domain.NewID[order]()), []line{{SKU: "a"}, {SKU: "b"}}}
				require.NoError(t, orders.Save(f.ctx, o))
				require.Equal(t, 2, f.trips(func() error {
					return errorOf(orders.Update(f.ctx, o.ID(), func(o *order) error {
						o.Lines[0].Quantity++
						o.Lines[1] = line{SKU: fmt.Sprint(o.Version())}
						for range events {
							o.Record(o.Lines[1])
						}
						return nil
					}))
				}), "%d events, Combine %v", events, combine)
				require.EqualValues(t, 3*events, f.number("SELECT max(event_version) FROM events WHERE stream_name LIKE '%' || $1", o.ID().String()))
			}
		}
	})
}
