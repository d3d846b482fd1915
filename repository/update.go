package repository

import (
	"context"
	"errors"
	"slices"
	"time"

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
// retry to the outermost RunWithRetry. In a joined transaction, which nothing else
// retries, it locks the row and tries again by itself.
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
	key, err := r.keyOf(id)
	if err != nil {
		return nil, err
	}
	u := update{keys: []storage.Key{key}, try: func(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) (err error) {
		if a, err = r.find(ctx, key, lock); err != nil {
			return err
		}
		if err := r.decide(a, decide); err != nil {
			return final(ctx, attempt, err)
		}
		return r.writeOne(ctx, call, storage.Update, a)
	}}
	switch {
	case txn.From(ctx) != nil:
		err = r.retry(ctx, call, u)
	case r.combine:
		err = r.updateCombined(ctx, call, u, decide, &a)
	default:
		err = r.inTurn(ctx, call, key, func() error { return r.retry(ctx, call, u) })
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

// An update is a call that may load and decide again.
type update struct {
	keys []storage.Key // in order
	// try is one round of load, decide and save. Its attempt may be nil.
	try func(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) error
}

// final returns an error that neither the call nor anything around it retries.
func final(ctx context.Context, attempt *txn.Attempt, err error) error {
	return attempt.Final(txn.Around(ctx).Final(err))
}

func (r *WriteRepository[T]) retry(ctx context.Context, call observe.Call, u update) error {
	scope := txn.From(ctx)
	if scope != nil && !scope.IsJoined() {
		return u.try(ctx, nil, storage.NoLock)
	}
	return r.policy.Retry(ctx, call, func(attempt *txn.Attempt) error {
		if scope == nil {
			return r.tryAlone(ctx, attempt, u)
		}
		lock := storage.Exclusive
		if attempt.Number == 1 {
			lock = storage.NoLock
		}
		err := u.try(ctx, attempt, lock)
		if scope.Err() != nil { // as after a deadlock
			return attempt.Final(err)
		}
		return err
	})
}

// tryAlone makes a try outside any unit of work.
func (r *WriteRepository[T]) tryAlone(ctx context.Context, attempt *txn.Attempt, u update) error {
	err := attempt.RunAlone(ctx, r.store, func(ctx context.Context) error { return u.try(ctx, attempt, storage.NoLock) })
	if err != nil {
		attempt.Claim(r.schema.Name, u.keys)
	}
	return err
}

// inTurn runs work at the head of the key's queue.
func (r *WriteRepository[T]) inTurn(ctx context.Context, call observe.Call, key storage.Key, work func() error) error {
	turn, err := r.queues.Enter(ctx, key, func(since time.Time) { call.Queued(ctx, key.String(), since) })
	if err != nil {
		return err
	}
	defer turn.Leave()
	return work()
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
	key, err := r.keyOf(id)
	if err != nil {
		return nil, err
	}
	a, err := r.find(ctx, key, storage.NoLock)
	if err != nil {
		return nil, err
	}
	if state := r.stateOf(a); state.Version() != version {
		stale := &domain.OptimisticLockError{Aggregate: r.name, ID: state.ID(), Expected: version, Actual: state.Version()}
		call.Guarded(ctx, 1, stale)
		return nil, final(ctx, nil, stale)
	}
	if err := r.decide(a, decide); err != nil {
		return nil, final(ctx, nil, err)
	}
	stale, err := r.write(ctx, call, writing{op: op}, []*T{a})
	switch {
	case err != nil:
		return nil, err
	case len(stale) > 0:
		return nil, final(ctx, nil, r.conflict(stale[0].state))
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
func (r *WriteRepository[T]) distinctKeys(ids []domain.ID[T]) (keys, sorted []storage.Key, err error) {
	if err := checkSize(len(ids)); err != nil {
		return nil, nil, err
	}
	keys = make([]storage.Key, len(ids))
	for i, id := range ids {
		if keys[i], err = r.keyOf(id); err != nil {
			return nil, nil, err
		}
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
