// Package cursor turns a place in a query's order into text that is safe in a URL, and back.
//
// A cursor is a checksum and then the values. The checksum covers the query too, so it
// shows damage and mix-ups. It is no signature: a cursor that was made up can only skip rows.
package cursor

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/repository/storage"
)

const sumSize = 8

var encoding = base64.RawURLEncoding.Strict()

// Encode returns the cursor for the rows that follow some values of a query's Order, with
// the hint of storage.Query.FewTies.
func Encode(schema *storage.Schema, q storage.Query, after storage.Row, fewTies bool) string {
	values := appendValue(nil, fewTies)
	for i, value := range after {
		// Some drivers give text as bytes, which some databases would compare as binary.
		if b, ok := value.([]byte); ok && schema.Columns[q.Order[i].Column].Kind != storage.BytesKind && isText(b) {
			value = string(b)
		}
		values = appendValue(values, value)
	}
	return encoding.EncodeToString(append(checksum(schema, q, values), values...))
}

// Decode returns what Encode was given, or nil if the cursor is not one of this query's.
func Decode(schema *storage.Schema, q storage.Query, cursor string) (after storage.Row, fewTies bool) {
	b, err := encoding.DecodeString(cursor)
	if err != nil || len(b) < sumSize || !bytes.Equal(b[:sumSize], checksum(schema, q, b[sumSize:])) {
		return nil, false
	}
	for b = b[sumSize:]; len(b) > 0; {
		size, n := binary.Uvarint(b)
		if n <= 0 || size == 0 || size > uint64(len(b)-n) {
			return nil, false
		}
		value, ok := parse(b[n], b[n+1:n+int(size)])
		if !ok {
			return nil, false
		}
		after, b = append(after, value), b[n+int(size):]
	}
	if len(after) != 1+len(q.Order) {
		return nil, false
	}
	return after[1:], after[0] == true
}

func isText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

// appendValue appends a length, a tag for the type, and the value as text.
func appendValue(b []byte, value any) []byte {
	tag := byte('s')
	switch value.(type) {
	case nil:
		tag = 'n'
	case int64:
		tag = 'i'
	case float64:
		tag = 'f'
	case bool:
		tag = 'b'
	case []byte:
		tag = 'x'
	case time.Time:
		tag = 't'
	}
	text := storage.AppendText([]byte{tag}, value)
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func parse(tag byte, text []byte) (value any, ok bool) {
	switch tag {
	case 'n':
		return nil, true
	case 'i':
		return storage.Int(text)
	case 'f':
		f, err := strconv.ParseFloat(string(text), 64)
		return f, err == nil
	case 'b':
		b, err := strconv.ParseBool(string(text))
		return b, err == nil
	case 'x':
		return text, true
	case 't':
		return storage.Time(text)
	}
	return string(text), tag == 's' && isText(text)
}

func checksum(schema *storage.Schema, q storage.Query, values []byte) []byte {
	b := appendValue(appendValue(appendValue(nil, schema.Name), q.Tenant), q.SkipDeleted)
	b = appendConds(b, schema, q.Where)
	for _, order := range q.Order {
		b = appendValue(appendValue(b, schema.Columns[order.Column].Name), order.Desc)
	}
	sum := sha256.Sum256(append(b, values...))
	return sum[:sumSize:sumSize]
}

func appendConds(b []byte, schema *storage.Schema, conds []storage.Cond) []byte {
	b = binary.AppendUvarint(b, uint64(len(conds)))
	for _, c := range conds {
		b = binary.AppendUvarint(appendValue(append(b, byte(c.Test)), schema.Columns[c.Column].Name), uint64(len(c.Values)))
		for _, value := range c.Values {
			b = appendValue(b, value)
		}
		b = appendConds(b, schema, c.Conds)
	}
	return b
}
