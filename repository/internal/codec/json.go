package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

var rawJSONType = reflect.TypeFor[json.RawMessage]()

// jsonConverter stores a value as JSON text. A nil pointer and a nil
// json.RawMessage are NULL; a nil map or slice is JSON's null. Only a type that is
// to be loaded again needs a way back.
func jsonConverter(t reflect.Type, loads bool) (converter, error) {
	switch {
	case t.Kind() == reflect.Pointer:
		return pointerConverter(t, func(elem reflect.Type) (converter, error) { return jsonConverter(elem, loads) })
	case t == rawJSONType:
		return converter{encode: encodeRawJSON, decode: decodeRawJSON, holds: holdsBytes, kind: storage.JSONKind, nullable: true}, nil
	}
	shape := jsonShape{seen: map[reflect.Type]bool{}, loads: loads}
	err := shape.check(t)
	return converter{
		encode: encodeJSON,
		decode: func(v reflect.Value, value any) error { return decodeJSON(v, value, shape.hasAny) },
		kind:   storage.JSONKind,
		hides:  shape.hides,
		drops:  shape.hasStruct,
	}, err
}

// JSON returns any value as a column with the json option would hold it.
func JSON(value any) (string, error) {
	if value == nil {
		return "null", nil
	}
	v := reflect.New(reflect.TypeOf(value)).Elem()
	v.Set(reflect.ValueOf(value))
	conv, err := jsonConverter(v.Type(), false)
	if err == nil {
		value, err = conv.encode(v)
	}
	return cmp.Or(storage.Text(value), "null"), err
}

func encodeRawJSON(v reflect.Value) (any, error) {
	if v.IsNil() {
		return nil, nil
	}
	if !json.Valid(v.Bytes()) {
		return nil, errors.New("it is not valid JSON")
	}
	return checkJSON(v.Bytes(), false)
}

func decodeRawJSON(v reflect.Value, value any) error {
	if value != nil {
		v.SetBytes(storage.AppendText(nil, value)) // SQLite may have made a number of it
	}
	return nil
}

func encodeJSON(v reflect.Value) (any, error) {
	b, err := json.Marshal(v.Addr().Interface())
	if err != nil {
		return nil, err
	}
	return checkJSON(b, true)
}

var (
	surrogate     = regexp.MustCompile(`^(?i)ud[89a-f]`)
	surrogatePair = regexp.MustCompile(`^(?i)ud[89ab]..\\ud[c-f]`)
)

// checkJSON refuses a NUL and half a surrogate pair, which PostgreSQL's jsonb cannot
// hold, and the escape that Marshal puts in place of bytes that are not UTF-8.
func checkJSON(b []byte, marshalled bool) (any, error) {
	text := string(b)
	for rest := text; ; rest = rest[1:] {
		var found bool
		switch _, rest, found = strings.Cut(rest, `\`); {
		case !found:
			return text, CheckText(text)
		case strings.HasPrefix(rest, "u0000"):
			return nil, CheckText("\x00")
		case rest[0] != 'u':
		case surrogatePair.MatchString(rest):
			rest = rest[len("ud800"):]
		case surrogate.MatchString(rest), marshalled && strings.HasPrefix(rest, "ufffd"):
			return nil, CheckText("\xff")
		}
	}
}

func decodeJSON(v reflect.Value, value any, hasAny bool) error {
	if value == nil {
		return nil
	}
	text, ok := value.([]byte)
	if !ok {
		text = []byte(storage.Text(value))
	}
	if !hasAny {
		return json.Unmarshal(text, v.Addr().Interface())
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(v.Addr().Interface()); err != nil {
		return err
	}
	preferFloats(v)
	return nil
}

// preferFloats turns each json.Number in an interface into the usual float64,
// unless saving that would store another number, as it would for a 64-bit id.
func preferFloats(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		if !v.CanSet() || v.IsNil() {
			return
		}
		if n, ok := v.Interface().(json.Number); !ok {
			preferFloats(v.Elem())
		} else if f, err := n.Float64(); err == nil && sameNumber(string(n), f) {
			v.Set(reflect.ValueOf(f))
		}
	case reflect.Pointer:
		preferFloats(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			preferFloats(field)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			preferFloats(v.Index(i))
		}
	case reflect.Map:
		if !v.CanInterface() {
			return
		}
		elem := reflect.New(v.Type().Elem()).Elem()
		for key, value := range v.Seq2() {
			elem.Set(value)
			preferFloats(elem)
			v.SetMapIndex(key, elem)
		}
	}
}

func sameNumber(text string, f float64) bool {
	const exactDigits = 15
	if len(text) <= exactDigits && f != 0 {
		return true
	}
	const precision = 512
	stored, _, err := big.ParseFloat(text, 10, precision, big.ToNearestEven)
	saved, _, _ := big.ParseFloat(strconv.FormatFloat(f, 'e', -1, 64), 10, precision, big.ToNearestEven)
	return err == nil && stored.Cmp(saved) == 0
}
