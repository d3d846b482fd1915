package repository

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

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
	key, err := r.keyOf(ctx, id)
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
		return r.writeOne(ctx, call, writing{op: storage.Update}, a)
	}}
	if r.combine && txn.From(ctx) == nil {
		err = r.updateCombined(ctx, call, u, decide, &a)
	} else {
		err = r.retryInTurn(ctx, call, u)
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

// UpdateOrCreate is [WriteRepository.Update] for an aggregate that may not exist yet. If it
// does not, decide gets what create returns, which has that id or a zero Root. Of any number
// of racing callers one inserts it, and the others decide again on what was stored.
//
// An id that is soft-deleted is taken, and gives domain.ErrNotFound.
func (r *WriteRepository[T]) UpdateOrCreate(ctx context.Context, id domain.ID[T], create func(domain.ID[T]) (*T, error), decide func(*T) error) (a *T, err error) {
	ctx, call := r.start(ctx, "UpdateOrCreate", 1)
	defer call.End(ctx, &err)
	if create == nil || decide == nil {
		return nil, errors.New("the create or the decide function is nil")
	}
	key, err := r.keyToCreate(ctx, id)
	if err != nil {
		return nil, err
	}
	err = r.retryInTurn(ctx, call, update{keys: []storage.Key{key}, try: func(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) error {
		stored, err := r.load(ctx, key, lock)
		switch {
		case errors.Is(err, domain.ErrNotFound):
			a, err = r.create(ctx, key, create)
			err = final(ctx, attempt, err)
		case err != nil:
		case r.schema.IsDeleted(stored):
			err = fmt.Errorf("%w: it is deleted, and its id stays taken: use Restore", r.notFound(string(id)))
		default:
			a, err = r.build(stored)
		}
		if err != nil {
			return err
		}
		if err := r.decide(a, decide); err != nil {
			return final(ctx, attempt, err)
		}
		if stored == nil {
			return r.insertInRace(ctx, call, key, a)
		}
		return r.writeOne(ctx, call, writing{op: storage.Update}, a)
	}})
	if err != nil {
		return nil, err
	}
	return a, nil
}

// insertInRace inserts what other callers may be inserting too. Their rows are then alike
// in other unique keys, and PostgreSQL may report one of those in place of the id.
func (r *WriteRepository[T]) insertInRace(ctx context.Context, call observe.Call, key storage.Key, a *T) (err error) {
	insert := func(ctx context.Context) error { return r.writeOne(ctx, call, writing{op: storage.Insert}, a) }
	if txn.From(ctx) == nil {
		err = insert(ctx)
	} else {
		err = r.store.Run(ctx, sql.TxOptions{}, insert) // so that the transaction outlives a duplicate
	}
	if errors.Is(err, domain.ErrDuplicate) {
		if rival, _ := r.load(ctx, key, storage.NoLock); rival != nil {
			lost := r.conflict(&identity{root: r.stateOf(a), key: key})
			call.Guarded(ctx, 1, lost)
			return lost
		}
	}
	return err
}

// keyToCreate is keyOf for an id that has to be valid, and to be one tenant's.
func (r *WriteRepository[T]) keyToCreate(ctx context.Context, id domain.ID[T]) (storage.Key, error) {
	space, err := r.keyspace(ctx)
	if err != nil {
		return "", err
	}
	if _, err = space.parse(nil, string(id)); err == nil && space.spansTenants() {
		err = errNoTenant
	}
	if err != nil {
		return "", r.describe("create", string(id), err)
	}
	return r.keyOf(ctx, id)
}

func (r *WriteRepository[T]) create(ctx context.Context, key storage.Key, create func(domain.ID[T]) (*T, error)) (*T, error) {
	id := r.idOf(key)
	a, err := create(domain.ID[T](id))
	if err != nil {
		return nil, err
	}
	if a != nil && r.stateOf(a).IsZero() {
		r.stateOf(a).Become(rootstate.New(id))
	}
	who, err := r.identifyOne(ctx, "create", a)
	if err == nil && who.key != key {
		err = r.describe("create", id, fmt.Errorf("%w: the create function returned an aggregate with another id", domain.ErrInvalidID))
	}
	return a, err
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
	key, err := r.keyOf(ctx, id)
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
		return nil, final(ctx, nil, r.conflict(&stale[0].identity))
	}
	return a, nil
}
