package codec

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// These errors never quote the value, since errors get logged.
var (
	errNull  = errors.New("it is NULL: make the field a pointer, or the column NOT NULL")
	errRange = errors.New("the number is out of the field's range")
)

func misfit(value any, want string) error {
	if value == nil {
		return errNull
	}
	return fmt.Errorf("the value is not %s", want)
}

// scalarConverter returns the converter for t's kind, if it has one.
func scalarConverter(t reflect.Type) (converter, bool) {
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return converter{encode: func(v reflect.Value) (any, error) { return v.Int(), nil }, decode: decodeInt}, true
	case zero.CanUint():
		return converter{encode: encodeUint, decode: decodeInt}, true
	case zero.CanFloat():
		return converter{encode: func(v reflect.Value) (any, error) { return v.Float(), checkFloat(v.Float()) }, decode: decodeFloat}, true
	case t.Kind() == reflect.Bool:
		return converter{encode: func(v reflect.Value) (any, error) { return v.Bool(), nil }, decode: decodeBool}, true
	case t.Kind() == reflect.String:
		return converter{encode: func(v reflect.Value) (any, error) { return v.String(), CheckText(v.String()) }, decode: decodeString}, true
	case isBytes(t):
		return converter{encode: func(v reflect.Value) (any, error) { return fromBytes(v.Bytes()), nil }, decode: decodeBytes}, true
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		return converter{encode: func(v reflect.Value) (any, error) { return fromTime(*timeIn(v)) }, decode: decodeTime, rounds: true}, true
	}
	return converter{}, false
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func encodeUint(v reflect.Value) (any, error) {
	if v.Uint() > math.MaxInt64 {
		return nil, errors.New("the number does not fit a signed 64-bit column")
	}
	return int64(v.Uint()), nil
}

func decodeInt(v reflect.Value, value any) error {
	n, ok := storage.Int(value)
	if !ok {
		// A numeric column pads a whole number with zeros.
		whole, fraction, _ := strings.Cut(storage.Text(value), ".")
		if n, ok = storage.Int(whole); !ok || strings.Trim(fraction, "0") != "" {
			return misfit(value, "a 64-bit integer")
		}
	}
	switch {
	case v.CanInt() && !v.OverflowInt(n):
		v.SetInt(n)
	case v.CanUint() && n >= 0 && !v.OverflowUint(uint64(n)):
		v.SetUint(uint64(n))
	default:
		return errRange
	}
	return nil
}

func decodeFloat(v reflect.Value, value any) error {
	f, ok := value.(float64)
	if !ok {
		var err error
		if f, err = strconv.ParseFloat(storage.Text(value), 64); err != nil {
			return misfit(value, "a number")
		}
	}
	if v.SetFloat(f); math.IsInf(v.Float(), 0) && !math.IsInf(f, 0) {
		return errRange
	}
	return nil
}

func decodeBool(v reflect.Value, value any) error {
	b, ok := value.(bool)
	if !ok {
		var err error
		if b, err = strconv.ParseBool(storage.Text(value)); err != nil {
			return misfit(value, "a boolean")
		}
	}
	v.SetBool(b)
	return nil
}

func decodeString(v reflect.Value, value any) error {
	if _, isArray := value.(storage.Array); isArray || value == nil {
		return misfit(value, "text")
	}
	v.SetString(storage.Text(value))
	return nil
}

func decodeBytes(v reflect.Value, value any) error {
	switch value := value.(type) {
	case nil:
	case []byte:
		// SQLite's driver gives a nil slice for an empty blob.
		v.SetBytes(append([]byte{}, value...))
	case string:
		v.SetBytes([]byte(value))
	default:
		return misfit(value, "binary data")
	}
	return nil
}

func timeIn(v reflect.Value) *time.Time {
	p := v.Addr()
	if v.Type() != timeType {
		p = p.Convert(reflect.PointerTo(timeType))
	}
	return p.Interface().(*time.Time)
}

func decodeTime(v reflect.Value, value any) (err error) {
	*timeIn(v), err = toTime(value)
	return err
}

// timeLayouts are the text forms of SQLite, MariaDB and PostgreSQL's arrays. The
// last is how SQLite's driver writes a time by default.
var timeLayouts = []string{
	"2006-01-02 15:04:05Z07:00", time.RFC3339, time.DateTime, "2006-01-02 15:04:05Z07",
	"2006-01-02 15:04:05Z07:00:00", "2006-01-02T15:04:05", time.DateOnly, "2006-01-02 15:04:05 -0700 MST",
}

func toTime(value any) (time.Time, error) {
	if t, ok := value.(time.Time); ok {
		return t.UTC().Truncate(time.Microsecond), nil
	}
	text, _, _ := strings.Cut(storage.Text(value), " m=")
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return toTime(t)
		}
	}
	return time.Time{}, misfit(value, "a time")
}
