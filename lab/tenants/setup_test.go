// Package tenants tests the ways in which PostgreSQL keeps tenants apart: row policies,
// schemas, partitions, and partitions on other servers.
package tenants

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
)

type invoice struct {
	domain.Root[invoice]
	Total int64 `db:"total"`
	Lines []line
}

type line struct {
	SKU      string `db:"sku"`
	Quantity int64  `db:"quantity"`
}

type (
	invoiceID   = domain.ID[invoice]
	invoiceRepo = repository.WriteRepository[invoice]
)

const (
	invoiceColumns = "tenant_id text NOT NULL, id text NOT NULL, lock_version bigint NOT NULL, total bigint NOT NULL, PRIMARY KEY (tenant_id, id)"
	lineColumns    = `tenant_id text NOT NULL, invoice_id text NOT NULL, position integer NOT NULL, sku text NOT NULL,
		quantity bigint NOT NULL, PRIMARY KEY (tenant_id, invoice_id, sku)`
)

func newInvoice(id invoiceID, total int64) *invoice {
	return &invoice{Root: domain.NewRoot(id), Total: total, Lines: []line{{"x", total}}}
}

func raise(i *invoice) error {
	i.Total++
	i.Lines[0].Quantity++
	return nil
}

// startServer returns a server of the test's own, since it needs roles, settings or the log.
func startServer(t *testing.T, settings map[string]string) (*server.Postgres, *sqlx.DB) {
	t.Helper()
	testdb.Env(t, "LOCKSTEP_POSTGRES_DSN") // it is set wherever the tests are meant to use servers
	pg, err := server.StartPostgres(t.Context(), server.PostgresConfig{Settings: settings})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pg.Stop()) })
	return pg, testdb.Open(t, "postgres", pg.DSN())
}

func openStore(t *testing.T, dsn string) *postgresbatch.Store {
	t.Helper()
	db := testdb.Open(t, "postgres", dsn)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	store, err := postgresbatch.New(db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func invoicesIn(t *testing.T, store repository.Store, tenantColumn string) *invoiceRepo {
	t.Helper()
	invoices, err := repository.New(store, repository.Mapping[invoice]{
		Table: "invoices", Key: repository.TextKey, Tenant: tenantColumn,
		Children: []repository.Child{{Field: "Lines", Table: "lines", ParentColumn: "invoice_id", KeyColumn: "sku"}},
	}, nil)
	require.NoError(t, err)
	return invoices
}

// A unit runs work for the context's tenant, and retries it.
type unit func(ctx context.Context, work func(context.Context) error) error

// contend has the workers of two tenants raise each tenant's invoice 1. Their first tries all load it before any saves.
func contend(t *testing.T, invoices *invoiceRepo, run unit) {
	t.Helper()
	const workers, rounds = 3, 5
	ctxs := []context.Context{repository.WithTenant(t.Context(), "acme"), repository.WithTenant(t.Context(), "zeta")}
	for i, ctx := range ctxs {
		require.NoError(t, run(ctx, func(ctx context.Context) error { return invoices.Save(ctx, newInvoice("1", int64(1000*i))) }))
	}
	for range rounds {
		var loaded, done sync.WaitGroup
		errs := make([]error, 2*workers)
		loaded.Add(len(errs))
		for i := range errs {
			done.Go(func() {
				arrive := sync.OnceFunc(loaded.Done)
				defer arrive()
				errs[i] = run(ctxs[i%2], func(ctx context.Context) error {
					return errorOf(invoices.Update(ctx, "1", func(found *invoice) error {
						arrive()
						loaded.Wait()
						return raise(found)
					}))
				})
			})
		}
		done.Wait()
		require.NoError(t, errors.Join(errs...))
	}
	for i, ctx := range ctxs {
		require.NoError(t, run(ctx, func(ctx context.Context) error {
			found, err := invoices.FindOne(ctx)
			if want := int64(1000*i + workers*rounds); err == nil && (found.Total != want || found.Lines[0].Quantity != want) {
				err = fmt.Errorf("the invoice has %d and %v, not %d", found.Total, found.Lines, want)
			}
			return err
		}))
	}
}

func errorOf[T any](_ T, err error) error { return err }
