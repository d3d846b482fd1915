package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A tx is a sqlengine.TxSession.
type tx struct {
	sqlengine.PlainTx
	dialect *Dialect

	wantsID bool
	id      string // see transactionID
	// idleLimit is an expression that is yet to be evaluated.
	idleLimit string
	// lastLimit is the latest such expression, which a rollback to a savepoint may undo.
	lastLimit string
}

// Piggyback spares two round trips: one that asks for the transaction's id before
// its commit, and one that sets the idle limit.
func (t *tx) Piggyback(table *sqlengine.Table, writes bool) string {
	switch asks := writes && t.wantsID && details(table).identifiesTx; {
	case asks && t.idleLimit != "":
		return "(SELECT concat(" + transactionID + ", ' ', " + t.idleLimit + "))"
	case asks:
		return "(SELECT " + transactionID + ")"
	case t.idleLimit != "":
		return "(SELECT " + t.idleLimit + ")"
	}
	return ""
}

func (t *tx) Run(ctx context.Context, s *sqlengine.Statement, args []any) (sqlengine.Reply, error) {
	reply, err := t.PlainTx.Run(ctx, s, args)
	if s.Piggyback == "" || len(reply.Rows) == 0 {
		return reply, err
	}
	last := len(reply.Columns) - 1
	if t.idleLimit = ""; strings.Contains(s.Piggyback, transactionID) {
		t.id, _, _ = strings.Cut(storage.Text(reply.Rows[0][last]), " ")
		t.wantsID = false
	}
	for i, row := range reply.Rows {
		reply.Rows[i] = row[:last]
	}
	return reply, err
}

func (t *tx) LimitIdle(_ context.Context, limit time.Duration) error {
	value := "NULL" // back to the default
	if limit > 0 {
		value = "'" + strconv.FormatInt(limit.Milliseconds(), 10) + "'"
	}
	t.idleLimit = "set_config('idle_in_transaction_session_timeout', " + value + ", true)"
	t.lastLimit = t.idleLimit
	return nil
}

func (t *tx) RollbackTo(ctx context.Context, savepoint string) error {
	if err := t.PlainTx.RollbackTo(ctx, savepoint); err != nil || t.lastLimit == "" {
		return err
	}
	return sqlengine.Exec(ctx, t, "SELECT "+t.lastLimit)
}

func (t *tx) WriteAtOnce(ctx context.Context, p *sqlengine.Plan) (out sqlengine.Outcome, err error) {
	w := newWrite(p, true)
	switch {
	case w == nil:
		return out, nil
	case w.needsSavepoint():
		err = sqlengine.InSavepoint(ctx, t, func() (keep bool, err error) {
			out, err = w.run(ctx, t)
			return out.Written, err
		})
		return out, err
	}
	if out, err = w.run(ctx, t); w.undone {
		return out, fmt.Errorf("%w: its rows were changed, or a trigger was added, while it was being written", domain.ErrConflict)
	}
	return out, err
}

func (t *tx) Write(ctx context.Context, table *sqlengine.Table, whole storage.Step) (missed []int, err error) {
	assigns := whole.Assigns()
	for done := 0; done < len(whole.Writes); {
		part := whole
		part.Writes = whole.Writes[done:]
		s := newStep(table, part, noGuard, assigns)
		if s.isMixed && details(table).columnTriggers { // which must fire only for the rows that set their columns
			part.Writes = part.Writes[:1]
			s = newStep(table, part, noGuard, assigns)
		}
		out, err := (&write{steps: []*step{s}, inTx: true, locked: true}).run(ctx, t)
		if err != nil {
			return nil, err
		}
		for _, place := range out.Skipped {
			missed = append(missed, done+place)
		}
		done += len(s.Writes)
	}
	return missed, nil
}

func (*tx) WritesManyAtOnce() bool { return true }

func (t *tx) Commit(ctx context.Context) error {
	err := t.PlainTx.Commit(ctx)
	if unknown, ok := errors.AsType[*sqlengine.UnknownError](err); ok {
		return t.dialect.lookUp(ctx, t.id, unknown)
	}
	if err == nil && t.Wrote {
		return t.dialect.confirm(ctx)
	}
	return err
}
