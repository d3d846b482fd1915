// Package sqlengine is the store under dbal and postgresbatch. It turns queries and
// plans into statements, and says truthfully what became of them.
//
// It knows no database and no driver. Each database is a [Dialect], in a package of
// its own, and package stdsql is the [Pool] on database/sql.
package sqlengine

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// An Engine is a storage.Store.
type Engine struct {
	executor
	pool    Pool
	dialect Dialect
	slots   storage.Attachments[slot]
}

// An executor is a storage.Executor on a session.
type executor struct {
	engine  *Engine
	session Session
	place   place
}

// A place is the pool or a transaction: what an executor does differently on each.
type place interface {
	// beginWrite is as in [TxSession].
	beginWrite(ctx context.Context, schema *storage.Schema) error
	// readLocking answers a query that locks.
	readLocking(ctx context.Context, t *Table, q storage.Query) ([]*storage.Snapshot, error)
	// atomically keeps what work did only if it says so. If work has only one write,
	// which does all or nothing by itself, a transaction needs no savepoint for it.
	atomically(ctx context.Context, oneWrite bool, work func(*Tx) (keep bool, err error)) error
	// survivesErrors reports whether a statement may follow one that failed.
	survivesErrors() bool
}

// New returns the engine for a pool, on which the dialect was made.
func New(pool Pool, dialect Dialect) *Engine {
	e := &Engine{pool: pool, dialect: dialect}
	e.executor = executor{e, dialect, e}
	return e
}

// System names the database for monitoring.
func (e *Engine) System() string { return e.dialect.System() }

// Open implements storage.Store. A table is described when it is first used.
func (e *Engine) Open(*storage.Schema) error { return nil }

// Connections implements storage.Store.
func (e *Engine) Connections() (inUse, limit int) {
	stats := e.pool.Stats()
	return stats.InUse, stats.MaxOpenConnections
}

// Begin starts a transaction.
func (e *Engine) Begin(ctx context.Context, opts sql.TxOptions) (*Tx, error) {
	session, err := e.dialect.Begin(ctx, opts)
	if err != nil {
		return nil, translate(e.dialect, err)
	}
	return e.newTx(session), nil
}

// Join takes on a transaction that its caller began, and will end.
func (e *Engine) Join(conn TxConn) *Tx { return e.newTx(e.dialect.Join(conn)) }

func (e *Engine) beginWrite(context.Context, *storage.Schema) error { return nil }

func (e *Engine) readLocking(context.Context, *Table, storage.Query) ([]*storage.Snapshot, error) {
	return nil, errors.New("a lock needs a transaction")
}

func (e *Engine) atomically(ctx context.Context, _ bool, work func(*Tx) (bool, error)) error {
	tx, err := e.Begin(ctx, sql.TxOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if keep, err := work(tx); err != nil || !keep {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

func (e *Engine) survivesErrors() bool { return true }

// A Tx is a storage.Tx.
type Tx struct {
	executor
	session TxSession
}

func (e *Engine) newTx(session TxSession) *Tx {
	t := &Tx{session: session}
	t.executor = executor{e, session, t}
	return t
}

// Session is for the caller's own SQL.
func (t *Tx) Session() TxSession { return t.session }

// Handle implements storage.Tx.
func (t *Tx) Handle() any { return t }

// Commit implements storage.Tx.
func (t *Tx) Commit(ctx context.Context) error { return t.translate(t.session.Commit(ctx)) }

// Rollback implements storage.Tx.
func (t *Tx) Rollback() error { return t.session.Rollback() }

func savepoint(depth int) string { return "lockstep_" + strconv.Itoa(depth) }

// Savepoint implements storage.Tx.
func (t *Tx) Savepoint(ctx context.Context, depth int) error {
	return t.translate(Exec(ctx, t.session, "SAVEPOINT "+savepoint(depth)))
}

// Release implements storage.Tx.
func (t *Tx) Release(ctx context.Context, depth int) error {
	return t.translate(Exec(ctx, t.session, "RELEASE SAVEPOINT "+savepoint(depth)))
}

// RollbackTo implements storage.Tx.
func (t *Tx) RollbackTo(ctx context.Context, depth int) error {
	return t.translate(t.session.RollbackTo(ctx, savepoint(depth)))
}

// LimitIdle implements storage.Tx.
func (t *Tx) LimitIdle(ctx context.Context, limit time.Duration) error {
	return t.translate(t.session.LimitIdle(ctx, limit))
}

// IsConflict implements storage.Tx.
func (t *Tx) IsConflict(err error) bool {
	return t.engine.dialect.Classify(err).Kind == Conflict && !errors.Is(err, domain.ErrOutcomeUnknown)
}

func (t *Tx) beginWrite(ctx context.Context, schema *storage.Schema) error {
	return t.session.BeginWrite(ctx, t.engine.slot(schema).quoted)
}

func (t *Tx) atomically(ctx context.Context, oneWrite bool, work func(*Tx) (bool, error)) error {
	if oneWrite {
		_, err := work(t)
		return err
	}
	return InSavepoint(ctx, t.session, func() (bool, error) { return work(t) })
}

func (t *Tx) survivesErrors() bool { return false }

// InSavepoint keeps what work did only if it says so, and does not fail.
func InSavepoint(ctx context.Context, tx TxSession, work func() (keep bool, err error)) error {
	const name = "lockstep_plan"
	if err := Exec(ctx, tx, "SAVEPOINT "+name); err != nil {
		return err
	}
	keep, err := work()
	if keep && err == nil {
		return Exec(ctx, tx, "RELEASE SAVEPOINT "+name)
	}
	if undo := tx.RollbackTo(ctx, name); err == nil {
		return undo
	}
	return err
}

func (x *executor) translate(err error) error { return translate(x.engine.dialect, err) }
