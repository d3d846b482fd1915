package codec

import (
	"bytes"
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
		return converter{kind: storage.IntKind, encode: encodeInt, decode: decodeInt, holds: holding(reflect.Value.Int)}, true
	case zero.CanUint():
		return converter{kind: storage.IntKind, encode: encodeUint, decode: decodeInt, holds: holdsUint}, true
	case zero.CanFloat():
		return converter{kind: storage.FloatKind, encode: encodeFloat, decode: decodeFloat, holds: holdsFloat}, true
	case t.Kind() == reflect.Bool:
		return converter{kind: storage.BoolKind, encode: encodeBool, decode: decodeBool, holds: holding(reflect.Value.Bool)}, true
	case t.Kind() == reflect.String:
		return converter{kind: storage.TextKind, encode: encodeString, decode: decodeString, holds: holding(reflect.Value.String)}, true
	case isBytes(t):
		return converter{kind: storage.BytesKind, encode: encodeBytes, decode: decodeBytes, holds: holdsBytes, nullable: true}, true
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		return converter{kind: storage.TimeKind, encode: encodeTime, decode: decodeTime, holds: holdsTime, rounds: true}, true
	}
	return converter{}, false
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func holding[V comparable](get func(reflect.Value) V) func(reflect.Value, any) bool {
	return func(v reflect.Value, value any) bool {
		stored, ok := value.(V)
		return ok && stored == get(v)
	}
}

func holdsUint(v reflect.Value, value any) bool {
	stored, ok := value.(int64)
	return ok && stored >= 0 && uint64(stored) == v.Uint()
}

func holdsFloat(v reflect.Value, value any) bool {
	stored, ok := value.(float64)
	return ok && (stored == v.Float() || math.IsNaN(stored) && math.IsNaN(v.Float()))
}

func holdsBytes(v reflect.Value, value any) bool {
	stored, ok := value.([]byte)
	return ok && !v.IsNil() && bytes.Equal(stored, v.Bytes())
}

// holdsTime uses ==, since a load gives neither a zone nor a monotonic reading.
func holdsTime(v reflect.Value, value any) bool {
	stored, ok := value.(time.Time)
	return ok && stored.UTC() == *timeIn(v) //nolint:staticcheck // the same instant is not enough
}

func encodeInt(v reflect.Value) (any, error)    { return v.Int(), nil }
func encodeFloat(v reflect.Value) (any, error)  { return v.Float(), checkFloat(v.Float()) }
func encodeBool(v reflect.Value) (any, error)   { return v.Bool(), nil }
func encodeString(v reflect.Value) (any, error) { return v.String(), CheckText(v.String()) }
func encodeBytes(v reflect.Value) (any, error)  { return fromBytes(v.Bytes()), nil }
func encodeTime(v reflect.Value) (any, error)   { return fromTime(*timeIn(v)) }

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

func decodeTime(v reflect.Value, value any) error {
	t, ok := storage.Time(value)
	if !ok {
		return misfit(value, "a time")
	}
	*timeIn(v) = t
	return nil
}
