package codec

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// arrayConverter stores a slice as an array, and a nil slice as NULL. Binary
// elements travel as hexadecimal text, in PostgreSQL's notation.
func arrayConverter(t reflect.Type, of func(reflect.Type) (converter, error)) (converter, error) {
	if t.Kind() == reflect.Pointer {
		return pointerConverter(t, func(elem reflect.Type) (converter, error) { return arrayConverter(elem, of) })
	}
	if t.Kind() != reflect.Slice {
		return converter{}, fmt.Errorf("%v is not a slice: drop the array option", t)
	}
	elem, err := of(t.Elem())
	if err != nil {
		return elem, fmt.Errorf("the elements of %v do not fit an array: use the json option instead of array, or mend them: %w", t, err)
	}
	binary := elem.kind == storage.BytesKind ||
		elem.kind == storage.AnyKind && (isBytes(t.Elem()) || t.Elem().Kind() == reflect.Pointer && isBytes(t.Elem().Elem()))
	if elem.sampled == storage.BytesKind && !binary {
		elem.sampled = storage.TextKind
	}
	return converter{
		sampled:  elem.sampled,
		encode:   func(v reflect.Value) (any, error) { return encodeArray(v, elem, binary) },
		decode:   func(v reflect.Value, value any) error { return decodeArray(v, value, elem, binary) },
		kind:     elem.kind,
		isUUID:   elem.isUUID,
		rounds:   elem.rounds,
		nullable: true,
	}, nil
}

func encodeArray(v reflect.Value, elem converter, binary bool) (any, error) {
	if v.IsNil() {
		return nil, nil
	}
	array := make(storage.Array, v.Len())
	for i := range array {
		value, err := elem.encode(v.Index(i))
		switch x := value.(type) {
		case []byte:
			if value = string(x); binary {
				value = `\x` + hex.EncodeToString(x)
			} else {
				err = CheckText(string(x))
			}
		case float64:
			if math.IsInf(x, 0) {
				err = errors.New("infinity cannot be stored where an array is JSON")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("element %d: %w", i, err)
		}
		array[i] = value
	}
	return array, nil
}

func decodeArray(v reflect.Value, value any, elem converter, binary bool) error {
	if value == nil {
		return nil
	}
	array, ok := value.(storage.Array)
	if !ok {
		return misfit(value, "an array of one dimension that starts at 1")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(array), len(array)))
	for i, value := range array {
		var err error
		if binary && value != nil {
			if digits, ok := strings.CutPrefix(storage.Text(value), `\x`); ok {
				value, err = hex.DecodeString(digits)
			}
		}
		if err == nil {
			err = elem.decode(v.Index(i), value)
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

// Elements returns what an array field would hold for some values.
func (f *Field) Elements(values []any) (storage.Array, error) {
	slice := f.typ
	if slice.Kind() == reflect.Pointer {
		slice = slice.Elem()
	}
	elements := storage.Array{}
	for _, value := range values {
		one := reflect.New(slice).Elem()
		field := one
		if slice != f.typ {
			field = reflect.New(f.typ).Elem()
			field.Set(one.Addr())
		}
		if reflect.TypeOf(value) == slice.Elem() {
			one.Set(reflect.Append(one, reflect.ValueOf(value)))
		} else if stored, err := plain(value); err != nil {
			return nil, f.invalid(err)
		} else if err := f.conv.decode(field, storage.Array{stored}); err != nil {
			return nil, f.invalid(err)
		}
		encoded, err := f.encode(field)
		if err != nil {
			return nil, err
		}
		elements = append(elements, encoded.(storage.Array)...)
	}
	return elements, nil
}
