package repository

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

var errNoDecide = errors.New("the decide function is nil")

// Update loads the aggregate, lets decide change it, saves it and returns it. On
// a conflict it loads and decides again, as Config.Retry says, so decide should
// have no other effect. An error from decide is returned as it is, not retried,
// and nothing is written. Inside a unit of work it tries once, and leaves the
// retry to the outermost RunWithRetry.
//
// Uncontended, it is two round trips and no transaction. Calls on one id take
// turns within the process, and a retry locks the row, so that a busy aggregate
// starves nobody.
func (r *WriteRepository[T]) Update(ctx context.Context, id domain.ID[T], decide func(*T) error) (a *T, err error) {
	ctx, call := r.start(ctx, "Update", 1)
	defer call.End(ctx, &err)
	if decide == nil {
		return nil, errNoDecide
	}
	keys, err := r.keyOf(id)
	if err != nil {
		return nil, err
	}
	alone := func(ctx context.Context, attempt *txn.Attempt) (err error) {
		if a, err = r.find(ctx, keys); err != nil {
			return err
		}
		if err := r.decide(a, decide); err != nil {
			return attempt.Final(err)
		}
		return r.writeOne(ctx, call, storage.Update, a)
	}
	switch {
	case txn.From(ctx) != nil:
		err = alone(ctx, nil)
	case r.combine:
		err = r.updateCombined(ctx, call, keys, decide, &a, alone)
	default:
		err = r.updateQueued(ctx, call, keys, alone)
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

// A try is one round of load, decide and save. Its attempt may be nil.
type try func(ctx context.Context, attempt *txn.Attempt) error

func (r *WriteRepository[T]) updateQueued(ctx context.Context, call observe.Call, keys []any, alone try) error {
	turn, err := r.queues.enter(ctx, call, keys[0], false)
	if err != nil {
		return err
	}
	defer turn.leave()
	return r.policy.Retry(ctx, call, func(attempt *txn.Attempt) error { return r.attempt(ctx, attempt, keys, alone) })
}

// attempt makes a try outside any unit of work. It needs a transaction only to
// hold the locks of a retry.
func (r *WriteRepository[T]) attempt(ctx context.Context, attempt *txn.Attempt, keys []any, try try) error {
	if attempt.Locks() {
		return attempt.Run(ctx, r.store, sql.TxOptions{}, func(ctx context.Context) error { return try(ctx, attempt) })
	}
	err := try(ctx, attempt)
	if err != nil {
		attempt.Claim(txn.Claim{Table: r.table, Keys: keys})
	}
	return err
}

func (r *WriteRepository[T]) decide(a *T, decide func(*T) error) error {
	state := r.stateOf(a)
	before := *state
	if err := decide(a); err != nil {
		return err
	}
	if !state.Same(&before) {
		return r.describe("update", before.ID(), errRootReplaced)
	}
	return nil
}

// UpdateAt is [WriteRepository.Update] for a client that decided on a version it
// saw earlier, as in an edit form. If the aggregate is no longer at that version
// the result is a *domain.OptimisticLockError, which nothing retries.
func (r *WriteRepository[T]) UpdateAt(ctx context.Context, id domain.ID[T], version int64, decide func(*T) error) (_ *T, err error) {
	ctx, call := r.start(ctx, "UpdateAt", 1)
	defer call.End(ctx, &err)
	if decide == nil {
		return nil, errNoDecide
	}
	return r.writeAt(ctx, call, storage.Update, id, version, decide)
}

// DeleteAt deletes the aggregate if it is still at the version that a client saw,
// as [WriteRepository.UpdateAt] updates it. Unless it is nil, decide may refuse
// the delete or record events first.
func (r *WriteRepository[T]) DeleteAt(ctx context.Context, id domain.ID[T], version int64, decide func(*T) error) (err error) {
	ctx, call := r.start(ctx, "DeleteAt", 1)
	defer call.End(ctx, &err)
	if decide == nil {
		decide = func(*T) error { return nil }
	}
	_, err = r.writeAt(ctx, call, storage.Delete, id, version, decide)
	return err
}

func (r *WriteRepository[T]) writeAt(ctx context.Context, call observe.Call, op storage.Op, id domain.ID[T], version int64, decide func(*T) error) (*T, error) {
	keys, err := r.keyOf(id)
	if err != nil {
		return nil, err
	}
	a, err := r.find(ctx, keys)
	if err != nil {
		return nil, err
	}
	attempt := txn.Around(ctx)
	if state := r.stateOf(a); state.Version() != version {
		stale := &domain.OptimisticLockError{Aggregate: r.name, ID: state.ID(), Expected: version, Actual: state.Version()}
		call.Guarded(ctx, 1, stale)
		return nil, attempt.Final(stale)
	}
	if err := r.decide(a, decide); err != nil {
		return nil, err
	}
	stale, err := r.write(ctx, call, storage.Write{Op: op}, []*T{a})
	switch {
	case err != nil:
		return nil, err
	case len(stale) > 0:
		return nil, attempt.Final(stale[0].conflict)
	}
	return a, nil
}

// UpdateMany is [WriteRepository.Update] for several aggregates, which decide gets
// in the order of ids. All are saved or none. A missing one is domain.ErrNotFound,
// and the same id twice is refused.
func (r *WriteRepository[T]) UpdateMany(ctx context.Context, ids []domain.ID[T], decide func([]*T) error) (as []*T, err error) {
	ctx, call := r.start(ctx, "UpdateMany", len(ids))
	defer call.End(ctx, &err)
	if decide == nil {
		return nil, errNoDecide
	}
	keys, sorted, err := r.distinctKeys(ids)
	if err != nil {
		return nil, err
	}
	once := func(ctx context.Context, attempt *txn.Attempt) (err error) {
		if as, err = r.findAll(ctx, keys); err != nil {
			return err
		}
		if i := slices.Index(as, nil); i >= 0 {
			return r.notFound(string(ids[i]))
		}
		if err := r.decideMany(as, decide); err != nil {
			return attempt.Final(err)
		}
		return r.writeAll(ctx, call, storage.Update, as)
	}
	if txn.From(ctx) != nil {
		err = once(ctx, nil)
	} else {
		err = r.policy.Retry(ctx, call, func(attempt *txn.Attempt) error { return r.attempt(ctx, attempt, sorted, once) })
	}
	if err != nil {
		return nil, err
	}
	return as, nil
}

// distinctKeys returns the keys of ids, in their order and in locking order.
func (r *WriteRepository[T]) distinctKeys(ids []domain.ID[T]) (keys, sorted []any, err error) {
	if err := checkSize(len(ids)); err != nil {
		return nil, nil, err
	}
	keys = make([]any, len(ids))
	for i, id := range ids {
		if keys[i], err = r.key.parse(string(id)); err != nil {
			return nil, nil, r.notFound(string(id))
		}
	}
	sorted = slices.Clone(keys)
	slices.SortFunc(sorted, storage.Compare)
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
