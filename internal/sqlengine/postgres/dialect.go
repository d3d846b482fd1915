// Package postgres is the engine's dialect for PostgreSQL.
package postgres

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	sq "github.com/Masterminds/squirrel"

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
func (*Dialect) System() string { return "postgresql" }

// Quote implements sqlengine.Dialect.
func (*Dialect) Quote(name string) string { return sqlengine.QuoteWith(`"`, name) }

// LockClause implements sqlengine.Dialect. FOR UPDATE would also block inserts that
// refer to the row.
func (*Dialect) LockClause(lock storage.Lock) string {
	return map[storage.Lock]string{
		storage.Shared:          "FOR SHARE OF t",
		storage.Exclusive:       "FOR NO KEY UPDATE OF t",
		storage.ExclusiveOrSkip: "FOR NO KEY UPDATE OF t SKIP LOCKED",
	}[lock]
}

// Begin implements sqlengine.Dialect.
func (d *Dialect) Begin(ctx context.Context, opts sql.TxOptions) (sqlengine.TxSession, error) {
	conn, err := d.pool.Begin(ctx, opts)
	if err != nil {
		return nil, err
	}
	return &tx{PlainTx: sqlengine.PlainTx{TxConn: conn, Classifier: d}, dialect: d, wantsID: true}, nil
}

// Join implements sqlengine.Dialect.
func (d *Dialect) Join(conn sqlengine.TxConn) sqlengine.TxSession {
	return &tx{PlainTx: sqlengine.PlainTx{TxConn: conn, Classifier: d}, dialect: d}
}

// WriteAtOnce implements sqlengine.Session.
func (d *Dialect) WriteAtOnce(ctx context.Context, p *sqlengine.Plan) (sqlengine.Outcome, error) {
	w := newWrite(p, false)
	if w == nil {
		return sqlengine.Outcome{}, nil
	}
	out, err := w.run(ctx, d)
	if out.Written && err == nil {
		err = d.confirm(ctx)
	}
	return out, err
}

// OwnSelect implements sqlengine.Dialect. It gives each time the form that a write
// does: in UTC, since a timestamp drops the zone, but for a date the day that it shows.
func (d *Dialect) OwnSelect(ctx context.Context, conn sqlengine.Conn, text string, args []any) (string, []any, error) {
	text, err := sq.Dollar.ReplacePlaceholders(text)
	if err != nil {
		return "", nil, err
	}
	var places []int // of the times whose day depends on the zone
	inUTC := sqlengine.ReplaceTimes(args, func(place int, at time.Time) any {
		if at.Day() != at.UTC().Day() {
			places = append(places, place)
		}
		return at.UTC()
	})
	if len(places) == 0 {
		return text, inUTC, nil
	}
	// The subquery is not run. It comes first, and so gives the parameters their types.
	ask := []string{"(SELECT 1 FROM (" + text + "\n) q WHERE false)"}
	for _, place := range places {
		ask = append(ask, "pg_typeof($"+strconv.Itoa(place+1)+") = 'date'::regtype")
	}
	s := &sqlengine.Statement{Text: "SELECT " + strings.Join(ask, ", "), Rows: true, Own: true, Locks: sqlengine.MayLock(text)}
	reply, err := conn.Run(ctx, s, inUTC)
	if err != nil {
		return "", nil, err
	}
	return text, sqlengine.ReplaceTimes(args, func(place int, at time.Time) any {
		if i := slices.Index(places, place); i >= 0 && reply.Rows[0][1+i] == true {
			return at.Format(time.DateOnly)
		}
		return at.UTC()
	}), nil
}
