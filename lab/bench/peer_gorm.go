package main

import (
	"context"
	"database/sql"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
)

// gormPeer is GORM on pgx, with prepared statements and no implicit transaction.
type gormPeer struct {
	db *gorm.DB
	// forTx leaves preparing to pgx's cache. With PrepareStmt, a statement first
	// seen in a transaction is prepared and closed again in every later one.
	// It is nil inside a transaction.
	forTx *gorm.DB
}

func (e *env) gorm() gormPeer {
	pool := e.pool(sql.Open("pgx", e.dsn))
	open := func(prepare bool) *gorm.DB {
		return must(gorm.Open(postgres.New(postgres.Config{Conn: pool}),
			&gorm.Config{PrepareStmt: prepare, SkipDefaultTransaction: true, Logger: logger.Discard}))
	}
	return gormPeer{open(true), open(false)}
}

func (p gormPeer) with(ctx context.Context) *gorm.DB {
	if p.forTx == nil {
		return p.db
	}
	return p.db.WithContext(ctx)
}

func (p gormPeer) find(ctx context.Context, id string) (*record, error) {
	r := new(record)
	return r, p.with(ctx).Take(r, "id = ?", id).Error
}

func (p gormPeer) findMany(ctx context.Context, ids []string) (rs []*record, err error) {
	err = p.with(ctx).Order("id").Find(&rs, "id IN ?", ids).Error
	return rs, err
}

func (p gormPeer) save(ctx context.Context, r *record) error {
	r.LockVersion++
	done := p.with(ctx).Where("lock_version = ?", r.LockVersion-1).Select("*").UpdateColumns(r)
	return guarded(done.RowsAffected, 1, done.Error)
}

func (p gormPeer) transact(ctx context.Context, work func(peer) error) error {
	return p.forTx.WithContext(ctx).Transaction(func(tx *gorm.DB) error { return work(gormPeer{db: tx}) })
}

type gormOrder struct {
	ID          string
	LockVersion int64
	Customer    string
	Lines       []gormLine `gorm:"foreignKey:OrderID"`
}

func (gormOrder) TableName() string { return "orders" }

type gormLine struct {
	OrderID                   string `gorm:"primaryKey"`
	SKU                       string `gorm:"primaryKey"`
	Position, Quantity, Price int64
}

func (gormLine) TableName() string { return "order_lines" }

// changeOrder loads an order, changes a line and saves: through the
// association, or, knowing which line changed, just that one.
func (p gormPeer) changeOrder(association bool) command {
	return func(ctx context.Context, c *call) error {
		var o gormOrder
		err := p.with(ctx).Preload("Lines", func(db *gorm.DB) *gorm.DB { return db.Order("position") }).Take(&o, "id = ?", c.ids[0]).Error
		if err != nil {
			return err
		}
		o.Lines[changedLine].Quantity++
		o.LockVersion++
		return p.forTx.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			root := tx.Where("lock_version = ?", o.LockVersion-1)
			if association {
				done := root.Session(&gorm.Session{FullSaveAssociations: true}).Updates(&o)
				return guarded(done.RowsAffected, 1, done.Error)
			}
			done := root.Omit(clause.Associations).Updates(&o)
			if err := guarded(done.RowsAffected, 1, done.Error); err != nil {
				return err
			}
			return tx.Updates(&o.Lines[changedLine]).Error
		})
	}
}
