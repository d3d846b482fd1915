package main

import (
	"context"
	"database/sql"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"
)

// bunPeer is bun on its own driver. It writes values into the SQL, so it has nothing to prepare.
type bunPeer struct{ db bun.IDB }

func (e *env) bun() bunPeer {
	connector := pgdriver.NewConnector(pgdriver.WithDSN(e.dsn), pgdriver.WithReadTimeout(0))
	db := bun.NewDB(e.pool(sql.OpenDB(connector), nil), pgdialect.New())
	return bunPeer{db}
}

func (p bunPeer) find(ctx context.Context, id string) (*record, error) {
	r := &record{ID: id}
	return r, p.db.NewSelect().Model(r).WherePK().Scan(ctx)
}

func (p bunPeer) findMany(ctx context.Context, ids []string) (rs []*record, err error) {
	err = p.db.NewSelect().Model(&rs).Where("id IN (?)", bun.List(ids)).Order("id").Scan(ctx)
	return rs, err
}

func (p bunPeer) save(ctx context.Context, r *record) error {
	r.LockVersion++
	return bunExec(ctx, p.db.NewUpdate().Model(r).WherePK().Where("lock_version = ?", r.LockVersion-1), 1)
}

func (p bunPeer) transact(ctx context.Context, work func(peer) error) error {
	return p.db.RunInTx(ctx, nil, func(_ context.Context, tx bun.Tx) error { return work(bunPeer{tx}) })
}

// bunBulk is bun's bulk update, with a guard.
func bunBulk(ctx context.Context, p peer, rs []*record) error {
	for _, r := range rs {
		r.LockVersion++
	}
	return bunExec(ctx, p.(bunPeer).db.NewUpdate().Model(&rs).Bulk().Where("?TableAlias.lock_version = _data.lock_version - 1"), len(rs))
}

func bunExec(ctx context.Context, q *bun.UpdateQuery, want int) error {
	done, err := q.Exec(ctx)
	if err != nil {
		return err
	}
	n, err := done.RowsAffected()
	return guarded(n, want, err)
}
