package cursor

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/storage"
)

var (
	schema = &storage.Schema{Name: "things", Columns: []storage.Column{{Name: "any"}, {Name: "bytes", Kind: storage.BytesKind}}}
	query  = storage.Query{Order: []storage.Order{{Column: 0}, {Column: 1}}}
	rows   = []storage.Row{
		{nil, []byte{}},
		{"", []byte("text")},
		{"é/+ ", []byte{0, 0xff}},
		{int64(math.MinInt64), nil},
		{math.SmallestNonzeroFloat64, math.Inf(-1)},
		{true, time.Date(1, 2, 3, 4, 5, 6, 7000, time.UTC)},
	}
)

func TestValuesComeBackAsTheyWent(t *testing.T) {
	for _, row := range rows {
		cursor := encode(schema, query, row)
		require.Regexp(t, `^[\w-]+$`, cursor)
		require.Equal(t, row, decode(schema, query, cursor))
	}
}

func TestTextThatADriverGaveAsBytesComesBackAsText(t *testing.T) {
	require.Equal(t, storage.Row{"a", []byte("a")}, decode(schema, query, encode(schema, query, storage.Row{[]byte("a"), []byte("a")})))
}

func TestAnyDamageShows(t *testing.T) {
	cursor := encode(schema, query, rows[2])
	for i := range cursor {
		require.Nil(t, decode(schema, query, cursor[:i]))
		for other := range byte(128) {
			if other != cursor[i] {
				require.Nil(t, decode(schema, query, cursor[:i]+string(other)+cursor[i+1:]))
			}
		}
	}
}

func TestConditionsThatAreGroupedOtherwiseAreAnotherQuery(t *testing.T) {
	isNull, flat, deep := storage.Cond{Test: storage.IsNull}, query, query
	flat.Where = []storage.Cond{{Test: storage.Or, Conds: []storage.Cond{isNull}}, isNull}
	deep.Where = []storage.Cond{{Test: storage.Or, Conds: []storage.Cond{isNull, isNull}}}
	require.Nil(t, decode(schema, deep, encode(schema, flat, rows[0])))
}

// The checksum is made right, as a client could, so that the fuzzer reaches the parser.
func FuzzDecode(f *testing.F) {
	for _, row := range rows {
		f.Add(appendValue(appendValue(nil, row[0]), row[1]))
	}
	f.Fuzz(func(t *testing.T, values []byte) {
		row := decode(schema, query, encoding.EncodeToString(append(checksum(schema, query, values), values...)))
		if row != nil {
			again := decode(schema, query, encode(schema, query, row))
			require.True(t, storage.Equal(storage.Array(row), storage.Array(again)), "%v became %v", row, again)
		}
	})
}

func encode(schema *storage.Schema, q storage.Query, after storage.Row) string {
	return Encode(schema, q, after, false)
}

func decode(schema *storage.Schema, q storage.Query, cursor string) storage.Row {
	after, _ := Decode(schema, q, cursor)
	return after
}

func TestACursorKeepsItsHint(t *testing.T) {
	for _, hint := range []bool{false, true} {
		_, got := Decode(schema, query, Encode(schema, query, rows[0], hint))
		require.Equal(t, hint, got)
	}
}
