package codec

import (
	"fmt"
	"reflect"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// dateConverter keeps only the day of a time.
func (types Types) dateConverter(t reflect.Type) (converter, error) {
	whole, err := types.valueConverter(t)
	if err != nil || whole.kind != storage.TimeKind {
		return whole, fmt.Errorf("%v is not a time: drop the date option, or have repository.Convert make a time.Time of it", t)
	}
	c := whole
	c.encode = func(v reflect.Value) (any, error) {
		value, err := whole.encode(v)
		if at, isTime := value.(time.Time); isTime {
			value = dayOf(at)
		}
		return value, err
	}
	c.decode = func(v reflect.Value, value any) error {
		if at, isTime := storage.Time(value); isTime {
			value = dayOf(at)
		}
		return whole.decode(v, value)
	}
	c.holds = func(v reflect.Value, value any) bool {
		at, isTime := value.(time.Time)
		return isTime && whole.holds != nil && whole.holds(v, dayOf(at.UTC()))
	}
	return c, nil
}

// dayOf returns midnight UTC of the day that a time shows in its own zone.
func dayOf(t time.Time) time.Time {
	year, month, day := t.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}
