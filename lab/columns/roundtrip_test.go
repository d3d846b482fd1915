package columns_test

import (
	"cmp"
	"strconv"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// batchSize is past the point where postgresbatch sends arrays in place of a list of rows.
const batchSize = 6

// A roundTrip takes the samples of one pair along every path to the table and back.
type roundTrip[V any] struct {
	t *testing.T
	table
	pair
	items   *repository.WriteRepository[item[V]]
	samples []sample[V]

	writable []int          // the samples that Go can give
	expected []string       // how each sample's literal is shown
	holds    map[string]int // the sample that each row should hold, by id
}

func (r *roundTrip[V]) run() {
	r.shown = cmp.Or(r.shown, r.exactly())
	r.holds = map[string]int{}
	for i, s := range r.samples {
		if !s.onlyBySQL {
			r.writable = append(r.writable, i)
		}
	}
	require.NotEmpty(r.t, r.writable)

	theirs := r.loadWhatSQLWrote()
	r.saveAnotherColumn(theirs)
	r.saveThisColumn(append(theirs, r.saveNew()...))
	r.saveBatches()
	// Check comes last, since no path may depend on what it learns.
	require.NoError(r.t, r.items.Check(r.t.Context()), "Check")
}

func (r *roundTrip[V]) loadWhatSQLWrote() (loaded []*item[V]) {
	for i, s := range r.samples {
		r.insert(r.t, i+1, s.literal)
	}
	texts := r.texts(r.t, r.shown)
	for i, s := range r.samples {
		id := strconv.Itoa(i + 1)
		r.expected, r.holds[id] = append(r.expected, texts[id]), i
		a, err := r.items.FindByID(r.t.Context(), domain.ID[item[V]](id))
		require.NoError(r.t, err, "load of %s", s.literal)
		loaded = append(loaded, a)
	}
	r.verify("load", loaded)
	r.find("load")
	selected, err := r.items.Select(r.t.Context(), sq.Select("*").From(r.name).Where("id > ?", 0).OrderBy("id"))
	require.NoError(r.t, err, "Select")
	require.Equal(r.t, loaded, selected, "Select")
	r.loadAsChildren(loaded)
	return loaded
}

// loadAsChildren maps each row as its own child. Roots and children are read by a
// UNION, in which a database may change a column's type.
func (r *roundTrip[V]) loadAsChildren(loaded []*item[V]) {
	if r.hasOption {
		return
	}
	parents, err := repository.New(r.store(r.t), repository.Mapping[family]{
		Table: r.name, Key: repository.IntegerKey,
		State: repository.Via(
			func(f *family) parent[V] { return f.row.(parent[V]) },
			func(p parent[V]) (*family, error) { return &family{row: p}, nil }),
		Children: []repository.Child{{Field: "Children", Table: r.name, ParentColumn: "id", PositionColumn: "lock_version"}},
	}, nil)
	require.NoError(r.t, err)
	found, err := parents.FindAll(r.t.Context())
	require.NoError(r.t, err, "load with children")
	require.Len(r.t, found, len(loaded))
	for i, f := range found {
		p := f.row.(parent[V])
		require.Equal(r.t, loaded[i].V, p.V, "a root with children")
		require.Equal(r.t, []child[V]{{loaded[i].V}}, p.Children, "a child")
	}
}

type (
	// One type of aggregate serves every V, since each takes long to compile.
	family struct {
		domain.Root[family]
		row any
	}
	parent[V any] struct {
		V        V `db:"v"`
		Children []child[V]
	}
	child[V any] struct {
		V V `db:"v"`
	}
)

func (r *roundTrip[V]) saveAnotherColumn(as []*item[V]) {
	const step = "save of another column"
	before := r.texts(r.t, r.exactly())
	for _, a := range as {
		a.Note = "changed"
		require.NoError(r.t, r.items.Save(r.t.Context(), a), step)
	}
	// The later steps still say something if this fails.
	assert.Equal(r.t, before, r.texts(r.t, r.exactly()), "%s: v stays byte for byte", step)
	r.verify(step, as)
}

func (r *roundTrip[V]) saveNew() (saved []*item[V]) {
	for _, i := range r.writable {
		a := r.build(i)
		require.NoError(r.t, r.items.Save(r.t.Context(), a), "insert of %s", r.samples[i].literal)
		saved = append(saved, a)
	}
	r.verify("insert", saved)
	return saved
}

func (r *roundTrip[V]) saveThisColumn(as []*item[V]) {
	for _, a := range as {
		r.change(a)
		require.NoError(r.t, r.items.Save(r.t.Context(), a), "update")
	}
	r.verify("update", as)
}

func (r *roundTrip[V]) saveBatches() {
	var batch []*item[V]
	for i := range batchSize {
		batch = append(batch, r.build(r.writable[i%len(r.writable)]))
	}
	require.NoError(r.t, r.items.BatchInsert(r.t.Context(), batch), "BatchInsert")
	batch = r.verify("BatchInsert", batch)
	for _, a := range batch {
		r.change(a)
	}
	require.NoError(r.t, r.items.BatchUpdate(r.t.Context(), batch), "BatchUpdate")
	r.verify("BatchUpdate", batch)
	r.find("after the saves")
}

func (r *roundTrip[V]) build(sample int) *item[V] {
	a := newItem(len(r.holds)+1, r.samples[sample].given)
	r.holds[a.ID().String()] = sample
	return a
}

// change gives a the next sample that Go can give.
func (r *roundTrip[V]) change(a *item[V]) {
	id, next := a.ID().String(), r.writable[0]
	for _, i := range r.writable {
		if i > r.holds[id] {
			next = i
			break
		}
	}
	a.V, r.holds[id] = r.samples[next].given, next
}

// verify compares the objects with their samples, their rows and a fresh load, which it returns.
func (r *roundTrip[V]) verify(step string, as []*item[V]) []*item[V] {
	var ids []domain.ID[item[V]]
	for _, a := range as {
		ids = append(ids, a.ID())
	}
	fresh, err := r.items.FindByIDs(r.t.Context(), ids)
	require.NoError(r.t, err, "%s: a fresh load", step)
	require.Len(r.t, fresh, len(as), step)
	texts := r.texts(r.t, r.shown)
	for i, a := range as {
		held := r.holds[a.ID().String()]
		s := r.samples[held]
		require.Equal(r.t, r.expected[held], texts[a.ID().String()], "%s: the row holds %s", step, s.literal)
		require.Equal(r.t, s.loaded, fresh[i].V, "%s: a fresh load gives %s", step, s.literal)
		require.Equal(r.t, s.loaded, a.V, "%s: the object has %s", step, s.literal)
		require.Equal(r.t, fresh[i], a, "%s: the object equals a fresh load", step)
	}
	return fresh
}

// find checks that Eq and In on a loaded value give all the rows that load as it, and no others.
func (r *roundTrip[V]) find(step string) {
	if r.noEq {
		return
	}
	for _, s := range r.samples {
		var want []string
		for id, held := range r.holds {
			if assert.ObjectsAreEqual(s.loaded, r.samples[held].loaded) {
				want = append(want, id)
			}
		}
		require.ElementsMatch(r.t, want, idsWhere(r.t, r.items, repository.Eq("v", s.loaded)), "%s: Eq finds %s", step, s.literal)
		if s.literal != "NULL" {
			require.ElementsMatch(r.t, want, idsWhere(r.t, r.items, repository.In("v", s.loaded, s.loaded)), "%s: In finds %s", step, s.literal)
		}
	}
}

func idsWhere[V any](t *testing.T, items *repository.WriteRepository[item[V]], cond repository.Cond) (ids []string) {
	t.Helper()
	all, err := items.FindAll(t.Context(), cond)
	require.NoError(t, err, "FindAll")
	for _, a := range all {
		ids = append(ids, a.ID().String())
	}
	return ids
}
