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
		cursor := Encode(schema, query, row)
		require.Regexp(t, `^[\w-]+$`, cursor)
		require.Equal(t, row, Decode(schema, query, cursor))
	}
}

func TestTextThatADriverGaveAsBytesComesBackAsText(t *testing.T) {
	require.Equal(t, storage.Row{"a", []byte("a")}, Decode(schema, query, Encode(schema, query, storage.Row{[]byte("a"), []byte("a")})))
}

func TestAnyDamageShows(t *testing.T) {
	cursor := Encode(schema, query, rows[2])
	for i := range cursor {
		require.Nil(t, Decode(schema, query, cursor[:i]))
		for other := range byte(128) {
			if other != cursor[i] {
				require.Nil(t, Decode(schema, query, cursor[:i]+string(other)+cursor[i+1:]))
			}
		}
	}
}

func TestConditionsThatAreGroupedOtherwiseAreAnotherQuery(t *testing.T) {
	isNull, flat, deep := storage.Cond{Test: storage.IsNull}, query, query
	flat.Where = []storage.Cond{{Test: storage.Or, Conds: []storage.Cond{isNull}}, isNull}
	deep.Where = []storage.Cond{{Test: storage.Or, Conds: []storage.Cond{isNull, isNull}}}
	require.Nil(t, Decode(schema, deep, Encode(schema, flat, rows[0])))
}

// The checksum is made right, as a client could, so that the fuzzer reaches the parser.
func FuzzDecode(f *testing.F) {
	for _, row := range rows {
		f.Add(appendValue(appendValue(nil, row[0]), row[1]))
	}
	f.Fuzz(func(t *testing.T, values []byte) {
		row := Decode(schema, query, encoding.EncodeToString(append(checksum(schema, query, values), values...)))
		if row != nil {
			again := Decode(schema, query, Encode(schema, query, row))
			require.True(t, storage.Equal(storage.Array(row), storage.Array(again)), "%v became %v", row, again)
		}
	})
}
