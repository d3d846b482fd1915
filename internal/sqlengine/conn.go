package sqlengine

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Conn is what the engine needs of a driver, on a pool or in a transaction.
type Conn interface {
	// Run runs a statement and reads all of its rows.
	Run(ctx context.Context, s *Statement, args []any) (Reply, error)
}

// A Pool runs each statement in a transaction of its own.
type Pool interface {
	Conn
	Begin(ctx context.Context, opts sql.TxOptions) (TxConn, error)
	Stats() sql.DBStats
	// Forget frees whatever was prepared for a statement, which has been evicted.
	Forget(s *Statement)
	// Close frees all that was prepared. Later calls fail.
	Close()
}

// A TxConn is a driver's transaction. Rollback may come from any goroutine.
type TxConn interface {
	Conn
	Commit(ctx context.Context) error
	Rollback() error
	// Native returns the driver's own object, for the caller's statements.
	Native() any
}

// A Statement is SQL text, and what a [Conn] has to know of it.
type Statement struct {
	Text string
	// Rows says that it returns rows, and Locks that it cannot run read-only.
	Rows, Locks bool
	// Writes says that it changes rows. On a pool it has to be guarded, so that a
	// second run finds nothing to do, and its last argument must be a number or text.
	Writes bool
	// Own says that it is the caller's, so that its parameters have no casts.
	Own bool
	// Piggyback is what [Session.Piggyback] gave for its last column, if anything.
	Piggyback string

	cached atomic.Bool
}

// IsCached reports whether the statement will be used again, and so is worth preparing.
func (s *Statement) IsCached() bool { return s.cached.Load() }

// Reply is the answer to a statement. Its counts hold even beside an error.
type Reply struct {
	Columns  []string
	Rows     []storage.Row
	Affected int
	// Sends is how often a write on a pool may have reached the server.
	Sends int
	// Resent says that a send before the last got no answer, and may have taken effect.
	Resent bool
}

// Query runs a statement that is needed only once, and returns its rows.
func Query(ctx context.Context, conn Conn, text string, args ...any) ([]storage.Row, error) {
	reply, err := conn.Run(ctx, &Statement{Text: text, Rows: true}, args)
	return reply.Rows, err
}

// Exec runs a statement that is too quick to be worth cancelling, which on some
// drivers would cost the connection.
func Exec(ctx context.Context, conn Conn, text string) error {
	_, err := conn.Run(context.WithoutCancel(ctx), &Statement{Text: text}, nil)
	return err
}

// IsTrue reports whether a column holds true, in any database's form.
func IsTrue(value any) bool { return value == true || storage.Text(value) == "1" }
