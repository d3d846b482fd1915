package repository

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// UpdateMany is [WriteRepository.Update] for several aggregates, which decide gets
// in the order of ids. All are saved or none. A missing one is domain.ErrNotFound,
// and the same id twice is refused.
func (r *WriteRepository[T]) UpdateMany(ctx context.Context, ids []domain.ID[T], decide func([]*T) error) (as []*T, err error) {
	ctx, call := r.start(ctx, "UpdateMany", len(ids))
	defer call.End(ctx, &err)
	if decide == nil {
		return nil, errNoDecide
	}
	keys, sorted, err := r.distinctKeys(ctx, ids)
	if err != nil {
		return nil, err
	}
	err = r.retry(ctx, call, update{keys: sorted, try: func(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) (err error) {
		if as, err = r.findAll(ctx, keys, lock); err != nil {
			return err
		}
		if i := slices.Index(as, nil); i >= 0 {
			return r.notFound(string(ids[i]))
		}
		if err := r.decideMany(as, decide); err != nil {
			return final(ctx, attempt, err)
		}
		return r.writeAll(ctx, call, storage.Update, as)
	}})
	if err != nil {
		return nil, err
	}
	return as, nil
}

// distinctKeys returns the keys of ids, in their order and in locking order.
func (r *WriteRepository[T]) distinctKeys(ctx context.Context, ids []domain.ID[T]) (keys, sorted []storage.Key, err error) {
	if keys, err = r.keysOf(ctx, ids, exactlyOne); err != nil {
		return nil, nil, err
	}
	sorted = slices.Clone(keys)
	slices.Sort(sorted)
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return nil, nil, r.twice(sorted[i])
		}
	}
	return keys, sorted, nil
}

func (r *WriteRepository[T]) decideMany(as []*T, decide func([]*T) error) error {
	before := make([]rootstate.State, len(as))
	for i, a := range as {
		before[i] = *r.stateOf(a)
	}
	given := slices.Clone(as)
	if err := decide(given); err != nil {
		return err
	}
	for i, a := range as {
		if !r.stateOf(a).Same(&before[i]) {
			return r.describe("update", before[i].ID(), errRootReplaced)
		}
	}
	if slices.Equal(given, as) {
		return nil
	}
	// Sorting the slice is harmless; an element put in its place would be lost.
	kept := make(map[*T]bool, len(as))
	for _, a := range given {
		kept[a] = true
	}
	if i := slices.IndexFunc(as, func(a *T) bool { return !kept[a] }); i >= 0 {
		return r.describe("update", before[i].ID(), errRootReplaced)
	}
	return nil
}

// UpdateEach lets decide change every aggregate that meets the conditions, and saves them, in
// id order, in batches and in flat memory. It is for a backfill or a bulk action on a live table.
// One that another writer changed meanwhile is loaded and decided again, if it still meets them.
//
// Each is saved once. Outside a unit of work each batch commits by itself. The first error,
// decide's included, ends the call, which then returns how many were saved before it.
func (r *WriteRepository[T]) UpdateEach(ctx context.Context, decide func(*T) error, conds ...Cond) (updated int, err error) {
	ctx, call := r.start(ctx, "UpdateEach", 0)
	defer call.End(ctx, &err)
	if decide == nil {
		return 0, errNoDecide
	}
	q, err := r.query(ctx, conds, nil)
	if err != nil {
		return 0, err
	}
	for more := true; more && err == nil; {
		var page []*T
		var n int
		if page, more, err = r.nextPage(ctx, &q); err == nil {
			n, err = r.updatePage(ctx, call, q, page, decide)
		}
		updated += n
	}
	if err != nil {
		err = fmt.Errorf("update each %s, with %d done: %w", r.name, updated, err)
	}
	return updated, err
}

func (r *WriteRepository[T]) updatePage(ctx context.Context, call observe.Call, q storage.Query, page []*T, decide func(*T) error) (updated int, err error) {
	decideEach := func(ctx context.Context, attempt *txn.Attempt, as []*T) error {
		for _, a := range as {
			if err := r.decide(a, decide); err != nil {
				return final(ctx, attempt, err)
			}
		}
		return nil
	}
	again := storage.Query{Tenant: q.Tenant, SkipDeleted: q.SkipDeleted, Where: q.Where}
	if err := decideEach(ctx, nil, page); err != nil {
		return 0, err
	}
	stale, err := r.write(ctx, call, writing{op: storage.Update, partial: true}, page)
	switch {
	case err == nil:
		for _, c := range stale {
			again.Keys = append(again.Keys, c.key)
		}
	case txn.IsConflict(err) && txn.From(ctx) == nil: // as after a deadlock
		for _, a := range page {
			again.Keys = append(again.Keys, r.schema.Key(r.snapshotOf(r.stateOf(a))))
		}
	default:
		return 0, err
	}
	if updated = len(page) - len(again.Keys); again.Keys == nil {
		return updated, nil
	}
	slices.Sort(again.Keys)
	inUnit := txn.From(ctx) != nil
	err = r.retry(ctx, call, update{keys: again.Keys, try: func(ctx context.Context, attempt *txn.Attempt, _ storage.Lock) (err error) {
		if inUnit { // which may give it only one try
			again.Lock = storage.Exclusive
		}
		if page, err = r.findWhere(ctx, again); err != nil {
			return err
		}
		if err := decideEach(ctx, attempt, page); err != nil {
			return err
		}
		return r.writeAll(ctx, call, storage.Update, page)
	}})
	if err != nil {
		return updated, err
	}
	return updated + len(page), nil
}
