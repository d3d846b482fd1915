package txn

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
)

// An Attempt is one try of work that may be retried.
type Attempt struct {
	// Number counts from 1.
	Number int

	began   rootstate.Epoch // zero for the first attempt, which may save anything
	earlier map[*rootstate.State]any

	mu       sync.Mutex
	final    []error
	inserted map[*rootstate.State]any
	retryLocks
}

func (a *Attempt) next() *Attempt {
	a.mu.Lock()
	defer a.mu.Unlock()
	next := &Attempt{Number: a.Number + 1, began: rootstate.NewEpoch(), retryLocks: a.nextLocks()}
	next.earlier = make(map[*rootstate.State]any)
	maps.Copy(next.earlier, a.earlier)
	maps.Copy(next.earlier, a.inserted)
	return next
}

// Run runs work in a new transaction.
func (a *Attempt) Run(ctx context.Context, src Source, opts sql.TxOptions, work Work) error {
	s, err := src.open(ctx, opts)
	if err != nil {
		return err
	}
	s.attempt, a.scope = a, s
	return s.run(ctx, work)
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

// Final notes an error that is not to be retried even if it is a conflict, and
// returns it. The attempt may be nil.
func (a *Attempt) Final(err error) error {
	if a != nil && IsConflict(err) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.final = append(a.final, err)
	}
	return err
}

// Postdates reports whether the attempt is a retry that began after the aggregate
// was loaded or saved.
func (a *Attempt) Postdates(state *rootstate.State) bool { return state.Predates(a.began) }

// NoteInsert keeps, for later attempts, what is known of an aggregate that this one inserts.
func (a *Attempt) NoteInsert(state *rootstate.State, note any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inserted == nil {
		a.inserted = map[*rootstate.State]any{}
	}
	a.inserted[state] = note
}

// EarlierInsert returns what an earlier attempt noted of an aggregate, or nil.
func (a *Attempt) EarlierInsert(state *rootstate.State) any { return a.earlier[state] }

func (a *Attempt) mayRetry(err error) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The end of a lease can also show as a statement on a finished transaction, or as
	// rows that were cut off.
	if a.expired && (errors.Is(err, errLeaseEnded) || errors.Is(err, sql.ErrTxDone) || errors.Is(err, context.Canceled)) {
		return !errors.Is(err, domain.ErrOutcomeUnknown)
	}
	return IsConflict(err) && !slices.ContainsFunc(a.final, func(final error) bool { return errors.Is(err, final) })
}
