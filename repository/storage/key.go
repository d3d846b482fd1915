package storage

import (
	"encoding/binary"
	"math"
	"strings"
)

// A Key is the values of a row's key columns, as one comparable value. Keys of one
// table sort with < in the order in which their rows are locked: part by part,
// integers by size and the rest by the bytes of their text, whatever a database's
// collation says. The key of some parts is a prefix of the key of more.
type Key string

// Each part starts with one of these tags.
const (
	nullPart    = 'n'
	integerPart = 'i' // then 8 bytes
	textPart    = 's' // then the text, with each NUL escaped, and an end mark
)

const (
	escapedNUL = "\x00\xff"
	endOfText  = "\x00\x00"
)

// KeyOf returns the key with these parts.
func KeyOf(parts ...any) Key {
	var scratch [64]byte
	b := scratch[:0]
	for _, part := range parts {
		switch v := part.(type) {
		case nil:
			b = append(b, nullPart)
		case int64:
			b = binary.BigEndian.AppendUint64(append(b, integerPart), uint64(v^math.MinInt64))
		default:
			b = append(append(b, textPart), strings.ReplaceAll(Text(v), "\x00", escapedNUL)...)
			b = append(b, endOfText...)
		}
	}
	return Key(b)
}

// Parts returns the key's parts. Each is nil, an int64 or a string.
func (k Key) Parts() (parts []any) {
	for rest := string(k); rest != ""; {
		tag := rest[0]
		switch rest = rest[1:]; tag {
		case nullPart:
			parts = append(parts, nil)
		case integerPart:
			parts, rest = append(parts, int64(binary.BigEndian.Uint64([]byte(rest[:8])))^math.MinInt64), rest[8:]
		default:
			var text string
			text, rest, _ = strings.Cut(rest, endOfText)
			parts = append(parts, strings.ReplaceAll(text, escapedNUL, "\x00"))
		}
	}
	return parts
}

// String returns the parts as text, with commas between them.
func (k Key) String() string {
	var texts []string
	for _, part := range k.Parts() {
		texts = append(texts, Text(part))
	}
	return strings.Join(texts, ",")
}
