package storetest

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/internal/cursor"
	"github.com/lockstep/lockstep/repository/storage"
)

type pages struct{ *fixture }

// withTies gives listings 1 to 7 ties and NULLs in two columns, and children.
func withTies(id int, a *listing) {
	a.Score = []*int64{nil, new(int64(2)), new(int64(-1)), new(int64(2)), nil, new(int64(2)), new(int64(2))}[id-1]
	a.Title = []*string{nil, new("b"), new("a"), nil, new("a"), new("a"), new("b")}[id-1]
	a.Notes = []note{{"z"}, {"a"}, {"m"}}[:id%4]
	if len(a.Notes) == 0 {
		a.Notes = nil
	}
}

func (f pages) NULLComesLastAndTiesGoByKey(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.other, 9, nil)
	as := l.fill(l.ctx, 7, withTies)
	asc, desc := repository.Asc, repository.Desc
	for i, c := range []struct {
		q    repository.Query
		want []int
	}{
		{sortedBy(), []int{1, 2, 3, 4, 5, 6, 7}},
		{sortedBy(desc("id"), asc("score")), []int{7, 6, 5, 4, 3, 2, 1}},
		{sortedBy(asc("score")), []int{3, 2, 4, 6, 7, 1, 5}},
		{sortedBy(desc("tenant"), desc("score"), asc("score")), []int{2, 4, 6, 7, 3, 1, 5}},
		{sortedBy(asc("score"), desc("title")), []int{3, 2, 7, 6, 4, 5, 1}},
		{sortedBy(desc("score"), asc("title"), desc("id")), []int{6, 7, 2, 4, 3, 5, 1}},
	} {
		for _, c.q.Limit = range []int{1, 3, 7} {
			found := everyPage(l.ctx, l.f, l.WriteRepository, c.q)
			require.Equal(t, c.want, numbersOf(found), "order %d in pages of %d", i, c.q.Limit)
			for n, a := range found {
				require.Equal(t, as[c.want[n]-1].Notes, a.Notes)
			}
		}
		c.q.Offset, c.q.Limit = 2, 3
		page, err := l.Find(l.ctx, c.q)
		require.NoError(t, err)
		require.Equal(t, c.want[2:5], numbersOf(page.Items), "order %d at an offset", i)
		c.q.Offset, c.q.After = 0, page.Next
		require.Equal(t, c.want[5:], numbersOf(everyPage(l.ctx, l.f, l.WriteRepository, c.q)), "order %d after an offset", i)
	}
}

func (f pages) TheTotalIsTheSameOnEveryPage(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.other, 3, nil)
	require.NoError(t, l.Delete(l.ctx, l.fill(l.ctx, 107, nil)[50]))
	find := func(q repository.Query, items int) repository.Page[listing] {
		q.Where, q.Total = []repository.Cond{repository.Gt("id", 1)}, true
		page, err := l.Find(l.ctx, q)
		require.NoError(t, err)
		require.Len(t, page.Items, items)
		require.EqualValues(t, 105, page.Total)
		return page
	}
	require.Empty(t, find(repository.Query{After: find(repository.Query{}, repository.DefaultLimit).Next}, 5).Next)
	require.Empty(t, find(repository.Query{Limit: 105}, 105).Next)
	find(repository.Query{Offset: 103}, 2)
	find(repository.Query{Offset: math.MaxInt}, 0)
}

func (f pages) DeletedOnesAndOtherTenantsShowOnlyIfAskedFor(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.other, 2, nil)
	require.NoError(t, l.Delete(l.ctx, l.fill(l.ctx, 4, nil)[2]))
	q := sortedBy(repository.Desc("deleted_at"), repository.Asc("lock_version"))
	q.Limit = 1
	require.Equal(t, []int{1, 2, 4}, numbersOf(everyPage(l.ctx, l.f, l.WriteRepository, q)))
	q.Where = []repository.Cond{repository.WithDeleted()}
	require.Equal(t, []int{3, 1, 2, 4}, numbersOf(everyPage(l.ctx, l.f, l.WriteRepository, q)))
	require.Equal(t, []int{3, 1, 2, 4, 1, 2}, numbersOf(everyPage(repository.AllTenants(f.ctx), l.f, l.WriteRepository, q)))
	require.Empty(t, l.matching(repository.Or(repository.Eq("tenant", "zeta"), repository.NotNull("deleted_at"))))
}

func (f pages) TiesGoByEachPartOfACompositeKey(t *testing.T) {
	type seat struct {
		domain.Root[seat]
		Hall   string `db:"hall"`
		Number int64  `db:"seat"`
		Price  int64  `db:"price"`
	}
	r := newRepo(f.fixture, repository.Mapping[seat]{
		Table:      f.table("hall {name}, seat bigint, lock_version bigint NOT NULL, price bigint NOT NULL, PRIMARY KEY (hall, seat)"),
		KeyColumns: []string{"hall", "seat"},
	}, repository.Config{})
	want := []*seat{{Hall: "c", Price: 1}, {Hall: "a", Number: -1}, {Hall: "a", Number: 9}, {Hall: "a", Number: 10}, {Hall: "b", Number: 2}}
	require.NoError(t, r.BatchInsert(f.ctx, want))
	require.Equal(t, want, everyPage(f.ctx, f.fixture, r, sortedBy(repository.Desc("price"))))
	q := sortedBy(repository.Desc("seat"))
	q.Where = []repository.Cond{repository.Eq("hall", "a")}
	require.Equal(t, []*seat{want[3], want[2], want[1]}, everyPage(f.ctx, f.fixture, r, q))
}

func (f pages) AWalkMeetsEachThatStaysOnceWhileOthersWrite(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.ctx, 30, func(id int, a *listing) { a.Score = new(int64(id % 3)) })
	q, met := repository.Query{OrderBy: []repository.Order{repository.Desc("score")}, Limit: 4}, []int{}
	for added := 0; ; added++ {
		page, err := l.Find(l.ctx, q)
		require.NoError(t, err)
		if met, q.After = append(met, numbersOf(page.Items)...), page.Next; page.Next == "" {
			break
		}
		require.NoError(t, l.Delete(l.ctx, page.Items[3]), "the one that the cursor is from")
		require.NoError(t, l.Save(l.ctx, &listing{Root: domain.NewRoot(listingID(-added)), Score: new(int64(2))}))
		require.NoError(t, errorOf(l.UpdateEach(l.ctx, refill)))
	}
	slices.Sort(met)
	require.Len(t, slices.Compact(slices.Clone(met)), 30)
	require.Len(t, met, 30)
	require.Equal(t, 1, met[0])
}

func (f pages) ACursorServesOnlyItsOwnQuery(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.ctx, 7, withTies)
	own := repository.Query{Where: []repository.Cond{repository.Gt("id", 0)}, OrderBy: []repository.Order{repository.Asc("score")}, Limit: 2}
	page, err := l.Find(l.ctx, own)
	require.NoError(t, err)
	own.After = page.Next
	require.ErrorIs(t, errorOf(l.Find(l.other, own)), domain.ErrInvalidValue)
	require.ErrorIs(t, errorOf(l.Find(repository.AllTenants(f.ctx), own)), domain.ErrInvalidValue)
	require.ErrorIs(t, errorOf(f.listings(repository.Config{}).Find(l.ctx, own)), domain.ErrInvalidValue, "another table")
	for name, spoil := range map[string]func(*repository.Query){
		"another value":     func(q *repository.Query) { q.Where = []repository.Cond{repository.Gt("id", 1)} },
		"with deleted ones": func(q *repository.Query) { q.Where = append(q.Where, repository.WithDeleted()) },
		"another direction": func(q *repository.Query) { q.OrderBy = []repository.Order{repository.Desc("score")} },
		"another column":    func(q *repository.Query) { q.OrderBy = []repository.Order{repository.Asc("stock")} },
		"cut short":         func(q *repository.Query) { q.After = q.After[:len(q.After)-1] },
		"made longer":       func(q *repository.Query) { q.After += "AAAA" },
		"no cursor at all":  func(q *repository.Query) { q.After = "' OR 1=1" },
	} {
		q := own
		spoil(&q)
		require.ErrorIs(t, errorOf(l.Find(l.ctx, q)), domain.ErrInvalidValue, name)
	}
	own.Limit, own.Total = 9, true
	require.Equal(t, []int{4, 6, 7, 1, 5}, numbersOf(everyPage(l.ctx, l.f, l.WriteRepository, own)), "the size may change")
}

// A readSpy keeps the last query, with which a test can make up a cursor.
type readSpy struct {
	repository.Store
	schema *storage.Schema
	query  storage.Query
}

func (s *readSpy) Read(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	s.schema, s.query = schema, q
	return s.Store.Read(ctx, schema, q)
}

func (f pages) AMadeUpCursorIsRefusedOrOnlySkips(t *testing.T) {
	spy := &readSpy{Store: f.store}
	f.store = spy
	l := f.listings(repository.Config{})
	l.fill(l.other, 9, nil)
	l.fill(l.ctx, 7, withTies)
	after := func(column string, values ...any) ([]int, error) {
		q := repository.Query{Where: []repository.Cond{repository.Lt("id", 4)}, OrderBy: []repository.Order{repository.Asc(column)}}
		require.NoError(t, errorOf(l.Find(l.ctx, q)))
		q.After = cursor.Encode(spy.schema, spy.query, values, false)
		page, err := l.Find(l.ctx, q)
		return numbersOf(page.Items), err
	}
	for column, misfits := range map[string][]any{
		"score":        {"many", 1.5, true, math.NaN(), time.Unix(0, 0)},
		"stock":        {nil},
		"title":        {[]byte{0xff}, "\x00"},
		"lock_version": {"many", 1.5},
		"deleted_at":   {"many", int64(1), time.Time{}.AddDate(-1, 0, 0)},
	} {
		for _, value := range misfits {
			require.ErrorIs(t, errorOf(after(column, value, int64(1))), domain.ErrInvalidValue, "%v in %s", value, column)
		}
	}
	for _, id := range []any{nil, "many", 1.5} {
		require.ErrorIs(t, errorOf(after("id", id)), domain.ErrInvalidValue, "the id %v", id)
	}
	require.ErrorIs(t, errorOf(after("score", int64(1))), domain.ErrInvalidValue, "too few values")
	for _, id := range []any{int64(1), "01", 1.0} {
		found, err := after("id", id)
		require.NoError(t, err)
		require.Equal(t, []int{2, 3}, found, "after the %T", id)
	}
}
