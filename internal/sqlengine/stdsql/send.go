package stdsql

import (
	"context"
	"database/sql"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A target is a *sql.DB or a *sql.Tx.
type target interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// send runs the prepared statement if there is one, and else the text. The driver may be nil.
func (d *Driver) send(ctx context.Context, on target, stmt *sql.Stmt, s *sqlengine.Statement, args []any) (reply sqlengine.Reply, err error) {
	var rows *sql.Rows
	var result sql.Result
	switch {
	case s.Rows && stmt != nil:
		rows, err = stmt.QueryContext(ctx, args...)
	case s.Rows:
		rows, err = on.QueryContext(ctx, s.Text, d.args(s.Own, args)...)
	case stmt != nil:
		result, err = stmt.ExecContext(ctx, args...)
	default:
		result, err = on.ExecContext(ctx, s.Text, d.args(s.Own, args)...)
	}
	switch {
	case err != nil && stmt != nil && err.Error() == "sql: statement is closed":
		return d.send(ctx, on, nil, s, args) // it was evicted just now
	case err != nil:
		return reply, err
	case s.Rows:
		return collect(rows)
	}
	n, err := result.RowsAffected()
	return sqlengine.Reply{Affected: int(n)}, err
}

// collect reads to the end, which is where a deferred constraint speaks up.
func collect(rows *sql.Rows) (reply sqlengine.Reply, err error) {
	defer func() { _ = rows.Close() }()
	if reply.Columns, err = rows.Columns(); err != nil {
		return reply, err
	}
	targets := make([]any, len(reply.Columns))
	for rows.Next() {
		row := make(storage.Row, len(targets))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return reply, err
		}
		reply.Rows = append(reply.Rows, row)
	}
	reply.Affected = len(reply.Rows)
	return reply, rows.Err()
}
