package codec

import (
	"fmt"
	"reflect"

	"github.com/lockstep/lockstep/repository/storage"
)

// Types holds the converters that a mapping gives.
type Types map[reflect.Type]converter

// Convert has values of type V stored as values of type S.
func Convert[V, S any](types Types, to func(V) S, from func(S) (V, error)) error {
	own, storedAs := reflect.TypeFor[V](), reflect.TypeFor[S]()
	stored, err := Types(nil).valueConverter(storedAs)
	switch _, twice := types[own]; {
	case to == nil || from == nil:
		return fmt.Errorf("a function given to Convert for %v is nil", own)
	case twice:
		return fmt.Errorf("%v is converted twice: keep one", own)
	case own == storedAs:
		return fmt.Errorf("%v is converted to itself, so a stored value would pass for a field's: give the field a type of its own", own)
	case err != nil:
		return fmt.Errorf("%v is converted to %v, which is not a column value: convert it to a number, a string, a []byte or a time.Time", own, storedAs)
	}
	isPointer := own.Kind() == reflect.Pointer
	types[own] = converter{
		encode: func(v reflect.Value) (any, error) {
			if isPointer && v.IsNil() {
				return nil, nil
			}
			s := to(*v.Addr().Interface().(*V))
			return stored.encode(reflect.ValueOf(&s).Elem())
		},
		decode: func(v reflect.Value, value any) error {
			if isPointer && value == nil {
				return nil
			}
			var s S
			err := stored.decode(reflect.ValueOf(&s).Elem(), value)
			if err == nil {
				*v.Addr().Interface().(*V), err = from(s)
			}
			return err
		},
		kind: stored.kind, sampled: stored.sampled, isUUID: stored.isUUID, nullable: isPointer || stored.nullable,
		rounds: true, // nothing says that from undoes all that to does
		drops:  stored.drops || stored.kind == storage.TextKind || stored.kind == storage.BytesKind,
	}
	return nil
}
