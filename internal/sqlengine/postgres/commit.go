package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// serverRun tells one run of one server from any other. A crash or a failover may
// give a transaction's id to another, and both change this: the statistics start
// afresh after a crash even if the postmaster lives on.
const serverRun = "date_part('epoch', pg_postmaster_start_time()), '/', date_part('epoch', pg_stat_get_bgwriter_stat_reset_time())"

// transactionID identifies a transaction for good.
const transactionID = "concat(txid_current(), '@', " + serverRun + ")"

// needsNoStandby is asked each time, since a reload may change the answer.
const needsNoStandby = "current_setting('synchronous_standby_names') = ''"

// hasNoForeignTables matters since postgres_fdw commits on the other servers first. If that
// fails or is cut off, the transaction aborts here, whatever became of it there.
const hasNoForeignTables = "NOT EXISTS (SELECT FROM pg_catalog.pg_foreign_table)"

// lookUpTimeout bounds the search for what became of a commit.
const lookUpTimeout = time.Second

// lookUp asks the server about a COMMIT that got no clear answer.
func (d *Dialect) lookUp(ctx context.Context, transaction string, unknown *sqlengine.UnknownError) error {
	id, run, known := strings.Cut(transaction, "@")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookUpTimeout)
	defer cancel()
	for known {
		rows, err := sqlengine.Query(ctx, d,
			"SELECT CASE WHEN concat("+serverRun+") = $2::text THEN txid_status($1::text::bigint) END, "+needsNoStandby+", "+hasNoForeignTables, id, run)
		if err != nil {
			break
		}
		// A commit that was cut off while it waited for a standby may be here only.
		switch status, alone := storage.Text(rows[0][0]), rows[0][1] == true; {
		case status == "committed" && alone:
			return nil
		case status == "aborted" && rows[0][2] == true:
			return fmt.Errorf("the transaction was rolled back: %w", unknown.Cause)
		case status != "in progress":
			return unknown
		}
		time.Sleep(lookUpTimeout / 200)
	}
	return unknown
}

// confirm withholds success from a commit that was cancelled while it may have been
// waiting for a standby: PostgreSQL then stops waiting, and reports success.
func (d *Dialect) confirm(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	ask, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookUpTimeout)
	defer cancel()
	if rows, err := sqlengine.Query(ask, d, "SELECT "+needsNoStandby); err == nil && rows[0][0] == true {
		return nil
	}
	return &sqlengine.UnknownError{Cause: ctx.Err()}
}
