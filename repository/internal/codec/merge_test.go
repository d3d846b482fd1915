package codec

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A partlySeen has a field that takes part in the change, and one that only dst has.
type partlySeen struct{ seen, own int }

func afterMerge[V any](dst, before, after V) V {
	Merge(reflect.ValueOf(&dst).Elem(), reflect.ValueOf(&before).Elem(), reflect.ValueOf(&after).Elem())
	return dst
}

func TestAMergeChangesOnlyThePartsThatDiffer(t *testing.T) {
	dst, before, after, want := partlySeen{1, 7}, partlySeen{seen: 1}, partlySeen{seen: 2}, partlySeen{2, 7}
	require.Equal(t, want, afterMerge(dst, before, after))
	require.Equal(t, dst, afterMerge(dst, before, before))
	require.Equal(t, []partlySeen{want}, afterMerge([]partlySeen{dst}, []partlySeen{before}, []partlySeen{after}))
	require.Equal(t, [1]partlySeen{want}, afterMerge([1]partlySeen{dst}, [1]partlySeen{before}, [1]partlySeen{after}))

	type entries = map[string]partlySeen
	require.Equal(t, entries{"changed": want, "own": dst, "new": after}, afterMerge(
		entries{"changed": dst, "gone": dst, "own": dst}, entries{"changed": before, "gone": before}, entries{"changed": after, "new": after}))

	require.Same(t, &dst, afterMerge(&dst, &before, &after))
	require.Equal(t, want, dst)
}

func TestAMergeReplacesWhatHasOtherPartsNow(t *testing.T) {
	require.Nil(t, afterMerge(&partlySeen{1, 7}, &partlySeen{seen: 1}, nil))
	require.Equal(t, &partlySeen{seen: 2}, afterMerge(nil, &partlySeen{seen: 1}, &partlySeen{seen: 2}))
	require.Equal(t, []int{2, 3}, afterMerge([]int{7}, []int{1}, []int{2, 3}))
	require.Equal(t, map[int]int{1: 2}, afterMerge(nil, map[int]int{1: 1}, map[int]int{1: 2}))
}

func TestAMergeNeverMixesTwoTimes(t *testing.T) {
	dst := time.Unix(100, 5).In(time.FixedZone("", 3600))
	before, after := time.Unix(100, 0).UTC(), time.Unix(200, 0).UTC()
	require.Equal(t, after, afterMerge(dst, before, after))
	require.Equal(t, &after, afterMerge(&dst, &before, &after))
}

func TestAMergeOfFieldsKeepsPointersToTheStructAndItsFunctions(t *testing.T) {
	type ring struct {
		n    int
		self *ring
		call func() int
	}
	newRing := func(n int) *ring {
		r := &ring{n: n, call: func() int { return n }}
		r.self = r
		return r
	}
	dst := newRing(1)
	MergeFields(reflect.ValueOf(dst).Elem(), reflect.ValueOf(newRing(1)).Elem(), reflect.ValueOf(newRing(2)).Elem())
	require.Equal(t, 2, dst.n)
	require.Same(t, dst, dst.self)
	require.Equal(t, 1, dst.call())
}
