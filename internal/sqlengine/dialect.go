package sqlengine

import (
	"context"
	"database/sql"
	"regexp"
	"strings"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Dialect is all that sets one database apart from the others, on one pool. As a
// [Session] it works outside any transaction.
type Dialect interface {
	Session
	Classifier
	Comparer
	Referrer
	// System names the database for monitoring.
	System() string
	// Quote returns an identifier that the database takes literally.
	Quote(name string) string
	// Describe fills in what the database has to say about a table.
	Describe(ctx context.Context, conn Conn, t *Table) error
	// LockClause ends a select that locks its rows of the table t.
	LockClause(lock storage.Lock) string
	// OwnSelect adapts a caller's select, whose parameters are ?.
	OwnSelect(ctx context.Context, conn Conn, text string, args []any) (string, []any, error)
	// Lexer returns the dialect's [Lexer].
	Lexer() *regexp.Regexp

	Begin(ctx context.Context, opts sql.TxOptions) (TxSession, error)
	// Join takes on a transaction that its caller began, and will end.
	Join(conn TxConn) TxSession
}

// A Session runs statements as its dialect needs them run.
type Session interface {
	Conn
	// WriteAtOnce tries to apply a whole plan by one statement that carries the guard.
	// It may decline. If it writes, it completes the Next of each row.
	WriteAtOnce(ctx context.Context, p *Plan) (Outcome, error)
	// Piggyback returns an expression that the session wants evaluated, as the last
	// column of the next statement that locks or writes a table, or "". Run takes that column off.
	Piggyback(t *Table, writes bool) string
}

// Outcome says what [Session.WriteAtOnce] did.
type Outcome struct {
	// Missed says that it tried and wrote nothing. The guard in a statement is stricter
	// than the real one, so that does not prove that a root is stale, unless Stale says so
	// of the plan's only root.
	Missed, Stale bool
	// Written says that it wrote every root but those in Skipped, whose plan allowed that.
	Written bool
	Skipped []int
	// Resent is as in [Reply].
	Resent bool
}

// A TxSession is a session in a transaction.
type TxSession interface {
	Session
	TxConn
	// BeginWrite comes before anything else of a call that writes to a table or waits
	// for its locks.
	BeginWrite(ctx context.Context, quotedTable string) error
	// Lock makes a locking read, by calls of read.
	Lock(ctx context.Context, t *Table, q storage.Query, read Reader) ([]*storage.Snapshot, error)
	// Protect follows a caller's Lock, where a lock alone does not keep other writers out.
	Protect(ctx context.Context, t *Table, locked []*storage.Snapshot) error
	// Write makes a step's writes, whose roots are locked or new, and returns the places
	// of those that changed no row. It completes at least the key of each Next.
	Write(ctx context.Context, t *Table, step storage.Step) (missed []int, err error)
	// WritesManyAtOnce reports whether Write takes one round trip for many rows.
	WritesManyAtOnce() bool
	// RollbackTo ends a savepoint.
	RollbackTo(ctx context.Context, savepoint string) error
	// LimitIdle is as in storage.Tx.
	LimitIdle(ctx context.Context, limit time.Duration) error
	// BeforeOwnSQL and AfterOwnSQL surround the caller's use of the native transaction.
	BeforeOwnSQL(ctx context.Context) error
	AfterOwnSQL(ctx context.Context, err error)
}

// A Reader answers a query by one statement for each table.
type Reader func(storage.Query) ([]*storage.Snapshot, error)

// QuoteWith returns a name between quotation marks.
func QuoteWith(mark, name string) string {
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

// Plain is the [Session] of a dialect that has no tricks.
type Plain struct{ Conn }

// WriteAtOnce declines.
func (Plain) WriteAtOnce(context.Context, *Plan) (Outcome, error) { return Outcome{}, nil }

// Piggyback wants nothing.
func (Plain) Piggyback(*Table, bool) string { return "" }

// PlainTx is what a dialect's [TxSession] need not do otherwise. It embeds one.
type PlainTx struct {
	TxConn
	Classifier
	// Wrote says that a statement may have changed something.
	Wrote bool
}

// Run notes a write.
func (t *PlainTx) Run(ctx context.Context, s *Statement, args []any) (Reply, error) {
	t.Wrote = t.Wrote || s.Writes
	return t.TxConn.Run(ctx, s, args)
}

// Commit reports an unknown outcome unless its error proves a rollback.
func (t *PlainTx) Commit(ctx context.Context) error {
	err := t.TxConn.Commit(ctx)
	if err == nil || !t.Wrote || t.Classify(err).IsRefusal() || isNotSent(err) {
		return err
	}
	return &UnknownError{err}
}

// WriteAtOnce declines.
func (*PlainTx) WriteAtOnce(context.Context, *Plan) (Outcome, error) { return Outcome{}, nil }

// Piggyback wants nothing.
func (*PlainTx) Piggyback(*Table, bool) string { return "" }

// BeginWrite has nothing to do.
func (*PlainTx) BeginWrite(context.Context, string) error { return nil }

// Lock leaves the locking to the query's clause.
func (*PlainTx) Lock(_ context.Context, _ *Table, q storage.Query, read Reader) ([]*storage.Snapshot, error) {
	return read(q)
}

// Protect has nothing to do.
func (*PlainTx) Protect(context.Context, *Table, []*storage.Snapshot) error { return nil }

// WritesManyAtOnce reports false.
func (*PlainTx) WritesManyAtOnce() bool { return false }

// RollbackTo is as the SQL standard has it.
func (t *PlainTx) RollbackTo(ctx context.Context, savepoint string) error {
	return Exec(ctx, t, "ROLLBACK TO SAVEPOINT "+savepoint+"; RELEASE SAVEPOINT "+savepoint)
}

// LimitIdle has nothing to do where there is no server.
func (*PlainTx) LimitIdle(context.Context, time.Duration) error { return nil }

// BeforeOwnSQL notes a possible write.
func (t *PlainTx) BeforeOwnSQL(context.Context) error {
	t.Wrote = true
	return nil
}

// AfterOwnSQL has nothing to do.
func (*PlainTx) AfterOwnSQL(context.Context, error) {}
