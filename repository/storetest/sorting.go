package storetest

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storage"
)

type sorting struct{ *fixture }

type sortable[V any] struct {
	domain.Root[sortable[V]]
	V *V `db:"v"`
}

// A numeral is a decimal with methods of its own, and a fraction one that is converted.
type (
	numeral  struct{ text string }
	fraction struct{ text string }
)

func (n numeral) Value() (driver.Value, error) { return n.text, nil }

func (n *numeral) Scan(value any) error {
	n.text = storage.Text(value)
	if _, ok := new(big.Rat).SetString(n.text); !ok {
		return errors.New("it is no number")
	}
	return nil
}

var fractions = repository.Convert(func(f fraction) string { return f.text }, func(text string) (fraction, error) {
	return fraction{text}, new(numeral).Scan(text)
})

// A fee cannot be negative, and a balance is read only with two decimals.
type (
	fee     struct{ cents int64 }
	balance struct{ text string }
)

var (
	fees = repository.Convert(func(f fee) string { return big.NewRat(f.cents, 100).FloatString(2) }, func(text string) (fee, error) {
		amount, err := strconv.ParseFloat(text, 64)
		if amount < 0 {
			err = errors.New("it is negative")
		}
		return fee{int64(math.Round(amount * 100))}, err
	})
	balances = repository.Convert(func(b balance) string { return b.text }, func(text string) (balance, error) {
		if at := len(text) - len(".00"); at < 1 || text[at] != '.' {
			return balance{}, errors.New("it lacks two decimals")
		}
		return balance{text}, new(numeral).Scan(text)
	})
)

// sortableIn stores values in a column of a type, with ids that count down to 1.
func sortableIn[V any](f *fixture, columnType string, values ...V) *repository.WriteRepository[sortable[V]] {
	f.t.Helper()
	r := newRepo(f, repository.Mapping[sortable[V]]{
		Table: f.rootTable("bigint", "v "+columnType), Key: repository.IntegerKey, Types: []repository.Type{fractions, fees, balances},
	}, repository.Config{})
	for i, v := range values {
		require.NoError(f.t, r.Save(f.ctx, &sortable[V]{Root: domain.NewRoot(domain.ID[sortable[V]](strconv.Itoa(len(values) - i))), V: &v}))
	}
	return r
}

// requireRising checks that a column of a type sorts and compares values as they are given.
func requireRising[V any](f *fixture, columnType string, values ...V) {
	f.t.Helper()
	r := sortableIn(f, columnType, values...)
	require.NoError(f.t, r.Save(f.ctx, &sortable[V]{Root: domain.NewRoot[sortable[V]]("0")}))
	requireOrder(f, r, columnType, values)
}

// requireOrder is for the rows of sortableIn, and a NULL with the id 0.
func requireOrder[V any](f *fixture, r *repository.WriteRepository[sortable[V]], what string, values []V) {
	f.t.Helper()
	var rising []int
	for i := range values {
		rising = append(rising, len(values)-i)
	}
	walk := func(order repository.Order) []*sortable[V] {
		return everyPage(f.ctx, f, r, repository.Query{OrderBy: []repository.Order{order}, Limit: 1})
	}
	require.Equal(f.t, append(slices.Clone(rising), 0), numbersOf(walk(repository.Asc("v"))), what)
	falling := walk(repository.Desc("v"))
	require.Equal(f.t, append(slices.Sorted(slices.Values(rising)), 0), numbersOf(falling), what)
	require.NoError(f.t, r.BatchUpdate(f.ctx, falling), "%s: what a page gives can be saved", what)
	for i, v := range values {
		for name, c := range map[string]struct {
			cond repository.Cond
			want int
		}{
			"Eq": {repository.Eq("v", v), 1}, "In": {repository.In("v", v, v, v, v, values[0]), min(i, 1) + 1},
			"Lt": {repository.Lt("v", v), i}, "Le": {repository.Le("v", v), i + 1},
			"Gt": {repository.Gt("v", v), len(values) - i - 1}, "Ge": {repository.Ge("v", v), len(values) - i},
		} {
			n, err := r.Count(f.ctx, c.cond)
			require.NoError(f.t, err, "%s: %s %v", what, name, v)
			require.EqualValues(f.t, c.want, n, "%s: %s %v", what, name, v)
		}
	}
}

func (f sorting) Integers(*testing.T) {
	requireRising[int64](f.fixture, "bigint", math.MinInt64, -10, -9, 0, 9, 10, math.MaxInt64-1, math.MaxInt64)
	requireRising(f.fixture, "smallint", sql.NullInt16{Int16: -2, Valid: true}, sql.NullInt16{Int16: 10, Valid: true})
}

func (f sorting) Floats(*testing.T) {
	requireRising(f.fixture, "double precision", -1e300, -0.1, 0, 1e-300, 0.1, math.Nextafter(0.1, 1), 9.5, 10)
	requireRising(f.fixture, "numeric(10,2)", -0.1, 0.1, 9.5, 10)
}

func (f sorting) NarrowFloats(*testing.T) {
	requireRising(f.fixture, "float4", -0.1, 0.1, 0.3, 1234567.9)
	requireRising[float32](f.fixture, "float4", -0.1, 0.1, 0.3, 1234567.9)
}

func (f sorting) Decimals(*testing.T) {
	requireRising(f.fixture, "numeric(10,2)", numeral{"-10"}, numeral{"-9.5"}, numeral{"0.1"}, numeral{"9.5"}, numeral{"10"})
	requireRising(f.fixture, "numeric(10,2)", fraction{"-10"}, fraction{"-9.5"}, fraction{"0.1"}, fraction{"9.5"}, fraction{"10"})
	if f.dialect != dbal.SQLite { // which would store floats
		requireRising(f.fixture, "numeric(30,2)", numeral{"12345678901234567890.01"}, numeral{"12345678901234567890.02"}, numeral{"12345678901234567890.1"})
	}
}

func (f sorting) AmountsThatReadOnlySomeDecimals(*testing.T) {
	requireRising(f.fixture, "numeric(10,2)", fee{10}, fee{950}, fee{1000})
	if f.dialect != dbal.SQLite { // which would drop the zeros
		requireRising(f.fixture, "numeric(10,2)", balance{"-1.00"}, balance{"9.50"}, balance{"10.00"})
	}
}

func (f sorting) AReleaseNumberIsNoDecimal(t *testing.T) {
	type release struct{ major, minor uint }
	r := newRepo(f.fixture, repository.Mapping[sortable[release]]{Table: f.rootTable("{uuid}", "v {name}"), Types: []repository.Type{repository.Convert(
		func(v release) string { return fmt.Sprintf("%d.%d", v.major, v.minor) },
		func(text string) (v release, err error) {
			_, err = fmt.Sscanf(text, "%d.%d", &v.major, &v.minor)
			return v, err
		})}}, repository.Config{})
	require.NoError(t, r.Save(f.ctx, &sortable[release]{Root: domain.NewRoot(domain.NewID[sortable[release]]()), V: &release{1, 10}}))
	require.ErrorIs(t, errorOf(r.FindOne(f.ctx, repository.Eq("v", release{1, 1}))), domain.ErrNotFound)
}

func (f sorting) Times(*testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	requireRising(f.fixture, "{time}", time.Time{}, time.Unix(-1, 5e8), noon.Add(-time.Hour).In(time.FixedZone("", 14*3600)),
		noon, noon.Add(time.Microsecond), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC))
	day := noon.Truncate(24 * time.Hour)
	requireRising(f.fixture, "date", day.AddDate(-100, 0, 0), day, day.AddDate(0, 0, 1))
	requireRising(f.fixture, "timestamp(6) NULL", noon, noon.Add(time.Microsecond), noon.Add(time.Hour))
}

func (f sorting) TimesInEachOfSQLitesSpellings(t *testing.T) {
	if f.dialect != dbal.SQLite {
		t.Skip("only SQLite keeps times as text")
	}
	table := f.rootTable("bigint", "v timestamp")
	f.exec("INSERT INTO " + table + " VALUES (0, 1, NULL)")
	texts := []string{
		"2026-03-01", "2026-03-01 14:00:01+14:00", "2026-03-01T00:00:02Z", "2026-03-01 00:00:02.5",
		"2026-02-28 20:30:03.000001 -0330 NST m=+0.1", "2026-03-01T00:00:04", "2026-02-28 23:00:05.123456789-01",
	}
	var times []time.Time
	for i, text := range texts {
		f.exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 1, '%s')", table, len(texts)-i, text))
		at, _ := storage.Time(text)
		times = append(times, at)
	}
	r := newRepo(f.fixture, repository.Mapping[sortable[time.Time]]{Table: table, Key: repository.IntegerKey}, repository.Config{})
	requireOrder(f.fixture, r, "text", times)
}

func (f sorting) BooleansTextAndBytes(*testing.T) {
	requireRising(f.fixture, "boolean", false, true)
	requireRising(f.fixture, "{name}", "", "10", "9", "a", "ab")
	requireRising(f.fixture, "{bytes}", []byte{}, []byte{0}, []byte{0, 0}, []byte("10"), []byte("9"), []byte{0xff})
	if f.dialect == dbal.MariaDB {
		requireRising(f.fixture, "bit(1)", false, true)
	}
}

func (f sorting) UUIDs(*testing.T) {
	ids := []uuid.UUID{
		uuid.MustParse("00000000-0000-4000-8000-ffffffffffff"), uuid.MustParse("90000000-0000-1000-8000-000000000001"),
		uuid.MustParse("a0000000-0000-4000-8000-000000000000"),
	}
	requireRising(f.fixture, "{uuid}", ids...)
	if f.dialect == dbal.MariaDB {
		requireRising(f.fixture, "uuid", ids...)
		requireRising(f.fixture, "binary(16)", ids...)
		packed := sortableIn(f.fixture, "binary(16)", ids...)
		require.ErrorIs(f.t, errorOf(packed.Count(f.ctx, repository.HasPrefix("v", "a0"))), domain.ErrInvalidValue)
	}
}

func (f sorting) EnumsGoByTheirLabels(t *testing.T) {
	columnType := "{name}"
	switch labels := "('low', 'medium', 'high')"; f.dialect {
	case dbal.MariaDB:
		columnType = "enum" + labels
	case dbal.PostgreSQL:
		columnType = f.mapping.Table + "_level"
		f.exec("CREATE TYPE " + columnType + " AS ENUM " + labels)
		t.Cleanup(func() { f.exec("DROP TYPE " + columnType) })
	}
	requireRising(f.fixture, columnType, "high", "low", "medium")
}

func (f sorting) AColumnWithNoTypeSortsItsNumbers(t *testing.T) {
	if f.dialect != dbal.SQLite {
		t.Skip("only SQLite has such columns")
	}
	requireRising(f.fixture, "", -1, 9, 10)
}

func (f sorting) NumbersInATextColumnAreRefused(t *testing.T) {
	f.needSQL()
	integers, decimals := sortableIn(f.fixture, "{name}", 9, 10), sortableIn(f.fixture, "{name}", numeral{"9.5"}, numeral{"10"})
	for _, err := range []error{
		errorOf(integers.Find(f.ctx, sortedBy(repository.Asc("v")))), errorOf(integers.Count(f.ctx, repository.Gt("v", 9))),
		errorOf(decimals.Find(f.ctx, sortedBy(repository.Asc("v")))), errorOf(decimals.Count(f.ctx, repository.Gt("v", "9"))),
	} {
		require.ErrorIs(t, err, domain.ErrInvalidValue)
		require.ErrorContains(t, err, "numeric type")
	}
}

func (f sorting) TextThatACollationTakesForTheSameIsATie(t *testing.T) {
	columnType, ok := map[dbal.Dialect]string{dbal.SQLite: "text COLLATE NOCASE", dbal.MariaDB: "varchar(9) COLLATE utf8mb4_general_ci"}[f.dialect]
	if !ok {
		t.Skip("the store has no such collation of its own")
	}
	r := sortableIn(f.fixture, columnType, "a", "B", "A", "b", "a")
	require.Equal(t, []int{1, 3, 5, 2, 4}, numbersOf(everyPage(f.ctx, f.fixture, r, sortedBy(repository.Asc("v")))))
}

func (f sorting) ADateIsComparedByTheDayThatATimeShows(t *testing.T) {
	type holiday struct {
		domain.Root[holiday]
		Day time.Time `db:"day,date"`
	}
	r := newRepo(f.fixture, repository.Mapping[holiday]{Table: f.rootTable("bigint", "day date NOT NULL"), Key: repository.IntegerKey}, repository.Config{})
	late := time.Date(2026, 3, 1, 23, 0, 0, 0, time.FixedZone("", -5*3600))
	for i, days := range []int{-1, 0, 0, 1} {
		require.NoError(t, r.Save(f.ctx, &holiday{Root: domain.NewRoot(domain.IDFromInt64[holiday](int64(i + 1))), Day: late.AddDate(0, 0, days)}))
	}
	q := sortedBy(repository.Desc("day"))
	q.Where = []repository.Cond{repository.Ge("day", late)}
	require.Equal(t, []int{4, 2, 3}, numbersOf(everyPage(f.ctx, f.fixture, r, q)))
}
