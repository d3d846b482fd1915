package codec

import (
	"reflect"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// samples are what a type with a Scan method of its own is asked to read.
var samples = []any{
	int64(1), 1.5, true, time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC), []byte{0xff},
	"a", "1", "{}", "[]", "5f0c9c1e-3b7a-4d2e-9a41-6c8e2f1b7d30",
}

// sampledKind tells what a type's Value method returns by calling it: on the zero value, on
// a value of 1 if the type is an integer, and on whatever its Scan method makes of the samples.
func sampledKind(t reflect.Type, c converter) storage.Kind {
	kinds := map[storage.Kind]bool{}
	try := func(set func(reflect.Value) error) {
		defer func() { _ = recover() }() // neither method need expect such a value
		if v := reflect.New(t).Elem(); set(v) == nil {
			if value, err := c.encode(v); err == nil && value != nil {
				kinds[kindOf(value)] = true
			}
		}
	}
	try(func(reflect.Value) error { return nil })
	try(func(v reflect.Value) error { return decodeInt(v, int64(1)) })
	for _, sample := range samples {
		try(func(v reflect.Value) error { return c.decode(v, sample) })
	}
	for kind := range kinds {
		if len(kinds) == 1 {
			return kind
		}
	}
	return storage.AnyKind
}

func kindOf(value any) storage.Kind {
	c, _ := scalarConverter(reflect.TypeOf(value))
	return c.kind
}

// loads reports whether the field can be loaded from a value.
func (f *Field) loads(value any) (ok bool) {
	defer func() { _ = recover() }() // a Scan method may not expect it
	_, err := f.load(value)
	return err == nil
}
