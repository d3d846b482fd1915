package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

type item struct {
	domain.Root[item]
	Shelf  string     `db:"shelf"`
	Slot   int64      `db:"slot"`
	Name   *string    `db:"name"`
	Number *int64     `db:"number"`
	Ratio  float64    `db:"ratio"`
	Seen   *time.Time `db:"seen"`
	Sold   bool       `db:"sold"`
	Tags   []string   `db:"tags,array"`
	Lines  []line     `db:"-"`

	deleted bool `db:"-"`
}

// An attribute is a column as plain Go sees it. It has few values, so that there are ties.
type attribute struct {
	column  string
	values  []any
	of      func(*item) any // nil for NULL
	compare func(a, b any) int
}

func attributeOf[V any](column string, of func(*item) *V, compare func(a, b V) int, values []V) attribute {
	a := attribute{column: column, compare: func(a, b any) int { return compare(a.(V), b.(V)) }}
	a.of = func(i *item) any {
		if v := of(i); v != nil {
			return *v
		}
		return nil
	}
	for _, v := range values {
		a.values = append(a.values, v)
	}
	return a
}

var (
	shelves = []string{"a", "a b", "b"}
	words   = []string{"", "10", "9", "A", "a", "a%", "a_b", "aÉb", "é"}
	numbers = []int64{-10, -1, 0, 9, 10}
	ratios  = []float64{-0.5, 0, 0.1, 9.5, 10}
	moments = []time.Time{time.Unix(-1, 0).UTC(), time.Unix(1e9, 0).UTC(), time.Unix(1e9, 1000).UTC()}
	labels  = []string{"x", "y", "X"}

	// attributes starts with the key.
	attributes = []attribute{
		attributeOf("shelf", func(i *item) *string { return &i.Shelf }, strings.Compare, shelves),
		attributeOf("slot", func(i *item) *int64 { return &i.Slot }, cmp.Compare, numbers),
		attributeOf("name", func(i *item) *string { return i.Name }, strings.Compare, words),
		attributeOf("number", func(i *item) *int64 { return i.Number }, cmp.Compare, numbers),
		attributeOf("ratio", func(i *item) *float64 { return &i.Ratio }, cmp.Compare, ratios),
		attributeOf("seen", func(i *item) *time.Time { return i.Seen }, time.Time.Compare, moments),
		attributeOf("sold", func(i *item) *bool { return &i.Sold },
			func(a, b bool) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }, []bool{false, true}),
	}
)

func drawItems(t *rapid.T) (items []item) {
	for _, shelf := range shelves {
		for _, slot := range numbers {
			items = append(items, item{
				Shelf: shelf, Slot: slot, Ratio: one(t, "ratio", ratios...), Sold: one(t, "sold", false, true),
				Name: drawOptional(t, words), Number: drawOptional(t, numbers), Seen: drawOptional(t, moments),
				Tags:    rapid.SliceOfN(rapid.SampledFrom(labels), 0, 3).Draw(t, "tags"),
				Lines:   one(t, "lines", nil, []line{{"z", slot}, {shelf, 1}}),
				deleted: one(t, "deleted", false, false, false, true),
			})
		}
	}
	return items
}

func drawOptional[V any](t *rapid.T, values []V) *V {
	if one(t, "null", false, false, true) {
		return nil
	}
	return new(one(t, "value", values...))
}

// drawCondition returns a condition, and what it means.
func drawCondition(t *rapid.T, depth int) (repository.Cond, func(*item) bool) {
	a := one(t, "column", attributes...)
	value, word := one(t, "value", a.values...), one(t, "word", words...)
	compared := func(results ...int) func(*item) bool {
		return func(i *item) bool { return a.of(i) != nil && slices.Contains(results, a.compare(a.of(i), value)) }
	}
	searched := func(found func(text, sought string) bool) func(*item) bool {
		return func(i *item) bool { return i.Name != nil && found(strings.ToLower(*i.Name), strings.ToLower(word)) }
	}
	kinds := []string{"Eq", "Ne", "Gt", "Ge", "Lt", "Le", "In", "IsNull", "NotNull", "EqFold", "Contains", "HasPrefix", "Has"}
	if depth > 0 {
		kinds = append([]string{"Not", "Or", "And"}, kinds...)
	}
	kind := one(t, "kind", kinds...)
	switch kind {
	case "Eq":
		return repository.Eq(a.column, value), compared(0)
	case "Ne":
		return repository.Ne(a.column, value), func(i *item) bool { return !compared(0)(i) }
	case "Gt":
		return repository.Gt(a.column, value), compared(+1)
	case "Ge":
		return repository.Ge(a.column, value), compared(0, +1)
	case "Lt":
		return repository.Lt(a.column, value), compared(-1)
	case "Le":
		return repository.Le(a.column, value), compared(-1, 0)
	case "In":
		values := rapid.SliceOfN(rapid.SampledFrom(a.values), 0, 6).Draw(t, "values")
		return repository.In(a.column, values...), func(i *item) bool { return slices.Contains(values, a.of(i)) }
	case "IsNull":
		return repository.IsNull(a.column), func(i *item) bool { return a.of(i) == nil }
	case "NotNull":
		return repository.NotNull(a.column), func(i *item) bool { return a.of(i) != nil }
	case "EqFold":
		return repository.EqFold("name", word), searched(strings.EqualFold)
	case "Contains":
		return repository.Contains("name", word), searched(strings.Contains)
	case "HasPrefix":
		return repository.HasPrefix("name", word), searched(strings.HasPrefix)
	case "Has":
		tags := rapid.SliceOfN(rapid.SampledFrom(labels), 0, 2).Draw(t, "tags")
		return repository.Has("tags", tags...), func(i *item) bool {
			return !slices.ContainsFunc(tags, func(tag string) bool { return !slices.Contains(i.Tags, tag) })
		}
	case "Not":
		cond, holds := drawCondition(t, depth-1)
		return repository.Not(cond), func(i *item) bool { return !holds(i) }
	}
	conds, holding := drawConditions(t, depth-1, 3)
	if kind == "Or" {
		return repository.Or(conds...), func(i *item) bool { return holding(i) > 0 }
	}
	return repository.And(conds...), func(i *item) bool { return holding(i) == len(conds) }
}

// drawConditions also returns a function that counts those that hold.
func drawConditions(t *rapid.T, depth, most int) (conds []repository.Cond, holding func(*item) int) {
	var meanings []func(*item) bool
	for range rapid.IntRange(0, most).Draw(t, "conditions") {
		cond, holds := drawCondition(t, depth)
		conds, meanings = append(conds, cond), append(meanings, holds)
	}
	return conds, func(i *item) (n int) {
		for _, holds := range meanings {
			if holds(i) {
				n++
			}
		}
		return n
	}
}

// drawQuery returns a query, and all that it should find among items that are in key order.
func drawQuery(t *rapid.T, items []item) (q repository.Query, want []*item) {
	conds, holding := drawConditions(t, 3, 2)
	q = repository.Query{Where: conds, Limit: rapid.IntRange(1, 5).Draw(t, "limit"), Offset: one(t, "offset", 0, 0, 1, 4), Total: true}
	withDeleted := one(t, "with deleted", false, true)
	if withDeleted {
		q.Where = append(q.Where, repository.WithDeleted())
	}
	for _, i := range items {
		if holding(&i) == len(conds) && (withDeleted || !i.deleted) {
			want = append(want, &i)
		}
	}
	// Each column goes before those that were drawn earlier, so stable sorts add up to the order.
	for range rapid.IntRange(0, 3).Draw(t, "sort columns") {
		a, order, sign := one(t, "sort column", attributes...), repository.Asc, one(t, "direction", +1, -1)
		if sign < 0 {
			order = repository.Desc
		}
		q.OrderBy = slices.Insert(q.OrderBy, 0, order(a.column))
		slices.SortStableFunc(want, func(i, j *item) int {
			switch x, y := a.of(i), a.of(j); {
			case x == y:
				return 0
			case x == nil:
				return +1
			case y == nil:
				return -1
			default:
				return sign * a.compare(x, y)
			}
		})
	}
	return q, want
}

func describe(items []*item) (lines []string) {
	for _, i := range items {
		lines = append(lines, fmt.Sprint(i.Shelf, "/", i.Slot, i.Lines))
	}
	return lines
}

// stock gives two tenants the items, in tables that it empties first.
func stock(t *rapid.T, b backend, items []item) *repository.WriteRepository[item] {
	if b.db != nil {
		b.db.MustExec("DELETE FROM item_lines")
		b.db.MustExec("DELETE FROM items")
	}
	repo, err := repository.New(b.open(t), repository.Mapping[item]{
		Table: "items", Tenant: "tenant", KeyColumns: []string{"shelf", "slot"}, SoftDelete: "deleted_at",
		Children: []repository.Child{{Field: "Lines", Table: "item_lines", ParentColumns: []string{"shelf", "slot"}}},
	}, nil)
	require.NoError(t, err)
	for _, tenant := range []string{"ours", "theirs"} {
		var all, deleted []*item
		for _, i := range items {
			if all = append(all, &i); i.deleted {
				deleted = append(deleted, &i)
			}
		}
		ctx := repository.WithTenant(t.Context(), tenant)
		require.NoError(t, repo.BatchInsert(ctx, all), b.title)
		require.NoError(t, repo.BatchDelete(ctx, deleted), b.title)
	}
	return repo
}

func TestEveryStoreAnswersAQueryAsPlainGoDoes(t *testing.T) {
	// Every store on PostgreSQL reads in the same way.
	all := slices.DeleteFunc(backends(t), func(b backend) bool { return b.batch != nil })
	for _, b := range all[1:] {
		types := columnTypes[b.db.DriverName()]
		key := fmt.Sprintf("tenant %s, shelf %[1]s, slot bigint", types[2])
		testdb.Exec(t, b.db,
			fmt.Sprintf(`CREATE TABLE items (%s, lock_version bigint NOT NULL, name %s, number bigint, ratio double precision NOT NULL,
				seen %s, deleted_at %[3]s, sold boolean NOT NULL, tags %s, PRIMARY KEY (tenant, shelf, slot))`, key, types[2], types[3], types[5]),
			"CREATE INDEX items_number ON items (tenant, number, name)",
			"CREATE TABLE item_lines ("+key+", position int, sku text, quantity bigint, PRIMARY KEY (tenant, shelf, slot, position))")
	}
	rapid.Check(t, func(t *rapid.T) {
		ctx, items := repository.WithTenant(t.Context(), "ours"), drawItems(t)
		var repos []*repository.WriteRepository[item]
		for _, b := range all {
			repos = append(repos, stock(t, b, items))
		}
		for range 5 {
			first, want := drawQuery(t, items)
			for n, repo := range repos {
				q, left := first, want[min(first.Offset, len(want)):]
				for more := true; more; {
					page, err := repo.Find(ctx, q)
					require.NoError(t, err, all[n].title)
					size := min(q.Limit, len(left))
					require.Equal(t, describe(left[:size]), describe(page.Items), all[n].title)
					require.EqualValues(t, len(want), page.Total, all[n].title)
					left, q.After, q.Offset, more = left[size:], page.Next, 0, page.Next != ""
					require.Equal(t, len(left) > 0, more, all[n].title)
				}
			}
		}
	})
}
