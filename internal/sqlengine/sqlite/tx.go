package sqlite

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A tx is a sqlengine.TxSession.
type tx struct {
	sqlengine.PlainTx
	dialect *Dialect
	ours    bool // the store began it, and will hear of its end

	hasRead, hasLock bool
	leave            atomic.Pointer[func()] // a rollback may come from any goroutine
}

// start queues before the transaction's first use of the database. After that it holds
// a lock or a snapshot, and SQLite would not let it wait. Without a write-ahead log
// it queues even to read, since a reader keeps the writer from committing.
func (t *tx) start(ctx context.Context, writes bool) error {
	if t.hasRead || !t.ours {
		return nil
	}
	if writes || !t.dialect.isWAL.Load() {
		leave, err := t.dialect.queue.enter(ctx)
		if err != nil {
			return err
		}
		t.leave.Store(&leave)
	}
	t.hasRead = true
	return nil
}

func (t *tx) Run(ctx context.Context, s *sqlengine.Statement, args []any) (sqlengine.Reply, error) {
	if s.Rows || s.Writes { // a savepoint takes no lock
		if err := t.start(ctx, s.Writes); err != nil {
			return sqlengine.Reply{}, err
		}
	}
	return t.PlainTx.Run(ctx, s, args)
}

func (t *tx) BeforeOwnSQL(ctx context.Context) error {
	t.Wrote = true
	return t.start(ctx, false)
}

// BeginWrite takes the write lock, with a write that touches no row.
func (t *tx) BeginWrite(ctx context.Context, quotedTable string) error {
	if t.hasLock {
		return nil
	}
	_, err := t.Run(ctx, &sqlengine.Statement{Text: "DELETE FROM " + quotedTable + " WHERE 0", Writes: true}, nil)
	t.hasLock = err == nil
	return err
}

func (t *tx) Lock(ctx context.Context, table *sqlengine.Table, q storage.Query, read sqlengine.Reader) ([]*storage.Snapshot, error) {
	// A claim waits too, since to pass over the rows that are locked would be to find none.
	if q.Lock != storage.ExclusiveOrSkip || q.Keys == nil {
		return read(q) // BeginWrite has the lock
	}
	// A transaction that has read is never made to wait for the write lock.
	t.hasRead = true
	found, err := read(q)
	if err != nil {
		return nil, err
	}
	if err = t.BeginWrite(ctx, table.QuotedName); t.dialect.isBusy(err) {
		return nil, nil
	}
	return found, err
}

func (t *tx) Write(ctx context.Context, table *sqlengine.Table, step storage.Step) ([]int, error) {
	return sqlengine.RowWriter{Conn: t, Table: table, InsertRoot: insertRoot, Check: checkUniqueTimes}.Write(ctx, step)
}

func insertRoot(ctx context.Context, w sqlengine.RowWriter, columns []int, row storage.Row) (bool, error) {
	return w.Insert(ctx, columns, row, " ON CONFLICT "+w.Table.ConflictTarget()+" DO NOTHING")
}

// checkUniqueTimes enforces the unique keys that hold a time. SQLite compares their
// text, and one moment has many spellings.
func checkUniqueTimes(ctx context.Context, w sqlengine.RowWriter, set []int, row storage.Row) error {
	t := w.Table
	for i, key := range t.Private.(*tableDetails).timeKeys {
		if !key.isAffected(set, row) {
			continue
		}
		s := t.Statement(sqlengine.Shape("k").With(i), func() *sqlengine.Statement {
			var p sqlengine.Params
			text := "SELECT 1 FROM " + t.QuotedName + " WHERE "
			for _, column := range key {
				text += t.Types[column].In(&p, t.Quoted[column], 1) + " AND "
			}
			return &sqlengine.Statement{Text: text + "(" + t.HasKey(&p) + ") IS NOT TRUE", Rows: true}
		})
		var args []any
		for _, column := range key {
			args = t.Types[column].InArgs(args, row[column:column+1])
		}
		reply, err := w.Conn.Run(ctx, s, t.KeyArgs(args, row))
		if err != nil {
			return err
		}
		if len(reply.Rows) > 0 {
			_, table := t.NameParts()
			return &domain.DuplicateError{Constraint: table + "." + strings.Join(t.Names(key), ", "+table+".")}
		}
	}
	return nil
}

func (t *tx) Commit(ctx context.Context) error {
	defer t.leaveQueue()
	return t.PlainTx.Commit(ctx)
}

func (t *tx) Rollback() error {
	defer t.leaveQueue()
	return t.PlainTx.Rollback()
}

func (t *tx) leaveQueue() {
	if leave := t.leave.Load(); leave != nil {
		(*leave)()
	}
}
