// Package unitofwork draws the transaction boundary and retries conflicts.
//
//	uow := unitofwork.New(store, nil)
//	err := uow.RunWithRetry(ctx, func(ctx context.Context) error {
//		a, err := accounts.FindByID(ctx, id) // load inside, so a retry sees fresh state
//		if err != nil {
//			return err
//		}
//		if err := a.Withdraw(800); err != nil {
//			return err
//		}
//		return accounts.Save(ctx, a)
//	})
//
// The transaction travels in the context, so every repository on the same
// database joins it without being told. Goroutines may share that context; their
// calls take turns. Once Run has returned, the context is refused.
//
// A statement that the database refuses, such as a duplicate, dooms the
// innermost Run even if its error is ignored. To carry on after one, give it a
// nested Run of its own, which is a savepoint. A stale version dooms nothing.
//
// A rollback also takes back the version, the generated id and the events of
// each aggregate that was saved. It does not take back changes to its fields.
package unitofwork

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/monitor"
)

// MaxDepth is how deep units of work may nest.
const MaxDepth = txn.MaxDepth

// RetryPolicy says how often a conflict is retried, and how soon. The pause
// doubles after each attempt, and jitter takes up to half of it away.
type RetryPolicy struct {
	// MaxAttempts counts the first one too. The default is 10; 1 never retries.
	MaxAttempts int
	// BaseDelay is the first pause, by default 2ms, and MaxDelay the longest,
	// by default 500ms.
	BaseDelay, MaxDelay time.Duration
}

// Config tunes a [UnitOfWork]. Its zero value is the default.
type Config struct {
	// Retry applies to [UnitOfWork.RunWithRetry].
	Retry RetryPolicy
	// Isolation defaults to the database's level; the version guard holds at
	// all of them. A nested Run that asks for more than it is given fails.
	Isolation sql.IsolationLevel
	// ReadOnly refuses writes and locks.
	ReadOnly bool
	// Hooks are told of each run, retry and unknown outcome.
	Hooks monitor.Hooks
}

// A UnitOfWork runs functions in transactions. It is safe for concurrent use.
type UnitOfWork struct {
	source  txn.Source
	system  string
	opts    sql.TxOptions
	policy  txn.Policy
	hooks   monitor.Hooks
	invalid error
}

// New returns a unit of work on store. A nil cfg means the defaults. If the
// arguments are wrong, each run says so.
func New(store Beginner, cfg *Config) *UnitOfWork {
	if cfg == nil {
		cfg = &Config{}
	}
	u := &UnitOfWork{hooks: cfg.Hooks, opts: sql.TxOptions{Isolation: cfg.Isolation, ReadOnly: cfg.ReadOnly}}
	if u.source, u.invalid = txn.SourceOf(store); u.invalid == nil {
		u.system = store.Database().System
		u.policy, u.invalid = txn.Policy(cfg.Retry).Resolve()
	}
	return u
}

// Run runs work once, in a transaction. It commits if work returns nil, and
// rolls back on an error, on a panic, which goes on, or when ctx ends. Inside
// another Run it is a savepoint.
func (u *UnitOfWork) Run(ctx context.Context, work func(context.Context) error) (err error) {
	ctx, call := observe.Start(ctx, &u.hooks, monitor.Operation{Name: "Run", System: u.system})
	defer call.End(ctx, &err)
	if err := u.check(work); err != nil {
		return err
	}
	return u.source.Run(ctx, u.opts, work)
}

// RunWithRetry is [UnitOfWork.Run], repeated while work or the commit ends in a
// domain.ErrConflict. So work must load what it saves, and leave effects outside
// the database to [AfterCommit]. Inside another Run it runs once, since only
// the outermost can start afresh.
//
// When a retry loads a row that the failed attempt wrote or lost on, it locks it,
// so that it cannot lose it again. If work has not come to write it within a second,
// that attempt counts as a conflict and later ones take no lock.
func (u *UnitOfWork) RunWithRetry(ctx context.Context, work func(context.Context) error) (err error) {
	ctx, call := observe.Start(ctx, &u.hooks, monitor.Operation{Name: "RunWithRetry", System: u.system})
	defer call.End(ctx, &err)
	if err := u.check(work); err != nil {
		return err
	}
	if txn.From(ctx) != nil {
		return u.source.Run(ctx, u.opts, work)
	}
	return u.policy.Retry(ctx, call, func(attempt *txn.Attempt) error {
		return attempt.Run(ctx, u.source, u.opts, work)
	})
}

func (u *UnitOfWork) check(work func(context.Context) error) error {
	if work == nil {
		return errors.New("the work function is nil")
	}
	return u.invalid
}

// AfterCommit has f run once the outermost transaction has committed, in the
// order of these calls, with a context outside it. If the Run that ctx belongs to
// rolls back, or the outcome is unknown, f does not run. Outside a unit of work
// it runs at once. A nil f is ignored.
func AfterCommit(ctx context.Context, f func(context.Context)) {
	if f != nil {
		txn.AfterCommit(ctx, f)
	}
}

// Detach returns ctx without its unit of work, for a call that must not be part
// of the transaction: an audit entry, or one on another database. Such a call
// needs a connection of its own and does not see uncommitted writes.
func Detach(ctx context.Context) context.Context { return txn.Detach(ctx) }
