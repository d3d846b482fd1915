package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
)

// MaxDepth is documented as unitofwork.MaxDepth.
const MaxDepth = 1000

// Work is what runs in a scope.
type Work = func(ctx context.Context) error

// Run runs work in a transaction, or in a savepoint if ctx already has one.
func Run(ctx context.Context, store Beginner, opts sql.TxOptions, work Work) error {
	s, err := begin(ctx, store, opts)
	if err != nil {
		return err
	}
	return s.run(ctx, work)
}

// Atomic makes several statements count as one. Like one, if the database
// refused it, it dooms the scope around it; a stale version does not.
func Atomic(ctx context.Context, store Beginner, work Work) error {
	s, err := begin(ctx, store, sql.TxOptions{})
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
func Join(ctx context.Context, db Database, tx Tx) (*Scope, func(committed bool)) {
	// The level is unknown, so no nested Run is refused for asking for more.
	s := newScope(&unit{tx: tx, db: db, isolation: sql.LevelLinearizable, dirty: true}, nil, false)
	return s, func(committed bool) { s.finish(With(ctx, nil), committed) }
}

func newScope(u *unit, parent *Scope, readOnly bool) *Scope {
	s := &Scope{unit: u, parent: parent, readOnly: readOnly, turn: make(chan struct{}, 1), fate: &rootstate.Fate{}}
	if parent != nil {
		s.depth, s.readOnly, s.fate.Outer = parent.depth+1, readOnly || parent.readOnly, parent.fate
	}
	return s
}

func begin(ctx context.Context, store Beginner, opts sql.TxOptions) (*Scope, error) {
	parent := From(ctx)
	if parent == nil {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		tx, err := store.Begin(ctx, opts)
		if err != nil {
			return nil, fmt.Errorf("begin transaction: %w", err)
		}
		return newScope(&unit{tx: tx, db: store.Database(), isolation: opts.Isolation}, nil, opts.ReadOnly), nil
	}
	if parent.depth >= MaxDepth {
		return nil, fmt.Errorf("units of work nest deeper than %d", MaxDepth)
	}
	if opts.Isolation > max(parent.isolation, sql.LevelReadCommitted) {
		return nil, fmt.Errorf("a nested unit of work cannot raise the isolation level to %v: set it on the outermost", opts.Isolation)
	}
	tx, err := parent.Acquire(ctx, store.Database())
	if err != nil {
		return nil, err
	}
	if err := tx.Savepoint(ctx, parent.depth+1); err != nil {
		parent.Release(err)
		return nil, err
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
	after := s.settle(err == nil)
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
	if err := s.unusable(); err != nil {
		return err
	}
	if s.parent != nil {
		return s.tx.Release(ctx, s.depth)
	}
	if err := s.tx.Commit(ctx); err != nil {
		return fmt.Errorf("commit: %w", err)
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

func (s *Scope) finish(ctx context.Context, committed bool) {
	for _, f := range s.settle(committed) {
		f(ctx)
	}
}

// settle records how the scope ended, and returns the functions that are due.
func (s *Scope) settle(kept bool) []func(context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != open {
		return nil
	}
	s.state = committed
	if !kept {
		s.state, s.after = rolledBack, nil
		s.undo()
	}
	journal, after := s.journal, s.after
	s.journal, s.after = nil, nil
	if s.parent == nil {
		return after
	}
	s.parent.add(journal...)
	s.parent.after = append(s.parent.after, after...)
	return nil
}

// heir returns the scope that answers for s: s itself, unless it was released.
func (s *Scope) heir() *Scope {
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
	s = s.heir()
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
