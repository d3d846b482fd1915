package pgarray_test

import (
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/sqlengine/postgres/pgarray"
	"github.com/lockstep/lockstep/repository/storage"
)

func literal(values ...any) string {
	var b pgarray.Builder
	for _, v := range values {
		b.Add(v)
	}
	return b.Take()
}

func TestEachKindOfValueHasItsLiteral(t *testing.T) {
	require.Equal(t, `{}`, literal())
	require.Equal(t, `{NULL,"NULL","",-1,0.5,true,"\\x00ff","a\"b\\"}`, literal(nil, "NULL", "", int64(-1), 0.5, true, []byte{0, 255}, `a"b\`))
}

func TestOtherShapesAreRefused(t *testing.T) {
	for _, text := range []string{"", "{", "{{1},{2}}", "[0:1]={1,2}", `{"a}`, `{"a"b}`, "{,}", "{a,}"} {
		_, err := pgarray.Parse(text)
		require.Error(t, err, text)
	}
}

func FuzzTextSurvivesALiteral(f *testing.F) {
	f.Add(`","`, `\`)
	f.Add("NULL", "{ }")
	f.Fuzz(func(t *testing.T, a, b string) {
		parsed, err := pgarray.Parse(literal(a, nil, b))
		require.NoError(t, err)
		require.Equal(t, storage.Array{a, nil, b}, parsed)

		var second pq.StringArray
		require.NoError(t, second.Scan(literal(a, b)))
		require.Equal(t, pq.StringArray{a, b}, second)
	})
}

func FuzzWhatParsesParsesTheSameAgain(f *testing.F) {
	f.Add(`{a,NULL,"b\"c"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if first, err := pgarray.Parse(text); err == nil {
			second, err := pgarray.Parse(literal(first...))
			require.NoError(t, err)
			require.Equal(t, first, second)
		}
	})
}
