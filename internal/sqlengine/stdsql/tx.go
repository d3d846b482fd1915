package stdsql

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// Tx is a sqlengine.TxConn.
type Tx struct {
	pool   *Pool
	driver *Driver // nil in a caller's transaction, if the pool has not been probed
	tx     *sql.Tx
	done   <-chan struct{} // of the context that began it

	mu    sync.Mutex // a rollback may come from any goroutine
	bound []binding
}

// A binding is a statement that is prepared on the pool, and in a transaction.
type binding struct{ pool, tx *sql.Stmt }

// maxBound keeps a long transaction from holding on to statements that were evicted.
const maxBound = 32

// Native returns the *sql.Tx.
func (t *Tx) Native() any { return t.tx }

// Run implements sqlengine.Conn.
func (t *Tx) Run(ctx context.Context, s *sqlengine.Statement, args []any) (sqlengine.Reply, error) {
	if t.pool.closed.Load() {
		return sqlengine.Reply{}, errClosed
	}
	if t.driver != nil && t.driver.watchesTx && t.done == ctx.Done() && t.done != nil {
		ctx = context.WithoutCancel(ctx) // spares a goroutine
	}
	reply, err := t.driver.send(ctx, t.tx, t.bind(ctx, s), s, args)
	if err != nil {
		t.Unbind() // a binding that failed stays failed
	}
	return reply, err
}

// bind returns the prepared statement for this transaction, or nil.
func (t *Tx) bind(ctx context.Context, s *sqlengine.Statement) *sql.Stmt {
	if t.driver == nil || t.driver.Pooled {
		return nil
	}
	stmt := t.pool.preparedOrWanted(s)
	if stmt == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.bound {
		if b.pool == stmt {
			return b.tx
		}
	}
	if len(t.bound) == maxBound {
		_ = t.bound[0].tx.Close()
		t.bound = t.bound[1:]
	}
	t.bound = append(t.bound, binding{stmt, t.tx.StmtContext(ctx, stmt)})
	return t.bound[len(t.bound)-1].tx
}

// Unbind lets go of the prepared statements. database/sql does not when the
// transaction ends with its connection, and could then never free them.
func (t *Tx) Unbind() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.bound {
		_ = b.tx.Close()
	}
	t.bound = nil
}

// Commit implements sqlengine.TxConn.
func (t *Tx) Commit(ctx context.Context) error {
	defer t.Unbind()
	err := t.tx.Commit()
	if errors.Is(err, sql.ErrTxDone) && ctx.Err() != nil {
		return &sqlengine.NotSentError{Cause: ctx.Err()} // database/sql rolled back
	}
	return err
}

// Rollback implements sqlengine.TxConn.
func (t *Tx) Rollback() error {
	defer t.Unbind()
	return t.tx.Rollback()
}
