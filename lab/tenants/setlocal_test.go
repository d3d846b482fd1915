package tenants

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/relay"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// setting returns a unit that first gives a setting the tenant's name, as SET LOCAL does.
func setting(store *postgresbatch.Store, name string) unit {
	uow := unitofwork.New(store, nil)
	return func(ctx context.Context, work func(context.Context) error) error {
		return uow.RunWithRetry(ctx, func(ctx context.Context) error {
			if _, err := store.Querier(ctx).ExecContext(ctx, "SELECT set_config($1, $2, true)", name, repository.TenantOf(ctx)); err != nil {
				return err
			}
			return work(ctx)
		})
	}
}

func asApp(dsn string) string { return strings.Replace(dsn, "postgres@", "app@", 1) }

func TestRowPoliciesHoldUnderRetries(t *testing.T) {
	t.Parallel()
	pg, admin := startServer(t, nil)
	testdb.Exec(t, admin, "CREATE ROLE app LOGIN")
	for table, columns := range map[string]string{"invoices": invoiceColumns, "lines": lineColumns} {
		testdb.Exec(t, admin, "CREATE TABLE "+table+" ("+columns+")", "GRANT ALL ON "+table+" TO app",
			"ALTER TABLE "+table+" ENABLE ROW LEVEL SECURITY",
			"CREATE POLICY own ON "+table+" USING (tenant_id = current_setting('app.tenant', true))")
	}
	store := openStore(t, asApp(pg.DSN()))
	invoices, run := invoicesIn(t, store, "tenant_id"), setting(store, "app.tenant")
	contend(t, invoices, run)

	acme := repository.WithTenant(t.Context(), "acme")
	require.ErrorIs(t, errorOf(invoices.FindByID(acme, "1")), domain.ErrNotFound, "the setting outlived its transaction")
	require.ErrorContains(t, invoices.Save(acme, newInvoice("2", 0)), "row-level security")
	require.NoError(t, run(acme, func(ctx context.Context) error {
		n, err := invoices.Count(repository.AllTenants(ctx))
		require.EqualValues(t, 1, n)
		return err
	}))
}

func TestASchemaForEachTenantHoldsUnderRetries(t *testing.T) {
	t.Parallel()
	pg, admin := startServer(t, nil)
	create := func(schema string) {
		testdb.Exec(t, admin, "CREATE SCHEMA IF NOT EXISTS "+schema,
			"CREATE TABLE "+schema+".invoices (id text PRIMARY KEY, lock_version bigint NOT NULL, total bigint NOT NULL)",
			"CREATE TABLE "+schema+".lines (invoice_id text REFERENCES "+schema+".invoices, position integer, sku text, quantity bigint)")
	}
	create("acme")
	create("zeta")
	store := openStore(t, pg.DSN())
	invoices, run := invoicesIn(t, store, ""), setting(store, "search_path")
	contend(t, invoices, run)

	acme := repository.WithTenant(t.Context(), "acme")
	update := func(ctx context.Context) error { return errorOf(invoices.Update(ctx, "1", raise)) }
	for range 20 {
		require.NoError(t, run(acme, update))
	}
	log, err := pg.TakeLog()
	require.NoError(t, err)
	require.Less(t, strings.Count(log, "does not exist"), 20, "each transaction has the pool prepare what it cannot")

	// With tables of those names on the pool's own path, the statements are prepared there.
	create("public")
	testdb.Exec(t, admin, "TRUNCATE acme.invoices, zeta.invoices CASCADE")
	contend(t, invoicesIn(t, store, ""), run)
	var strays int
	require.NoError(t, admin.Get(&strays, "SELECT count(*) FROM public.invoices"))
	require.Zero(t, strays)
}

func TestARoleThatCannotLookUpACommitWorksWithoutThat(t *testing.T) {
	t.Parallel()
	pg, admin := startServer(t, nil)
	testdb.Exec(t, admin, "CREATE ROLE app LOGIN", "CREATE TABLE invoices ("+invoiceColumns+")", "CREATE TABLE lines ("+lineColumns+")",
		"GRANT ALL ON invoices, lines TO app")
	for _, function := range []string{"", "txid_current", "txid_status", "pg_postmaster_start_time", "pg_stat_get_bgwriter_stat_reset_time"} {
		t.Run("without "+function, func(t *testing.T) {
			testdb.Exec(t, admin, "TRUNCATE invoices, lines")
			if function != "" {
				testdb.Exec(t, admin, "REVOKE EXECUTE ON FUNCTION "+function+" FROM PUBLIC")
				defer testdb.Exec(t, admin, "GRANT EXECUTE ON FUNCTION "+function+" TO PUBLIC")
			}
			link, dsn := testdb.Relayed(t, asApp(pg.DSN()))
			store := openStore(t, dsn)
			invoices, uow := invoicesIn(t, store, "tenant_id"), unitofwork.New(store, nil)
			contend(t, invoices, uow.RunWithRetry)

			acme := repository.WithTenant(t.Context(), "acme")
			err := uow.Run(acme, func(ctx context.Context) error {
				defer link.Inject(1, relay.Fault{}) // the reply to COMMIT
				return invoices.Save(ctx, newInvoice("2", 0))
			})
			if function == "" {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
			}
			require.NoError(t, errorOf(invoices.FindByID(acme, "2")))
		})
	}
}
