package storage

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Row holds one value for each column of a schema, in its order.
//
// A value is nil, an int64, a float64, a bool, a string, a []byte, a time.Time
// or an [Array]. A store may give it back in another of these forms, such as
// text, as database drivers do, but a key or a version always in its own. A time
// comes to a store in its own zone, which decides its day, and goes back in UTC.
type Row = []any

// Array is a list of values that are neither []byte nor arrays themselves.
type Array []any

// Text returns a value in its usual text form.
func Text(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case []byte:
		return string(v)
	}
	return string(AppendText(nil, v))
}

// AppendText appends what [Text] returns.
func AppendText(b []byte, v any) []byte {
	switch v := v.(type) {
	case string:
		return append(b, v...)
	case []byte:
		return append(b, v...)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case float64:
		return strconv.AppendFloat(b, v, 'f', -1, 64)
	case bool:
		return strconv.AppendBool(b, v)
	case time.Time:
		return v.UTC().AppendFormat(b, time.RFC3339Nano)
	case Array:
		for _, elem := range v {
			if elem != nil {
				b = strconv.AppendQuote(b, Text(elem))
			}
			b = append(b, ',')
		}
	}
	return b
}

// Int returns a value as an integer, if it is one in any form.
func Int(v any) (int64, bool) {
	if n, ok := v.(int64); ok {
		return n, true
	}
	n, err := strconv.ParseInt(Text(v), 10, 64)
	return n, err == nil
}

// timeLayouts are the text forms of SQLite, MariaDB and PostgreSQL's arrays. The
// last is how SQLite's driver writes a time by default.
var timeLayouts = []string{
	"2006-01-02 15:04:05Z07:00", time.RFC3339, time.DateTime, "2006-01-02 15:04:05Z07",
	"2006-01-02 15:04:05Z07:00:00", "2006-01-02T15:04:05", time.DateOnly, "2006-01-02 15:04:05 -0700 MST",
}

// Time returns a value as a time in UTC, to the microsecond, if it is one in any form.
func Time(v any) (time.Time, bool) {
	if t, ok := v.(time.Time); ok {
		return t.UTC().Truncate(time.Microsecond), true
	}
	text, _, _ := strings.Cut(Text(v), " m=")
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return Time(t)
		}
	}
	return time.Time{}, false
}

// compare orders integers by size, and the rest by the bytes of their text.
func compare(a, b any) int {
	if x, ok := a.(int64); ok {
		if y, ok := b.(int64); ok {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(Text(a), Text(b))
}

// Equal reports whether two values are the same. Text is the same as its bytes,
// and NaN as NaN.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case string:
		if b, ok := b.([]byte); ok {
			return a == string(b)
		}
	case []byte:
		if b, ok := b.(string); ok {
			return string(a) == b
		}
		b, ok := b.([]byte)
		return ok && bytes.Equal(a, b)
	case float64:
		b, ok := b.(float64)
		return ok && (a == b || math.IsNaN(a) && math.IsNaN(b))
	case time.Time:
		b, ok := b.(time.Time)
		return ok && a.Equal(b)
	case Array:
		b, ok := b.(Array)
		return ok && slices.EqualFunc(a, b, Equal)
	}
	return a == b
}
