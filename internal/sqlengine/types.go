package sqlengine

import (
	"encoding/json"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Type is how one column's values travel and are compared.
type Type interface {
	// Param returns the next parameter, and Arg the argument for it.
	Param(p *Params) string
	Arg(value any) any
	// Output returns what selects the column, and Value a row's value for what the
	// driver gives for that. It cannot fail, since a write may have committed by now:
	// what it does not understand stays as it is, for the field to refuse.
	Output(column string) string
	Value(fromDriver any) any

	// Slots returns the form of a list of n values. Lists of one form share a statement.
	Slots(n int) int
	// In returns the condition that the column has one of the values of a list, and
	// InArgs appends its arguments.
	In(p *Params, column string, slots int) string
	InArgs(args, values []any) []any
	// Exactly returns the condition that the column has the very text of another
	// expression, if the database may take other text for equal too, and else "".
	Exactly(column string, other func() string) string
}

// Params counts a statement's parameters, which are asked for in the order of their arguments.
type Params struct{ n int }

// Next returns the number of the next parameter, from 1.
func (p *Params) Next() int {
	p.n++
	return p.n
}

// MaxListed is the longest list that is never padded.
const MaxListed = 4

// PaddedSlots rounds the length of a list up, so that few lengths have to be prepared.
func PaddedSlots(n int) int {
	if n <= MaxListed {
		return n
	}
	return 1 << bits.Len(uint(n-1))
}

// InList is [Type.In] with a parameter for each slot.
func InList(t Type, p *Params, column string, slots int) string {
	list := make([]string, slots)
	for i := range list {
		list[i] = t.Param(p)
	}
	if slots == 1 {
		return column + " = " + list[0]
	}
	return column + " IN (" + strings.Join(list, ", ") + ")"
}

// ListArgs is [Type.InArgs] for [InList].
func ListArgs(args, values []any, arg func(any) any) []any {
	for i := range PaddedSlots(len(values)) {
		args = append(args, arg(values[min(i, len(values)-1)]))
	}
	return args
}

// converter returns what brings a driver's values for a column into a row's form.
func (t *Table) converter(column int) func(any) any {
	c, typed := t.Columns[column], t.Types[column].Value
	fixedForm := t.IsID(column) || column == t.Version || column == t.Position
	switch {
	case c.Kind == storage.TimeKind && !c.IsArray:
		return func(value any) any {
			value = typed(value)
			if at, ok := storage.Time(value); ok && value != any(at) {
				return at
			}
			return value
		}
	case fixedForm && c.Kind == storage.IntKind:
		return func(value any) any {
			if _, isInt := value.(int64); !isInt {
				if n, ok := storage.Int(value); ok {
					return n
				}
			}
			return value
		}
	case fixedForm && c.Kind == storage.TextKind:
		return func(value any) any {
			value = typed(value)
			if _, isText := value.(string); !isText {
				return storage.Text(value)
			}
			return value
		}
	}
	return typed
}

// FromDriver returns a row's value for what the driver gave for a column.
func (t *Table) FromDriver(column int, value any) any {
	if value == nil {
		return nil
	}
	return t.fromDriver[column](value)
}

// ArrayAsJSON returns an array as a database without arrays holds it.
func ArrayAsJSON(array storage.Array) string {
	array = slices.Clone(array)
	for i, elem := range array {
		if at, isTime := elem.(time.Time); isTime {
			array[i] = at.UTC()
		}
	}
	text, _ := json.Marshal(array) // the values that JSON lacks were refused earlier
	return string(text)
}

// ArrayFromJSON undoes [ArrayAsJSON]. It returns any other value as it is.
func ArrayFromJSON(value any) any {
	var array storage.Array
	decoder := json.NewDecoder(strings.NewReader(storage.Text(value)))
	decoder.UseNumber()
	if err := decoder.Decode(&array); err != nil {
		return value
	}
	if array == nil {
		return nil
	}
	for i, elem := range array {
		switch elem := elem.(type) {
		case json.Number:
			array[i] = string(elem)
		case []any, map[string]any:
			return value
		}
	}
	return array
}
