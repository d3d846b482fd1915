// Package codec turns a struct's tagged fields into a row's values and back.
// It looks at each type once, and refuses whatever would not come back whole.
package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Field is a struct field and the column that holds it.
type Field struct {
	storage.Column
	// Path names the field in errors: "Account.Balance".
	Path string
	// Comparable says that every store compares its values alike.
	Comparable bool

	index []int
	typ   reflect.Type
	conv  converter
}

// A converter moves the values of one Go type. Its reflect.Value is addressable,
// and zero when it is given to decode.
type converter struct {
	encode func(reflect.Value) (any, error)
	decode func(reflect.Value, any) error
	// holds, unless nil, quickly tells that decoding the value would change nothing.
	// It may say no when in doubt.
	holds func(reflect.Value, any) bool
	kind  storage.Kind
	// isUUID says that its values are the text of UUIDs.
	isUUID bool
	// rounds says that encoding may change the value, as it does a time.
	rounds bool
	// hides says that encoding leaves out a part of the value on purpose.
	hides bool
	// drops says that decoding JSON may leave out members that the type lacks.
	drops bool
}

// Types holds the converters that a mapping gives.
type Types map[reflect.Type]converter

// Fields returns the mapped fields of a struct type. It leaves out the untagged
// fields that skip accepts.
func Fields(t reflect.Type, _ Types, skip func(reflect.StructField) bool) ([]Field, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct: columns come from a struct's db tags", t)
	}
	return collect(t, t.Name(), nil, skip)
}

func collect(t reflect.Type, path string, index []int, skip func(reflect.StructField) bool) ([]Field, error) {
	var fields []Field
	var errs []error
	for sf := range t.Fields() {
		sf.Index = slices.Concat(index, sf.Index)
		path := path + "." + sf.Name
		tag, tagged := sf.Tag.Lookup("db")
		var err error
		switch {
		case strings.TrimSpace(tag) == "-", sf.Name == "_", !tagged && skip(sf):
		case !tagged && sf.Anonymous && sf.Type.Kind() == reflect.Struct && !isValue(sf.Type):
			inner, err := collect(sf.Type, path, sf.Index, skip)
			fields, errs = append(fields, inner...), append(errs, err)
		case !tagged && sf.Anonymous && sf.Type.Kind() == reflect.Pointer:
			err = errors.New(`is an embedded pointer: embed the struct itself, or tag it db:"-"`)
		case !sf.IsExported():
			err = errors.New(`is private, so it cannot be stored: export it, map it with repository.Via, or tag it db:"-"`)
		case !tagged:
			err = errors.New(`has no db tag, so it would not be stored: tag it db:"column_name", or db:"-" to leave it out`)
		default:
			var f Field
			f, err = newField(sf, path, tag)
			fields = append(fields, f)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("field %s %w", path, err))
		}
	}
	return fields, errors.Join(errs...)
}

func newField(sf reflect.StructField, path, text string) (Field, error) {
	tag, err := parseTag(text)
	if err != nil {
		return Field{}, fmt.Errorf("has the tag db:%q, which %w", text, err)
	}
	f := Field{Path: path, index: sf.Index, typ: sf.Type, Comparable: !tag.json && !tag.array}
	f.Name, f.Access, f.IsArray = tag.column, tag.access, tag.array
	switch {
	case tag.json:
		f.conv, err = jsonConverter(sf.Type, true)
	case tag.array:
		f.conv, err = arrayConverter(sf.Type)
	default:
		f.conv, err = valueConverter(sf.Type)
	}
	if err != nil {
		return f, fmt.Errorf("has an unsupported type: %w", err)
	}
	if f.Kind, f.IsUUID = f.conv.kind, f.conv.isUUID; f.Access == storage.ReadOnly {
		// A type that refuses its own zero value reads as NULL in memory.
		f.Zero, _ = f.conv.encode(reflect.New(f.typ).Elem())
	}
	return f, nil
}
