package inmemory

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

func (t *tx) Read(ctx context.Context, schema *storage.Schema, q storage.Query) (found []*storage.Snapshot, err error) {
	if q.SQL != nil {
		return nil, errors.New("the in-memory store cannot run SQL: use a finder, or test this query on a database")
	}
	err = t.statement(schema, func(v *view) (err error) {
		records := v.match(t, q)
		if q.Lock != storage.NoLock {
			if records, err = v.lockAll(ctx, t, records, q.Lock); err != nil {
				return err
			}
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
		n = int64(len(v.match(t, q)))
		return nil
	})
	return n, err
}

// match returns the records that meet the query, in key order.
func (v *view) match(t *tx, q storage.Query) []*record {
	if len(q.Keys) == 1 && q.Where == nil && q.After == nil {
		if r := v.table.records[q.Keys[0]]; r.seenBy(t) != nil {
			return []*record{r}
		}
		return nil
	}
	meets := v.filter(q)
	var records []*record
	ranges := 0
	for candidates := range v.ranges(q) {
		ranges++
		taken := 0
		for r := range candidates {
			if row := r.seenBy(t); row != nil && meets(row) {
				if records, taken = append(records, r), taken+1; taken == q.Limit {
					break
				}
			}
		}
	}
	if ranges > 1 {
		slices.SortFunc(records, func(a, b *record) int { return cmp.Compare(a.key, b.key) })
		records = slices.Compact(records)
	}
	if q.Limit > 0 {
		records = records[:min(q.Limit, len(records))]
	}
	return records
}

// ranges yields runs of records, each in key order, that hold every match. It
// indexes a column when that is first asked for.
func (v *view) ranges(q storage.Query) iter.Seq[iter.Seq[*record]] {
	set, prefixes, after := &v.table.order, q.Keys, storage.Key("")
	if q.After != nil {
		after = keyOf(q.After)
	}
	if i := slices.IndexFunc(q.Where, func(m storage.Match) bool {
		return len(m.Values) > 0 && v.schema.Columns[m.Column].Zero == nil
	}); prefixes == nil && i >= 0 {
		if column := q.Where[i].Column; column > 0 { // the first is a prefix of the key
			set = &v.table.indexOn(v.inTable([]int{column})).entries
		}
		for _, value := range q.Where[i].Values {
			prefixes = append(prefixes, keyOf(value))
		}
	}
	if prefixes == nil {
		prefixes = []storage.Key{""}
	}
	return func(yield func(iter.Seq[*record]) bool) {
		for _, prefix := range prefixes {
			start := after
			if set == &v.table.order && prefix != "" && v.table.keyLen == 1 && after != "" {
				if start = ""; prefix <= after { // it is the whole key
					continue
				}
			}
			if !yield(set.within(prefix, start)) {
				return
			}
		}
	}
}

func (v *view) filter(q storage.Query) func(storage.Row) bool {
	sets := make([]map[storage.Key]bool, len(q.Where))
	for i, m := range q.Where {
		sets[i] = make(map[storage.Key]bool, len(m.Values))
		for _, value := range m.Values {
			sets[i][keyOf(value)] = true
		}
	}
	return func(row storage.Row) bool {
		for i, m := range q.Where {
			value := v.cell(row, m.Column)
			if len(m.Values) == 0 && (value != nil) != m.NotNull || len(m.Values) > 0 && !sets[i][keyOf(value)] {
				return false
			}
		}
		return true
	}
}

// lockAll locks the records in turn, and returns those that still have a row.
func (v *view) lockAll(ctx context.Context, t *tx, records []*record, lock storage.Lock) ([]*record, error) {
	var held []*record
	for _, r := range records {
		r, err := v.lock(ctx, t, r.key, lock)
		if err != nil {
			return nil, err
		}
		if r.seenBy(t) != nil {
			held = append(held, r)
		}
	}
	return held, nil
}

// lock returns the key's record, locked, or nil if it was skipped.
func (v *view) lock(ctx context.Context, t *tx, key storage.Key, lock storage.Lock) (*record, error) {
	for {
		r := v.table.record(key)
		holders := t.lock(r, lock)
		if len(holders) == 0 {
			return r, nil
		}
		if lock == storage.ExclusiveOrSkip {
			return nil, nil
		}
		if err := t.wait(ctx, holders); err != nil {
			return nil, err
		}
	}
}
