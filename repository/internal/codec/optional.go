package codec

import (
	"errors"
	"reflect"
	"slices"
)

// An optional is a pointer to a struct with the prefix option. It is nil if all its
// columns are NULL.
//
// A field sees only its own column, so this leans on the order of [Fields]: when a
// field is decoded or refreshed, those before it have been.
type optional struct {
	index []int
	// fields holds those behind the pointer, at any depth.
	fields []*Field
}

var errPartlyNull = errors.New("it is NULL while another column of its struct is not: make the field a pointer, or fill the column")

// IsOptional reports whether the field is behind a pointer, and so may not be there.
func (f *Field) IsOptional() bool { return len(f.behind) > 0 }

// find returns the field in a record, unless it is behind a nil pointer.
func (f *Field) find(record reflect.Value) (reflect.Value, bool) {
	v, err := record.FieldByIndexErr(f.index)
	return v, err == nil
}

// before returns the struct's fields that come before f.
func (o *optional) before(f *Field) []*Field {
	return o.fields[:slices.IndexFunc(o.fields, func(other *Field) bool { return slices.Equal(other.index, f.index) })]
}

// allocate makes the structs that lead to a field whose column is not NULL. The columns
// before it in a new struct were all NULL, which their fields now have to hold.
func (f *Field) allocate(record reflect.Value) error {
	for _, o := range f.behind {
		pointer := record.FieldByIndex(o.index)
		if !pointer.IsNil() {
			continue
		}
		pointer.Set(reflect.New(pointer.Type().Elem()))
		for _, earlier := range o.before(f) {
			if err := earlier.Decode(record, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// release drops the structs that a NULL in the field's column leaves empty. A field that
// cannot be NULL need not wait for the later ones: they are NULL too, or allocate fails.
func (f *Field) release(record reflect.Value) {
	for i, o := range f.behind {
		pointer, earlier := record.FieldByIndex(o.index), o.before(f)
		if pointer.IsNil() {
			return
		}
		decides := len(earlier) == len(o.fields)-1 || i == len(f.behind)-1 && !f.conv.nullable
		if decides && !slices.ContainsFunc(earlier, func(other *Field) bool { return !other.isNull(record) }) {
			pointer.SetZero()
			return
		}
	}
}

func (f *Field) isNull(record reflect.Value) bool {
	value, err := f.Encode(record)
	return value == nil && err == nil
}
