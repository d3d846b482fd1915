package repository

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// FindOne returns the aggregate that meets the conditions. It is
// domain.ErrNotFound if none does, and an error if several do.
func (r *WriteRepository[T]) FindOne(ctx context.Context, conds ...Cond) (_ *T, err error) {
	ctx, call := r.start(ctx, "FindOne", 0)
	defer call.End(ctx, &err)
	q, err := r.query(ctx, conds, nil)
	if err != nil {
		return nil, err
	}
	q.Order, q.Limit = nil, 2
	found, err := r.findWhere(ctx, q)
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
	q, err := r.query(ctx, conds, nil)
	if err != nil {
		return nil, err
	}
	return r.findWhere(ctx, q)
}

// Count returns the number of aggregates that meet the conditions.
func (r *WriteRepository[T]) Count(ctx context.Context, conds ...Cond) (_ int64, err error) {
	ctx, call := r.start(ctx, "Count", 0)
	defer call.End(ctx, &err)
	q, err := r.query(ctx, conds, nil)
	if err != nil {
		return 0, err
	}
	return r.count(ctx, q)
}

// FindPage returns up to limit aggregates that meet the conditions, in id order.
// Pass an empty id for the first page, and the last id of a page for the next.
func (r *WriteRepository[T]) FindPage(ctx context.Context, after domain.ID[T], limit int, conds ...Cond) (_ []*T, err error) {
	ctx, call := r.start(ctx, "FindPage", 0)
	defer call.End(ctx, &err)
	if limit < 1 || limit > MaxBatch {
		return nil, invalid("a page's limit is from 1 to %d, not %d", MaxBatch, limit)
	}
	q, err := r.query(ctx, conds, nil)
	if err != nil {
		return nil, err
	}
	if q.Limit = limit; after != "" {
		if _, err := r.keys.parse(nil, string(after)); err != nil {
			return nil, err
		}
		key, err := r.keyOf(ctx, after)
		if err != nil {
			return nil, err
		}
		q.After = key.Parts()[r.schema.KeyLen-len(q.Order):]
	}
	return r.findWhere(ctx, q)
}

// walkPage is the number of aggregates that a walk holds at a time.
const walkPage = 1000

// All walks the aggregates that meet the conditions, in id order and in flat
// memory. It reads a page at a time and holds no connection in between, so the
// loop's body may save. The walk is not one snapshot. An error ends it.
func (r *WriteRepository[T]) All(ctx context.Context, conds ...Cond) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		var q storage.Query
		read := func() (page []*T, more bool, err error) {
			ctx, call := r.start(ctx, "All", 0)
			defer call.End(ctx, &err)
			if q.After == nil {
				if q, err = r.query(ctx, conds, nil); err != nil {
					return nil, false, err
				}
			}
			return r.nextPage(ctx, &q)
		}
		for {
			page, more, err := read()
			if err != nil {
				yield(nil, err)
				return
			}
			for _, a := range page {
				if !yield(a, nil) {
					return
				}
			}
			if !more {
				return
			}
		}
	}
}

// nextPage reads a page of a walk, and moves the query on.
func (r *WriteRepository[T]) nextPage(ctx context.Context, q *storage.Query) (page []*T, more bool, err error) {
	q.Limit = walkPage
	stored, err := r.store.Read(ctx, r.schema, *q)
	if err != nil || len(stored) == 0 {
		return nil, false, err
	}
	q.After = sortValues(*q, stored[len(stored)-1])
	page, err = r.buildAll(stored)
	return page, len(stored) == walkPage, err
}

// Sqlizer is a query that can give its SQL, such as a squirrel builder.
type Sqlizer = storage.Sqlizer

// Select returns the aggregates that the caller's own query finds, each once, in
// its order, ready to be saved. The query uses ? for its parameters, and gives
// every mapped column under its own name, as "SELECT a.* FROM accounts a JOIN …"
// does. It must not write. Children are loaded by a second statement, and an
// aggregate that no longer meets the query by then is left out. It needs a SQL store.
//
// Wherever the query names one of the mapping's tables after FROM or JOIN, it sees only the
// rows of the context's tenant, and no root that is soft-deleted.
func (r *WriteRepository[T]) Select(ctx context.Context, query Sqlizer) (_ []*T, err error) {
	ctx, call := r.start(ctx, "Select", 0)
	defer call.End(ctx, &err)
	if query == nil {
		return nil, errors.New("the query is nil")
	}
	q, err := r.query(ctx, nil, nil)
	if err != nil {
		return nil, err
	}
	return r.findWhere(ctx, storage.Query{SQL: query, Tenant: q.Tenant, SkipDeleted: q.SkipDeleted})
}
