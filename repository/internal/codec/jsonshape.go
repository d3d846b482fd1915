package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
)

// jsonShape checks that encoding/json keeps all of a type.
type jsonShape struct {
	seen  map[reflect.Type]bool
	loads bool

	hasAny, hasStruct bool
	hides             bool // it has a field that JSON is told to leave out
}

func (s *jsonShape) check(t reflect.Type) error {
	if s.seen[t] {
		return nil
	}
	s.seen[t] = true
	s.hasStruct = s.hasStruct || t.Kind() == reflect.Struct || marshals(t)
	if marshals(t) {
		return s.checkMarshaler(t)
	}
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf(`JSON cannot hold a %v: leave it out with json:"-"`, t)
	case reflect.Interface:
		if s.hasAny = true; s.loads && t.NumMethod() > 0 {
			return fmt.Errorf("JSON cannot be loaded into the interface %v: use a concrete type", t)
		}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return s.check(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("json") == "-" || f.Name == "_" {
				s.hides = true
				continue
			}
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				return fmt.Errorf(`JSON would drop the private field %v.%s: export it, tag it json:"-", or write MarshalJSON and UnmarshalJSON`, t, f.Name)
			}
			if err := s.check(f.Type); err != nil {
				return err
			}
		}
	}
	return nil
}

func marshals(t reflect.Type) bool {
	return implements(t, reflect.TypeFor[json.Marshaler]()) || implements(t, reflect.TypeFor[encoding.TextMarshaler]())
}

func (s *jsonShape) checkMarshaler(t reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	unmarshals := implements(t, reflect.TypeFor[json.Unmarshaler]()) || implements(t, reflect.TypeFor[encoding.TextUnmarshaler]())
	for f := range t.Fields() {
		if s.hides = s.hides || f.Tag.Get("json") == "-"; s.loads && !unmarshals && !f.IsExported() && f.Tag.Get("json") != "-" {
			return fmt.Errorf("%v can write its private fields as JSON but not read them: add UnmarshalJSON", t)
		}
		if f.Anonymous && t.NumField() > 1 && marshals(f.Type) && marshalAlike(t, f.Type) {
			return fmt.Errorf("%v takes MarshalJSON from its embedded %v, which drops its other fields: give that field a name", t, f.Type)
		}
	}
	return nil
}

// marshalAlike reports whether the zero values of two types give the same JSON.
func marshalAlike(a, b reflect.Type) (alike bool) {
	defer func() { _ = recover() }() // a marshaler need not expect its zero value
	x, errX := json.Marshal(reflect.New(a).Interface())
	y, errY := json.Marshal(reflect.New(b).Interface())
	return errX == nil && errY == nil && bytes.Equal(x, y)
}
