package mariadb

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A tx is a sqlengine.TxSession. After some errors MariaDB has ended the transaction,
// and would commit each further statement by itself, so it watches for that.
type tx struct {
	sqlengine.PlainTx
	release func()
	exposed bool  // the caller's own SQL has had it, and may have met errors unseen
	ended   error // how the server ended it

	// idle is held while the session's idle limit changes. A rollback may come from any
	// goroutine, and must not give the connection back before the limit is as it was.
	idle                sync.Mutex
	idleLimited, ending bool
	// liftFailed is the error of a statement that lifted the limit, which must stop the commit.
	liftFailed error
}

var (
	errServerRolledBack = fmt.Errorf("%w: the server has rolled the transaction back, as it does after a deadlock", domain.ErrConflict)
	errServerEnded      = fmt.Errorf("%w: your own SQL ended the transaction: TRUNCATE and DDL commit it, "+
		"and after a deadlock each statement commits by itself", domain.ErrOutcomeUnknown)
)

func (t *tx) Run(ctx context.Context, s *sqlengine.Statement, args []any) (sqlengine.Reply, error) {
	if err := t.checkAlive(ctx); err != nil {
		return sqlengine.Reply{}, err
	}
	reply, err := t.PlainTx.Run(ctx, s, args)
	t.AfterOwnSQL(ctx, err)
	return reply, err
}

func (t *tx) BeforeOwnSQL(ctx context.Context) error {
	err := t.checkAlive(ctx)
	t.Wrote, t.exposed = true, true
	return err
}

func (t *tx) AfterOwnSQL(ctx context.Context, err error) {
	if err != nil && t.exposed {
		_ = t.askAlive(ctx, err)
	}
}

func (t *tx) checkAlive(ctx context.Context) error {
	if t.ended != nil || !t.exposed {
		return t.ended
	}
	return t.askAlive(ctx, nil)
}

// askAlive closes the driver's transaction if the server has ended it, so that it
// also fails for a caller who holds it: their Commit would report success.
func (t *tx) askAlive(ctx context.Context, seen error) error {
	isConflict := func(err error) bool { return t.Classify(err).Kind == sqlengine.Conflict }
	// Galera gives a transaction that it has aborted a conflict for an answer.
	rows, err := sqlengine.Query(ctx, t.TxConn, "SELECT @@in_transaction")
	if err == nil && sqlengine.IsTrue(rows[0][0]) || err != nil && !isConflict(err) {
		return err
	}
	// Only a conflict proves a rollback, and a retry of anything else could repeat it.
	if t.ended = errServerEnded; err != nil || isConflict(seen) || t.lastErrorIsConflict(ctx) {
		t.ended = errServerRolledBack
	}
	_ = t.Rollback()
	return t.ended
}

// lastErrorIsConflict asks about the last statement that used a table.
func (t *tx) lastErrorIsConflict(ctx context.Context) bool {
	rows, _ := sqlengine.Query(ctx, t.TxConn, "SHOW ERRORS")
	if len(rows) == 0 {
		return false
	}
	code, _ := storage.Int(fmt.Sprint(rows[0][1]))
	return code == changedSinceSnapshot || code == deadlock
}

// RollbackTo sets another savepoint first. Galera without a binary log sends a
// connection's first writes to the other nodes although they were rolled back, unless
// a savepoint has been set since.
func (t *tx) RollbackTo(ctx context.Context, savepoint string) error {
	return sqlengine.Exec(ctx, t, "BEGIN NOT ATOMIC SAVEPOINT lockstep_written; ROLLBACK TO SAVEPOINT "+savepoint+"; END")
}

// LimitIdle has to use a setting of the session, in whole seconds.
func (t *tx) LimitIdle(ctx context.Context, limit time.Duration) error {
	t.idle.Lock()
	defer t.idle.Unlock()
	if limit == 0 {
		return t.liftIdleLimit()
	}
	if t.idleLimited || t.ending {
		return nil
	}
	err := sqlengine.Exec(ctx, t.TxConn, fmt.Sprint("SET @lockstep_idle = @@idle_transaction_timeout, SESSION idle_transaction_timeout = ", math.Ceil(limit.Seconds())))
	t.idleLimited = err == nil
	return err
}

// restoreIdleLimit comes before the end of the transaction, and lets no limit be set again.
func (t *tx) restoreIdleLimit() error {
	t.idle.Lock()
	defer t.idle.Unlock()
	t.ending = true
	return t.liftIdleLimit()
}

// liftIdleLimit may be the one statement that hears that Galera has aborted the transaction.
// A COMMIT would then succeed with nothing to commit, and the limit is still set.
func (t *tx) liftIdleLimit() error {
	const lift = "SET SESSION idle_transaction_timeout = @lockstep_idle"
	if t.idleLimited {
		t.idleLimited = false
		if t.liftFailed = sqlengine.Exec(context.Background(), t.TxConn, lift); t.liftFailed != nil {
			_ = sqlengine.Exec(context.Background(), t.TxConn, lift) // it fails only if the session is gone
		}
	}
	return t.liftFailed
}

func (t *tx) Commit(ctx context.Context) error {
	if err := t.checkAlive(ctx); err != nil {
		return err
	}
	defer t.release()
	if err := t.restoreIdleLimit(); err != nil {
		return err
	}
	return t.PlainTx.Commit(ctx)
}

func (t *tx) Rollback() error {
	defer t.release()
	_ = t.restoreIdleLimit()
	return t.PlainTx.Rollback()
}
