package storetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
)

// readBack is about a saved object being what a load would give.
type readBack struct{ *fixture }

// requireReadBack makes the edit by every path that inserts or updates. Each saved
// basket must pass check, equal its fresh load, and be fit to save again.
func (b baskets) requireReadBack(edit func(*basket), check func(*testing.T, *basket)) {
	f := b.f
	verify := func(t *testing.T, saved []*basket) {
		b.requireStored(saved)
		for _, a := range saved {
			check(t, a)
			a.Total++
		}
		require.NoError(t, b.BatchUpdate(f.ctx, saved), "the next save")
		b.requireStored(saved)
	}
	eachSave(f, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		verify(t, c.save(reloaded(f, b.WriteRepository, b.saved(c.size)), func(i int, a *basket) {
			editBasket(i, a)
			edit(a)
		}))
	})
	save := func(ctx context.Context, bs []*basket) error { return b.Save(ctx, bs[0]) }
	for _, c := range []struct {
		name  string
		size  int
		make  func(int) []*basket
		write func(context.Context, []*basket) error
	}{
		{"Save of new", 1, newBaskets, save},
		{"BatchInsert", 2, newBaskets, b.BatchInsert},
		{"BatchInsert", 9, newBaskets, b.BatchInsert},
		{"ForceUpsert of new", 2, newBaskets, b.ForceUpsert},
		{"ForceUpsert", 1, b.saved, b.ForceUpsert},
		{"ForceUpsert", 9, b.saved, b.ForceUpsert},
	} {
		for _, where := range []placement{noUnit, oneUnit} {
			f.subtest(fmt.Sprintf("%s of %d, %s", c.name, c.size, where), func(t *testing.T) {
				bs := c.make(c.size)
				for _, a := range bs {
					edit(a)
				}
				if where == noUnit {
					require.NoError(t, c.write(f.ctx, bs))
				} else {
					f.commit(f.ctx, func(ctx context.Context) { require.NoError(t, c.write(ctx, bs)) })
				}
				verify(t, bs)
			})
		}
	}
}

func (f readBack) ANumberIsAsTheColumnRoundedIt(*testing.T) {
	want := 10.126
	if f.db != nil && f.dialect != dbal.SQLite {
		want = 10.13
	}
	f.baskets().requireReadBack(func(a *basket) { a.Amount, a.Items[0].Amount = 10.126, 10.126 }, func(t *testing.T, a *basket) {
		require.Equal(t, []float64{want, want}, []float64{a.Amount, a.Items[0].Amount})
	})
}

func relabel(a *basket) { a.Label, a.Items[0].Label = "quiet", "quiet" }

func requireCapitals(t *testing.T, a *basket) {
	require.Equal(t, []string{"QUIET", "QUIET"}, []string{a.Label, a.Items[0].Label})
}

func (f readBack) AValueIsAsABeforeTriggerSetIt(*testing.T) {
	f.needSQL()
	f.skipOn(dbal.SQLite, "a trigger cannot change the new row")
	b := f.baskets()
	body := map[dbal.Dialect]string{dbal.PostgreSQL: "NEW.label := upper(NEW.label)", dbal.MariaDB: "SET NEW.label = upper(NEW.label)"}
	for _, table := range []string{b.roots, b.items} {
		f.rowTrigger("BEFORE INSERT", table, body[f.dialect])
		f.rowTrigger("BEFORE UPDATE", table, body[f.dialect])
	}
	b.requireReadBack(relabel, requireCapitals)
}

func (f readBack) AValueIsAsAnAfterTriggerSetIt(*testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "a trigger cannot update its own table")
	b := f.baskets()
	for table, row := range map[string]string{b.roots: "id = NEW.id", b.items: "basket_id = NEW.basket_id AND sku = NEW.sku"} {
		body := "UPDATE " + table + " SET label = upper(label) WHERE " + row + " AND upper(label) <> label || ''"
		if f.dialect == dbal.SQLite {
			body += " COLLATE BINARY"
		}
		f.rowTrigger("AFTER INSERT", table, body)
		f.rowTrigger("AFTER UPDATE", table, body)
	}
	b.requireReadBack(relabel, requireCapitals)
}

func (f readBack) TheRootIsAsAChildsTriggerLeftIt(*testing.T) {
	f.needSQL()
	b := f.baskets()
	f.rowTrigger("AFTER INSERT", b.items, "UPDATE "+b.roots+" SET seen = seen + NEW.price WHERE id = NEW.basket_id")
	b.requireReadBack(func(a *basket) { a.Items = append(a.Items, basketItem{SKU: "c", Price: 5}) }, func(t *testing.T, a *basket) {
		require.EqualValues(t, 205, a.Seen)
	})
}

// stamped returns baskets whose table sets updated_at in the way that is usual on its database.
func (f readBack) stamped() baskets {
	f.needSQL()
	b := f.baskets()
	for _, event := range []string{"INSERT", "UPDATE"} {
		switch f.dialect {
		case dbal.SQLite:
			f.rowTrigger("AFTER "+event, b.roots, "UPDATE "+b.roots+" SET updated_at = strftime('%Y-%m-%d %H:%M:%f', 'now') WHERE id = NEW.id")
		case dbal.PostgreSQL:
			f.rowTrigger("BEFORE "+event, b.roots, "NEW.updated_at := clock_timestamp()")
		default:
			f.rowTrigger("BEFORE "+event, b.roots, "SET NEW.updated_at = now(6)")
		}
	}
	return b
}

func requireStamped(t *testing.T, a *basket) { require.NotNil(t, a.Touched) }

func (f readBack) AnUpdatedAtTriggerLeavesItFresh(*testing.T) {
	f.stamped().requireReadBack(relabel, requireStamped)
}

func (f readBack) AnUpdatedAtTriggerBesideAdoptsLeavesItFresh(t *testing.T) {
	b := f.stamped()
	script, err := migrations.Adopt(f.dialect, migrations.Table{Name: b.roots})
	require.NoError(t, err)
	run := func(statements []string) {
		for _, statement := range statements {
			if !strings.HasPrefix(statement, "ALTER TABLE") { // the table has its version already
				f.exec(statement)
			}
		}
	}
	run(script.Up)
	t.Cleanup(func() { run(script.Down) })
	b.requireReadBack(relabel, requireStamped)
}

func (f readBack) AReadOnlyValueThatSQLChangedMeanwhileIsPickedUp(*testing.T) {
	f.needSQL()
	b := f.baskets()
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		saved, err := c.run(b.saved(c.size), func(other context.Context, bs []*basket) {
			for i, a := range bs {
				f.execIn(other, b.spell("UPDATE {roots} SET seen = 7 WHERE id = {id}", a.ID()))
				f.execIn(other, b.spell("UPDATE {items} SET seen = 7 WHERE basket_id = {id}", a.ID()))
				editBasket(i, a)
			}
		})
		require.NoError(t, err)
		b.requireStored(saved)
	})
}

func (f readBack) AChangedInsertOnlyFieldGoesBack(t *testing.T) {
	b := f.baskets()
	edit := func(i int, a *basket) {
		a.Origin, a.Items[0].Price, a.Items[1].Price = "shop", 200, 200
		a.Items[0].Quantity += int64(i % 2)
	}
	requireBack := func(t *testing.T, saved []*basket) {
		for _, a := range saved {
			require.Equal(t, []any{"web", int64(100), int64(100)}, []any{a.Origin, a.Items[0].Price, a.Items[1].Price})
		}
		b.requireStored(saved)
	}
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) { requireBack(t, c.save(b.saved(c.size), edit)) })
	for _, write := range []func(context.Context, []*basket) error{b.ForceUpsert, b.BatchUpdate} {
		bs := b.saved(2)
		for i, a := range bs {
			a.Root = domain.RestoreRoot(a.ID(), 1)
			edit(i, a)
		}
		require.NoError(t, write(f.ctx, bs))
		requireBack(t, bs)
	}
}

func (f readBack) AnUnmappedFieldBesideARoundedTimeStaysUnderVia(t *testing.T) {
	type (
		stay struct {
			starts time.Time
			memo   string
		}
		booking struct {
			domain.Root[booking]
			stay  stay
			extra *stay
		}
		row struct {
			Starts time.Time `db:"starts"`
			Extra  time.Time `db:"extra"`
		}
	)
	bookings := newRepo(f.fixture, repository.Mapping[booking]{
		Table: f.rootTable("{uuid}", "starts {time}, extra {time}"),
		State: repository.Via(func(b *booking) row { return row{b.stay.starts, b.extra.starts} }, func(r row) (*booking, error) {
			return &booking{stay: stay{starts: r.Starts}, extra: &stay{starts: r.Extra}}, nil
		}),
	}, repository.Config{})
	given := stay{time.Date(2024, 5, 6, 7, 8, 9, 123456789, time.FixedZone("", 7200)), "kept"}
	want := stay{given.starts.UTC().Truncate(time.Microsecond), "kept"}
	edit := func(_ int, b *booking) { b.stay, b.extra = given, new(given) }
	requireKept := func(t *testing.T, saved []*booking) {
		for _, b := range saved {
			require.Equal(t, []stay{want, want}, []stay{b.stay, *b.extra})
		}
	}
	inserted := func(n int, starts time.Time) []*booking {
		bs := make([]*booking, n)
		for i := range bs {
			bs[i] = &booking{domain.NewRoot(domain.NewID[booking]()), stay{starts, "kept"}, &stay{starts, "kept"}}
		}
		require.NoError(f.t, bookings.BatchInsert(f.ctx, bs))
		return bs
	}
	eachSave(f.fixture, bookings, func(t *testing.T, c pathTrial[booking]) {
		requireKept(t, c.save(inserted(c.size, given.starts.Add(time.Hour)), edit))
	})
	requireKept(t, inserted(2, given.starts))
}
