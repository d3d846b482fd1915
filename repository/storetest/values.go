package storetest

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type values struct{ *fixture }

type (
	colour string
	point  struct{ X, Y int }
	stamps struct {
		At    time.Time  `db:"at"`
		Until *time.Time `db:"until"`
	}
)

func (p point) Value() (driver.Value, error) {
	if p.X < 0 {
		return nil, errAbort
	}
	return fmt.Sprint(p.X, p.Y), nil
}

func (p *point) Scan(src any) error { return errorOf(fmt.Sscan(fmt.Sprintf("%s", src), &p.X, &p.Y)) }

// sample has a column of each kind.
type sample struct {
	domain.Root[sample]
	stamps
	Flag    bool               `db:"flag"`
	Small   int8               `db:"small"`
	Large   int64              `db:"large"`
	Natural uint64             `db:"whole"`
	Single  float32            `db:"single"`
	Double  float64            `db:"ratio"`
	Text    string             `db:"body"`
	Colour  colour             `db:"colour"`
	Wait    time.Duration      `db:"wait"`
	Maybe   *int32             `db:"maybe"`
	Bytes   []byte             `db:"bytes"`
	UUID    uuid.UUID          `db:"token"`
	Other   *uuid.UUID         `db:"other"`
	Null    sql.NullString     `db:"note"`
	Point   point              `db:"spot"`
	Labels  map[string]string  `db:"labels,json"`
	Nested  *struct{ N int64 } `db:"nested,json"`
	Words   []string           `db:"words,array"`
	Numbers []int64            `db:"numbers,array"`
	Floats  []float64          `db:"floats,array"`
	Raw     json.RawMessage    `db:"raw,json"`
	Seen    sql.NullTime       `db:"seen"`
	Times   []time.Time        `db:"times,array"`
	Cache   string             `db:"-"`
}

const sampleColumns = `at {time}, until {time}, flag boolean, small smallint, large bigint, whole bigint,
	single double precision, ratio double precision, body {text}, colour {text}, wait bigint, maybe integer,
	bytes {bytes}, token {uuid}, other {uuid}, note {text}, spot {text}, labels {json}, nested {json},
	words {texts}, numbers {integers}, floats {floats}, raw {json}, seen {time}, times {times}`

const awkward = ` "a,b" {c} \x41 \\ 'd' ? $1 NULL ü 🙂` + "\n\t "

var samples = map[string]func() sample{
	"zero": func() sample { return sample{} },
	"empty but not nil": func() sample {
		return sample{
			stamps: stamps{Until: new(time.Unix(0, 0).UTC())}, Maybe: new(int32(0)), Bytes: []byte{}, Other: &uuid.UUID{},
			Null: sql.NullString{Valid: true}, Labels: map[string]string{}, Words: []string{}, Numbers: []int64{},
		}
	},
	"low": func() sample {
		return sample{
			stamps: stamps{At: time.Date(1500, 2, 3, 4, 5, 6, 7000, time.UTC)},
			Small:  math.MinInt8, Large: math.MinInt64, Single: 0.1, Double: math.SmallestNonzeroFloat64,
			Text: "007", Colour: "2024-01-02 03:04:05", Bytes: []byte(`\x41`), Words: []string{""},
		}
	},
	"high": func() sample {
		return sample{
			stamps: stamps{At: time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC)},
			Flag:   true, Small: math.MaxInt8, Large: math.MaxInt64, Natural: math.MaxInt64,
			Single: math.MaxFloat32, Double: math.MaxFloat64, Text: awkward, Colour: "NULL", Wait: time.Hour,
			Maybe: new(int32(-7)), Bytes: []byte{0, 0xff, '\\', '"', 0}, UUID: uuid.Max, Other: new(uuid.NameSpaceDNS),
			Null: sql.NullString{String: awkward, Valid: true}, Point: point{1, 2},
			Labels: map[string]string{awkward: awkward, "escape": `\u0000`}, Nested: &struct{ N int64 }{math.MaxInt64},
			Words: []string{awkward, "", "NULL", "{}"}, Numbers: []int64{math.MinInt64, math.MaxInt64}, Floats: []float64{0.1, -1e300, 3},
			Raw: json.RawMessage(`["<&>"]`),
		}
	},
}

func (f values) repo() *repository.WriteRepository[sample] {
	return newRepo(f.fixture, repository.Mapping[sample]{Table: f.rootTable("{uuid}", sampleColumns)}, repository.Config{})
}

// paths calls check after each way of writing a value. The value is in last,
// and in a batch the others hold different ones.
func (f values) paths(repo *repository.WriteRepository[sample], value func() sample, check func(path string, last *sample, err error)) {
	for _, n := range []int{1, 2, 40} {
		for _, path := range []string{"insert", "update", "upsert"} {
			batch := make([]*sample, n)
			for i := range batch {
				batch[i] = new(samples[[]string{"high", "zero"}[i%2]]())
				batch[i].Root = domain.NewRoot(domain.NewID[sample]())
			}
			if path == "update" {
				require.NoError(f.t, repo.BatchInsert(f.ctx, batch))
			}
			last := batch[n-1]
			root := last.Root
			*last = value()
			last.Root = root
			var err error
			switch {
			case path == "upsert":
				err = repo.ForceUpsert(f.ctx, batch)
			case n == 1:
				err = repo.Save(f.ctx, last)
			case path == "insert":
				err = repo.BatchInsert(f.ctx, batch)
			default:
				err = repo.BatchUpdate(f.ctx, batch)
			}
			check(fmt.Sprint(path, " of ", n), last, err)
		}
	}
}

func (f values) EveryKindComesBackAsItWasByEveryPath(t *testing.T) {
	repo := f.repo()
	for name, value := range samples {
		f.paths(repo, value, func(path string, saved *sample, err error) {
			require.NoError(t, err, "%s, %s", name, path)
			want := value()
			want.Root = saved.Root
			require.Equal(t, &want, saved, "%s, %s", name, path)
			loaded, err := repo.FindByID(f.ctx, saved.ID())
			require.NoError(t, err, "%s, %s", name, path)
			require.Equal(t, saved, loaded, "%s, %s", name, path)
		})
	}
}

func (f values) TimesAreTruncatedToUTCMicroseconds(t *testing.T) {
	repo, now := f.repo(), time.Now()
	given := time.Date(2024, 12, 31, 23, 59, 59, 999999999, time.FixedZone("", -90*60))
	want := stamps{time.Date(2025, 1, 1, 1, 29, 59, 999999000, time.UTC), new(time.UnixMicro(now.UnixMicro()).UTC())}
	f.paths(repo, func() sample {
		return sample{stamps: stamps{given, new(now)}, Seen: sql.NullTime{Time: given, Valid: true}, Times: []time.Time{given}}
	}, func(path string, saved *sample, err error) {
		require.NoError(t, err, path)
		require.Equal(t, want, saved.stamps, path)
		loaded, err := repo.FindOne(f.ctx, repository.Eq("id", saved.ID()), repository.Eq("at", given))
		require.NoError(t, err, path)
		require.Equal(t, saved, loaded, path)
	})
}

func (f values) AValueThatSomeStoreWouldMangleIsRefusedByAll(t *testing.T) {
	repo := f.repo()
	for name, value := range map[string]sample{
		"Text with NUL":             {Text: "a\x00b"},
		"Colour not in UTF-8":       {Colour: "\xff"},
		"Null with NUL":             {Null: sql.NullString{String: "\x00", Valid: true}},
		"Double NaN":                {Double: math.NaN()},
		"Single NaN":                {Single: float32(math.NaN())},
		"Natural too large":         {Natural: math.MaxInt64 + 1},
		"At too late":               {stamps: stamps{At: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}},
		"Labels with NUL":           {Labels: map[string]string{"k": "\x00"}},
		"Labels not in UTF-8":       {Labels: map[string]string{"k": "\xff"}},
		"Raw not JSON":              {Raw: json.RawMessage("{")},
		"Raw with half a character": {Raw: json.RawMessage(`"\ud800"`)},
		"Words with NUL":            {Words: []string{"\x00"}},
		"Floats with NaN":           {Floats: []float64{math.NaN()}},
	} {
		value.Root = domain.NewRoot(domain.NewID[sample]())
		other := &sample{Root: domain.NewRoot(domain.NewID[sample]())}
		for _, err := range []error{repo.Save(f.ctx, &value), repo.BatchInsert(f.ctx, []*sample{other, &value})} {
			require.ErrorIs(t, err, domain.ErrInvalidValue, name)
			require.ErrorContains(t, err, "."+strings.Fields(name)[0])
		}
	}
	require.ErrorIs(t, repo.Save(f.ctx, &sample{Root: domain.NewRoot(domain.NewID[sample]()), Point: point{X: -1}}), errAbort)
	n, err := repo.Count(f.ctx)
	require.NoError(t, err)
	require.Zero(t, n)
}

func (f values) TheStoreSharesNoMemoryAndForgetsUnmappedFields(t *testing.T) {
	repo := f.repo()
	saved, want := samples["high"](), samples["high"]()
	saved.Root, saved.Cache = domain.NewRoot(domain.NewID[sample]()), "unmapped"
	require.NoError(t, repo.Save(f.ctx, &saved))
	want.Root = saved.Root
	for s := &saved; ; {
		s.Bytes[0]++
		s.Numbers[0]++
		s.Nested.N--
		*s.Maybe++
		s.Words[0], s.Labels["escape"] = "changed", "changed"
		loaded, err := repo.FindByID(f.ctx, saved.ID())
		require.NoError(t, err)
		require.Equal(t, &want, loaded)
		if s != &saved {
			return
		}
		s = loaded
	}
}

func (f values) AStoredValueThatDoesNotFitItsFieldIsAnError(t *testing.T) {
	f.needSQL()
	table := f.rootTable("{uuid}", sampleColumns)
	repo := newRepo(f.fixture, repository.Mapping[sample]{Table: table}, repository.Config{})
	for field, change := range map[string]string{"Small": "small = 300", "Natural": "whole = -1", "Text": "body = NULL", "Labels": "labels = '[1]'"} {
		s := &sample{Root: domain.NewRoot(domain.NewID[sample]())}
		require.NoError(t, repo.Save(f.ctx, s))
		f.exec("UPDATE " + table + " SET " + change)
		_, err := repo.FindByID(f.ctx, s.ID())
		requireRefused(t, err, field)
		require.NotErrorIs(t, err, domain.ErrNotFound)
	}
}
