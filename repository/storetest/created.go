package storetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
)

// created is about the tables that migrations.Create writes.
type created struct{ *fixture }

// createTables gives a mapping's tables names, creates them and checks them.
func createTables[T any, P domain.Aggregate[T]](f *fixture, m repository.Mapping[T]) *repository.WriteRepository[T] {
	f.t.Helper()
	m.Table = "st_" + strings.ToLower(rand.Text()[:12])
	var name func(parent string, children []repository.Child)
	name = func(parent string, children []repository.Child) {
		for i := range children {
			children[i].Table = fmt.Sprint(parent, "_", i)
			name(children[i].Table, children[i].Children)
		}
	}
	name(m.Table, m.Children)
	repo := newRepo[T, P](f, m, repository.Config{})
	if f.db != nil {
		script, err := migrations.Create(f.dialect, repo)
		require.NoError(f.t, err)
		run := func(statements []string) {
			for _, statement := range statements {
				_, err := f.db.ExecContext(context.WithoutCancel(f.ctx), statement)
				require.NoError(f.t, err, statement)
			}
		}
		run(script.Up)
		f.t.Cleanup(func() { run(script.Down) })
	}
	require.NoError(f.t, repo.Check(f.ctx))
	return repo
}

// An exactNumber is a decimal with no zeros at the end of its fraction.
type exactNumber struct{ digits string }

func (n exactNumber) Value() (driver.Value, error) { return cmp.Or(n.digits, "0"), nil }

func (n *exactNumber) Scan(value any) error {
	text, _ := value.(string)
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		return fmt.Errorf("this %T is no number", value)
	}
	if places, _ := r.FloatPrec(); r.Sign() != 0 {
		n.digits = r.FloatString(places)
	}
	return nil
}

// A shoeSize is stored as a number, which only its Value method tells.
type shoeSize struct{ sql.NullInt64 }

// A markedText is stored after signs that a default has to escape.
type markedText string

func (m markedText) Value() (driver.Value, error) { return `'\` + string(m), nil }

func (m *markedText) Scan(value any) error {
	text, _ := value.(string)
	rest, ok := strings.CutPrefix(text, `'\`)
	if *m = markedText(rest); !ok {
		return fmt.Errorf("this %T has no mark", value)
	}
	return nil
}

type (
	specimenValues struct {
		Marked  markedText        `db:"marked"`
		Count   int64             `db:"count"`
		Ratio   float64           `db:"ratio"`
		Flag    bool              `db:"flag"`
		Text    string            `db:"text"`
		Bytes   []byte            `db:"bytes"`
		At      time.Time         `db:"at"`
		Day     time.Time         `db:"day,date"`
		Ref     uuid.UUID         `db:"ref"`
		Price   exactNumber       `db:"price"`
		Size    shoeSize          `db:"size"`
		Remark  sql.NullString    `db:"remark"`
		Doc     map[string]string `db:"doc,json"`
		Shape   specimenShape     `db:"shape,json"`
		Words   []string          `db:"words,array"`
		Numbers []int64           `db:"numbers,array"`
		Days    []time.Time       `db:"days,array,date"`
		Refs    []uuid.UUID       `db:"refs,array"`
		Blobs   [][]byte          `db:"blobs,array"`
		Prices  []exactNumber     `db:"prices,array"`
	}
	specimenShape struct {
		Quote string `json:"quote"`
	}
	specimen struct {
		domain.Root[specimen]
		Own      specimenValues  `db:",prefix"`
		Optional *specimenValues `db:"optional_,prefix"`
		Filled   specimenValues  `db:"filled_,prefix,readonly"`
	}
)

func (f created) EveryKindOfValueComesBackWhole(t *testing.T) {
	specimens := createTables(f.fixture, repository.Mapping[specimen]{})
	day, ref, price := time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC), uuid.New(), exactNumber{"-12345678901234567890.000000000000000000001"}
	full := specimenValues{
		Count: math.MinInt64, Ratio: math.Pi, Flag: true, Text: strings.Repeat("007 😀 ", 20_000), Bytes: []byte{0, 0xff},
		At: time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC), Day: day, Ref: ref, Price: price,
		Size: shoeSize{sql.NullInt64{Int64: 44, Valid: true}}, Remark: sql.NullString{String: "007", Valid: true},
		Doc: map[string]string{"a": "b"}, Shape: specimenShape{"'"}, Words: []string{"a", ""}, Numbers: []int64{math.MaxInt64},
		Days: []time.Time{day}, Refs: []uuid.UUID{ref}, Blobs: [][]byte{{0, 0xff}}, Prices: []exactNumber{price},
	}
	for _, want := range []specimen{{}, {Own: full, Optional: &full}} {
		saved := want
		saved.Root = domain.NewRoot(domain.NewID[specimen]())
		require.NoError(t, specimens.Save(f.ctx, &saved))
		got, err := specimens.FindByID(f.ctx, saved.ID())
		require.NoError(t, err)
		require.NoError(t, specimens.Save(f.ctx, got))
		got.Root = want.Root
		require.Equal(t, want, *got)
	}
	n, err := specimens.Count(f.ctx, repository.Eq("price", price), repository.Eq("ref", ref), repository.Gt("size", 5), repository.Gt("day", day.AddDate(0, 0, -1)),
		repository.Has("words", "a"), repository.Has("refs", ref), repository.Eq("filled_count", 0), repository.Eq("filled_at", time.Time{}))
	require.NoError(t, err)
	require.EqualValues(t, 1, n)

	n, err = specimens.Count(f.ctx, repository.Lt("price", exactNumber{"-12345678901234567890"}))
	if f.dialect == dbal.SQLite { // which has no exact numbers
		require.ErrorIs(t, err, domain.ErrInvalidValue)
	} else {
		require.NoError(t, err)
		require.EqualValues(t, 1, n)
	}
}

func (f created) TextComparesExactlyUnlessInLower(t *testing.T) {
	subscribers := createTables(f.fixture, repository.Mapping[subscriber]{
		Key: repository.TextKey, Tenant: "org", SoftDelete: "gone", UniqueLive: [][]string{{"lower(email)"}},
	})
	save := func(tenant, id, email string) error {
		return subscribers.Save(repository.WithTenant(f.ctx, tenant), &subscriber{Root: domain.NewRoot(domain.ID[subscriber](id)), Email: &email})
	}
	for _, text := range []string{"e", "é", "e "} {
		require.NoError(t, save("a", text, text))
	}
	require.NoError(t, save("A", "e", "e"))
	require.ErrorIs(t, save("a", "E", "E"), domain.ErrDuplicate)
	ctx := repository.WithTenant(f.ctx, "a")
	require.NoError(t, subscribers.DeleteAt(ctx, "e", 1, nil))
	require.NoError(t, save("a", "E", "E"))
	require.ErrorIs(t, errorOf(subscribers.Restore(ctx, "e", nil)), domain.ErrDuplicate)
	found, err := subscribers.FindOne(ctx, repository.EqFold("email", "É"))
	require.NoError(t, err)
	require.EqualValues(t, "é", found.ID())
}

type (
	atlas struct {
		domain.Root[atlas]
		Shelf  string `db:"shelf"`
		Number int64  `db:"number"`
		Pages  []atlasPage
		Labels []atlasLabel
		Cover  *atlasLabel
	}
	atlasPage struct {
		ID    int64  `db:"id"`
		Title string `db:"title"`
		Areas []atlasArea
	}
	atlasArea struct {
		Name   string `db:"name"`
		Labels []atlasLabel
	}
	atlasLabel struct {
		Text string `db:"text"`
	}
)

func (f created) NestedChildrenWorkUnderEveryKindOfKey(*testing.T) {
	for name, m := range map[string]repository.Mapping[atlas]{
		"uuid": {}, "serial": {Key: repository.SerialKey}, "composite": {KeyColumns: []string{"shelf", "number"}},
	} {
		for _, tenancy := range []string{"none", "all", "some"} {
			f.subtest(name+"/"+tenancy, func(t *testing.T) {
				if m := m; tenancy == "none" {
					f.useAtlases(t, m, false)
				} else {
					m.Tenant = "org"
					f.useAtlases(t, m, tenancy == "some")
				}
			})
		}
	}
}

func (f created) useAtlases(t *testing.T, m repository.Mapping[atlas], noTenant bool) {
	parent, a := []string{"atlas_id"}, &atlas{Shelf: "top", Number: 7}
	if m.KeyColumns != nil {
		parent = m.KeyColumns
	} else if m.Key == repository.UUIDKey {
		a.Root = domain.NewRoot(domain.NewID[atlas]())
	}
	m.Children = []repository.Child{
		{Field: "Pages", ParentColumns: parent, KeyColumn: "id", SerialKey: true, Unique: [][]string{append([]string{"title"}, parent...)},
			Children: []repository.Child{{Field: "Areas", ParentColumn: "page_id", NoTenant: noTenant,
				Children: []repository.Child{{Field: "Labels", ParentColumns: []string{"page_id", "area"}}}}}},
		{Field: "Labels", ParentColumns: parent, KeyColumn: "text", Unordered: true, NoTenant: noTenant},
		{Field: "Cover", ParentColumns: parent},
	}
	atlases, ctx := createTables(f.fixture, m), repository.WithTenant(f.ctx, "a")
	requireStored := func() {
		t.Helper()
		got, err := atlases.FindByID(ctx, a.ID())
		require.NoError(t, err)
		require.Equal(t, []any{a.Pages, a.Labels, a.Cover}, []any{got.Pages, got.Labels, got.Cover})
	}
	labels := func() []atlasLabel { return []atlasLabel{{"A"}, {"a"}} }
	page := func(title string) atlasPage {
		return atlasPage{Title: title, Areas: []atlasArea{{"north", labels()}, {"south", labels()}}}
	}
	a.Pages, a.Labels, a.Cover = []atlasPage{page("one"), page("two")}, labels(), &atlasLabel{"front"}
	require.NoError(t, atlases.Save(ctx, a))
	requireStored()

	a.Pages, a.Labels, a.Cover.Text = []atlasPage{page("three"), a.Pages[1]}, a.Labels[1:], "back"
	require.NoError(t, atlases.Save(ctx, a))
	requireStored()
	require.ErrorIs(t, atlases.Save(ctx, &atlas{Root: domain.NewRoot(a.ID()), Shelf: a.Shelf, Number: a.Number}), domain.ErrConflict)

	require.NoError(t, atlases.Delete(ctx, a))
	if f.db != nil {
		for _, schema := range atlases.Schema().Tree() {
			require.Zero(t, f.number("SELECT count(*) FROM "+schema.Name))
		}
	}
}
