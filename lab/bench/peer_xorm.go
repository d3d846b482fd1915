package main

import (
	"context"
	"database/sql"
	"time"

	"xorm.io/xorm"
)

// xormPeer is xorm on pgx, which caches prepared statements for it. The guard is xorm's own version tag.
type xormPeer struct {
	engine *xorm.Engine
	tx     *xorm.Session
}

func (e *env) xorm() xormPeer {
	engine := must(xorm.NewEngine("pgx", e.dsn))
	engine.SetTZDatabase(time.UTC)
	e.pool(engine.DB().DB, nil)
	return xormPeer{engine: engine}
}

func (p xormPeer) session(ctx context.Context) *xorm.Session {
	if p.tx != nil {
		return p.tx
	}
	return p.engine.Context(ctx)
}

func (p xormPeer) find(ctx context.Context, id string) (*record, error) {
	r := new(record)
	found, err := p.session(ctx).ID(id).NoAutoCondition().Get(r)
	if err == nil && !found {
		err = sql.ErrNoRows
	}
	return r, err
}

func (p xormPeer) findMany(ctx context.Context, ids []string) (rs []*record, err error) {
	err = p.session(ctx).In("id", ids).Asc("id").Find(&rs)
	return rs, err
}

func (p xormPeer) save(ctx context.Context, r *record) error {
	n, err := p.session(ctx).ID(r.ID).AllCols().Omit("id").Update(r)
	return guarded(n, 1, err)
}

func (p xormPeer) transact(ctx context.Context, work func(peer) error) error {
	tx := p.engine.NewSession().Context(ctx)
	defer tx.Close() // rolls back unless committed
	if err := tx.Begin(); err != nil {
		return err
	}
	if err := work(xormPeer{tx: tx}); err != nil {
		return err
	}
	return tx.Commit()
}
