// Package storage is the interface between a repository and a store. Only those
// who write or wrap a store need it.
//
// A store moves rows and never sees an aggregate. It answers a [Query] with
// [Snapshot] values, and applies a [Plan] wholly or not at all. Encoding, diffing,
// retries and events are decided above it, once for all stores.
//
// A store reports a broken unique key as a *domain.DuplicateError, and a deadlock
// or a serialization failure as domain.ErrConflict. Any error but
// domain.ErrOutcomeUnknown promises that nothing was written. A stale aggregate is
// not an error; see [Result].
package storage

import (
	"context"
	"errors"
	"time"
)

// ErrUnavailable is matched by a store's error if the database could not be reached, or
// dropped the connection. The same call may succeed later.
var ErrUnavailable = errors.New("the database is unavailable")

// An Executor reads and writes rows. A store is one, outside any transaction, and
// so is each of its transactions.
type Executor interface {
	// Read returns the rows that meet the query, each with its children as they
	// were at one moment. Two rows with one key are an error.
	Read(ctx context.Context, schema *Schema, q Query) ([]*Snapshot, error)
	// Count returns the number of rows that meet the query.
	Count(ctx context.Context, schema *Schema, q Query) (int64, error)
	// Apply makes all of the plan's writes or none, and at most once.
	Apply(ctx context.Context, plan *Plan) (Result, error)
	// Inspect describes the live table. It returns nil if the store has no schema
	// apart from the one that it was given.
	Inspect(ctx context.Context, schema *Schema) (*Live, error)
}

// A Store holds tables. It is safe for concurrent use.
type Store interface {
	Executor
	// Open announces a table and its children, without a round trip. The schema
	// does not change afterwards.
	Open(schema *Schema) error
	// Connections returns how many of the pool's connections are in use, and how
	// many it may have. A limit of 0 is none.
	Connections() (inUse, limit int)
}

// A Tx is an open transaction. Rollback may be called at any time, from any
// goroutine and more than once; the other calls come one at a time.
type Tx interface {
	Executor
	Commit(ctx context.Context) error
	Rollback() error

	// Savepoints are known by their depth, from 1. Both Release and RollbackTo end one.
	Savepoint(ctx context.Context, depth int) error
	Release(ctx context.Context, depth int) error
	RollbackTo(ctx context.Context, depth int) error

	// LimitIdle has the server end the transaction if its client is silent for so
	// long, starting no later than the next lock or write. 0 lifts the limit.
	LimitIdle(ctx context.Context, limit time.Duration) error
	// IsConflict recognises a deadlock or the like in the caller's own statements.
	IsConflict(err error) bool
	// Handle returns what the store needs to run the caller's own statements. By it
	// the store knows its transaction even inside a wrapper.
	Handle() any
}
