package tenants

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storetest"
	"github.com/lockstep/lockstep/unitofwork"
)

func partition(t *testing.T, db *sqlx.DB, name, columns string) {
	t.Helper()
	const partitions = 4
	testdb.Exec(t, db, "CREATE TABLE "+name+" ("+columns+") PARTITION BY HASH (tenant_id)")
	for i := range partitions {
		testdb.Exec(t, db, fmt.Sprintf("CREATE TABLE %s_p%d PARTITION OF %[1]s FOR VALUES WITH (MODULUS %[3]d, REMAINDER %[2]d)", name, i, partitions))
	}
}

// runTenantTests runs the tests of the conformance suite that are about tenants, but for those named.
func runTenantTests(t *testing.T, dsn string, create func(t *testing.T, name, columns string), except map[string]string) {
	storetest.Run(t, storetest.Config{CreateTenantTable: create, Open: func(t *testing.T) (repository.Store, *sqlx.DB) {
		if !strings.Contains(t.Name(), "/tenant") && !strings.Contains(t.Name(), "/softDelete/") {
			t.Skip("it is not about tenants")
		}
		if reason := except[path.Base(t.Name())]; reason != "" {
			t.Skip(reason)
		}
		db := testdb.Open(t, "postgres", dsn)
		store, err := dbal.New(db, nil)
		require.NoError(t, err)
		return store, db
	}})
}

func TestTheTenantTestsPassOnPartitions(t *testing.T) {
	t.Parallel()
	dsn := testdb.PostgresDSN(t)
	db := testdb.Open(t, "postgres", dsn)
	runTenantTests(t, dsn, func(t *testing.T, name, columns string) { partition(t, db, name, columns) }, nil)
}

// useEveryCall makes each kind of statement for one tenant, on n invoices.
func useEveryCall(t *testing.T, ctx context.Context, invoices *invoiceRepo, uow *unitofwork.UnitOfWork, n int) {
	t.Helper()
	all, ids := make([]*invoice, n), make([]invoiceID, n)
	for i := range all {
		ids[i] = invoiceID(fmt.Sprint(i))
		all[i] = newInvoice(ids[i], 1)
	}
	replaceLines := func(all []*invoice) error {
		for _, i := range all {
			i.Lines = []line{{i.Lines[0].SKU + "x", 1}, {i.Lines[0].SKU, 2}}
		}
		return nil
	}
	require.NoError(t, errors.Join(invoices.BatchInsert(ctx, all), invoices.BatchUpdate(ctx, all),
		errorOf(invoices.UpdateMany(ctx, ids, replaceLines)), errorOf(invoices.UpdateMany(ctx, ids, replaceLines)),
		errorOf(invoices.Update(ctx, "0", raise)), errorOf(invoices.UpdateEach(ctx, raise, repository.Gt("total", 0))),
		errorOf(invoices.BatchUpdateSkipConflicts(ctx, all)), errorOf(invoices.Explain(ctx, all[0]))))
	require.ErrorIs(t, invoices.BatchUpdate(ctx, all), domain.ErrConflict)
	require.ErrorIs(t, invoices.Save(ctx, newInvoice("0", 1)), domain.ErrConflict)
	page, err := invoices.Find(ctx, repository.Query{OrderBy: []repository.Order{repository.Desc("total")}, Limit: 1})
	require.NoError(t, errors.Join(err, errorOf(invoices.Count(ctx)), errorOf(invoices.FindPage(ctx, "0", 5)),
		errorOf(invoices.Find(ctx, repository.Query{OrderBy: []repository.Order{repository.Desc("total")}, After: page.Next, Total: true})),
		errorOf(invoices.Select(ctx, sq.Select("i.*").From("invoices i").Join("lines l ON l.invoice_id = i.id"))),
		invoices.ForceUpsert(ctx, all), invoices.Save(ctx, &invoice{Root: domain.RestoreRoot(ids[0], all[0].Version())})))
	require.NoError(t, uow.Run(ctx, func(ctx context.Context) error {
		locked, err := invoices.FindByIDForUpdate(ctx, "0")
		require.NoError(t, errors.Join(err, invoices.Verify(ctx, locked), errorOf(invoices.Claim(ctx, repository.Query{}))))
		return invoices.Delete(ctx, locked)
	}))
	require.NoError(t, errors.Join(invoices.BatchDelete(ctx, all[1:]), errorOf(invoices.UpdateOrCreate(ctx, "0",
		func(id invoiceID) (*invoice, error) { return newInvoice(id, 1), nil }, raise)), errorOf(invoices.ForceDelete(ctx, ids))))
}

// scan matches the node of a plan that reads a partition, whether or not it ran.
var scan = regexp.MustCompile(`Scan (?:Backward )?(?:using \S+ )?on (?:invoices|lines)_p(\d)\b`)

func TestEachStatementTouchesOnePartition(t *testing.T) {
	t.Parallel()
	pg, admin := startServer(t, map[string]string{
		"shared_preload_libraries": "auto_explain", "auto_explain.log_min_duration": "0", "auto_explain.log_analyze": "on",
	})
	partition(t, admin, "invoices", invoiceColumns)
	partition(t, admin, "lines", lineColumns)
	for _, mode := range []string{"force_custom_plan", "force_generic_plan"} {
		store := openStore(t, pg.DSN()+"&plan_cache_mode="+mode)
		invoices, uow := invoicesIn(t, store, "tenant_id"), unitofwork.New(store, nil)
		acme := repository.WithTenant(t.Context(), "acme")
		for _, n := range []int{1, 3, 40} {
			useEveryCall(t, acme, invoices, uow, n)
			require.NoError(t, uow.Run(acme, func(ctx context.Context) error {
				useEveryCall(t, ctx, invoices, uow, n)
				return nil
			}))
		}
		log, err := pg.TakeLog()
		require.NoError(t, err)
		var scans int
		for plan := range strings.SplitSeq(log, "Query Text:") {
			nodes := scan.FindAllStringSubmatch(plan, -1)
			for _, node := range nodes {
				require.Equal(t, nodes[0][1], node[1], "%s: %s", mode, plan)
			}
			scans += len(nodes)
		}
		require.Greater(t, scans, 200)
	}
}
