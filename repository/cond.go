package repository

import (
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// MaxNesting is how deep conditions may nest.
	MaxNesting = 100
	// MaxSearch is the most bytes of text that one condition searches for.
	MaxSearch = 4000
)

// A Cond is a condition on mapped columns, which every store can evaluate. A finder takes
// the aggregates that meet all its conditions. For joins and the like, use
// [WriteRepository.Select].
//
// A value may be of any type that fits the column's field. A NULL is not greater or
// less than any value, and has no text in it.
type Cond struct {
	test   storage.Test
	column string
	values []any
	conds  []Cond
	// withDeleted makes it no condition but an option of the query.
	withDeleted bool
}

// Eq says that a column has the value. A nil value means NULL.
func Eq(column string, value any) Cond { return In(column, value) }

// Ne is Not(Eq(column, value)), and so is true of a NULL unless the value is nil.
func Ne(column string, value any) Cond { return Not(Eq(column, value)) }

// In says that a column has one of the values. With none it matches nothing.
// Spread a slice: In("status", statuses...).
func In[V any](column string, values ...V) Cond { return test(storage.In, column, values...) }

// IsNull says that a column is NULL.
func IsNull(column string) Cond { return Eq(column, nil) }

// NotNull says that a column is not NULL.
func NotNull(column string) Cond { return Ne(column, nil) }

// Gt says that a column is greater than the value.
func Gt(column string, value any) Cond { return test(storage.Greater, column, value) }

// Ge says that a column is greater than the value, or equal to it.
func Ge(column string, value any) Cond { return test(storage.AtLeast, column, value) }

// Lt says that a column is less than the value.
func Lt(column string, value any) Cond { return test(storage.Less, column, value) }

// Le says that a column is less than the value, or equal to it.
func Le(column string, value any) Cond { return test(storage.AtMost, column, value) }

// EqFold says that a column is the text, in any letter case.
func EqFold(column, text string) Cond { return test(storage.EqualFold, column, text) }

// Contains says that the text is in a column, in any letter case. It is no pattern.
func Contains(column, text string) Cond { return test(storage.Contains, column, text) }

// HasPrefix says that a column starts with the text, in any letter case. It is no pattern.
func HasPrefix(column, text string) Cond { return test(storage.HasPrefix, column, text) }

// Has says that an array column holds all the values. With none it matches everything.
func Has[V any](column string, values ...V) Cond { return test(storage.Has, column, values...) }

// And says that all the conditions hold. With none it matches everything.
func And(conds ...Cond) Cond { return Cond{test: storage.And, conds: slices.Clone(conds)} }

// Or says that one of the conditions holds. With none it matches nothing.
func Or(conds ...Cond) Cond { return Cond{test: storage.Or, conds: slices.Clone(conds)} }

// Not matches all that the condition does not, NULLs included.
func Not(cond Cond) Cond { return Cond{test: storage.Not, conds: []Cond{cond}} }

// WithDeleted has a finder see soft-deleted aggregates too. It cannot be inside an [Or] or a [Not].
func WithDeleted() Cond { return Cond{test: storage.And, withDeleted: true} }

func test[V any](kind storage.Test, column string, values ...V) Cond {
	values = values[:min(len(values), MaxIn+1)] // enough to be refused
	c := Cond{test: kind, column: column, values: make([]any, len(values))}
	for i, v := range values {
		c.values[i] = v
	}
	return c
}
