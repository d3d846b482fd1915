package repository

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{domain.ErrInvalidValue}, args...)...)
}

// A whereEncoder turns one call's conditions into the store's.
type whereEncoder struct {
	mapper *mapper.Mapper
	space  keyspace

	size        int // of the values, and of the conditions that have none
	withDeleted bool
}

// encodeAll takes conditions at a depth. They are optional if they are inside an Or or a Not.
func (e *whereEncoder) encodeAll(conds []Cond, depth int, optional bool) (all []storage.Cond, err error) {
	for _, c := range conds {
		switch e.size += max(len(c.values), 1); {
		case e.size > MaxIn:
			return nil, invalid("the conditions hold more than %d values: split the query", MaxIn)
		case len(c.conds) > 0 && depth == MaxNesting:
			return nil, invalid("the conditions nest deeper than %d", MaxNesting)
		case c.withDeleted && optional:
			return nil, invalid("WithDeleted is inside an Or or a Not: put it beside the other conditions")
		}
		e.withDeleted = e.withDeleted || c.withDeleted
		encoded := storage.Cond{Test: c.test}
		if c.test < storage.And {
			encoded, err = e.encode(c)
		} else {
			e.size -= min(len(c.conds), 1)
			encoded.Conds, err = e.encodeAll(c.conds, depth+1, optional || c.test != storage.And)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, encoded)
	}
	return all, nil
}

// encode takes a condition on one column.
func (e *whereEncoder) encode(c Cond) (encoded storage.Cond, err error) {
	encoded.Test = c.test
	if encoded.Column, err = e.mapper.Column(c.column); err != nil {
		return encoded, invalid("%w", err)
	}
	switch column := e.mapper.Schema.Columns[encoded.Column]; c.test {
	case storage.In:
		return e.encodeIn(encoded.Column, c.values)
	case storage.Has:
		if !column.IsArray {
			return encoded, invalid("column %s is not mapped as an array, so Has does not apply: use Eq or In", column.Name)
		}
		elements, err := e.mapper.Field(encoded.Column).Elements(c.values)
		if err == nil && slices.Contains(elements, nil) {
			err = invalid("Has on %s is given a nil, which no array is said to have", column.Name)
		}
		if encoded.Values = []any{elements}; len(elements) == 0 {
			encoded = storage.Cond{Test: storage.And}
		}
		return encoded, err
	case storage.EqualFold, storage.Contains, storage.HasPrefix:
		if column.IsArray || column.IsDecimal || column.Kind != storage.TextKind && column.Kind != storage.AnyKind {
			return encoded, invalid("column %s holds no text, so it cannot be searched", column.Name)
		}
		text := storage.Text(c.values[0])
		if err := codec.CheckText(text); err != nil || len(text) > MaxSearch {
			return encoded, invalid("the text to search for in %s is over %d bytes, has a NUL, or is not UTF-8", column.Name, MaxSearch)
		}
		encoded.Values = c.values
		return encoded, nil
	default:
		value, err := e.comparand(encoded.Column, c.values[0])
		if err == nil && value == nil {
			err = invalid("nothing in %s is greater or less than nil: use IsNull", column.Name)
		} else if errors.Is(err, domain.ErrInvalidID) {
			err = invalid("%w", err)
		}
		encoded.Values = []any{value}
		return encoded, err
	}
}

func (e *whereEncoder) encodeIn(column int, values []any) (storage.Cond, error) {
	in, nulls := storage.Cond{Test: storage.In, Column: column}, 0
	for _, v := range values {
		value, err := e.comparand(column, v)
		switch {
		case errors.Is(err, domain.ErrInvalidID): // names no row
		case err != nil:
			return in, err
		case value == nil:
			nulls++
		default:
			in.Values = append(in.Values, value)
		}
	}
	switch {
	case nulls > 0 && len(in.Values) > 0:
		return in, invalid("In on %s mixes nil with other values: ask for NULL apart, with IsNull", e.mapper.Schema.Columns[column].Name)
	case nulls > 0:
		in.Test = storage.IsNull
	case len(in.Values) == 0:
		in = storage.Cond{Test: storage.Or}
	}
	return in, nil
}

// comparand returns the value that a column would hold for v.
func (e *whereEncoder) comparand(column int, v any) (any, error) {
	rv := reflect.ValueOf(v)
	if !rv.IsValid() || rv.Kind() == reflect.Pointer && rv.IsNil() {
		return nil, nil
	}
	schema, f := e.mapper.Schema, e.mapper.Field(column)
	if column > schema.Version && f != nil {
		if !f.Comparable {
			return nil, errIncomparable(f.Name)
		}
		return f.Canonical(v)
	}
	plain, err := driver.DefaultParameterConverter.ConvertValue(v)
	if err != nil {
		plain = fmt.Sprint(reflect.Indirect(rv))
	}
	switch {
	case plain == nil:
		return nil, nil
	case column < schema.KeyLen:
		return e.space.parts[column].parse(storage.Text(plain))
	case column == schema.Version:
		if version, ok := storage.Int(plain); ok {
			return version, nil
		}
		return nil, invalid("a version is an integer, not this %T", v)
	}
	if at, ok := storage.Time(plain); ok {
		return at, nil
	}
	return nil, invalid("column %s holds a time, not this %T", schema.Columns[column].Name, v)
}

func errIncomparable(column string) error {
	return invalid("column %s holds JSON or an array, which stores compare differently: use Select", column)
}
