package storetest

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type conditions struct{ *fixture }

func (f conditions) TreatNULLAsGoCodeWould(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.ctx, 4, func(id int, a *listing) { a.Score = []*int64{new(int64(-5)), new(int64(0)), new(int64(7)), nil}[id-1] })
	positive, negative := repository.Gt("score", 0), repository.Lt("score", 0)
	for name, c := range map[string]struct {
		cond repository.Cond
		want []int
	}{
		"Gt":              {positive, []int{3}},
		"Ge":              {repository.Ge("score", 0), []int{2, 3}},
		"Lt":              {negative, []int{1}},
		"Le":              {repository.Le("score", 0), []int{1, 2}},
		"Ne":              {repository.Ne("score", 0), []int{1, 3, 4}},
		"Ne nil":          {repository.Ne("score", nil), []int{1, 2, 3}},
		"Not":             {repository.Not(positive), []int{1, 2, 4}},
		"Not twice":       {repository.Not(repository.Not(positive)), []int{3}},
		"Not of Or":       {repository.Not(repository.Or(positive, negative)), []int{2, 4}},
		"Or in And":       {repository.And(repository.Or(positive, negative), repository.Gt("id", 1)), []int{3}},
		"an empty And":    {repository.And(), []int{1, 2, 3, 4}},
		"an empty Or":     {repository.Or(), nil},
		"Not an empty In": {repository.Not(repository.In[int]("score")), []int{1, 2, 3, 4}},
	} {
		require.Equal(t, c.want, l.matching(c.cond), name)
	}
}

func (f conditions) ASearchIsPlainTextInAnyCase(t *testing.T) {
	titles := []string{
		"100%", "100 x", "a_b", "axb", `a\b`, "a!b", "a*b", "a?b", "[ab]", "a.b", "^é$", "ÉCOLE", "école", "ecole", "ecole ",
		"ПРИВЕТ мир", "Kelvin", "İzmir", "😀", "🙂", "two\nlines é", "it's", "",
	}
	l := f.listings(repository.Config{})
	l.fill(l.ctx, len(titles)+1, func(id int, a *listing) {
		if id <= len(titles) {
			a.Title = &titles[id-1]
		}
	})
	for _, sought := range append([]string{"%", "_", `\`, "!", "*", "?", "[", "]", "É", "é.", "привет", "МИР", "KEL", "ECOLE"}, titles...) {
		for name, c := range map[string]struct {
			cond  func(column, text string) repository.Cond
			found func(text, sought string) bool
		}{
			"EqFold":    {repository.EqFold, func(text, sought string) bool { return text == sought }},
			"Contains":  {repository.Contains, strings.Contains},
			"HasPrefix": {repository.HasPrefix, strings.HasPrefix},
		} {
			var want []int
			for i, title := range titles {
				if c.found(strings.ToLower(title), strings.ToLower(sought)) {
					want = append(want, i+1)
				}
			}
			require.Equal(t, want, l.matching(c.cond("title", sought)), "%s %q", name, sought)
		}
	}
	require.Empty(t, l.matching(repository.Contains("title", strings.Repeat("k", repository.MaxSearch-2)+"é")))
}

func (f conditions) ASearchIgnoresTheColumnsCollation(t *testing.T) {
	f.needSQL()
	collation := map[dbal.Dialect]string{dbal.PostgreSQL: `COLLATE "C"`, dbal.SQLite: "COLLATE RTRIM", dbal.MariaDB: "CHARACTER SET latin1"}[f.dialect]
	r := sortableIn(f.fixture, "varchar(20) "+collation, "École", "école", "ecole", "école ")
	for _, sought := range []string{"ÉCOLE", "école"} {
		found, err := r.FindAll(f.ctx, repository.EqFold("v", sought))
		require.NoError(t, err)
		require.Equal(t, []int{3, 4}, numbersOf(found), sought)
	}
}

func (f conditions) HasWantsAllItsValues(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.ctx, 5, func(id int, a *listing) {
		a.Labels = [][]string{{"a", "b"}, {"b", `"<é>,\`}, {"A", "ab"}, {}, nil}[id-1]
	})
	require.Equal(t, []int{1}, l.matching(repository.Has("labels", "a")))
	require.Equal(t, []int{1, 2}, l.matching(repository.Has("labels", "b", "b")))
	require.Equal(t, []int{1}, l.matching(repository.Has("labels", "b", "a")))
	require.Equal(t, []int{2}, l.matching(repository.Has("labels", `"<é>,\`)))
	require.Equal(t, []int{3, 4, 5}, l.matching(repository.Not(repository.Has("labels", "b"))))
	require.Len(t, l.matching(repository.Has[string]("labels")), 5)
}

// nestedCond wraps a condition in so many others, with the same meaning. Each has some beside it.
func nestedCond(cond repository.Cond, depth, beside int) repository.Cond {
	for level := range depth {
		join, neutral := repository.And, repository.Ge("stock", 0)
		if level%2 == 0 {
			join, neutral = repository.Or, repository.Lt("stock", 0)
		}
		cond = join(append(slices.Repeat([]repository.Cond{neutral}, beside), cond)...)
	}
	return cond
}

func (f conditions) TheDeepestAndTheLargestAreAnswered(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.ctx, 5, func(id int, a *listing) { a.Score = new(int64(id)) })
	negated, most := repository.Gt("score", 2), make([]int, repository.MaxIn)
	for range repository.MaxNesting {
		negated = repository.Not(negated)
	}
	for i := range most {
		most[i] = i + 3
	}
	for name, cond := range map[string]repository.Cond{
		"Not":        negated,
		"And and Or": nestedCond(repository.Gt("score", 2), repository.MaxNesting, 1),
		"a long Or":  nestedCond(repository.Gt("score", 2), 1, 1100),
		"In":         repository.In("score", most...),
	} {
		q := sortedBy(repository.Desc("score"))
		q.Where = []repository.Cond{cond}
		require.Equal(t, []int{5, 4, 3}, numbersOf(everyPage(l.ctx, l.f, l.WriteRepository, q)), name)
	}
}

func (f conditions) ABadQueryIsAnInvalidValueAndLeavesTheUnitUsable(t *testing.T) {
	l := f.listings(repository.Config{})
	l.fill(l.ctx, 3, nil)
	first, err := l.Find(l.ctx, repository.Query{Limit: 1})
	require.NoError(t, err)
	bad := map[string]repository.Query{
		"an unknown sort column": sortedBy(repository.Asc("stock; --")),
		"no sort column":         sortedBy(repository.Order{}),
		"sorted by an array":     sortedBy(repository.Asc("labels")),
		"sorted by JSON":         sortedBy(repository.Desc("extra")),
		"a negative limit":       {Limit: -1},
		"too large a limit":      {Limit: repository.MaxLimit + 1},
		"a negative offset":      {Offset: math.MinInt},
		"a cursor and an offset": {After: first.Next, Offset: 1},
	}
	for name, cond := range map[string]repository.Cond{
		"no condition":        {},
		"an unknown column":   repository.Or(repository.Gt("scor", 1)),
		"greater than nil":    repository.Gt("score", nil),
		"text for a number":   repository.Lt("score", "many"),
		"text for an id":      repository.Lt("id", "many"),
		"text for a version":  repository.Lt("lock_version", "many"),
		"text for a time":     repository.Lt("deleted_at", "many"),
		"an ordered array":    repository.Gt("labels", []string{"a"}),
		"Has on text":         repository.Has("title", "a"),
		"Has a nil":           repository.Has[any]("labels", nil),
		"a search of numbers": repository.Contains("score", "1"),
		"a search of JSON":    repository.Contains("extra", "1"),
		"a NUL":               repository.Contains("title", "\x00"),
		"no UTF-8":            repository.HasPrefix("title", "\xff"),
		"too long a search":   repository.EqFold("title", strings.Repeat("a", repository.MaxSearch+1)),
		"too deep":            nestedCond(repository.Gt("score", 2), repository.MaxNesting+1, 0),
		"too many values":     repository.Or(repository.In("score", make([]int, repository.MaxIn)...), repository.Eq("stock", 1)),
		"WithDeleted in Or":   repository.Or(repository.And(repository.WithDeleted())),
	} {
		bad[name] = repository.Query{Where: []repository.Cond{cond}}
	}
	f.commit(l.ctx, func(ctx context.Context) {
		for name, q := range bad {
			require.ErrorIs(t, errorOf(l.Find(ctx, q)), domain.ErrInvalidValue, name)
			require.ErrorIs(t, errorOf(l.Claim(ctx, q)), domain.ErrInvalidValue, name)
		}
		require.NoError(t, errorOf(l.Find(ctx, repository.Query{Limit: repository.MaxLimit})))
	})
	require.ErrorIs(t, errorOf(l.Find(f.ctx, repository.Query{})), domain.ErrNoTenant)
}

func (f conditions) HasComparesByType(t *testing.T) {
	type series struct {
		domain.Root[series]
		Integers []int64     `db:"integers,array"`
		Floats   []float64   `db:"floats,array"`
		Times    []time.Time `db:"times,array"`
	}
	r := newRepo(f.fixture, repository.Mapping[series]{
		Table: f.rootTable("{serial}", "integers {integers}, floats {floats}, times {times}"), Key: repository.SerialKey,
	}, repository.Config{})
	at := time.Unix(1e9, 5000)
	require.NoError(t, r.Save(f.ctx, &series{Integers: []int64{-1, math.MaxInt64}, Floats: []float64{0.1, 2}, Times: []time.Time{at}}))
	for want, conds := range [][]repository.Cond{
		{repository.Has("integers", 1), repository.Has("integers", math.MaxInt64-1), repository.Has("floats", 0.2), repository.Has("times", at.Add(time.Microsecond))},
		{repository.Has("integers", "-1"), repository.Has("integers", math.MaxInt64), repository.Has("floats", 2, 0.1), repository.Has("times", at.In(time.FixedZone("", 3600)))},
	} {
		for i, cond := range conds {
			n, err := r.Count(f.ctx, cond)
			require.NoError(t, err)
			require.EqualValues(t, want, n, "condition %d", i)
		}
	}
}
