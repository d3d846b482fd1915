// Package txn is the transaction that travels in a context: who may use it,
// what dooms it, what a rollback undoes, and how it is retried.
package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// unit is what the scopes of one transaction share.
type unit struct {
	tx        storage.Tx
	database  any
	isolation sql.IsolationLevel
	joined    bool         // nothing around it can run it again
	attempt   *Attempt     // nil unless the transaction may be retried
	pulse     atomic.Int64 // odd while a statement runs

	mu sync.Mutex // guards each scope's state and lists
}

// A Scope is one Run: the transaction itself, or a savepoint in it.
type Scope struct {
	*unit
	parent   *Scope
	depth    int
	readOnly bool
	// turn is held by whatever uses the scope: a statement, open rows or a
	// nested scope. It lets goroutines share one connection.
	turn chan struct{}

	state   state
	doom    error
	journal journal
	after   []func(context.Context)
}

type state int

const (
	open state = iota
	committed
	rolledBack
)

var (
	errEnded = errors.New("the context's unit of work has ended: " +
		"finish the call inside Run, or use unitofwork.Detach for work that outlives it")
	errForeign = errors.New("the context's unit of work is on another database: " +
		"build both on one store, or use unitofwork.Detach to work outside it")
	errHeld = errors.New("the unit of work is held by open rows or a nested Run: " +
		"close rows before the next call, and inside a nested Run use the context that it gives")
	errReadOnly = errors.New("cannot write or lock in a read-only unit of work")
)

type contextKey struct{}

// From returns the context's scope, or nil.
func From(ctx context.Context) *Scope {
	s, _ := ctx.Value(contextKey{}).(*Scope)
	return s
}

// IsDetached reports whether the context has stepped out of its scope on purpose.
func IsDetached(ctx context.Context) bool {
	s, set := ctx.Value(contextKey{}).(*Scope)
	return set && s == nil
}

// With returns a context that carries s, which may be nil.
func With(ctx context.Context, s *Scope) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// Acquire waits for the scope's turn and returns its transaction, if a
// statement on that database may run in it. [Scope.Release] must follow.
func (s *Scope) Acquire(ctx context.Context, database any) (storage.Tx, error) {
	if database != s.database {
		return nil, errForeign
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	if err := s.Err(); err != nil {
		s.Leave()
		return nil, err
	}
	s.pulse.Add(1)
	return s.tx, nil
}

// Release ends a statement and its turn. An error dooms the scope.
func (s *Scope) Release(err error) {
	s.Ran(err)
	s.Leave()
}

// Ran ends a statement and keeps the turn, until [Scope.Leave].
func (s *Scope) Ran(err error) {
	s.pulse.Add(1)
	s.Doom(err)
}

// Leave gives up the turn.
func (s *Scope) Leave() { <-s.turn }

// maxIdleWait bounds the wait for a turn whose holder runs no statement. The
// holder may be the waiting goroutine itself, which would wait for ever.
const maxIdleWait = 5 * time.Second

func (s *Scope) takeTurn(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	default:
	}
	for {
		pulse := s.pulse.Load()
		select {
		case s.turn <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(maxIdleWait):
			if pulse%2 == 0 && pulse == s.pulse.Load() {
				return errHeld
			}
		}
	}
}

// Doom makes the scope refuse statements and roll back, unless err is nil.
// PostgreSQL does so itself; the other stores are made to agree.
func (s *Scope) Doom(err error) {
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doom == nil {
		s.doom = err
	}
}

// Err says why the scope refuses statements, if it does.
func (s *Scope) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s != nil; s = s.parent {
		if s.state != open {
			return errEnded
		}
		if s.doom != nil {
			return fmt.Errorf("the unit of work rolls back after an earlier failure: %w", s.doom)
		}
	}
	return nil
}

// IsJoined reports whether the scope is in a transaction that nothing here can retry, such
// as one of the caller's. The scope may be nil.
func (s *Scope) IsJoined() bool { return s != nil && s.joined }
