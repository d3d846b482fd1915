package txn

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
)

// A Locker locks rows by their keys until the context's transaction ends.
type Locker interface {
	Lock(ctx context.Context, keys []any) error
}

// A Claim is the rows that one call wrote, or tried to.
type Claim struct {
	Table Locker
	Keys  []any
}

const (
	// maxClaims bounds the statements that a retry spends on locking.
	maxClaims = 32
	// lease bounds how long a retry holds locks that its work has not come to
	// use. The work may be waiting, outside the transaction, for those rows.
	lease = time.Second
)

var errLeaseEnded = fmt.Errorf("%w: a retry gave up its row locks after %v", domain.ErrConflict, lease)

// An Attempt is one try of work that may be retried.
//
// Optimistic writers of a busy row can lose for ever. So a retry starts by
// locking what the attempt before it claimed, in the same order, and then wins.
type Attempt struct {
	// Number counts from 1.
	Number int

	began   rootstate.Epoch // zero for the first attempt, which may save anything
	held    []Claim
	earlier map[*rootstate.State]any

	mu       sync.Mutex
	claims   []Claim
	final    []error
	offered  map[*rootstate.State]any
	timer    *time.Timer
	unlocked bool // a lease ended, so no later attempt locks
}

func (a *Attempt) next() *Attempt {
	a.mu.Lock()
	defer a.mu.Unlock()
	next := &Attempt{Number: a.Number + 1, began: rootstate.NewEpoch(), held: a.claims, unlocked: a.unlocked}
	next.earlier = make(map[*rootstate.State]any)
	maps.Copy(next.earlier, a.earlier)
	maps.Copy(next.earlier, a.offered)
	if len(a.claims) == 0 {
		next.held = a.held
	}
	if a.unlocked || len(a.claims) > maxClaims {
		next.held = nil
	}
	return next
}

// Locks reports whether [Attempt.Run] would lock anything.
func (a *Attempt) Locks() bool { return len(a.held) > 0 }

// Run runs work in a new transaction, with the attempt's locks.
func (a *Attempt) Run(ctx context.Context, store Beginner, opts sql.TxOptions, work Work) error {
	s, err := begin(ctx, store, opts)
	if err != nil {
		return err
	}
	s.attempt = a
	return s.run(ctx, func(ctx context.Context) error {
		for _, c := range a.held {
			if err := c.Table.Lock(ctx, c.Keys); err != nil {
				return err
			}
		}
		if a.Locks() {
			a.startLease(s)
		}
		return work(ctx)
	})
}

func (a *Attempt) startLease(s *Scope) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timer = time.AfterFunc(lease, func() {
		a.mu.Lock()
		expired := a.timer != nil
		if expired {
			a.unlocked = true
			s.Doom(errLeaseEnded)
		}
		a.mu.Unlock()
		if expired {
			_ = s.tx.Rollback()
		}
	})
}

// endLease lets the attempt keep its locks. The attempt may be nil.
func (a *Attempt) endLease() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// Attempt returns the attempt that the scope runs in. Either may be nil.
func (s *Scope) Attempt() *Attempt {
	if s == nil {
		return nil
	}
	return s.attempt
}

type attemptKey struct{}

// Detach returns ctx without its scope. [Around] still finds the attempt.
func Detach(ctx context.Context) context.Context {
	return With(context.WithValue(ctx, attemptKey{}, Around(ctx)), nil)
}

// Around returns the attempt that a call is made in, in its transaction or not.
func Around(ctx context.Context) *Attempt {
	detached, _ := ctx.Value(attemptKey{}).(*Attempt)
	return cmp.Or(From(ctx).Attempt(), detached)
}

// Claim notes rows that are about to be written or locked.
func (a *Attempt) Claim(c Claim) {
	a.mu.Lock()
	if len(a.claims) <= maxClaims {
		a.claims = append(a.claims, c)
	}
	caughtUp := len(a.claims) >= len(a.held)
	a.mu.Unlock()
	if caughtUp {
		a.endLease()
	}
}

// Final notes a conflict that no retry can cure, and returns it. The attempt
// may be nil.
func (a *Attempt) Final(err error) error {
	if a != nil && err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.final = append(a.final, err)
	}
	return err
}

// Postdates reports whether the attempt is a retry that began after the aggregate
// was loaded or saved.
func (a *Attempt) Postdates(state *rootstate.State) bool { return state.Predates(a.began) }

// Offered notes how an aggregate looked when the attempt tried to insert it.
func (a *Attempt) Offered(state *rootstate.State, look any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.offered == nil {
		a.offered = map[*rootstate.State]any{}
	}
	a.offered[state] = look
}

// OfferedEarlier returns what an earlier attempt noted of an aggregate, or nil.
func (a *Attempt) OfferedEarlier(state *rootstate.State) any { return a.earlier[state] }

func (a *Attempt) mayRetry(err error) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.ContainsFunc(a.final, func(final error) bool { return errors.Is(err, final) }) {
		return false
	}
	// The end of a lease can also show as a statement on a finished transaction.
	return IsConflict(err) || a.unlocked && a.Locks() && errors.Is(err, sql.ErrTxDone)
}
