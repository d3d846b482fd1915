package main

import (
	"context"
	"strconv"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// schemas are tenants, composite keys, soft delete and nested children.
func schemas() []workload {
	plain := named("lockstep plain")
	return inSection("schemas",
		workload{
			name: "Update", rows: 100_000, long: true, effect: deposited, cast: (*env).keyedOtherwise,
			goals: []goal{
				{subject: "lockstep tenant", against: plain, ratio: 0.95},
				{subject: "lockstep composite key", against: plain, ratio: 0.95},
				{subject: "lockstep soft delete", against: plain, ratio: 0.95},
			},
		},
		workload{
			name: "an invoice of 20 lines with 2 taxes each, one changed", effect: deposited,
			cast: func(e *env) []contender {
				s, g := open(e, e.postgresBatch(nil), invoices, nil), e.gorm()
				return []contender{
					s.as("lockstep", (*subject[invoice]).update),
					{"GORM one line", s.table, changeInvoice(g.forTx, g.forTx, false)},
					{"GORM one line, PrepareStmt", s.table, changeInvoice(g.db, g.db, false)},
					{"GORM one line, PrepareStmt to load", s.table, changeInvoice(g.db, g.forTx, false)},
					{"GORM associations", s.table, changeInvoice(g.db, g.forTx, true)},
				}
			},
			goals: []goal{{subject: "lockstep", against: anyORM, ratio: 2}, {subject: "lockstep", against: named("GORM associations")}},
		})
}

type passbook struct {
	domain.Root[passbook]
	Branch  int64  `db:"branch"`
	Number  int64  `db:"id"`
	Owner   string `db:"owner"`
	Balance int64  `db:"balance"`
}

// keyedOtherwise has the same columns in each table, so that only the mapping and the key differ.
func (e *env) keyedOtherwise() []contender {
	const branch = "1"
	store := e.postgresBatch(nil)
	e.ctx = repository.WithTenant(e.ctx, branch)
	passbooks := func(m repository.Mapping[passbook], key, id string) *subject[passbook] {
		return open(e, store, shape[passbook]{
			mapping: m, key: key,
			columns: "branch bigint NOT NULL, owner text NOT NULL, balance bigint NOT NULL, deleted_at timestamptz",
			tally:   "SELECT " + id + ", lock_version, balance FROM " + m.Table,
			fresh: func(n int) *passbook {
				return &passbook{Branch: 1, Number: int64(n + 1), Owner: "Owner " + strconv.Itoa(n)}
			},
			balance: func(p *passbook) *int64 { return &p.Balance },
		}, nil)
	}
	type mapping = repository.Mapping[passbook]
	update := (*subject[passbook]).update
	return []contender{
		passbooks(mapping{Table: "plain", Key: repository.IntegerKey}, "id", "id").as("lockstep plain", update),
		passbooks(mapping{Table: "tenanted", Key: repository.IntegerKey, Tenant: "branch"}, "branch, id", "id").
			as("lockstep tenant", func(s *subject[passbook], ctx context.Context, c *call) error {
				return s.update(repository.WithTenant(ctx, branch), c)
			}),
		passbooks(mapping{Table: "composite", KeyColumns: []string{"branch", "id"}}, "branch, id", "branch || ',' || id").as("lockstep composite key", update),
		passbooks(mapping{Table: "soft", Key: repository.IntegerKey, SoftDelete: "deleted_at"}, "id", "id").as("lockstep soft delete", update),
	}
}

type (
	invoice struct {
		domain.Root[invoice]
		Customer string `db:"customer"`
		Lines    []invoiceLine
	}
	invoiceLine struct {
		ID       int64 `db:"id"`
		Quantity int64 `db:"quantity"`
		Price    int64 `db:"price"`
		Taxes    []tax
	}
	tax struct {
		Name string `db:"name"`
		Rate int64  `db:"rate"`
	}
)

// invoices is a table with two levels of children.
var invoices = shape[invoice]{
	mapping: repository.Mapping[invoice]{Table: "invoices", Children: []repository.Child{{
		Field: "Lines", Table: "invoice_lines", ParentColumn: "invoice_id", KeyColumn: "id",
		Children: []repository.Child{{Field: "Taxes", Table: "taxes", ParentColumn: "line_id", KeyColumn: "name", Unordered: true}},
	}}},
	columns: "customer text NOT NULL",
	more: `CREATE TABLE invoice_lines (id bigint PRIMARY KEY, invoice_id uuid NOT NULL REFERENCES invoices,
			position bigint NOT NULL, quantity bigint NOT NULL, price bigint NOT NULL);
		CREATE INDEX ON invoice_lines (invoice_id);
		CREATE TABLE taxes (line_id bigint NOT NULL REFERENCES invoice_lines, name text NOT NULL, rate bigint NOT NULL, PRIMARY KEY (line_id, name))`,
	tally: "SELECT id, lock_version, (SELECT sum(quantity) FROM invoice_lines WHERE invoice_id = invoices.id) FROM invoices",
	rows:  2_000,
	fresh: func(n int) *invoice {
		v := &invoice{Root: newRoot[invoice](), Customer: "Customer " + strconv.Itoa(n)}
		for i := range orderLines {
			v.Lines = append(v.Lines, invoiceLine{ID: int64(n*orderLines + i + 1), Price: 1999, Taxes: []tax{{"city", 2}, {"state", 6}}})
		}
		return v
	},
	balance: func(v *invoice) *int64 { return &v.Lines[changedLine].Quantity },
}

type (
	gormInvoice struct {
		ID          string
		LockVersion int64
		Customer    string
		Lines       []gormInvoiceLine `gorm:"foreignKey:InvoiceID"`
	}
	gormInvoiceLine struct {
		ID                        int64
		InvoiceID                 string
		Position, Quantity, Price int64
		Taxes                     []gormTax `gorm:"foreignKey:LineID"`
	}
	gormTax struct {
		LineID int64  `gorm:"primaryKey"`
		Name   string `gorm:"primaryKey"`
		Rate   int64
	}
)

func (gormInvoice) TableName() string     { return "invoices" }
func (gormInvoiceLine) TableName() string { return "invoice_lines" }
func (gormTax) TableName() string         { return "taxes" }

// changeInvoice is [gormPeer.changeOrder] for an invoice, with a choice of settings for each half.
func changeInvoice(load, save *gorm.DB, association bool) command {
	return func(ctx context.Context, c *call) error {
		var v gormInvoice
		err := load.WithContext(ctx).Preload("Lines", func(db *gorm.DB) *gorm.DB { return db.Order("position") }).
			Preload("Lines.Taxes").Take(&v, "id = ?", c.ids[0]).Error
		if err != nil {
			return err
		}
		changed := &v.Lines[changedLine]
		if err := expect(len(changed.Taxes), 2, nil); err != nil {
			return err
		}
		changed.Quantity++
		v.LockVersion++
		return save.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			root := tx.Where("lock_version = ?", v.LockVersion-1)
			if association {
				done := root.Session(&gorm.Session{FullSaveAssociations: true}).Updates(&v)
				return guarded(done.RowsAffected, 1, done.Error)
			}
			done := root.Model(&gormInvoice{ID: v.ID}).UpdateColumn("lock_version", v.LockVersion)
			if err := guarded(done.RowsAffected, 1, done.Error); err != nil {
				return err
			}
			return tx.Model(changed).Omit(clause.Associations).UpdateColumn("quantity", changed.Quantity).Error
		})
	}
}
