package sqlengine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// The attempts to find spare values look above those in use, between them and below them, where
// a CHECK is likeliest to allow one. The next do so again, and borrow values that rows have yet
// to take. The last jump ever further, past the values of other aggregates.
const (
	nearSpares     = 3
	borrowedSpares = 2 * nearSpares
	allSpares      = 14
)

// A valuePool is the values of one column in the rows that could collide in a unique key.
type valuePool struct {
	used     map[string]bool
	min, max any
	// tried is the number of steps taken from where the attempt starts.
	tried int64
}

// spares returns for each row a value that its aggregate has no use for, or nil if it finds too few.
func (c *childWriter) spares(rows []blocker, column, attempt int) []any {
	t := rows[0].table
	others := slices.DeleteFunc(slices.Clone(rows[0].constraint.columns), func(other int) bool { return other == column })
	pools := map[storage.Key]*valuePool{}
	toCome := map[*storage.Snapshot]bool{}
	note := func(row *storage.Snapshot) {
		if scope, ok := t.valueIn(row, others); ok && row.Row[column] != nil && !toCome[row] {
			if pools[scope] == nil {
				pools[scope] = &valuePool{used: map[string]bool{}}
			}
			pools[scope].add(t, column, row.Row[column])
		}
	}
	for _, w := range c.pending {
		if w.table == t {
			note(w.Base)
			toCome[w.Next] = nearSpares <= attempt && attempt < borrowedSpares
		}
	}
	for _, root := range c.roots {
		t.eachRow(root.Next, note)
	}
	values := make([]any, len(rows))
	for i, b := range rows {
		scope, ok := t.valueIn(b.Base, others)
		if !ok {
			return nil
		}
		if values[i] = pools[scope].take(t, column, attempt); values[i] == nil {
			return nil
		}
	}
	return values
}

func (p *valuePool) add(t *Table, column int, value any) {
	p.used[t.fold(column, value)] = true
	if n, ok := storage.Int(value); ok && t.Columns[column].Kind == storage.IntKind {
		value = n
	} else if at, ok := storage.Time(value); t.Columns[column].Kind == storage.TimeKind && ok {
		value = at
	}
	if p.min == nil || compareValues(value, p.min) < 0 {
		p.min = value
	}
	if p.max == nil || compareValues(value, p.max) > 0 {
		p.max = value
	}
}

func compareValues(a, b any) int {
	x, errX := strconv.ParseFloat(storage.Text(a), 64)
	y, errY := strconv.ParseFloat(storage.Text(b), 64)
	if errX == nil && errY == nil {
		return cmp.Compare(x, y)
	}
	return cmp.Compare(storage.Text(a), storage.Text(b))
}

// take returns the next value that is not in use, or nil.
func (p *valuePool) take(t *Table, column, attempt int) any {
	from, direction := p.max, int64(1)
	switch {
	case attempt >= borrowedSpares:
		p.tried = cmp.Or(p.tried, rand.Int64N(8<<(3*(attempt-borrowedSpares))))
	case attempt%nearSpares == 1:
		from = p.min
	case attempt%nearSpares == 2:
		from, direction = p.min, -1
	}
	for range len(p.used) + 1 {
		p.tried++
		value := stepFrom(from, direction*p.tried)
		if value != nil && !p.used[t.fold(column, value)] {
			p.used[t.fold(column, value)] = true
			return value
		}
	}
	return nil
}

// stepFrom returns a value of the same form, some steps away, or nil if its kind has no such steps.
func stepFrom(value any, steps int64) any {
	switch v := value.(type) {
	case int64:
		return v + steps
	case float64:
		return v + float64(steps)
	case time.Time:
		return v.AddDate(0, 0, int(steps))
	case string:
		return stepText(v, steps)
	case []byte:
		return []byte(stepText(string(v), steps))
	}
	return nil
}

// stepText counts in a text's digits and letters, as an odometer does, so that it keeps its
// length and its pattern. A text that has none gives way to a number.
func stepText(text string, steps int64) string {
	b, counted := []byte(text), false
	for i := len(b) - 1; i >= 0 && steps != 0; i-- {
		for _, wheel := range []string{"09", "az", "AZ"} {
			if low, size := int64(wheel[0]), int64(wheel[1]-wheel[0])+1; wheel[0] <= b[i] && b[i] <= wheel[1] {
				sum := int64(b[i]) - low + steps
				place := (sum%size + size) % size
				b[i], steps, counted = byte(low+place), (sum-place)/size, true
				break
			}
		}
	}
	if !counted {
		return strconv.FormatInt(steps, 10)
	}
	return string(b)
}
