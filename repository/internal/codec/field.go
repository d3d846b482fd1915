package codec

import (
	"fmt"
	"reflect"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// In returns the field in an addressable struct, its record. No pointer that leads to it may be nil.
func (f *Field) In(record reflect.Value) reflect.Value { return record.FieldByIndex(f.index) }

// Encode returns the column's value for a record. It shares no memory that can
// change with the record.
func (f *Field) Encode(record reflect.Value) (any, error) {
	if v, ok := f.find(record); ok {
		return f.encode(v)
	}
	return nil, nil
}

func (f *Field) encode(v reflect.Value) (any, error) {
	value, err := f.conv.encode(v)
	if err != nil {
		return nil, f.invalid(err)
	}
	return value, nil
}

func (f *Field) invalid(cause error) error {
	return fmt.Errorf("%w for column %s (field %s): %w", domain.ErrInvalidValue, f.Name, f.Path, cause)
}

// Decode sets the field, which is zero, from the column's value.
func (f *Field) Decode(record reflect.Value, value any) error {
	if value != nil {
		if err := f.allocate(record); err != nil {
			return err
		}
	}
	if v, ok := f.find(record); ok {
		return f.decode(v, value)
	}
	return nil
}

func (f *Field) decode(v reflect.Value, value any) error {
	err := errPartlyNull
	if value != nil || f.conv.nullable || len(f.behind) == 0 {
		err = f.conv.decode(v, value)
	}
	if err != nil {
		return fmt.Errorf("column %s does not fit field %s: %w", f.Name, f.Path, err)
	}
	return nil
}

// Load returns what the field would be, had it been loaded from the value. Behind a
// pointer NULL gives a nil interface, since there may be no such field.
func (f *Field) Load(value any) (reflect.Value, error) {
	if value == nil && len(f.behind) > 0 {
		return reflect.Zero(reflect.TypeFor[any]()), nil
	}
	return f.load(value)
}

func (f *Field) load(value any) (reflect.Value, error) {
	v := reflect.New(f.typ).Elem()
	return v, f.decode(v, value)
}

func (f *Field) holds(v reflect.Value, value any) bool {
	return f.conv.holds != nil && f.conv.holds(v, value)
}

func same(a, b reflect.Value) bool {
	return reflect.DeepEqual(a.Addr().Interface(), b.Addr().Interface())
}

// EncodeOver is Encode for a record that was loaded from a stored value. If the
// field has not been changed since, the result is that very value, however the
// database spells it. Of changed JSON it keeps the members that the field lacks.
func (f *Field) EncodeOver(record reflect.Value, stored any) (any, error) {
	v, ok := f.find(record)
	if !ok {
		return nil, nil
	}
	if f.holds(v, stored) {
		return stored, nil
	}
	loaded, err := f.load(stored)
	if err != nil {
		return f.encode(v)
	}
	if same(loaded, v) {
		return stored, nil
	}
	after, err := f.encode(v)
	if err != nil {
		return nil, err
	}
	switch before, err := f.encode(loaded); {
	case err == nil && storage.Equal(before, after):
		return stored, nil
	case err == nil && f.conv.drops:
		return f.withUnknownMembers(stored, before, after), nil
	}
	return after, nil
}

func (f *Field) withUnknownMembers(stored, before, after any) any {
	if !isJSONContainer(stored) || !isJSONContainer(before) || !isJSONContainer(after) {
		return after
	}
	text := mergeJSON([]byte(storage.Text(stored)), []byte(storage.Text(before)), []byte(storage.Text(after)))
	var merged any = text
	if _, isText := after.(string); isText {
		merged = string(text)
	}
	// A type with an UnmarshalJSON of its own may read a member that it never writes.
	loaded, err := f.load(merged)
	if err != nil {
		return after
	}
	if again, err := f.encode(loaded); err != nil || !storage.Equal(again, after) {
		return after
	}
	return merged
}

// Refresh makes the field what a load of the stored value would give. It leaves a
// field that is so already, and the parts that are never stored.
func (f *Field) Refresh(record reflect.Value, stored any) error {
	if stored == nil {
		f.release(record)
	} else if err := f.allocate(record); err != nil {
		return err
	}
	v, ok := f.find(record)
	if !ok || f.holds(v, stored) {
		return nil
	}
	loaded, err := f.load(stored)
	if err != nil || same(loaded, v) {
		return err
	}
	if f.conv.hides {
		if value, err := f.encode(v); err == nil {
			if sent, err := f.load(value); err == nil {
				Merge(v, sent, loaded)
				return nil
			}
		}
	}
	v.Set(loaded)
	return nil
}

// Rounds reports whether the field may differ from its load even if it counts as unchanged.
func (f *Field) Rounds() bool { return f.conv.rounds || len(f.behind) > 0 }

// Canonical returns what Encode would, had the field been set from value. That
// may be a store's form of it, or any Go value that a caller compares it with.
func (f *Field) Canonical(value any) (any, error) {
	v := reflect.New(f.typ).Elem()
	if f.Comparable && assign(v, reflect.ValueOf(value)) {
		return f.encode(v)
	}
	var err error
	if _, isArray := value.(storage.Array); !isArray {
		value, err = plain(value)
	}
	if at, isTime := value.(time.Time); isTime && err == nil && f.Kind == storage.TimeKind {
		if f.IsDate {
			return dayOf(at), nil
		}
		return value, nil // decoding would take its zone away
	}
	if err == nil {
		err = f.conv.decode(v, value)
	}
	if err != nil {
		return nil, f.invalid(err)
	}
	return f.encode(v)
}

// assign sets v to a value of its own type, give or take a pointer, if that is one.
func assign(v, value reflect.Value) bool {
	switch {
	case !value.IsValid():
		return false
	case value.Type() == v.Type():
		v.Set(value)
	case v.Kind() == reflect.Pointer && value.Type() == v.Type().Elem():
		v.Set(reflect.New(value.Type()))
		v.Elem().Set(value)
	default:
		return value.Kind() == reflect.Pointer && assign(v, value.Elem())
	}
	return true
}

// ZeroValue returns the column's value for a field that is zero, or nil if its type refuses that.
func (f *Field) ZeroValue() any {
	value, _ := f.conv.encode(reflect.New(f.typ).Elem())
	return value
}
