package inmemory

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// keyOf returns the key under which an index holds some values.
func keyOf(values ...any) storage.Key {
	var key storage.Key
	for _, value := range values {
		if value == 0.0 {
			value = 0.0 // -0 equals 0
		}
		key += storage.KeyOf(value)
	}
	return key
}

// ordered is a sorted multiset in chunks, so that a change moves only one chunk.
type ordered struct {
	chunks [][]entry // none is empty
}

type entry struct {
	key    storage.Key
	record *record
	count  int
}

const maxChunk = 256

// find returns where the key is or would go.
func (o *ordered) find(key storage.Key) (chunk, at int, found bool) {
	if len(o.chunks) == 0 {
		return 0, 0, false
	}
	chunk = sort.Search(len(o.chunks)-1, func(i int) bool { return o.chunks[i+1][0].key > key })
	at, found = slices.BinarySearchFunc(o.chunks[chunk], key, func(e entry, key storage.Key) int { return cmp.Compare(e.key, key) })
	return chunk, at, found
}

func (o *ordered) add(key storage.Key, r *record) {
	i, at, found := o.find(key)
	switch {
	case found:
		o.chunks[i][at].count++
	case len(o.chunks) == 0:
		o.chunks = [][]entry{{{key, r, 1}}}
	default:
		chunk := slices.Insert(o.chunks[i], at, entry{key, r, 1})
		if o.chunks[i] = chunk; len(chunk) >= maxChunk {
			o.chunks = slices.Replace(o.chunks, i, i+1, slices.Clone(chunk[:maxChunk/2]), slices.Clone(chunk[maxChunk/2:]))
		}
	}
}

func (o *ordered) remove(key storage.Key) {
	i, at, found := o.find(key)
	if !found {
		return
	}
	if o.chunks[i][at].count--; o.chunks[i][at].count > 0 {
		return
	}
	if o.chunks[i] = slices.Delete(o.chunks[i], at, at+1); len(o.chunks[i]) == 0 {
		o.chunks = slices.Delete(o.chunks, i, i+1)
	}
}

// from yields the entries at or after a key. The set must not change meanwhile.
func (o *ordered) from(key storage.Key) iter.Seq2[storage.Key, *record] {
	return func(yield func(storage.Key, *record) bool) {
		i, at, _ := o.find(key)
		for _, chunk := range o.chunks[i:] {
			for _, e := range chunk[at:] {
				if !yield(e.key, e.record) {
					return
				}
			}
			at = 0
		}
	}
}

// within yields the records whose keys have the prefix, from a key on.
func (o *ordered) within(prefix, start storage.Key) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for key, r := range o.from(max(prefix, start)) {
			if !strings.HasPrefix(string(key), string(prefix)) || !yield(r) {
				return
			}
		}
	}
}
