package inmemory

import (
	"cmp"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

type predicate func(storage.Row) bool

// filter returns all that a query asks of a row, its keys aside.
func (v *view) filter(q storage.Query) predicate {
	where := v.predicate(storage.Cond{Test: storage.And, Conds: q.Where})
	return func(row storage.Row) bool {
		return (q.Tenant == nil || storage.Equal(row[0], q.Tenant)) &&
			(!q.SkipDeleted || v.cell(row, v.schema.Deleted) == nil) &&
			(q.After == nil || v.compareRows(q.Order, row, func(i, _ int) any { return q.After[i] }) > 0) &&
			where(row)
	}
}

func (v *view) predicate(c storage.Cond) predicate {
	parts := make([]predicate, len(c.Conds))
	for i, part := range c.Conds {
		parts[i] = v.predicate(part)
	}
	some := func(row storage.Row, result bool) bool {
		return slices.ContainsFunc(parts, func(part predicate) bool { return part(row) == result })
	}
	switch c.Test {
	case storage.And:
		return func(row storage.Row) bool { return !some(row, false) }
	case storage.Or:
		return func(row storage.Row) bool { return some(row, true) }
	case storage.Not:
		return func(row storage.Row) bool { return !some(row, true) }
	case storage.IsNull:
		return func(row storage.Row) bool { return v.cell(row, c.Column) == nil }
	}
	passes := test(c, v.schema.Columns[c.Column])
	return func(row storage.Row) bool {
		value := v.cell(row, c.Column)
		return value != nil && passes(value)
	}
}

// test returns a condition on a column's value, which is not NULL.
func test(c storage.Cond, column storage.Column) func(any) bool {
	order := func(value any) int { return compare(column, value, c.Values[0]) }
	search := func(found func(text, sought string) bool) func(any) bool {
		sought := strings.ToLower(storage.Text(c.Values[0]))
		return func(value any) bool { return found(strings.ToLower(storage.Text(value)), sought) }
	}
	switch c.Test {
	case storage.Greater:
		return func(value any) bool { return order(value) > 0 }
	case storage.AtLeast:
		return func(value any) bool { return order(value) >= 0 }
	case storage.Less:
		return func(value any) bool { return order(value) < 0 }
	case storage.AtMost:
		return func(value any) bool { return order(value) <= 0 }
	case storage.EqualFold:
		return search(func(text, sought string) bool { return text == sought })
	case storage.Contains:
		return search(strings.Contains)
	case storage.HasPrefix:
		return search(strings.HasPrefix)
	case storage.Has:
		return func(value any) bool {
			array, _ := value.(storage.Array)
			return !slices.ContainsFunc(c.Values[0].(storage.Array), func(wanted any) bool {
				return !slices.ContainsFunc(array, func(elem any) bool { return storage.Equal(elem, wanted) })
			})
		}
	}
	byValue := func(a, b any) int { return compare(column, a, b) }
	sorted := slices.SortedFunc(slices.Values(c.Values), byValue)
	return func(value any) bool {
		_, found := slices.BinarySearchFunc(sorted, value, byValue)
		return found
	}
}

// compareRows orders a row and another, whose value for each entry of the order comes from other.
func (v *view) compareRows(order []storage.Order, row storage.Row, other func(i, column int) any) int {
	for i, o := range order {
		switch a, b := v.cell(row, o.Column), other(i, o.Column); {
		case a == nil && b == nil:
		case a == nil:
			return +1
		case b == nil:
			return -1
		default:
			if o.Desc {
				a, b = b, a
			}
			if order := compare(v.schema.Columns[o.Column], a, b); order != 0 {
				return order
			}
		}
	}
	return 0
}

// compare orders two values as PostgreSQL does, and text by its bytes.
func compare(column storage.Column, a, b any) int {
	switch a := a.(type) {
	case int64:
		if b, ok := b.(int64); ok {
			return cmp.Compare(a, b)
		}
	case float64:
		if b, ok := b.(float64); ok {
			return cmp.Compare(a, b)
		}
	case time.Time:
		if b, ok := b.(time.Time); ok {
			return a.Compare(b)
		}
	}
	x, y := storage.Text(a), storage.Text(b)
	switch {
	case x == y:
		return 0
	case column.IsDecimal:
		return compareDecimals(x, y)
	case column.Kind != storage.AnyKind || column.IsUUID:
		return strings.Compare(x, y)
	}
	// A type with a Value method of its own that gives numbers is taken for a number.
	switch xIs, yIs := decimal.MatchString(x), decimal.MatchString(y); {
	case xIs && yIs:
		return cmp.Or(compareDecimals(x, y), strings.Compare(x, y))
	case xIs:
		return -1
	case yIs:
		return +1
	}
	return strings.Compare(x, y)
}

var decimal = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

func compareDecimals(x, y string) int {
	// Floats are quicker, and where they differ they are right.
	a, _ := strconv.ParseFloat(x, 64)
	b, _ := strconv.ParseFloat(y, 64)
	if a != b {
		return cmp.Compare(a, b)
	}
	exactX, okX := new(big.Rat).SetString(x)
	exactY, okY := new(big.Rat).SetString(y)
	if !okX || !okY {
		return strings.Compare(x, y)
	}
	return exactX.Cmp(exactY)
}
