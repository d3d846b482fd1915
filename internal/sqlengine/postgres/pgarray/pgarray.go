// Package pgarray writes and reads PostgreSQL's array literals of one dimension.
package pgarray

import (
	"encoding/hex"
	"errors"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Builder writes a literal. Its zero value is an empty array.
type Builder struct{ buf []byte }

// Add appends a row's value. A []byte is written for an array of bytea.
func (b *Builder) Add(value any) {
	if len(b.buf) == 0 {
		b.buf = append(b.buf, '{')
	} else {
		b.buf = append(b.buf, ',')
	}
	switch v := value.(type) {
	case nil:
		b.buf = append(b.buf, "NULL"...)
	case []byte:
		b.buf = append(hex.AppendEncode(append(b.buf, `"\\x`...), v), '"')
	case string:
		b.buf = append(b.buf, '"')
		if strings.IndexByte(v, '"') < 0 && strings.IndexByte(v, '\\') < 0 {
			b.buf = append(b.buf, v...)
		} else {
			for i := range len(v) {
				if v[i] == '"' || v[i] == '\\' {
					b.buf = append(b.buf, '\\')
				}
				b.buf = append(b.buf, v[i])
			}
		}
		b.buf = append(b.buf, '"')
	default:
		b.buf = storage.AppendText(b.buf, value)
	}
}

// Take returns the literal and empties the builder, which keeps its memory.
func (b *Builder) Take() string {
	if len(b.buf) == 0 {
		return "{}"
	}
	literal := string(append(b.buf, '}'))
	b.buf = b.buf[:0]
	return literal
}

var errSyntax = errors.New("not an array of one dimension that starts at 1")

// Parse reads a literal as PostgreSQL prints it. Its elements are strings or nil.
func Parse(literal string) (storage.Array, error) {
	rest, opens := strings.CutPrefix(literal, "{")
	rest, closes := strings.CutSuffix(rest, "}")
	if !opens || !closes {
		return nil, errSyntax
	}
	array := storage.Array{}
	for more := rest != ""; more; {
		var elem any
		var ok bool
		if elem, rest, ok = cutElement(rest); !ok {
			return nil, errSyntax
		}
		array = append(array, elem)
		if rest, more = strings.CutPrefix(rest, ","); !more && rest != "" {
			return nil, errSyntax
		}
	}
	return array, nil
}

func cutElement(s string) (elem any, rest string, ok bool) {
	if !strings.HasPrefix(s, `"`) {
		word, _, _ := strings.Cut(s, ",")
		if word != "NULL" {
			elem = word
		}
		return elem, s[len(word):], word != "" && !strings.ContainsAny(word, `{}"\`)
	}
	var text []byte
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '"':
			return string(text), s[i+1:], true
		case s[i] == '\\' && i+1 < len(s):
			i++
		}
		text = append(text, s[i])
	}
	return nil, "", false
}
