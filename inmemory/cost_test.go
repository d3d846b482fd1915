package inmemory

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storage"
)

// A countingStore sums the records that its reads look at, until they have their page.
type countingStore struct {
	*Store
	looked int
}

func (s *countingStore) Read(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	v, err := s.view(schema)
	if err != nil {
		return nil, err
	}
	ranges, inOrder := v.ranges(q)
	for _, candidates := range ranges {
		meets, taken := v.filter(q), 0
		for r := range candidates {
			if s.looked++; meets(r.versions[0]) {
				taken++
			}
			if inOrder && taken == q.Limit {
				break
			}
		}
	}
	return s.Store.Read(ctx, schema, q)
}

func TestAWalkByIDLooksAtEachRowAboutOnce(t *testing.T) {
	type entry struct {
		domain.Root[entry]
		Group  int64  `db:"grp"`
		Number int64  `db:"number"`
		Status string `db:"status"`
	}
	const rows = 10_000
	for name, m := range map[string]repository.Mapping[entry]{
		"an id":                        {Table: "entries", IDColumn: "number", Key: repository.IntegerKey},
		"a tenant and a composite key": {Table: "entries", Tenant: "tenant", KeyColumns: []string{"grp", "number"}},
	} {
		store, ctx := &countingStore{Store: New()}, repository.WithTenant(t.Context(), "acme")
		entries, err := repository.New(store, m, nil)
		require.NoError(t, err)
		var all []*entry
		for i := range int64(rows) {
			all = append(all, &entry{Group: i % 2, Number: i + 1, Status: "new"})
		}
		require.NoError(t, entries.BatchInsert(ctx, all))
		for _, cond := range []repository.Cond{repository.And(), repository.Eq("status", "new"), repository.Eq("grp", 1), repository.Gt("number", rows/2)} {
			store.looked = 0
			n, err := entries.UpdateEach(ctx, func(*entry) error { return nil }, cond)
			require.NoError(t, err)
			require.GreaterOrEqual(t, n, rows/2)
			require.InDelta(t, n, store.looked, rows*0.6, name)
		}
		store.looked = 0
		_, err = entries.Find(ctx, repository.Query{OrderBy: []repository.Order{repository.Desc("status")}})
		require.NoError(t, err)
		require.Equal(t, rows, store.looked, "%s: any other page looks at each once", name)
	}
}
