package repository

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// A Cond is a condition on one mapped column, which every store can evaluate.
// A finder takes the aggregates that meet all its conditions. For anything
// richer, use [WriteRepository.Select].
type Cond struct {
	column  string
	values  []any
	notNull bool
}

// Eq says that a column has the value, which may be of any type that fits the
// column's field. A nil value means NULL.
func Eq(column string, value any) Cond { return Cond{column: column, values: []any{value}} }

// In says that a column has one of the values. With none it matches nothing.
// Spread a slice: In("status", statuses...).
func In[V any](column string, values ...V) Cond {
	values = values[:min(len(values), MaxIn+1)] // enough to be refused
	c := Cond{column: column, values: make([]any, len(values))}
	for i, v := range values {
		c.values[i] = v
	}
	return c
}

// IsNull says that a column is NULL.
func IsNull(column string) Cond { return Eq(column, nil) }

// NotNull says that a column is not NULL.
func NotNull(column string) Cond { return Cond{column: column, notNull: true} }

// FindOne returns the aggregate that meets the conditions. It is
// domain.ErrNotFound if none does, and an error if several do.
func (r *WriteRepository[T]) FindOne(ctx context.Context, conds ...Cond) (_ *T, err error) {
	ctx, call := r.start(ctx, "FindOne", 0)
	defer call.End(ctx, &err)
	found, err := r.search(ctx, storage.Query{Limit: 2}, conds)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("%s with the given values: %w", r.name, domain.ErrNotFound)
	case len(found) > 1:
		return nil, fmt.Errorf("more than one %s meets the conditions: narrow them, or use FindAll", r.name)
	}
	return found[0], nil
}

// FindAll returns the aggregates that meet the conditions, in id order.
func (r *WriteRepository[T]) FindAll(ctx context.Context, conds ...Cond) (_ []*T, err error) {
	ctx, call := r.start(ctx, "FindAll", 0)
	defer call.End(ctx, &err)
	return r.search(ctx, storage.Query{Ordered: true}, conds)
}

// Count returns the number of aggregates that meet the conditions.
func (r *WriteRepository[T]) Count(ctx context.Context, conds ...Cond) (_ int64, err error) {
	ctx, call := r.start(ctx, "Count", 0)
	defer call.End(ctx, &err)
	where, possible, err := r.where(conds)
	if err != nil || !possible {
		return 0, errors.Join(err, ctx.Err())
	}
	return r.store.Count(ctx, r.schema, storage.Query{Where: where})
}

// FindPage returns up to limit aggregates that meet the conditions, in id order.
// Pass an empty id for the first page, and the last id of a page for the next.
func (r *WriteRepository[T]) FindPage(ctx context.Context, after domain.ID[T], limit int, conds ...Cond) ([]*T, error) {
	return r.page(ctx, "FindPage", after, limit, conds)
}

func (r *WriteRepository[T]) page(ctx context.Context, name string, after domain.ID[T], limit int, conds []Cond) (_ []*T, err error) {
	ctx, call := r.start(ctx, name, 0)
	defer call.End(ctx, &err)
	if limit < 1 || limit > MaxBatch {
		return nil, fmt.Errorf("%w: a page's limit is from 1 to %d, not %d", domain.ErrInvalidValue, MaxBatch, limit)
	}
	q := storage.Query{Ordered: true, Limit: limit}
	if after != "" {
		if q.After, err = r.key.parse(string(after)); err != nil {
			return nil, err
		}
	}
	return r.search(ctx, q, conds)
}

// walkPage is the number of aggregates that All holds at a time.
const walkPage = 1000

// All walks the aggregates that meet the conditions, in id order and in flat
// memory. It reads a page at a time and holds no connection in between, so the
// loop's body may save. The walk is not one snapshot. An error ends it.
func (r *WriteRepository[T]) All(ctx context.Context, conds ...Cond) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for after, more := domain.ID[T](""), true; more; {
			page, err := r.page(ctx, "All", after, walkPage, conds)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, a := range page {
				if after = domain.ID[T](r.stateOf(a).ID()); !yield(a, nil) {
					return
				}
			}
			more = len(page) == walkPage
		}
	}
}

// Sqlizer is a query that can give its SQL, such as a squirrel builder.
type Sqlizer = storage.Sqlizer

// Select returns the aggregates that the caller's own query finds, each once, in
// its order, ready to be saved. The query uses ? for its parameters, and gives
// every mapped column under its own name, as "SELECT a.* FROM accounts a JOIN …"
// does. It must not write. Children are loaded by a second statement, and an
// aggregate that no longer meets the query by then is left out. It needs a SQL store.
func (r *WriteRepository[T]) Select(ctx context.Context, query Sqlizer) (_ []*T, err error) {
	ctx, call := r.start(ctx, "Select", 0)
	defer call.End(ctx, &err)
	if query == nil {
		return nil, errors.New("the query is nil")
	}
	return r.findWhere(ctx, storage.Query{SQL: query})
}

func (r *WriteRepository[T]) search(ctx context.Context, q storage.Query, conds []Cond) ([]*T, error) {
	where, possible, err := r.where(conds)
	if err != nil || !possible {
		return nil, errors.Join(err, ctx.Err())
	}
	q.Where = where
	return r.findWhere(ctx, q)
}

// where encodes the conditions, and reports whether any row could meet them.
func (r *WriteRepository[T]) where(conds []Cond) (where []storage.Match, possible bool, err error) {
	possible, total := true, 0
	for _, c := range conds {
		if total += len(c.values); total > MaxIn {
			return nil, false, fmt.Errorf("%w: the conditions hold more than %d values: split the query", domain.ErrInvalidValue, MaxIn)
		}
		m := storage.Match{NotNull: c.notNull}
		if m.Column, err = r.mapper.Column(c.column); err != nil {
			return nil, false, err
		}
		nulls := 0
		for _, v := range c.values {
			value, err := r.comparand(m.Column, v)
			switch {
			case errors.Is(err, domain.ErrInvalidID): // names no row
			case err != nil:
				return nil, false, err
			case value == nil:
				nulls++
			default:
				m.Values = append(m.Values, value)
			}
		}
		if nulls > 0 && len(m.Values) > 0 {
			return nil, false, fmt.Errorf("%w: In on %s mixes nil with other values: ask for NULL apart, with IsNull", domain.ErrInvalidValue, c.column)
		}
		possible = possible && (c.notNull || nulls+len(m.Values) > 0)
		where = append(where, m)
	}
	return where, possible, nil
}

// comparand returns the value that a column would hold for v.
func (r *WriteRepository[T]) comparand(column int, v any) (any, error) {
	rv := reflect.ValueOf(v)
	if !rv.IsValid() || rv.Kind() == reflect.Pointer && rv.IsNil() {
		return nil, nil
	}
	switch f := r.mapper.Field(column); {
	case column < r.schema.KeyLen:
		return r.key.parse(fmt.Sprint(reflect.Indirect(rv)))
	case column == r.schema.Version:
		if version, ok := storage.Int(fmt.Sprint(reflect.Indirect(rv))); ok {
			return version, nil
		}
		return nil, fmt.Errorf("%w: a version is an integer, not this %T", domain.ErrInvalidValue, v)
	case !f.Comparable:
		return nil, fmt.Errorf("column %s holds JSON or an array, which stores compare differently: use Select", f.Name)
	default:
		return f.Canonical(v)
	}
}
