package rootstate

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"

	"github.com/lockstep/lockstep/repository/storage"
)

// Digest returns a short digest of all that the guard compares, which is the same
// in every process. It is empty if the aggregate has no snapshot.
func (s *State) Digest() string {
	origin := s.Origin()
	if origin.Snapshot == nil {
		return ""
	}
	h := sha256.New()
	digest(h, origin.Schema, origin.Snapshot)
	return hex.EncodeToString(h.Sum(nil)[:8])
}

// digest puts a length before each value and each list, so that no two states run together.
func digest(h hash.Hash, schema *storage.Schema, snapshot *storage.Snapshot) {
	length := func(n int) { h.Write(binary.AppendVarint(nil, int64(n))) }
	for i, value := range snapshot.Row {
		switch {
		case schema.Columns[i].Access == storage.ReadOnly:
		case value == nil:
			length(-1)
		default:
			text := storage.AppendText(nil, value)
			length(len(text))
			h.Write(text)
		}
	}
	for i, children := range snapshot.Children {
		length(len(children))
		for _, child := range children {
			digest(h, schema.Children[i], child)
		}
	}
}
