package columns_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type item[V any] struct {
	domain.Root[item[V]]
	Note string `db:"note"`
	V    V      `db:"v"`
}

func newItem[V any](id int, v V) *item[V] {
	return &item[V]{Root: domain.NewRoot(domain.IDFromInt64[item[V]](int64(id))), V: v}
}

func open[V any](t *testing.T, tb table, m repository.Mapping[item[V]]) *repository.WriteRepository[item[V]] {
	t.Helper()
	m.Table, m.Key = tb.name, repository.IntegerKey
	items, err := repository.New(tb.store(t), m, nil)
	require.NoError(t, err)
	return items
}

// A sample is one value, in Go and in SQL.
type sample[V any] struct {
	given, loaded V
	literal       string
	onlyBySQL     bool
}

// is gives a value that comes back as it is.
func is[V any](v V, literal string) sample[V] { return becomes(v, v, literal) }

// becomes gives a value that the column keeps in another form, or rounds.
func becomes[V any](given, loaded V, literal string) sample[V] {
	return sample[V]{given: given, loaded: loaded, literal: literal}
}

// found gives a form that only other programs write.
func found[V any](loaded V, literal string) sample[V] {
	return sample[V]{loaded: loaded, literal: literal, onlyBySQL: true}
}

func null[V any]() sample[V] { return sample[V]{literal: "NULL"} }

// A pair is a column type and a field's type.
type pair struct {
	column, field         string
	refused, mayBeRefused bool
	noEq, hasOption       bool
	// shown is the expression by which a saved value must equal its literal.
	// By default the two must be the same in every byte.
	shown string
	run   func(*testing.T, table, pair)
}

func newPair[V any](column, option string, state repository.State[item[V]], samples []sample[V]) pair {
	field := strings.NewReplacer("columns_test.", "", "[]uint8", "[]byte").Replace(reflect.TypeFor[V]().String())
	return pair{column: column, field: field + option, noEq: option != "", hasOption: option != "", run: func(t *testing.T, tb table, p pair) {
		m := repository.Mapping[item[V]]{State: state}
		if p.refused || p.mayBeRefused && open(t, tb, m).Check(t.Context()) != nil {
			requireRefused(t, tb, m, samples[0].given)
			return
		}
		trip := roundTrip[V]{t: t, table: tb, pair: p, items: open(t, tb, m), samples: samples}
		trip.run()
	}}
}

func plain[V any](column string, samples ...sample[V]) pair {
	return newPair(column, "", repository.State[item[V]]{}, samples)
}

// A tag cannot be a type parameter, so each option has a row type of its own.
type (
	jsonRow[V any] struct {
		Note string `db:"note"`
		V    V      `db:"v,json"`
	}
	arrayRow[V any] struct {
		Note string `db:"note"`
		V    V      `db:"v,array"`
	}
)

func asJSON[V any](column string, samples ...sample[V]) pair {
	return newPair(column, ",json", repository.Via(
		func(a *item[V]) jsonRow[V] { return jsonRow[V]{a.Note, a.V} },
		func(r jsonRow[V]) (*item[V], error) { return &item[V]{Note: r.Note, V: r.V}, nil }), samples)
}

func asArray[V any](column string, samples ...sample[V]) pair {
	return newPair(column, ",array", repository.Via(
		func(a *item[V]) arrayRow[V] { return arrayRow[V]{a.Note, a.V} },
		func(r arrayRow[V]) (*item[V], error) { return &item[V]{Note: r.Note, V: r.V}, nil }), samples)
}

// refused marks a pair that cannot work, or that would change v without a word.
func refused[V any](column string, v V) pair { return plain(column, is(v, "")).mustBeRefused() }

func (p pair) mustBeRefused() pair            { p.refused = true; return p }
func (p pair) orRefused() pair                { p.mayBeRefused = true; return p }
func (p pair) withoutEq() pair                { p.noEq = true; return p }
func (p pair) shownBy(expression string) pair { p.shown = expression; return p }

// named tells apart two pairs of the same types, so that one awkward value hides no other.
func (p pair) named(detail string) pair { p.field += " " + detail; return p }

func requireRefused[V any](t *testing.T, tb table, m repository.Mapping[item[V]], v V) {
	var schema *repository.SchemaError
	require.ErrorAs(t, open(t, tb, m).Check(t.Context()), &schema, "Check")
	require.Len(t, schema.Mismatches, 1)
	mismatch := schema.Mismatches[0]
	require.Regexp(t, `\bv\b`, mismatch.Problem, "the problem names the column")
	require.NotEmpty(t, mismatch.Remedy)

	// Neither repository has been checked.
	require.ErrorContains(t, open(t, tb, m).Save(t.Context(), newItem(1, v)), mismatch.Remedy, "Save")
	var batch []*item[V]
	for i := range batchSize {
		batch = append(batch, newItem(i+1, v))
	}
	require.ErrorContains(t, open(t, tb, m).BatchInsert(t.Context(), batch), mismatch.Remedy, "BatchInsert")
	require.Empty(t, tb.texts(t, tb.exactly()), "nothing is written")
}
