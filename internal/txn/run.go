package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// MaxDepth is documented as unitofwork.MaxDepth.
const MaxDepth = 1000

// Work is what runs in a scope.
type Work = func(ctx context.Context) error

// A Source begins transactions on one database.
type Source struct {
	database any
	begin    func(context.Context, sql.TxOptions) (storage.Tx, error)
}

// SourceOf returns the source for a unitofwork.Beginner, whose types this package
// cannot name.
func SourceOf[T storage.Tx, D comparable](store interface {
	Begin(context.Context, sql.TxOptions) (T, error)
	Database() D
}) (Source, error) {
	if v := reflect.ValueOf(store); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return Source{}, errors.New("the store is nil")
	}
	begin := func(ctx context.Context, opts sql.TxOptions) (storage.Tx, error) { return store.Begin(ctx, opts) }
	return Source{store.Database(), begin}, nil
}

// Run runs work in a transaction, or in a savepoint if ctx already has one.
func (src Source) Run(ctx context.Context, opts sql.TxOptions, work Work) error {
	s, err := src.open(ctx, opts)
	if err != nil {
		return err
	}
	return s.run(ctx, work)
}

// RunOnce is Run for work that nothing can repeat. As in a transaction that was joined,
// an Update in it gets past a conflict by itself.
func (src Source) RunOnce(ctx context.Context, work Work) error {
	s, err := src.open(ctx, sql.TxOptions{})
	if err != nil {
		return err
	}
	if s.parent == nil {
		s.joined = true
	}
	return s.run(ctx, work)
}

// Atomic makes several calls count as one. Like one, if the database refused it,
// it dooms the scope around it; a stale version does not.
func (src Source) Atomic(ctx context.Context, work Work) error {
	s, err := src.open(ctx, sql.TxOptions{})
	if err != nil {
		return err
	}
	err = s.run(ctx, work)
	if _, stale := errors.AsType[*domain.OptimisticLockError](err); s.parent != nil && !stale {
		s.parent.Doom(s.doom)
	}
	return err
}

// Join returns a scope for a transaction that its caller ends, and the function
// by which the caller says how it ended.
func Join(ctx context.Context, database any, tx storage.Tx) (*Scope, func(committed bool)) {
	// The level is unknown, so no nested Run is refused for asking for more.
	s := newScope(&unit{tx: tx, database: database, isolation: sql.LevelLinearizable, joined: true}, nil, false)
	return s, func(committed bool) {
		for _, f := range s.close(committed) {
			f(With(ctx, nil))
		}
	}
}

func newScope(u *unit, parent *Scope, readOnly bool) *Scope {
	s := &Scope{unit: u, parent: parent, readOnly: readOnly, turn: make(chan struct{}, 1)}
	if parent != nil {
		s.depth, s.readOnly = parent.depth+1, readOnly || parent.readOnly
	}
	return s
}

func (src Source) open(ctx context.Context, opts sql.TxOptions) (*Scope, error) {
	parent := From(ctx)
	if parent == nil {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		tx, err := src.begin(ctx, opts)
		if err != nil {
			return nil, fmt.Errorf("begin transaction: %w", err)
		}
		return newScope(&unit{tx: tx, database: src.database, isolation: opts.Isolation}, nil, opts.ReadOnly), nil
	}
	if parent.depth >= MaxDepth {
		return nil, fmt.Errorf("units of work nest deeper than %d", MaxDepth)
	}
	if opts.Isolation > max(parent.isolation, sql.LevelReadCommitted) {
		return nil, fmt.Errorf("a nested unit of work cannot raise the isolation level to %v: set it on the outermost", opts.Isolation)
	}
	tx, err := parent.Acquire(ctx, src.database)
	if err != nil {
		return nil, err
	}
	if err := tx.Savepoint(ctx, parent.depth+1); err != nil {
		parent.Release(err)
		return nil, WithEnd(ctx, err)
	}
	parent.Ran(nil)
	return newScope(parent.unit, parent, opts.ReadOnly), nil
}

var errPanicked = errors.New("the unit of work panicked")

func (s *Scope) run(ctx context.Context, work Work) (err error) {
	err = errPanicked
	defer func() { err = s.end(ctx, err) }()
	return work(With(ctx, s))
}

// end commits the scope if nothing went wrong, and else rolls it back.
func (s *Scope) end(ctx context.Context, err error) error {
	held := s.takeTurn(context.WithoutCancel(ctx))
	if err == nil {
		err = s.keep(ctx, held)
	}
	if err != nil {
		s.rollBack(ctx, err, held)
		if !errors.Is(err, domain.ErrConflict) && s.tx.IsConflict(err) {
			err = fmt.Errorf("%w: %w", domain.ErrConflict, err)
		}
	}
	after := s.close(err == nil)
	if held == nil {
		s.Leave()
	}
	if s.parent != nil {
		s.parent.Leave()
	}
	for _, f := range after {
		f(ctx)
	}
	return err
}

func (s *Scope) keep(ctx context.Context, held error) error {
	if held != nil {
		return held
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.parent == nil {
		s.attempt.endLease()
	}
	if err := s.Err(); err != nil {
		return err
	}
	if s.parent != nil {
		return WithEnd(ctx, s.tx.Release(ctx, s.depth))
	}
	if err := s.tx.Commit(ctx); err != nil {
		return fmt.Errorf("commit: %w", WithEnd(ctx, err))
	}
	return nil
}

func (s *Scope) rollBack(ctx context.Context, cause, held error) {
	switch {
	case s.parent == nil:
		s.attempt.endLease()
		// It fails only if the transaction is gone, which has the same effect.
		_ = s.tx.Rollback()
	case held != nil:
		s.parent.Doom(held)
	default:
		if err := s.tx.RollbackTo(context.WithoutCancel(ctx), s.depth); err != nil {
			// The database ended the whole transaction. Later statements would
			// commit one by one on some, so they must not run.
			if IsConflict(err) {
				s.parent.Doom(err) // Galera may say so only now
			}
			s.Doom(cause)
			s.parent.Doom(s.doom)
		}
	}
}

// close records how the scope ended, and returns the functions that are due.
func (s *Scope) close(kept bool) []func(context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != open {
		return nil
	}
	journal, after := s.journal, s.after
	s.state, s.journal, s.after = committed, nil, nil
	switch {
	case !kept:
		s.state = rolledBack
		journal.undo()
	case s.parent == nil:
		return after
	default:
		for state, saves := range journal {
			s.parent.note(state, saves)
		}
		s.parent.after = append(s.parent.after, after...)
	}
	return nil
}

// owner returns the scope that answers for s: s itself, unless it was released.
func (s *Scope) owner() *Scope {
	for s.state == committed && s.parent != nil {
		s = s.parent
	}
	return s
}

// AfterCommit is documented as unitofwork.AfterCommit.
func AfterCommit(ctx context.Context, f func(context.Context)) {
	s := From(ctx)
	if s == nil {
		f(ctx)
		return
	}
	s.mu.Lock()
	s = s.owner()
	state := s.state
	if state == open {
		s.after = append(s.after, f)
	}
	s.mu.Unlock()
	if state == committed {
		f(With(ctx, nil))
	}
}

// TakeAfterCommit removes the functions registered so far, for the caller to run.
func (s *Scope) TakeAfterCommit() (after []func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	after, s.after = s.after, nil
	return after
}

// WithEnd makes an error match that of the context, if that has ended. A store may
// report a cancellation as the server's error, or as a transaction that is over.
func WithEnd(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}
