// Package sqlite is the engine's dialect for SQLite.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// Dialect is a sqlengine.Dialect.
type Dialect struct {
	sqlengine.Plain
	comparer
	pool  sqlengine.Pool
	queue queue
	// isWAL says that readers and the writer are known not to keep each other out.
	isWAL atomic.Bool
}

// New returns the dialect on a pool.
func New(pool sqlengine.Pool) *Dialect {
	return &Dialect{pool: pool, queue: make(queue, 1)}
}

// System implements sqlengine.Dialect.
func (*Dialect) System() string { return "sqlite" }

// Quote implements sqlengine.Dialect. In double quotes, a column that does not exist
// would be a string.
func (*Dialect) Quote(name string) string { return sqlengine.QuoteWith("`", name) }

// LockClause implements sqlengine.Dialect. There is only the lock on the whole database.
func (*Dialect) LockClause(storage.Lock) string { return "" }

// OwnSelect implements sqlengine.Dialect. It gives each time the form that a write does.
func (*Dialect) OwnSelect(_ context.Context, _ sqlengine.Conn, text string, args []any) (string, []any, error) {
	return text, sqlengine.ReplaceTimes(args, func(_ int, at time.Time) any { return at.UTC().Format(timeLayout) }), nil
}

// Run implements sqlengine.Conn. Only reads come here. One that meets a writer takes
// its turn with the writers.
func (d *Dialect) Run(ctx context.Context, s *sqlengine.Statement, args []any) (sqlengine.Reply, error) {
	reply, err := d.pool.Run(ctx, s, args)
	if !d.isBusy(err) {
		return reply, err
	}
	t, err := d.Begin(ctx, sql.TxOptions{ReadOnly: true})
	if err != nil {
		return sqlengine.Reply{}, err
	}
	defer func() { _ = t.Rollback() }()
	return t.Run(ctx, s, args)
}

// busyTimeout is how long SQLite is waited for where its user has set no limit.
const busyTimeout = 5 * time.Second

// Begin implements sqlengine.Dialect.
func (d *Dialect) Begin(ctx context.Context, opts sql.TxOptions) (sqlengine.TxSession, error) {
	var conn sqlengine.TxConn
	var err error
	// Opening a connection, or BEGIN IMMEDIATE, may meet a writer before there is a timeout.
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(time.Millisecond) {
		if conn, err = d.pool.Begin(ctx, opts); !d.isBusy(err) || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	t := &tx{PlainTx: sqlengine.PlainTx{TxConn: conn, Classifier: d}, dialect: d, ours: true}
	rows, err := sqlengine.Query(ctx, conn, "PRAGMA busy_timeout")
	if err == nil && rows[0][0] == int64(0) {
		err = sqlengine.Exec(ctx, conn, fmt.Sprint("PRAGMA busy_timeout = ", busyTimeout.Milliseconds()))
	}
	if err != nil {
		return nil, errors.Join(err, t.Rollback())
	}
	return t, nil
}

// Join implements sqlengine.Dialect.
func (d *Dialect) Join(conn sqlengine.TxConn) sqlengine.TxSession {
	return &tx{PlainTx: sqlengine.PlainTx{TxConn: conn, Classifier: d}, dialect: d}
}

var constraintName = regexp.MustCompile(`(?s)(?:UNIQUE|CHECK) constraint failed: (.*) \(\d+\)$`)

// Classify implements sqlengine.Classifier.
func (*Dialect) Classify(err error) sqlengine.Fault {
	answer, ok := errors.AsType[interface {
		error
		Code() int
	}](err)
	if !ok || !strings.Contains(fmt.Sprintf("%T", answer), "sqlite.") {
		return sqlengine.Fault{Kind: sqlengine.Lost}
	}
	const generic, busy, locked, readOnly, tooBig, constraint = 1, 5, 6, 8, 18, 19
	const check, foreignKey, primaryKey, trigger, unique, dataType = 275, 787, 1555, 1811, 2067, 3091
	code := answer.Code()
	switch {
	case code == primaryKey, code == unique:
		return sqlengine.Fault{Kind: sqlengine.Duplicate, Constraint: sqlengine.NameIn(answer, constraintName)}
	case code == check, code == foreignKey,
		code == trigger && strings.Contains(answer.Error(), "FOREIGN KEY constraint failed"): // ON DELETE RESTRICT
		return sqlengine.Fault{Kind: sqlengine.Violation, Constraint: sqlengine.NameIn(answer, constraintName)}
	case code == tooBig:
		return sqlengine.Fault{Kind: sqlengine.Refused, Invalid: sqlengine.TooLong}
	case code == dataType: // in a STRICT table
		return sqlengine.Fault{Kind: sqlengine.Refused, Invalid: sqlengine.NotOfType}
	}
	switch code & 0xff {
	case busy, locked:
		return sqlengine.Fault{Kind: sqlengine.Conflict}
	case generic: // such as a missing column
		return sqlengine.Fault{Kind: sqlengine.Suspect}
	case readOnly, constraint:
		return sqlengine.Fault{Kind: sqlengine.Refused}
	}
	return sqlengine.Fault{Kind: sqlengine.Unclear}
}

func (d *Dialect) isBusy(err error) bool {
	return err != nil && d.Classify(err).Kind == sqlengine.Conflict
}
