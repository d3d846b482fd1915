// Package mariadb is the engine's dialect for MariaDB, on one server or on Galera.
//
// Every write is made in a transaction. The driver cancels a statement by closing its
// connection, and a statement that commits by itself would then still land, later.
package mariadb

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// Dialect is a sqlengine.Dialect.
type Dialect struct {
	sqlengine.Plain
	classifier
	comparer
	pool sqlengine.Resender
}

// New returns the dialect on a pool.
func New(pool sqlengine.Pool) *Dialect {
	resender := sqlengine.Resender{Pool: pool, Classifier: classifier{}}
	return &Dialect{Plain: sqlengine.Plain{Conn: resender}, pool: resender}
}

// System implements sqlengine.Dialect.
func (*Dialect) System() string { return "mariadb" }

// Quote implements sqlengine.Dialect.
func (*Dialect) Quote(name string) string { return sqlengine.QuoteWith("`", name) }

const shareMode = "LOCK IN SHARE MODE"

// LockClause implements sqlengine.Dialect.
func (*Dialect) LockClause(lock storage.Lock) string {
	return map[storage.Lock]string{storage.Shared: shareMode, storage.Exclusive: "FOR UPDATE", storage.ExclusiveOrSkip: "FOR UPDATE SKIP LOCKED"}[lock]
}

// OwnSelect implements sqlengine.Dialect. It gives each time the form that a write does.
func (*Dialect) OwnSelect(_ context.Context, _ sqlengine.Conn, text string, args []any) (string, []any, error) {
	return text, sqlengine.ReplaceTimes(args, func(_ int, at time.Time) any { return at.UTC().Format(timeLayout) }), nil
}

// Begin implements sqlengine.Dialect.
func (d *Dialect) Begin(ctx context.Context, opts sql.TxOptions) (sqlengine.TxSession, error) {
	if opts.Isolation == sql.LevelDefault {
		// At the server's own default, a load after a conflict would see the old row.
		opts.Isolation = sql.LevelReadCommitted
	}
	// The end of ctx rolls back, but not before the session has its idle limit back.
	t := &tx{}
	inner, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() {
		_ = t.restoreIdleLimit() // the commit hears of it
		cancel()
	})
	t.release = func() {
		unwatch()
		cancel()
	}
	conn, err := d.pool.Begin(inner, opts)
	if err != nil {
		t.release()
		return nil, cmp.Or(ctx.Err(), err)
	}
	t.PlainTx = sqlengine.PlainTx{TxConn: conn, Classifier: d}
	return t, nil
}

// Join implements sqlengine.Dialect.
func (d *Dialect) Join(conn sqlengine.TxConn) sqlengine.TxSession {
	return &tx{PlainTx: sqlengine.PlainTx{TxConn: conn, Classifier: d}, exposed: true, release: func() {}}
}
