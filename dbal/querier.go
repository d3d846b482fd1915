package dbal

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/jmoiron/sqlx"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/internal/txn"
)

// Querier runs the caller's own SQL. It fits sqlx's functions and the DBTX of
// code that sqlc generates, and returns the driver's own errors.
type Querier interface {
	sqlx.ExtContext
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	GetContext(ctx context.Context, dest any, query string, args ...any) error
	SelectContext(ctx context.Context, dest any, query string, args ...any) error
	NamedExecContext(ctx context.Context, query string, arg any) (sql.Result, error)
}

// Querier returns the unit of work's transaction, or the pool if there is none.
// Each statement uses the unit of work of its own context or, if that has none and
// is not detached, that of ctx. So one Querier may be kept and shared.
// If the unit has ended, or is on another database, the statement fails: it never
// runs outside the transaction.
//
// On the pool a statement runs at most once, and if its connection breaks, its error also
// matches domain.ErrOutcomeUnknown. lib/pq would have it sent again, so there it gets a
// connection of its own, which is pinged first.
//
// Open rows hold the transaction. Close them before the next call in it. A statement
// from PrepareContext stays where it was prepared, whatever context it is given later.
func (s *Store) Querier(ctx context.Context) Querier {
	return querier{s, txn.From(ctx)}
}

type querier struct {
	store *Store
	scope *txn.Scope
}

// target is a *sqlx.DB, a *sqlx.Conn or a *sqlx.Tx.
type target interface {
	sqlx.QueryerContext
	sqlx.ExecerContext
	sqlx.PreparerContext
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A statement runs on a target. If it cannot run, it gets a context that has failed
// with the reason, which is the only way to put an error into a sql.Row.
type statement[R any] func(context.Context, target, []any) (R, error)

func (f statement[R]) fail(ctx context.Context, s *Store, err error) (R, error) {
	return f(failed{ctx, err}, s.db, nil)
}

func (f statement[R]) isExec() bool {
	_, ok := any(f).(statement[sql.Result])
	return ok
}

// on runs a statement where it belongs.
func on[R any](ctx context.Context, q querier, args []any, f statement[R]) (R, error) {
	if !f.isExec() {
		tryValuers(args)
	}
	if scope := q.scopeOf(ctx); scope != nil {
		return f.inUnit(ctx, q.store, scope, args)
	}
	return f.onPool(ctx, q.store, args)
}

// tryValuers lets an argument panic before its query has a connection. database/sql would
// never let go of that, and the rollback of its transaction would wait for ever.
func tryValuers(args []any) {
	for _, arg := range args {
		if named, ok := arg.(sql.NamedArg); ok {
			arg = named.Value
		}
		if _, ok := arg.(driver.Valuer); ok {
			_, _ = driver.DefaultParameterConverter.ConvertValue(arg) // the query reports an error
		}
	}
}

func (q querier) scopeOf(ctx context.Context) *txn.Scope {
	if scope := txn.From(ctx); scope != nil || txn.IsDetached(ctx) {
		return scope
	}
	return q.scope
}

func (f statement[R]) inUnit(ctx context.Context, s *Store, scope *txn.Scope, args []any) (r R, err error) {
	session, err := s.acquire(ctx, scope)
	if err != nil {
		return f.fail(ctx, s, err)
	}
	tx := &sqlx.Tx{Tx: session.Native().(*sql.Tx), Mapper: s.db.Mapper}
	if unsafe := sqlengine.FieldOf(s.db, "unsafe"); unsafe.IsValid() && unsafe.Bool() { // sqlx has no way to ask
		tx = tx.Unsafe()
	}
	held := hold(ctx, scope)
	defer func() {
		session.AfterOwnSQL(ctx, err)
		held.returned(err)
	}()
	r, err = f(held, tx, s.pool.OwnArgs(args))
	return r, txn.WithEnd(ctx, err)
}

func (f statement[R]) onPool(ctx context.Context, s *Store, args []any) (R, error) {
	var conn *sqlx.Conn
	err := sqlengine.Resender{Pool: s.pool, Classifier: s.errors}.Repeat(ctx, func() (err error) {
		conn, err = s.connFor(ctx, args)
		return err
	})
	if err != nil {
		return f.fail(ctx, s, txn.WithEnd(ctx, err))
	}
	var where target = s.db
	var hasRows bool
	if conn != nil {
		where = conn
		defer func() {
			if hasRows {
				go func() { _ = conn.Close() }() // it waits for the rows to be closed
			} else {
				_ = conn.Close()
			}
		}()
	}
	r, err := f(ctx, where, s.pool.OwnArgs(args))
	hasRows = err == nil && !f.isExec()
	if sqlengine.IsBroken(err) {
		return f.fail(ctx, s, txn.WithEnd(ctx, &sqlengine.UnknownError{Cause: err}))
	}
	return r, txn.WithEnd(ctx, err)
}

// connFor returns a live connection for a statement that the pool might send twice,
// and else nil.
func (s *Store) connFor(ctx context.Context, args []any) (*sqlx.Conn, error) {
	d, err := s.pool.Driver(ctx)
	if err == nil {
		err = d.CheckDirect(args)
	}
	if err != nil || !d.Resends {
		return nil, err
	}
	conn, err := s.db.Connx(ctx)
	if err != nil {
		return nil, err
	}
	if err := ping(ctx, conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// ping also works through a driver's wrapper that has no Ping, which database/sql would take for success.
func ping(ctx context.Context, conn *sqlx.Conn) error {
	var canPing bool
	err := conn.Raw(func(driverConn any) error {
		_, canPing = driverConn.(driver.Pinger)
		return nil
	})
	if err != nil || canPing {
		return cmp.Or(err, conn.PingContext(ctx))
	}
	_, err = conn.ExecContext(ctx, "SELECT 1")
	return err
}

func (q querier) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return on(ctx, q, args, func(ctx context.Context, t target, args []any) (sql.Result, error) {
		return t.ExecContext(ctx, query, args...)
	})
}

func (q querier) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return on(ctx, q, args, func(ctx context.Context, t target, args []any) (*sql.Rows, error) {
		return t.QueryContext(ctx, query, args...)
	})
}

func (q querier) QueryxContext(ctx context.Context, query string, args ...any) (*sqlx.Rows, error) {
	return on(ctx, q, args, func(ctx context.Context, t target, args []any) (*sqlx.Rows, error) {
		return t.QueryxContext(ctx, query, args...)
	})
}

func (q querier) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row, _ := on(ctx, q, args, func(ctx context.Context, t target, args []any) (*sql.Row, error) {
		row := t.QueryRowContext(ctx, query, args...)
		return row, row.Err()
	})
	return row
}

func (q querier) QueryRowxContext(ctx context.Context, query string, args ...any) *sqlx.Row {
	row, _ := on(ctx, q, args, func(ctx context.Context, t target, args []any) (*sqlx.Row, error) {
		row := t.QueryRowxContext(ctx, query, args...)
		return row, row.Err()
	})
	return row
}

func (q querier) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return on(ctx, q, nil, func(ctx context.Context, t target, _ []any) (*sql.Stmt, error) {
		if err := q.store.pool.CheckPrepare(); err != nil && ctx.Err() == nil {
			return nil, err
		}
		if conn, isConn := t.(*sqlx.Conn); isConn { // the statement has to outlive it
			_ = conn.Close()
			t = q.store.db
		}
		return t.PrepareContext(ctx, query)
	})
}

func (q querier) GetContext(ctx context.Context, dest any, query string, args ...any) error {
	return sqlx.GetContext(ctx, q, dest, query, args...)
}

func (q querier) SelectContext(ctx context.Context, dest any, query string, args ...any) error {
	return sqlx.SelectContext(ctx, q, dest, query, args...)
}

func (q querier) NamedExecContext(ctx context.Context, query string, arg any) (sql.Result, error) {
	return sqlx.NamedExecContext(ctx, q, query, arg)
}

// DriverName gives a name whose placeholders sqlx knows.
func (q querier) DriverName() string {
	return map[Dialect]string{PostgreSQL: "postgres", SQLite: "sqlite3", MariaDB: "mysql"}[q.store.dialect]
}

func (q querier) Rebind(query string) string {
	return sqlx.Rebind(sqlx.BindType(q.DriverName()), query)
}

func (q querier) BindNamed(query string, arg any) (string, []any, error) {
	db := sqlx.NewDb(q.store.db.DB, q.DriverName())
	db.Mapper = q.store.db.Mapper
	return db.BindNamed(query, arg)
}
