package inmemory

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

func (t *tx) Read(ctx context.Context, schema *storage.Schema, q storage.Query) (found []*storage.Snapshot, err error) {
	if q.SQL != nil {
		return nil, errors.New("the in-memory store cannot run SQL: use a finder, or test this query on a database")
	}
	err = t.statement(schema, func(v *view) (err error) {
		var records []*record
		if q.Lock == storage.NoLock {
			records = v.match(t, q, nil)
		} else if records, err = v.matchAndLock(ctx, t, q); err != nil {
			return err
		}
		found = make([]*storage.Snapshot, len(records))
		for i, r := range records {
			found[i] = v.snapshot(t, r)
		}
		return nil
	})
	return found, err
}

func (t *tx) Count(_ context.Context, schema *storage.Schema, q storage.Query) (n int64, err error) {
	err = t.statement(schema, func(v *view) error {
		n = int64(len(v.match(t, q, nil)))
		return nil
	})
	return n, err
}

// match returns the records that meet the query, in its order or else in key order.
// Unless it is nil, accept has to agree.
func (v *view) match(t *tx, q storage.Query, accept func(*record) bool) []*record {
	if len(q.Keys) == 1 && q.HasOnlyKeys() && accept == nil {
		if r := v.table.records[q.Keys[0]]; r.seenBy(t) != nil {
			return []*record{r}
		}
		return nil
	}
	order := func(a, b *record) int {
		return cmp.Or(v.compareRows(q.Order, a.seenBy(t), func(_, column int) any { return v.cell(b.seenBy(t), column) }), cmp.Compare(a.key, b.key))
	}
	var records []*record
	wanted := math.MaxInt
	if q.Limit > 0 {
		wanted = min(q.Offset, len(v.table.records)) + q.Limit
	}
	trim := func() {
		slices.SortFunc(records, order)
		records = slices.Compact(records)
		records = records[:min(wanted, len(records))]
	}
	meets := v.filter(q)
	ranges, inOrder := v.ranges(q)
	for _, candidates := range ranges {
		taken := 0
		for r := range candidates {
			if row := r.seenBy(t); row == nil || !meets(row) || accept != nil && !accept(r) {
				continue
			}
			if records, taken = append(records, r), taken+1; len(records)/2 > wanted {
				trim() // so that a page does not sort the whole table
			}
			if inOrder && taken == wanted {
				break
			}
		}
	}
	trim()
	return records[min(q.Offset, len(records)):]
}

// ranges returns runs of records that hold every match, and reports whether each is in
// the query's order. It indexes a column when that is first asked for.
func (v *view) ranges(q storage.Query) (ranges []iter.Seq[*record], inOrder bool) {
	for _, key := range q.Keys {
		ranges = append(ranges, v.table.order.within(key, ""))
	}
	if q.Keys != nil {
		return ranges, true
	}
	// fixed holds the first parts of the key, as far as they can have only one value.
	var fixed storage.Row
	if q.Tenant != nil {
		fixed = append(fixed, q.Tenant)
	}
	var listed *storage.Cond
	for i, c := range q.Where {
		switch column := v.schema.Columns[c.Column]; {
		case c.Test != storage.In || column.Zero != nil || column.IsDecimal:
		case c.Column == len(fixed) && c.Column < v.schema.KeyLen && len(c.Values) == 1:
			fixed = append(fixed, c.Values[0])
		case listed == nil:
			listed = &q.Where[i]
		}
	}
	// The order is the key's if it goes on from a column that is fixed, or from the one after those.
	var start storage.Key
	inOrder = q.Order == nil || q.Order[0].Column <= len(fixed)
	for i, order := range q.Order {
		inOrder = inOrder && order.Column == q.Order[0].Column+i && order.Column < v.schema.KeyLen && !order.Desc
	}
	if inOrder && q.After != nil {
		start = keyOf(fixed[:q.Order[0].Column]...) + keyOf(q.After...)
	}
	prefix := keyOf(fixed...)
	if listed == nil || len(fixed) == v.schema.KeyLen {
		return []iter.Seq[*record]{v.table.order.within(prefix, start)}, inOrder
	}
	index := &v.table.indexOn(v.inTable([]int{listed.Column}), nil, 0).entries
	for _, value := range listed.Values {
		ranges = append(ranges, index.within(keyOf(value)+prefix, keyOf(value)+start))
	}
	return ranges, inOrder
}

// matchAndLock locks the records in turn, and returns those that it has and that still match.
func (v *view) matchAndLock(ctx context.Context, t *tx, q storage.Query) (held []*record, err error) {
	if q.Lock == storage.ExclusiveOrSkip {
		held = v.match(t, q, func(r *record) bool { return len(t.rivals(r, q.Lock)) == 0 })
		for _, r := range held {
			t.lock(r, q.Lock)
		}
		return held, nil
	}
	meets := v.filter(q)
	for _, r := range v.match(t, q, nil) {
		r, err := v.lock(ctx, t, r.key, q.Lock)
		if err != nil {
			return nil, err
		}
		if row := r.seenBy(t); row != nil && meets(row) {
			held = append(held, r)
		}
	}
	return held, nil
}

// lock returns the key's record, locked.
func (v *view) lock(ctx context.Context, t *tx, key storage.Key, lock storage.Lock) (*record, error) {
	for {
		r := v.table.record(key)
		holders := t.lock(r, lock)
		if len(holders) == 0 {
			return r, nil
		}
		if err := t.wait(ctx, holders); err != nil {
			return nil, err
		}
	}
}
