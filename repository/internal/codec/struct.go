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
	// behind holds the pointers that lead to the field, the outermost first.
	behind []*optional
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
	// sampled is as in storage.Column.
	sampled storage.Kind
	// nullable says that some value is stored as NULL.
	nullable bool
	// isUUID says that its values are the text of UUIDs.
	isUUID bool
	// rounds says that encoding may change the value, as it does a time.
	rounds bool
	// hides says that encoding leaves out a part of the value on purpose.
	hides bool
	// drops says that decoding JSON may leave out members that the type lacks.
	drops bool
}

// Fields returns the mapped fields of a struct type. It leaves out the untagged
// fields that skip accepts. A record's fields are to be decoded, and refreshed, in this
// order if they are Nullable.
func Fields(t reflect.Type, types Types, skip func(reflect.StructField) bool) ([]Field, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct: columns come from a struct's db tags", t)
	}
	return scope{types: types, skip: skip, path: t.Name()}.collect(t)
}

// A scope is what the fields of a struct take over from the fields that lead to it.
type scope struct {
	types Types
	skip  func(reflect.StructField) bool

	path, prefix string
	index        []int
	access       storage.Access
	behind       []*optional
	within       []reflect.Type
}

func (s scope) collect(t reflect.Type) ([]Field, error) {
	var fields []Field
	var errs []error
	s.within = append(slices.Clip(s.within), t)
	for sf := range t.Fields() {
		inner := s
		sf.Index = slices.Concat(s.index, sf.Index)
		inner.path, inner.index = s.path+"."+sf.Name, sf.Index
		found, err := inner.collectField(sf)
		fields, errs = append(fields, found...), append(errs, err)
	}
	return fields, errors.Join(errs...)
}

func (s scope) errorf(format string, args ...any) error {
	return fmt.Errorf("field %s %w", s.path, fmt.Errorf(format, args...))
}

func (s scope) collectField(sf reflect.StructField) ([]Field, error) {
	text, tagged := sf.Tag.Lookup("db")
	tag, tagErr := parseTag(text)
	_, converted := s.types[sf.Type]
	embedsStruct := sf.Anonymous && sf.Type.Kind() == reflect.Struct
	switch {
	case strings.TrimSpace(text) == "-", sf.Name == "_", !tagged && s.skip(sf):
		return nil, nil
	case !tagged && embedsStruct && !isValue(sf.Type) && !converted:
		return s.collect(sf.Type)
	case !tagged && sf.Anonymous && sf.Type.Kind() == reflect.Pointer:
		return nil, s.errorf(`is an embedded pointer: embed the struct itself, or tag it db:",prefix" or db:"-"`)
	case !sf.IsExported() && (!embedsStruct || !tag.prefix):
		return nil, s.errorf(`is private, so it cannot be stored: export it, map it with repository.Via, or tag it db:"-"`)
	case !tagged:
		return nil, s.errorf(`has no db tag, so it would not be stored: %s, or tag it db:"-" to leave it out`, s.tagRemedy(sf.Type))
	case tagErr != nil:
		return nil, s.errorf("has the tag db:%q, which %w", text, tagErr)
	case tag.access > s.access && len(s.behind) > 0:
		return nil, s.errorf("is insertonly or readonly behind a pointer, so nil would leave its column set: put the option on the pointer")
	}
	s.access = max(s.access, tag.access)
	if tag.prefix {
		return s.collectPrefixed(sf.Type, tag.column)
	}
	f, err := s.newField(sf.Type, tag)
	return []Field{f}, err
}

func (s scope) tagRemedy(t reflect.Type) string {
	if _, err := s.types.valueConverter(t); err != nil {
		return remedyFor(t)
	}
	return `tag it db:"column_name"`
}

func (s scope) collectPrefixed(t reflect.Type, prefix string) ([]Field, error) {
	s.prefix += prefix
	pointer := &optional{index: s.index}
	if t.Kind() == reflect.Pointer {
		t, s.behind = t.Elem(), append(slices.Clip(s.behind), pointer)
	}
	switch {
	case t.Kind() != reflect.Struct:
		return nil, s.errorf("is not a struct or a pointer to one: drop the prefix option")
	case slices.Contains(s.within, t):
		return nil, s.errorf("leads back to %v, so its columns would never end: use the json option instead of prefix", t)
	}
	fields, err := s.collect(t)
	if err == nil && len(fields) == 0 {
		err = s.errorf(`has no columns: tag its fields, or tag it db:"-"`)
	}
	for _, f := range fields {
		pointer.fields = append(pointer.fields, &f)
	}
	return fields, err
}

func (s scope) newField(t reflect.Type, tag tag) (f Field, err error) {
	f = Field{Path: s.path, index: s.index, typ: t, behind: s.behind, Comparable: !tag.json && !tag.array}
	single := s.types.valueConverter
	if tag.date {
		single = s.types.dateConverter
	}
	switch {
	case tag.json:
		f.conv, err = jsonConverter(t, true)
	case tag.array:
		f.conv, err = arrayConverter(t, single)
	default:
		f.conv, err = single(t)
	}
	if err != nil {
		return f, s.errorf("has an unsupported type: %w", err)
	}
	f.Column = storage.Column{
		Name: s.prefix + tag.column, Access: s.access, Kind: f.conv.kind, Sampled: f.conv.sampled,
		IsArray: tag.array, IsDate: tag.date, IsUUID: f.conv.isUUID, Nullable: f.conv.nullable || len(s.behind) > 0,
	}
	if f.Access == storage.ReadOnly && len(s.behind) == 0 {
		if zero := f.ZeroValue(); f.loads(zero) {
			f.Zero = zero
		}
	}
	f.Scale = f.scale()
	return f, nil
}
