package storage_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/storage"
)

// pairs calls check with the parts of two keys of one table. They are drawn from so
// few values that they often agree, and from the bytes that the encoding itself uses.
func pairs(check func(a, b []any)) {
	random := rand.New(rand.NewPCG(1, 2))
	integers := []int64{math.MinInt64, -256, -1, 0, 1, 9, 10, 255, 256, math.MaxInt64}
	part := func(isText bool) any {
		if !isText {
			return integers[random.IntN(len(integers))]
		}
		text := make([]byte, random.IntN(4))
		for i := range text {
			text[i] = "\x00\x00\x01ins\xff"[random.IntN(7)]
		}
		return string(text)
	}
	for range 20_000 {
		var a, b []any
		for range 1 + random.IntN(3) {
			isText := random.IntN(3) > 0
			a, b = append(a, part(isText)), append(b, part(isText))
			if last := len(a) - 1; random.IntN(2) == 0 {
				b[last] = a[last]
			}
		}
		check(a, b)
	}
}

func compareParts(a, b any) int {
	if text, isText := a.(string); isText {
		return cmp.Compare(text, b.(string))
	}
	return cmp.Compare(a.(int64), b.(int64))
}

func TestKeysSortPartByPart(t *testing.T) {
	pairs(func(a, b []any) {
		require.Equal(t, slices.CompareFunc(a, b, compareParts), cmp.Compare(storage.KeyOf(a...), storage.KeyOf(b...)), "%#v and %#v", a, b)
	})
}

func TestAKeyIsAPrefixOfJustThoseThatStartWithItsParts(t *testing.T) {
	pairs(func(a, b []any) {
		for n := range len(a) + 1 {
			isPrefix := strings.HasPrefix(string(storage.KeyOf(b...)), string(storage.KeyOf(a[:n]...)))
			require.Equal(t, slices.Equal(a[:n], b[:n]), isPrefix, "%#v and %#v", a[:n], b)
		}
	})
}

func TestAKeyGivesItsPartsBack(t *testing.T) {
	pairs(func(a, b []any) {
		parts := slices.Concat(a, []any{nil}, b)
		require.Equal(t, parts, storage.KeyOf(parts...).Parts())
	})
}

func TestTextAndItsBytesAreOneKeyAndNothingElseIs(t *testing.T) {
	require.Equal(t, storage.KeyOf("7"), storage.KeyOf([]byte("7")))
	require.NotEqual(t, storage.KeyOf("7"), storage.KeyOf(int64(7)))
	require.NotEqual(t, storage.KeyOf(""), storage.KeyOf(nil))
}
