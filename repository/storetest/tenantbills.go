package storetest

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// A bill is a tenant's aggregate. No field holds the tenant.
type bill struct {
	domain.Root[bill]
	Number *string `db:"number"`
	Total  int64   `db:"total"`
	Items  []billItem
}

type billItem struct {
	SKU      string `db:"sku"`
	Quantity int64  `db:"quantity"`
}

type billID = domain.ID[bill]

func newBill(id billID, total int64, skus ...string) *bill {
	b := &bill{Root: domain.NewRoot(id), Total: total}
	for _, sku := range skus {
		b.Items = append(b.Items, billItem{sku, total})
	}
	return b
}

func (b *bill) String() string {
	return fmt.Sprintf("%s v%d %d %v", b.ID(), b.Version(), b.Total, b.Items)
}

func raiseBill(b *bill) error {
	b.Total++
	for i := range b.Items {
		b.Items[i].Quantity++
	}
	return nil
}

func raiseBills(bs []*bill) error {
	for _, b := range bs {
		_ = raiseBill(b)
	}
	return nil
}

// A billing is a repository of bills, and the contexts of two tenants.
type billing struct {
	*repository.WriteRepository[bill]
	f               *fixture
	mapping         repository.Mapping[bill]
	acme, zeta, all context.Context
}

// billing makes the tables. Unless it is "", softDelete is that column of the mapping.
func (f *fixture) billing(tenantType, softDelete string, cfg repository.Config) *billing {
	table := f.table("tenant_id " + tenantType + ` NOT NULL, id {name} NOT NULL, lock_version bigint NOT NULL, number {name},
		total bigint NOT NULL, deleted_at {time}, PRIMARY KEY (tenant_id, id), UNIQUE (tenant_id, number)`)
	items := f.table("tenant_id " + tenantType + ` NOT NULL, bill_id {name} NOT NULL, position integer NOT NULL, sku {name} NOT NULL,
		quantity bigint NOT NULL, PRIMARY KEY (tenant_id, bill_id, sku), FOREIGN KEY (tenant_id, bill_id) REFERENCES ` + table + " (tenant_id, id)")
	return f.billingOn(repository.Mapping[bill]{
		Table: table, Name: "Bill", Key: repository.TextKey, Tenant: "tenant_id", SoftDelete: softDelete, Unique: [][]string{{"number"}},
		Children: []repository.Child{{Field: "Items", Table: items, ParentColumn: "bill_id", KeyColumn: "sku"}},
	}, cfg)
}

func (f *fixture) billingOn(m repository.Mapping[bill], cfg repository.Config) *billing {
	return &billing{newRepo(f, m, cfg), f, m, f.as("acme"), f.as("zeta"), repository.AllTenants(f.ctx)}
}

func (f *fixture) as(tenant string) context.Context { return repository.WithTenant(f.ctx, tenant) }

func (r *billing) insert(ctx context.Context, bs ...*bill) {
	r.f.t.Helper()
	require.NoError(r.f.t, r.BatchInsert(ctx, bs))
}

func (r *billing) get(ctx context.Context, id billID) *bill {
	r.f.t.Helper()
	b, err := r.FindByID(ctx, id)
	require.NoError(r.f.t, err)
	return b
}

// list describes all the bills that a context sees.
func (r *billing) list(ctx context.Context, conds ...repository.Cond) string {
	r.f.t.Helper()
	found, err := r.FindAll(ctx, conds...)
	require.NoError(r.f.t, err)
	return listBills(found)
}

func listBills(bs []*bill) string {
	texts := make([]string, len(bs))
	for i, b := range bs {
		texts[i] = b.String()
	}
	return strings.Join(texts, "; ")
}

// callsOnID returns each call that names one bill, which is at version 1.
func (r *billing) callsOnID(id billID) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"FindByID":   func(ctx context.Context) error { return errorOf(r.FindByID(ctx, id)) },
		"FindOne":    func(ctx context.Context) error { return errorOf(r.FindOne(ctx, repository.Eq("id", id))) },
		"Update":     func(ctx context.Context) error { return errorOf(r.Update(ctx, id, raiseBill)) },
		"UpdateAt":   func(ctx context.Context) error { return errorOf(r.UpdateAt(ctx, id, 1, raiseBill)) },
		"UpdateMany": func(ctx context.Context) error { return errorOf(r.UpdateMany(ctx, []billID{id}, raiseBills)) },
		"DeleteAt":   func(ctx context.Context) error { return r.DeleteAt(ctx, id, 1, nil) },
		"ForUpdate":  r.inUnit(func(ctx context.Context) error { return errorOf(r.FindByIDForUpdate(ctx, id)) }),
		"NoWait":     r.inUnit(func(ctx context.Context) error { return errorOf(r.FindByIDForUpdateNoWait(ctx, id)) }),
	}
}

// callsOnObject returns each call that is given a stored bill and needs it to be current.
func (r *billing) callsOnObject(b *bill) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"Save":        func(ctx context.Context) error { return r.Save(ctx, b) },
		"Delete":      func(ctx context.Context) error { return r.Delete(ctx, b) },
		"BatchUpdate": func(ctx context.Context) error { return r.BatchUpdate(ctx, []*bill{b}) },
		"BatchDelete": func(ctx context.Context) error { return r.BatchDelete(ctx, []*bill{b}) },
		"Verify":      r.inUnit(func(ctx context.Context) error { return r.Verify(ctx, b) }),
	}
}

// callsOnMany returns each call that says how many bills it found. Some are given ids.
func (r *billing) callsOnMany(ids ...billID) map[string]func(context.Context) (int, error) {
	count := func(bs []*bill, err error) (int, error) { return len(bs), err }
	return map[string]func(context.Context) (int, error){
		"FindByIDs":  func(ctx context.Context) (int, error) { return count(r.FindByIDs(ctx, ids)) },
		"FindAll":    func(ctx context.Context) (int, error) { return count(r.FindAll(ctx)) },
		"FindPage":   func(ctx context.Context) (int, error) { return count(r.FindPage(ctx, "", 100)) },
		"UpdateEach": func(ctx context.Context) (int, error) { return r.UpdateEach(ctx, raiseBill) },
		"Or": func(ctx context.Context) (int, error) {
			return count(r.FindAll(ctx, repository.Or(repository.Eq("tenant_id", "acme"), repository.Ge("total", 0))))
		},
		"Count": func(ctx context.Context) (int, error) {
			n, err := r.Count(ctx)
			return int(n), err
		},
		"Find": func(ctx context.Context) (int, error) {
			page, err := r.Find(ctx, repository.Query{Total: true, Limit: 1, OrderBy: []repository.Order{repository.Desc("total")}})
			return int(page.Total), err
		},
		"All": func(ctx context.Context) (n int, _ error) {
			for _, err := range r.All(ctx) {
				if err != nil {
					return 0, err
				}
				n++
			}
			return n, nil
		},
		"Claim": func(ctx context.Context) (n int, _ error) {
			err := r.f.uow.Run(ctx, func(ctx context.Context) (err error) {
				n, err = count(r.Claim(ctx, repository.Query{}))
				return err
			})
			return n, err
		},
	}
}

func (r *billing) inUnit(work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return r.f.uow.Run(ctx, work) }
}

// needOneServer skips a test that does not apply to tables that are partitioned by tenant.
func (f *fixture) needOneServer(reason string) {
	f.t.Helper()
	if f.createTenantTable != nil {
		f.t.Skip("the tables may be sharded, and " + reason)
	}
}
