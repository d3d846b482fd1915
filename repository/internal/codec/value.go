package codec

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/lockstep/lockstep/repository/storage"
)

var (
	timeType    = reflect.TypeFor[time.Time]()
	scannerType = reflect.TypeFor[sql.Scanner]()
	valuerType  = reflect.TypeFor[driver.Valuer]()
	uuidTypes   = []reflect.Type{reflect.TypeFor[uuid.UUID](), reflect.TypeFor[uuid.NullUUID](), reflect.TypeFor[sql.Null[uuid.UUID]]()}
)

func implements(t, iface reflect.Type) bool { return reflect.PointerTo(t).Implements(iface) }

// isValue reports whether a struct is one value rather than a set of columns.
func isValue(t reflect.Type) bool {
	return t.ConvertibleTo(timeType) || implements(t, scannerType) || implements(t, valuerType)
}

func (types Types) valueConverter(t reflect.Type) (converter, error) {
	if c, ok := types[t]; ok {
		return c, nil
	}
	if t.Kind() == reflect.Pointer {
		return pointerConverter(t, types.valueConverter)
	}
	scans, values := implements(t, scannerType), implements(t, valuerType)
	c, ok := scalarConverter(t)
	switch {
	case values && !scans:
		return c, fmt.Errorf("%v has a Value method and no Scan method, so it could not be loaded: add one, or list a repository.Convert in Mapping.Types", t)
	case scans && !values && !ok:
		return c, fmt.Errorf("%v has a Scan method and no Value method, so it could not be saved: add one, or list a repository.Convert in Mapping.Types", t)
	case !scans && !ok:
		return c, fmt.Errorf("%v is not a column value: %s", t, remedyFor(t))
	}
	if scans {
		c.decode, c.holds = scan, nil
	}
	if values {
		c.encode = func(v reflect.Value) (any, error) { return plain(v.Addr().Interface()) }
		c.kind, c.isUUID = nullableKind(t), slices.Contains(uuidTypes, t)
		c.nullable = c.nullable || zeroIsNull(t)
		c.rounds, c.drops = c.kind == storage.TimeKind, c.kind == storage.AnyKind
		if c.kind == storage.AnyKind && !c.isUUID {
			c.sampled = sampledKind(t, c)
		}
	}
	return c, nil
}

// remedyFor says how a type that is not a column value can be stored.
func remedyFor(t reflect.Type) string {
	const convert = "list a repository.Convert in Mapping.Types"
	switch t = indirect(t); {
	case t.Kind() == reflect.Struct:
		return `give each of its fields a column with the prefix option (db:"name_,prefix"), ` +
			`store it whole with the json option (db:"name,json"), or ` + convert
	case t.Kind() != reflect.Slice:
		return `store it with the json option (db:"name,json"), or ` + convert
	case indirect(t.Elem()).Kind() == reflect.Struct && !isValue(indirect(t.Elem())):
		return `list it in Mapping.Children, with no tag, or store it whole with the json option (db:"name,json")`
	}
	return `store it with the json or array option (db:"name,array"), or ` + convert
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// zeroIsNull tells a Valuer such as sql.NullString.
func zeroIsNull(t reflect.Type) bool {
	defer func() { _ = recover() }() // a Valuer need not expect its zero value
	value, err := plain(reflect.New(t).Interface())
	return value == nil && err == nil
}

// nullableKind returns the kind of value in a type such as sql.NullTime.
func nullableKind(t reflect.Type) storage.Kind {
	if t.PkgPath() != scannerType.PkgPath() || t.Kind() != reflect.Struct {
		return storage.AnyKind
	}
	c, _ := Types(nil).valueConverter(t.Field(0).Type)
	return c.kind
}

// pointerConverter stores a nil pointer as NULL.
func pointerConverter(t reflect.Type, of func(reflect.Type) (converter, error)) (converter, error) {
	if t.Elem().Kind() == reflect.Pointer {
		return converter{}, fmt.Errorf("%v has two kinds of nil and a column has one: use a single pointer", t)
	}
	elem, err := of(t.Elem())
	c := elem
	c.nullable = true
	c.encode = func(v reflect.Value) (any, error) {
		if v.IsNil() {
			return nil, nil
		}
		return elem.encode(v.Elem())
	}
	c.decode = func(v reflect.Value, value any) error {
		if value == nil {
			return nil
		}
		v.Set(reflect.New(t.Elem()))
		return elem.decode(v.Elem(), value)
	}
	c.holds = func(v reflect.Value, value any) bool {
		if v.IsNil() {
			return value == nil
		}
		return elem.holds != nil && elem.holds(v.Elem(), value)
	}
	return c, err
}

// scan gives a value to a sql.Scanner. Drivers differ in the form that they give
// for one column, and a Scanner often takes just the form that its author met.
func scan(v reflect.Value, value any) error {
	if value == nil && v.Type() == reflect.TypeFor[uuid.UUID]() {
		return errNull // it would scan as zeros, and be saved as those
	}
	scanner := v.Addr().Interface().(sql.Scanner)
	if b, ok := value.([]byte); ok {
		value = bytes.Clone(b)
	}
	if t, ok := value.(time.Time); ok {
		value = t.UTC()
	}
	err := scanner.Scan(value)
	if err == nil {
		return nil
	}
	var others []any
	switch value := value.(type) {
	case string:
		others = append(others, []byte(value))
	case []byte:
		others = append(others, string(value))
	}
	if t, ok := storage.Time(value); ok {
		others = append(others, t)
	}
	for _, other := range others {
		v.SetZero()
		if scanner.Scan(other) == nil {
			return nil
		}
	}
	return err
}

// plain turns any Go value that a driver would take into a row's value.
func plain(value any) (any, error) {
	value, err := driver.DefaultParameterConverter.ConvertValue(value)
	if err != nil {
		return nil, err
	}
	switch v := value.(type) {
	case string:
		return value, CheckText(v)
	case float64:
		return value, checkFloat(v)
	case []byte:
		return fromBytes(v), nil
	case time.Time:
		return fromTime(v)
	}
	return value, nil
}

// CheckText refuses text that some database would reject or cut short.
func CheckText(s string) error {
	if strings.IndexByte(s, 0) >= 0 {
		return errors.New("text holds a NUL character: use []byte for binary data")
	}
	if !utf8.ValidString(s) {
		return errors.New("text is not valid UTF-8: use []byte for binary data")
	}
	return nil
}

func checkFloat(f float64) error {
	if math.IsNaN(f) {
		return errors.New("NaN cannot be stored: use a nil pointer for a missing number")
	}
	return nil
}

func fromBytes(b []byte) any {
	if b == nil {
		return nil
	}
	return bytes.Clone(b)
}

// fromTime leaves the zone, by which a date column tells the day.
func fromTime(t time.Time) (any, error) {
	t = t.Truncate(time.Microsecond)
	switch year := t.UTC().Year(); {
	case t.Year() == 0: // as time.Parse leaves it when given only a clock
		return nil, errors.New(`the year is outside 1 to 9999: if this is a time of day, map it to a string, such as "09:30:00"`)
	case year < 1 || year > 9999:
		return nil, errors.New("the year is outside 1 to 9999")
	}
	return t, nil
}
