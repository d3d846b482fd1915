package storetest

import (
	"context"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// A listing is what queries are tried on. It has a tenant, a soft delete and children.
type listing struct {
	domain.Root[listing]
	Title  *string        `db:"title"`
	Score  *int64         `db:"score"`
	Stock  int64          `db:"stock"`
	Labels []string       `db:"labels,array"`
	Extra  map[string]int `db:"extra,json"`
	Notes  []note
}

type listings struct {
	*repository.WriteRepository[listing]
	f *fixture
	// ctx is for the tenant "acme", and other for another.
	ctx, other context.Context
	table      string
}

func (f *fixture) listings(cfg repository.Config) listings {
	l := listings{f: f, ctx: repository.WithTenant(f.ctx, "acme"), other: repository.WithTenant(f.ctx, "zeta")}
	l.table = f.table("tenant {name}, id bigint, lock_version bigint NOT NULL, deleted_at {time}, title {name}, score bigint, " +
		"stock bigint NOT NULL, labels {texts}, extra {json}, PRIMARY KEY (tenant, id)")
	notes := f.table("tenant {name}, listing_id bigint, place integer, body {text}, PRIMARY KEY (tenant, listing_id, place)")
	l.WriteRepository = newRepo(f, repository.Mapping[listing]{
		Table: l.table, Key: repository.IntegerKey, Tenant: "tenant", SoftDelete: "deleted_at",
		Children: []repository.Child{{Field: "Notes", Table: notes, ParentColumn: "listing_id", PositionColumn: "place"}},
	}, cfg)
	return l
}

func listingID(n int) domain.ID[listing] { return domain.ID[listing](strconv.Itoa(n)) }

// fill stores listings with the ids 1 to n. Unless it is nil, edit has each first.
func (l listings) fill(ctx context.Context, n int, edit func(id int, a *listing)) []*listing {
	l.f.t.Helper()
	as := make([]*listing, n)
	for i := range as {
		if as[i] = (&listing{Root: domain.NewRoot(listingID(i + 1))}); edit != nil {
			edit(i+1, as[i])
		}
	}
	require.NoError(l.f.t, l.BatchInsert(ctx, as))
	return as
}

// matching returns the ids of the tenant's listings that meet the conditions.
func (l listings) matching(conds ...repository.Cond) []int {
	l.f.t.Helper()
	found, err := l.FindAll(l.ctx, conds...)
	require.NoError(l.f.t, err)
	return numbersOf(found)
}

// numbersOf returns integer ids.
func numbersOf[T any](as []*T) (ids []int) {
	for _, a := range as {
		id, _ := strconv.Atoi(any(a).(interface{ ID() domain.ID[T] }).ID().String())
		ids = append(ids, id)
	}
	return ids
}

// everyPage follows Next to the end.
func everyPage[T any](ctx context.Context, f *fixture, r *repository.WriteRepository[T], q repository.Query) (all []*T) {
	f.t.Helper()
	for range 100 {
		page, err := r.Find(ctx, q)
		require.NoError(f.t, err)
		if all, q.After = append(all, page.Items...), page.Next; page.Next == "" {
			return all
		}
		require.Len(f.t, page.Items, q.Limit, "a page before the last")
		require.Regexp(f.t, `^[\w-]+$`, page.Next)
	}
	f.t.Fatal("the walk does not end")
	return nil
}

func sortedBy(orders ...repository.Order) repository.Query {
	return repository.Query{OrderBy: orders, Limit: 2}
}

func refill(a *listing) error {
	a.Stock++
	return nil
}
