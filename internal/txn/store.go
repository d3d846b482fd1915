package txn

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Store is a storage.Executor that works in the context's transaction, if it has one.
type Store struct {
	Source
	pool storage.Store
}

// NewStore returns the store whose transactions come from src.
func NewStore(src Source, pool storage.Store) *Store { return &Store{src, pool} }

// An access is one call's use of an executor.
type access struct {
	storage.Executor
	scope *Scope // nil on the pool
	table string
}

// enter waits for the turn of the context's scope. [access.leave] must follow.
func (s *Store) enter(ctx context.Context, schema *storage.Schema, writes bool) (access, error) {
	scope := From(ctx)
	if scope == nil {
		return access{s.pool, nil, schema.Name}, ctx.Err()
	}
	tx, err := scope.Acquire(ctx, s.database)
	if err == nil && writes && scope.readOnly { // which SQLite itself would not refuse
		err = errReadOnly
		scope.Release(err)
	}
	return access{tx, scope, schema.Name}, err
}

func (a access) leave(ctx context.Context, verb string, err *error) {
	if *err != nil {
		*err = fmt.Errorf("%s %s: %w", verb, a.table, WithEnd(ctx, *err))
	}
	if a.scope != nil {
		a.scope.Release(*err)
	}
}

// Read implements storage.Executor. In a retry it locks the rows that were lost.
func (s *Store) Read(ctx context.Context, schema *storage.Schema, q storage.Query) (_ []*storage.Snapshot, err error) {
	a, err := s.enter(ctx, schema, q.Lock != storage.NoLock)
	if err != nil {
		return nil, err
	}
	defer a.leave(ctx, "read", &err)
	switch attempt := a.scope.Attempt(); {
	case attempt != nil && q.Lock == storage.Exclusive:
		if err := a.claim(ctx, q.Keys, true); err != nil {
			return nil, err
		}
	case q.Lock == storage.NoLock && attempt.hasLost(a.table) && !a.scope.readOnly:
		return a.readLocking(ctx, schema, q)
	}
	return a.Read(ctx, schema, q)
}

func (a access) readLocking(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	var found []*storage.Snapshot
	keys := q.Keys
	if keys == nil {
		var err error
		if found, err = a.Read(ctx, schema, q); err != nil {
			return nil, err
		}
		keys = schema.Keys(found)
	}
	lost := a.scope.attempt.takeLost(a.table, keys)
	if lost == nil && q.Keys == nil {
		return found, nil
	}
	if lost != nil {
		// The other writers wait from here on, so one statement locks and loads if it can.
		loads := q.HasOnlyKeys() && slices.Equal(lost, slices.Sorted(slices.Values(q.Keys)))
		locked, err := a.lock(ctx, schema, storage.Query{Keys: lost, Lock: storage.Exclusive, VersionsOnly: !loads})
		// A row policy may hide from a lock what it shows to a plain read.
		if err != nil || loads && len(locked) == len(lost) {
			return locked, err
		}
	}
	return a.Read(ctx, schema, q)
}

func (a access) lock(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	if err := a.scope.tx.LimitIdle(ctx, serverLease); err != nil {
		return nil, err
	}
	locked, err := a.Read(ctx, schema, q)
	switch attempt := a.scope.attempt; {
	case err != nil:
	case len(locked) > 0:
		attempt.startLease(a.table, schema.Keys(locked))
	case !attempt.hasLease():
		err = a.scope.tx.LimitIdle(ctx, 0)
	}
	return locked, err
}

// LockIfLost is for work that decides on a row without loading it. In a retry that
// lost on the row, it locks it as a load would.
func (s *Store) LockIfLost(ctx context.Context, schema *storage.Schema, key storage.Key) (err error) {
	if From(ctx).Attempt().hasLost(schema.Name) {
		_, err = s.Read(ctx, schema, storage.Query{Keys: []storage.Key{key}})
	}
	return err
}

// claim notes rows for a retry. If the work is about to hold them itself, they
// need no lease any more.
func (a access) claim(ctx context.Context, keys []storage.Key, holds bool) error {
	attempt := a.scope.attempt
	attempt.Claim(a.table, keys)
	// A transaction that is only for the locks commits at once, unless a sink comes first.
	if holds && attempt.use(a.table, keys) && (!attempt.onlyForLocks || a.scope.depth > 0) {
		return a.scope.tx.LimitIdle(ctx, 0)
	}
	return nil
}

// Apply implements storage.Executor.
func (s *Store) Apply(ctx context.Context, plan *storage.Plan) (_ storage.Result, err error) {
	roots := plan.Roots()
	a, err := s.enter(ctx, roots.Schema, true)
	if err != nil {
		return storage.Result{}, err
	}
	defer a.leave(ctx, "write", &err)
	if a.scope.Attempt() != nil && !roots.Assigns() {
		if err := a.claim(ctx, roots.Keys(), !plan.ChecksOnly()); err != nil {
			return storage.Result{}, err
		}
	}
	return a.Apply(ctx, plan)
}

// Count implements storage.Executor.
func (s *Store) Count(ctx context.Context, schema *storage.Schema, q storage.Query) (_ int64, err error) {
	a, err := s.enter(ctx, schema, false)
	if err != nil {
		return 0, err
	}
	defer a.leave(ctx, "read", &err)
	return a.Count(ctx, schema, q)
}

// Inspect implements storage.Executor.
func (s *Store) Inspect(ctx context.Context, schema *storage.Schema) (_ *storage.Live, err error) {
	a, err := s.enter(ctx, schema, false)
	if err != nil {
		return nil, err
	}
	defer a.leave(ctx, "inspect", &err)
	return a.Inspect(ctx, schema)
}
