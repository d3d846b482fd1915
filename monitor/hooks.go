package monitor

import (
	"context"
	"time"

	"github.com/lockstep/lockstep/domain"
)

// Operation describes one call to a repository, a unit of work or an event log.
type Operation struct {
	// Name is the method's, such as "Save" or "RunWithRetry".
	Name string
	// Aggregate is the type's name, such as "bank.Account", and Table its
	// table. Both are empty for a unit of work.
	Aggregate, Table string
	// System is "postgresql", "sqlite", "mariadb" or "inmemory".
	System string
	// Size is the number of aggregates that the call names, or 0.
	Size int
}

// Hooks are told what the library does. Each is optional, and one that is nil
// costs nothing. They are called from many goroutines and should be quick.
type Hooks struct {
	// Operation is called when a call begins. The call goes on with the
	// returned context, and gives its result to the returned function, unless nil.
	Operation func(ctx context.Context, op Operation) (context.Context, func(err error))
	// Write is called when op.Size aggregates were put to the version guard.
	// It is the denominator of the conflict rate.
	Write func(ctx context.Context, op Operation)
	// Conflict is called for each aggregate that the guard found stale.
	Conflict func(ctx context.Context, op Operation, err *domain.OptimisticLockError)
	// Queued is called when an Update has waited for another on the same id in
	// this process: a conflict that was avoided, and a sign of a hot aggregate.
	Queued func(ctx context.Context, op Operation, id string, waited time.Duration)
	// Retry is called when an attempt, counted from 1, failed and another follows.
	Retry func(ctx context.Context, op Operation, attempt int, err error)
	// GaveUp is called when the attempts or the context ended on a conflict.
	GaveUp func(ctx context.Context, op Operation, attempts int, err error)
	// Unknown is called when a call ends in [domain.ErrOutcomeUnknown].
	Unknown func(ctx context.Context, op Operation, err error)
	// Behind is called about once a second for each follower of an event log, with the
	// number of events that it has yet to handle, even while its handler is stuck. Unless
	// the follower is idle that costs two queries, and comes less often if they are slow.
	Behind func(ctx context.Context, op Operation, consumer string, events int64)
}
