package repository

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/internal/cursor"
	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// DefaultLimit is the size of a page whose query has no Limit.
	DefaultLimit = 100
	// MaxLimit is the largest Limit of a query.
	MaxLimit = 10_000
)

// Order sorts by one column. NULL comes last in either direction.
type Order struct {
	column string
	desc   bool
}

// Asc sorts by a column, the least first.
func Asc(column string) Order { return Order{column: column} }

// Desc sorts by a column, the greatest first.
func Desc(column string) Order { return Order{column: column, desc: true} }

// A Query asks for one page. Its columns, numbers and cursor may come straight from a
// request: any that makes no sense gives domain.ErrInvalidValue.
type Query struct {
	// Where holds conditions, all of which must hold.
	Where []Cond
	// OrderBy sorts the aggregates. Ties go by id, the least first.
	OrderBy []Order
	// Limit defaults to [DefaultLimit]. Offset passes over so many aggregates, and takes
	// time for each.
	Limit, Offset int
	// After is the Next of the page before, from a query with the same conditions and order.
	// Unlike Offset, it neither repeats nor skips when others write, and costs the same at any depth.
	After string
	// Total asks for the number of all that meet the conditions.
	Total bool
}

// A Page is what a [Query] found.
type Page[T any] struct {
	Items []*T
	// Next is the cursor for the page that follows, and "" on the last. It is safe in a
	// URL. It holds the last item's sort values, and does not keep them secret.
	Next string
	// Total is 0 unless the query asked for it.
	Total int64
}

// Find returns one page of the aggregates that meet a query.
func (r *WriteRepository[T]) Find(ctx context.Context, query Query) (page Page[T], err error) {
	ctx, call := r.start(ctx, "Find", 0)
	defer call.End(ctx, &err)
	q, err := r.pageQuery(ctx, query)
	if err != nil {
		return page, err
	}
	limit := q.Limit
	q.Limit++ // to see whether there are more
	q.ForShow = true
	stored, err := r.store.Read(ctx, r.schema, q)
	if err != nil {
		return page, err
	}
	if len(stored) > limit {
		stored = stored[:limit]
		first, last := sortValues(q, stored[0]), sortValues(q, stored[limit-1])
		page.Next = cursor.Encode(r.schema, q, last, !storage.Equal(first[0], last[0]))
	}
	page.Items, err = r.buildAll(stored)
	switch {
	case err != nil || !query.Total:
	case page.Next == "" && q.After == nil && (len(stored) > 0 || q.Offset == 0):
		page.Total = int64(q.Offset + len(stored))
	default:
		page.Total, err = r.count(ctx, q)
	}
	if err != nil {
		return Page[T]{}, err
	}
	return page, nil
}

func (r *WriteRepository[T]) count(ctx context.Context, q storage.Query) (int64, error) {
	return r.store.Count(ctx, r.schema, storage.Query{Tenant: q.Tenant, SkipDeleted: q.SkipDeleted, Where: q.Where})
}

func sortValues(q storage.Query, of *storage.Snapshot) storage.Row {
	values := make(storage.Row, len(q.Order))
	for i, order := range q.Order {
		values[i] = of.Row[order.Column]
	}
	return values
}

func (r *WriteRepository[T]) pageQuery(ctx context.Context, query Query) (q storage.Query, err error) {
	if q, err = r.query(ctx, query.Where, query.OrderBy); err != nil {
		return q, err
	}
	q.Limit, q.Offset = cmp.Or(query.Limit, DefaultLimit), query.Offset
	switch after := strings.TrimSpace(query.After); {
	case q.Limit < 0 || q.Limit > MaxLimit:
		return q, invalid("a page's limit is from 1 to %d, not %d", MaxLimit, q.Limit)
	case q.Offset < 0:
		return q, invalid("a page's offset cannot be negative")
	case after != "" && q.Offset > 0:
		return q, invalid("a page starts after a cursor or at an offset, not both")
	case after != "":
		if q.After, q.FewTies = r.place(ctx, q, after); q.After == nil {
			return q, invalid("the cursor is damaged, or is from a query with other conditions or another order")
		}
	}
	return q, nil
}

// place returns where a cursor leads, or nil if it is not the query's or no row could have its
// values, which a client may have made up.
func (r *WriteRepository[T]) place(ctx context.Context, q storage.Query, after string) (values storage.Row, fewTies bool) {
	space, err := r.keyspace(ctx)
	values, fewTies = cursor.Decode(r.schema, q, after)
	for i := 0; i < len(values) && err == nil; i++ {
		column, value := q.Order[i].Column, values[i]
		switch f := r.mapper.Field(column); {
		case value == nil && column <= r.schema.Version:
			return nil, false
		case column < r.schema.Header():
			values[i], err = (&whereEncoder{mapper: r.mapper, space: space}).comparand(column, value)
		case f.Kind == storage.TextKind && codec.CheckText(storage.Text(value)) != nil:
			return nil, false
		default: // it keeps its stored form, which the field may round
			_, err = f.Load(value)
		}
		if at, isTime := values[i].(time.Time); isTime && at.Year() < 1 {
			return nil, false
		}
	}
	if err != nil {
		return nil, false
	}
	return values, fewTies
}

// query returns the store's query for the context's tenant, in an order that leaves no ties.
func (r *WriteRepository[T]) query(ctx context.Context, conds []Cond, orderBy []Order) (q storage.Query, err error) {
	space, err := r.keyspace(ctx)
	if err != nil {
		return q, err
	}
	e := whereEncoder{mapper: r.mapper, space: space}
	if q.Where, err = e.encodeAll(conds, 0, false); err != nil {
		return q, err
	}
	q.Tenant, q.SkipDeleted = space.tenant, r.schema.Deleted > 0 && !e.withDeleted
	add := func(column int, desc bool) {
		sorted := slices.ContainsFunc(q.Order, func(o storage.Order) bool { return o.Column == column })
		if !sorted && (column > 0 || q.Tenant == nil) {
			q.Order = append(q.Order, storage.Order{Column: column, Desc: desc})
		}
	}
	for _, order := range orderBy {
		column, err := r.mapper.Column(order.column)
		if err != nil {
			return q, invalid("%w", err)
		}
		if f := r.mapper.Field(column); f != nil && !f.Comparable {
			return q, errIncomparable(f.Name)
		}
		add(column, order.desc)
	}
	for column := range r.schema.KeyLen {
		add(column, false)
	}
	return q, nil
}
