package tenants

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/relay"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// A cluster is a server whose partitions are on two others.
type cluster struct {
	dsn    string
	front  *sqlx.DB
	shards [2]*sqlx.DB
	links  [2]*relay.Relay
}

func startCluster(t *testing.T) *cluster {
	pg, front := startServer(t, nil)
	c := &cluster{dsn: pg.DSN(), front: front}
	testdb.Exec(t, front, "CREATE EXTENSION postgres_fdw")
	for i := range c.shards {
		pg, c.shards[i] = startServer(t, nil)
		c.links[i], _ = testdb.Relayed(t, pg.DSN())
		host, port, err := net.SplitHostPort(c.links[i].Addr())
		require.NoError(t, err)
		testdb.Exec(t, front,
			fmt.Sprintf("CREATE SERVER shard%d FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%s', dbname 'postgres', sslmode 'disable')", i, host, port),
			fmt.Sprintf("CREATE USER MAPPING FOR postgres SERVER shard%d OPTIONS (user 'postgres')", i))
	}
	return c
}

// keys matches the constraints that end a list of columns. Only the shards can have them.
var keys = regexp.MustCompile(`(?s),\s*PRIMARY KEY \(.*`)

func (c *cluster) create(t *testing.T, name, columns string) {
	t.Helper()
	testdb.Exec(t, c.front, "CREATE TABLE "+name+" ("+keys.ReplaceAllString(columns, "")+") PARTITION BY HASH (tenant_id)")
	for i, shard := range c.shards {
		testdb.Exec(t, shard, "CREATE TABLE "+name+" ("+columns+")")
		testdb.Exec(t, c.front, fmt.Sprintf("CREATE FOREIGN TABLE %s_p%d PARTITION OF %[1]s FOR VALUES WITH (MODULUS 2, REMAINDER %[2]d) "+
			"SERVER shard%[2]d OPTIONS (table_name '%[1]s')", name, i))
	}
}

// tenantOn returns the name of a tenant whose rows a shard has.
func (c *cluster) tenantOn(t *testing.T, shard int) (name string) {
	require.NoError(t, c.front.Get(&name, `SELECT n::text FROM generate_series(1, 99) n
		WHERE satisfies_hash_partition('invoices'::regclass, 2, $1, n::text) LIMIT 1`, shard))
	return name
}

func TestOnForeignPartitions(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.create(t, "invoices", invoiceColumns)
	c.create(t, "lines", lineColumns)
	store := openStore(t, c.dsn)
	invoices, uow := invoicesIn(t, store, "tenant_id"), unitofwork.New(store, nil)
	first := repository.WithTenant(t.Context(), c.tenantOn(t, 0))

	t.Run("the suite", func(t *testing.T) {
		const noUpsert = "a foreign table takes no upsert"
		runTenantTests(t, c.dsn, c.create, map[string]string{"ForceUpsertLeavesTheOtherTenantAlone": noUpsert})
	})
	t.Run("no update is lost", func(t *testing.T) { contend(t, invoices, uow.RunWithRetry) })
	t.Run("Check passes", func(t *testing.T) { require.NoError(t, invoices.Check(t.Context())) })
	t.Run("ForceUpsert is refused", func(t *testing.T) {
		require.ErrorContains(t, invoices.ForceUpsert(first, []*invoice{newInvoice("1", 1)}), "UpdateOrCreate")
	})
	t.Run("a tenant needs only its own server", func(t *testing.T) {
		before := c.links[1].RoundTrips()
		require.NoError(t, invoices.Save(first, newInvoice("own", 1)))
		for range 8 { // after five runs a plan may be a generic one
			require.NoError(t, errorOf(invoices.Update(first, "own", raise)))
		}
		require.Equal(t, before, c.links[1].RoundTrips())
	})
	t.Run("a commit that only the shard made is an unknown outcome", func(t *testing.T) {
		err := uow.Run(first, func(ctx context.Context) error {
			defer c.links[0].Inject(1, relay.Fault{}) // the shard's reply to COMMIT
			return invoices.Save(ctx, newInvoice("lost", 1))
		})
		require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
		require.NoError(t, errorOf(invoices.FindByID(first, "lost")))
	})
	t.Run("a write that is cancelled while the shard commits is an unknown outcome", func(t *testing.T) {
		require.NoError(t, invoices.Save(first, newInvoice("slow", 1)))
		c.cancelDuringCommit(t, first, store)
	})
}

func (c *cluster) cancelDuringCommit(t *testing.T, ctx context.Context, store repository.Store) {
	type head struct{ domain.Root[head] } // without children, a save is one statement
	heads, err := repository.New(store, repository.Mapping[head]{Table: "invoices", Key: repository.TextKey, Tenant: "tenant_id"}, nil)
	require.NoError(t, err)
	h, err := heads.FindByID(ctx, "slow")
	require.NoError(t, err)
	testdb.Exec(t, c.shards[0],
		"CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END'",
		"CREATE CONSTRAINT TRIGGER hold AFTER UPDATE ON invoices INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.id = 'slow') EXECUTE FUNCTION hold()")
	holder := c.shards[0].MustBegin()
	defer func() { _ = holder.Rollback() }()
	holder.MustExec("SELECT pg_advisory_xact_lock(1)")
	await := func(query string) {
		require.Eventually(t, func() (holds bool) { return c.shards[0].Get(&holds, query) == nil && holds }, time.Minute, 5*time.Millisecond, query)
	}

	saving, cancel := context.WithCancel(ctx)
	defer cancel()
	saved := make(chan error, 1)
	go func() { saved <- heads.Save(saving, h) }()
	await("SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
	cancel()
	require.ErrorIs(t, <-saved, domain.ErrOutcomeUnknown)
	require.NoError(t, holder.Rollback())
	await("SELECT lock_version = 2 FROM invoices WHERE id = 'slow'")
}
