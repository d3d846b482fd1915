package storetest

import (
	"database/sql"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type conversions struct{ *fixture }

// A cost has a Value method that is not meant for databases.
type cost struct{ cents int64 }

func (c cost) Value() (driver.Value, error) { return c.cents / 100, nil }

var costInCents = repository.Convert(func(c cost) int64 { return c.cents }, func(cents int64) (cost, error) {
	if cents < 0 {
		return cost{}, errAbort
	}
	return cost{cents}, nil
})

type (
	quote struct {
		domain.Root[quote]
		Total    cost    `db:"total"`
		Discount *cost   `db:"discount"`
		Earlier  []*cost `db:"earlier,array"`
		Tiers    []quoteTier
	}
	quoteTier struct {
		From cost `db:"threshold"`
	}
)

func (f conversions) quotes() (quotes *repository.WriteRepository[quote], table string) {
	table = f.rootTable("{uuid}", "total bigint NOT NULL, discount bigint, earlier {integers}")
	tiers := f.table("quote_id {uuid}, position integer, threshold bigint, PRIMARY KEY (quote_id, threshold)")
	return newRepo(f.fixture, repository.Mapping[quote]{
		Table: table, Types: []repository.Type{costInCents},
		Children: []repository.Child{{Field: "Tiers", Table: tiers, ParentColumn: "quote_id", KeyColumn: "threshold"}},
	}, repository.Config{}), table
}

func (f conversions) AConvertedTypeIsKeptWhereverItIs(t *testing.T) {
	quotes, _ := f.quotes()
	root := domain.NewRoot(domain.NewID[quote]())
	for _, want := range []quote{
		{Total: cost{150}, Tiers: []quoteTier{{cost{1}}, {cost{2}}}},
		{Total: cost{151}, Discount: &cost{}, Earlier: []*cost{{150}, nil}, Tiers: []quoteTier{{cost{2}}, {cost{3}}}},
		{},
	} {
		q := want
		q.Root = root
		require.NoError(t, quotes.Save(f.ctx, &q))
		root, want.Root = q.Root, q.Root
		loaded, err := quotes.FindByID(f.ctx, q.ID())
		require.NoError(t, err)
		require.Equal(t, &want, loaded)
	}
}

func (f conversions) AConditionIsConvertedToo(t *testing.T) {
	quotes, _ := f.quotes()
	for _, cents := range []int64{1, 150, 151} {
		require.NoError(t, quotes.Save(f.ctx, &quote{Root: domain.NewRoot(domain.NewID[quote]()), Total: cost{cents}, Discount: &cost{cents}}))
	}
	for _, column := range []string{"total", "discount"} {
		for _, value := range []any{cost{150}, &cost{150}, 150} {
			q, err := quotes.FindOne(f.ctx, repository.Eq(column, value))
			require.NoError(t, err, "%s, %T", column, value)
			require.Equal(t, cost{150}, q.Total, "%s, %T", column, value)
		}
	}
}

func (f conversions) AnErrorOfFromFailsTheLoad(t *testing.T) {
	f.needSQL()
	quotes, table := f.quotes()
	q := &quote{Root: domain.NewRoot(domain.NewID[quote]())}
	require.NoError(t, quotes.Save(f.ctx, q))
	f.exec("UPDATE " + table + " SET total = -1")
	_, err := quotes.FindByID(f.ctx, q.ID())
	require.ErrorIs(t, err, errAbort)
	requireRefused(t, err, "quote.Total")
}

func (f conversions) ADateIsTheDayThatTheValueShows(t *testing.T) {
	type booking struct {
		domain.Root[booking]
		Day     time.Time    `db:"day,date"`
		Instant *time.Time   `db:"in_a_timestamp,date"`
		Text    sql.NullTime `db:"in_text,date"`
		Days    []time.Time  `db:"days,array,date"`
	}
	days := "{times}"
	if f.dialect == dbal.PostgreSQL {
		days = "date[]"
	}
	bookings := newRepo(f.fixture, repository.Mapping[booking]{
		Table: f.rootTable("{uuid}", "day date UNIQUE, in_a_timestamp {time}, in_text {name}, days "+days), Unique: [][]string{{"day"}},
	}, repository.Config{})
	on := func(at time.Time) *booking {
		return &booking{domain.NewRoot(domain.NewID[booking]()), at, &at, sql.NullTime{Time: at, Valid: true}, []time.Time{at}}
	}
	// In UTC the first is still the 17th, and the second already the 19th.
	east := time.Date(2024, 9, 18, 0, 0, 0, 0, time.FixedZone("", 2*60*60))
	west := time.Date(2024, 9, 18, 23, 30, 0, 0, time.FixedZone("", -7*60*60))
	day := time.Date(2024, 9, 18, 0, 0, 0, 0, time.UTC)

	b, want := on(east), on(day)
	require.NoError(t, bookings.BatchInsert(f.ctx, []*booking{b, on(day.AddDate(0, 0, -1)), on(day.AddDate(0, 0, 1))}))
	want.Root = b.Root
	require.Equal(t, want, b)
	for _, column := range []string{"day", "in_a_timestamp", "in_text"} {
		for _, value := range []any{east, &west, sql.NullTime{Time: west, Valid: true}, "2024-09-18"} {
			found, err := bookings.FindOne(f.ctx, repository.Eq(column, value))
			require.NoError(t, err, "%s, %v", column, value)
			require.Equal(t, want, found, "%s, %v", column, value)
		}
	}
	require.ErrorIs(t, bookings.Save(f.ctx, on(west)), domain.ErrDuplicate)

	b.Day = west
	changes, err := bookings.Changes(b)
	require.NoError(t, err)
	require.Empty(t, changes, "another hour of the same day")
	require.NoError(t, bookings.Save(f.ctx, b))
	require.Equal(t, day, b.Day)
}
