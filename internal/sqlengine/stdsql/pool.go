// Package stdsql is the engine's pool on database/sql. It holds all that is special
// to that package and to its drivers.
package stdsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// Pool is a sqlengine.Pool.
type Pool struct {
	db     *sql.DB
	probe  Probe
	driver atomic.Pointer[Driver]
	closed atomic.Bool
	preparer
}

// New returns the pool for db, whose driver it probes on first use.
func New(db *sql.DB, probe Probe) *Pool {
	return &Pool{db: db, probe: probe, preparer: preparer{on: db}}
}

var errClosed = errors.New("the store is closed")

// Close implements sqlengine.Pool. It leaves the *sql.DB open.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.closeAll()
}

// Stats implements sqlengine.Pool.
func (p *Pool) Stats() sql.DBStats { return p.db.Stats() }

// Driver returns what is known of the way to the server.
func (p *Pool) Driver(ctx context.Context) (*Driver, error) {
	if p.closed.Load() {
		return nil, errClosed
	}
	if d := p.driver.Load(); d != nil {
		return d, nil
	}
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return nil, withoutDSN(err)
	}
	defer func() { _ = conn.Close() }()
	d, err := p.probe(ctx, conn)
	if err == nil {
		p.driver.Store(d)
	}
	return d, err
}

// Run implements sqlengine.Conn.
func (p *Pool) Run(ctx context.Context, s *sqlengine.Statement, args []any) (sqlengine.Reply, error) {
	d, err := p.Driver(ctx)
	if err != nil {
		return sqlengine.Reply{}, err
	}
	if d.splits && len(args) > 0 {
		return p.runInTx(ctx, s, args)
	}
	var stmt *sql.Stmt
	if !d.Pooled {
		if stmt, err = p.prepare(ctx, s); err != nil {
			return sqlengine.Reply{}, err
		}
	}
	if !s.Writes {
		return d.send(ctx, p.db, stmt, s, args)
	}
	// The last argument is encoded last, so a bad one before it counts no send.
	last := &counter{value: args[len(args)-1]}
	args[len(args)-1] = last
	reply, err := d.send(ctx, p.db, stmt, s, args)
	args[len(args)-1] = last.value
	if reply.Sends = last.sends; !d.Resends {
		reply.Sends = min(last.sends, 1)
	}
	return reply, err
}

// A counter stands for an argument and counts how often it is sent. lib/pq takes
// a lost reply for a dead connection, and database/sql then sends the statement
// again without a word.
type counter struct {
	value any
	sends int
}

func (c *counter) Value() (driver.Value, error) {
	c.sends++
	return c.value, nil
}

// runInTx keeps a statement's two exchanges on one server connection. A standby
// refuses to begin a transaction that is not read-only.
func (p *Pool) runInTx(ctx context.Context, s *sqlengine.Statement, args []any) (sqlengine.Reply, error) {
	tx, err := p.Begin(ctx, sql.TxOptions{ReadOnly: !s.Writes && !s.Locks})
	if err != nil {
		return sqlengine.Reply{}, err
	}
	defer func() { _ = tx.Rollback() }()
	reply, err := tx.Run(ctx, s, args)
	if err != nil {
		return reply, err
	}
	err = tx.Commit(ctx)
	if _, notSent := errors.AsType[*sqlengine.NotSentError](err); s.Writes && !notSent {
		reply.Sends = 1
	}
	return reply, err
}

// Begin implements sqlengine.Pool.
func (p *Pool) Begin(ctx context.Context, opts sql.TxOptions) (sqlengine.TxConn, error) {
	d, err := p.Driver(ctx)
	if err != nil {
		return nil, err
	}
	p.prepareWanted(ctx)
	tx, err := p.db.BeginTx(ctx, &opts)
	if err != nil {
		return nil, err
	}
	return &Tx{pool: p, driver: d, tx: tx, done: ctx.Done()}, nil
}

// Join wraps a transaction that its caller ends. [Tx.Unbind] must follow.
func (p *Pool) Join(tx *sql.Tx) *Tx { return &Tx{pool: p, driver: p.driver.Load(), tx: tx} }

// OwnArgs returns the arguments with which a caller's statement is safe to run.
func (p *Pool) OwnArgs(args []any) []any { return p.driver.Load().args(true, args) }

// CheckPrepare refuses to let the caller prepare a statement behind a pooler.
func (p *Pool) CheckPrepare() error {
	if d := p.driver.Load(); d != nil && d.Pooled {
		return errors.New("behind a transaction pooler a prepared statement can run another client's SQL: run it unprepared")
	}
	return nil
}
