package main

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// pgxPeer is hand-written SQL on pgx's own pool, with its statement cache and binary protocol.
type pgxPeer struct {
	db interface {
		Begin(context.Context) (pgx.Tx, error)
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
		QueryRow(context.Context, string, ...any) pgx.Row
		SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
		CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
	}
}

const pgxLocking = "pgx FOR UPDATE"

const (
	accountColumns = "id, lock_version, owner, email, currency, balance, changed_at"
	selectAccounts = "SELECT " + accountColumns + " FROM accounts "
	accountArrays  = "unnest($1::uuid[], $2::bigint[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::timestamptz[])"
	updateAccount  = `UPDATE accounts SET lock_version = lock_version + 1, owner = $3, email = $4, currency = $5, balance = $6, changed_at = $7
		WHERE id = $1 AND lock_version = $2`
	updateAccounts = `UPDATE accounts a SET lock_version = a.lock_version + 1, owner = u.owner, email = u.email,
		currency = u.currency, balance = u.balance, changed_at = u.changed_at
		FROM ` + accountArrays + " u(" + accountColumns + ") WHERE a.id = u.id AND a.lock_version = u.lock_version"
	insertAccounts = "INSERT INTO accounts (" + accountColumns + ") SELECT * FROM " + accountArrays
	upsertAccounts = insertAccounts + ` ON CONFLICT (id) DO UPDATE SET lock_version = accounts.lock_version + 1, owner = excluded.owner,
		email = excluded.email, currency = excluded.currency, balance = excluded.balance, changed_at = excluded.changed_at`
)

func (e *env) pgx() pgxPeer {
	cfg := must(pgxpool.ParseConfig(e.dsn))
	cfg.MaxConns = poolSize
	pool := must(pgxpool.NewWithConfig(e.ctx, cfg))
	e.onClose(func() error { pool.Close(); return nil })
	return pgxPeer{pool}
}

func (r *record) values() []any {
	return []any{r.ID, r.LockVersion, r.Owner, r.Email, r.Currency, r.Balance, r.ChangedAt}
}

func scanRecord(row pgx.Row) (*record, error) {
	r := new(record)
	return r, row.Scan(&r.ID, &r.LockVersion, &r.Owner, &r.Email, &r.Currency, &r.Balance, &r.ChangedAt)
}

func (p pgxPeer) query(ctx context.Context, sql string, args ...any) ([]*record, error) {
	rows, _ := p.db.Query(ctx, sql, args...) // CollectRows reports the error
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*record, error) { return scanRecord(row) })
}

// exec runs a write that should touch want rows.
func (p pgxPeer) exec(ctx context.Context, want int, sql string, args ...any) error {
	tag, err := p.db.Exec(ctx, sql, args...)
	return guarded(tag.RowsAffected(), want, err)
}

// pipeline sends statements together. Each should touch one row.
func (p pgxPeer) pipeline(ctx context.Context, batch *pgx.Batch) error {
	for _, q := range batch.QueuedQueries {
		q.Exec(func(tag pgconn.CommandTag) error { return guarded(tag.RowsAffected(), 1, nil) })
	}
	return p.db.SendBatch(ctx, batch).Close()
}

func (p pgxPeer) find(ctx context.Context, id string) (*record, error) {
	return scanRecord(p.db.QueryRow(ctx, selectAccounts+"WHERE id = $1", id))
}

func (p pgxPeer) findMany(ctx context.Context, ids []string) ([]*record, error) {
	if len(ids) == 2 { // PostgreSQL keeps a plan for this form, and plans a short array each time
		return p.query(ctx, selectAccounts+"WHERE id IN ($1, $2) ORDER BY id", ids[0], ids[1])
	}
	keys := make([]pgtype.UUID, len(ids))
	for i, id := range ids {
		keys[i] = binaryID(id)
	}
	return p.query(ctx, selectAccounts+"WHERE id = ANY($1) ORDER BY id", keys)
}

func (p pgxPeer) save(ctx context.Context, r *record) error {
	return p.exec(ctx, 1, updateAccount, r.values()...)
}

func (p pgxPeer) transact(ctx context.Context, work func(peer) error) error {
	return pgx.BeginFunc(ctx, p.db, func(tx pgx.Tx) error { return work(pgxPeer{tx}) })
}

// pgxLockedDeposit is the pessimistic way, and needs a transaction.
func pgxLockedDeposit(ctx context.Context, p peer, c *call) error {
	r, err := scanRecord(p.(pgxPeer).db.QueryRow(ctx, selectAccounts+"WHERE id = $1 FOR UPDATE", c.ids[0]))
	if err != nil {
		return err
	}
	r.add(1)
	return p.save(ctx, r)
}

// pgxLeanDeposit reads and writes only the columns that a deposit needs, which no general repository can.
func pgxLeanDeposit(ctx context.Context, p peer, c *call) error {
	var version, balance int64
	if err := p.(pgxPeer).db.QueryRow(ctx, "SELECT lock_version, balance FROM accounts WHERE id = $1", c.ids[0]).Scan(&version, &balance); err != nil {
		return err
	}
	return p.(pgxPeer).exec(ctx, 1, "UPDATE accounts SET lock_version = lock_version + 1, balance = $3, changed_at = $4 WHERE id = $1 AND lock_version = $2",
		c.ids[0], version, balance+1, time.Now())
}

func pgxPipeline(ctx context.Context, p peer, rs []*record) error {
	var batch pgx.Batch
	for _, r := range rs {
		batch.Queue(updateAccount, r.values()...)
	}
	return p.(pgxPeer).pipeline(ctx, &batch)
}

// pgxArrays runs a statement that takes one array for each column.
func pgxArrays(sql string) bulk {
	return func(ctx context.Context, p peer, rs []*record) error {
		n := len(rs)
		owners, emails, currencies := make([]string, n), make([]string, n), make([]string, n)
		versions, balances, times := make([]int64, n), make([]int64, n), make([]time.Time, n)
		for i, r := range rs {
			versions[i], owners[i], emails[i], currencies[i], balances[i], times[i] = r.LockVersion, r.Owner, r.Email, r.Currency, r.Balance, r.ChangedAt
		}
		return p.(pgxPeer).exec(ctx, n, sql, binaryIDs(rs), versions, owners, emails, currencies, balances, times)
	}
}

func pgxCopy(ctx context.Context, p peer, rs []*record) error {
	n, err := p.(pgxPeer).db.CopyFrom(ctx, pgx.Identifier{"accounts"}, strings.Split(accountColumns, ", "),
		pgx.CopyFromSlice(len(rs), func(i int) ([]any, error) {
			values := rs[i].values()
			values[0] = binaryID(rs[i].ID)
			return values, nil
		}))
	return guarded(n, len(rs), err)
}

func pgxDelete(ctx context.Context, p peer, rs []*record) error {
	if len(rs) == 1 {
		return p.(pgxPeer).exec(ctx, 1, "DELETE FROM accounts WHERE id = $1 AND lock_version = $2", rs[0].ID, rs[0].LockVersion)
	}
	versions := make([]int64, len(rs))
	for i, r := range rs {
		versions[i] = r.LockVersion
	}
	return p.(pgxPeer).exec(ctx, len(rs), `DELETE FROM accounts a USING unnest($1::uuid[], $2::bigint[]) u(id, lock_version)
		WHERE a.id = u.id AND a.lock_version = u.lock_version`, binaryIDs(rs), versions)
}

func pgxInsert(ctx context.Context, p peer, rs []*record) error {
	if len(rs) == 1 {
		return p.(pgxPeer).exec(ctx, 1, "INSERT INTO accounts ("+accountColumns+") VALUES ($1, $2, $3, $4, $5, $6, $7)", rs[0].values()...)
	}
	return pgxArrays(insertAccounts)(ctx, p, rs)
}

// binaryID is the form in which pgx sends a uuid in an array or a COPY without a detour through text.
func binaryID(id string) pgtype.UUID { return pgtype.UUID{Bytes: uuid.MustParse(id), Valid: true} }

func binaryIDs(rs []*record) []pgtype.UUID {
	ids := make([]pgtype.UUID, len(rs))
	for i, r := range rs {
		ids[i] = binaryID(r.ID)
	}
	return ids
}
