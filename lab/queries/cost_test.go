// Package queries counts what a database reads to answer a query.
package queries

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/mariadb"
	"github.com/lockstep/lockstep/repository"
)

func TestMain(m *testing.M) { mariadb.Main(m) }

type job struct {
	domain.Root[job]
	Serial int64      `db:"serial_no"` // differs in each row
	Run    int64      `db:"run"`       // has four runs of ties, one after another
	Mixed  int64      `db:"mixed"`     // has three, which take turns
	Maybe  *int64     `db:"maybe"`     // is NULL in half the rows
	Due    *time.Time `db:"due"`       // likewise
}

const rows, pageSize = 40_000, 20

// A database has one connection, so that its counter sees all that the store does.
type database struct {
	db *sqlx.DB
	// numbers selects n from 1 to rows, and moment is a time that rises with n.
	numbers, moment, timeType, analyze string
	// dueKey is what an index on due holds.
	dueKey string
	// reads counts up. One page may take so many as most, and a scan takes far more.
	reads func() int
	most  int
}

func onPostgres(t *testing.T, planMode string) database {
	db := testdb.Postgres(t, "postgres", "plan_cache_mode="+planMode)
	return database{
		db: db, numbers: fmt.Sprintf("SELECT generate_series(1, %d) n", rows), moment: "to_timestamp(n)", timeType: "timestamptz",
		analyze: "ANALYZE jobs", dueKey: "due", most: 10 * pageSize,
		reads: func() (n int) {
			testdb.Exec(t, db, "SELECT pg_stat_force_next_flush()")
			require.NoError(t, db.Get(&n, `SELECT sum(pg_stat_get_tuples_returned(oid))::bigint FROM pg_class WHERE relnamespace = current_schema()::regnamespace`))
			return n
		},
	}
}

func onMariaDB(t *testing.T) database {
	db := mariadb.Open(t)
	return database{
		db: db, numbers: fmt.Sprint("SELECT CAST(seq AS SIGNED) n FROM seq_1_to_", rows), moment: "from_unixtime(n)", timeType: "datetime(6)",
		analyze: "ANALYZE TABLE jobs", dueKey: "due", most: 20 * pageSize,
		reads: func() (n int) {
			require.NoError(t, db.Get(&n, "SELECT CAST(sum(variable_value) AS SIGNED) FROM information_schema.session_status "+
				"WHERE variable_name RLIKE '^HANDLER_(READ_(NEXT|PREV)|ICP_ATTEMPTS)' OR variable_name = 'ROWS_READ'"))
			return n
		},
	}
}

// onSQLite takes the index on a time from the manual, since it has to match to the letter.
func onSQLite(t *testing.T) database {
	manual, err := os.ReadFile("../../docs/queries.md")
	require.NoError(t, err)
	index := regexp.MustCompile(`(?s)CREATE INDEX jobs_due ON jobs \((.*?),\s*id\s*\);`).FindSubmatch(manual)
	require.NotNil(t, index)
	db := testdb.SQLite(t)
	return database{
		db: db, numbers: fmt.Sprintf("WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s", rows),
		moment: "datetime(n, 'unixepoch')", timeType: "timestamp", analyze: "ANALYZE", dueKey: string(index[1]), most: 15 * pageSize,
		reads: func() (n int) {
			conn, err := db.Conn(t.Context())
			require.NoError(t, err)
			defer conn.Close()
			require.NoError(t, conn.Raw(func(c any) error {
				hits, _, _ := c.(sqlite.DBStatus).Status(sqlite.DBStatusCacheHit, false)
				misses, _, err := c.(sqlite.DBStatus).Status(sqlite.DBStatusCacheMiss, false)
				n = hits + misses
				return err
			}))
			return n
		},
	}
}

// jobs makes the table. With a tenant's column, every key starts with that.
func (d database) jobs(t *testing.T, tenant string) *repository.WriteRepository[job] {
	var first string
	if tenant != "" {
		first = tenant + ", "
	}
	d.db.SetMaxOpenConns(1)
	testdb.Exec(t, d.db,
		"CREATE TABLE jobs (tenant varchar(20) NOT NULL, id bigint NOT NULL, lock_version bigint NOT NULL, serial_no bigint NOT NULL, run bigint NOT NULL, "+
			"mixed bigint NOT NULL, maybe bigint, due "+d.timeType+", padding char(100), PRIMARY KEY ("+first+"id))",
		fmt.Sprintf("INSERT INTO jobs SELECT 'acme', n, 1, -n, n - n %% %d, n %% 3, CASE WHEN n %% 2 = 0 THEN n %% 4 END, CASE WHEN n %% 2 = 0 THEN %s END, '%0100d' FROM (%s) s",
			rows/4, d.moment, 0, d.numbers))
	for i, columns := range []string{"serial_no, id", "run, id", "mixed DESC, serial_no, id", "maybe, id", "maybe DESC, id", "run, mixed, id", d.dueKey + ", id"} {
		testdb.Exec(t, d.db, fmt.Sprintf("CREATE INDEX jobs_%d ON jobs (%s)", i, first+columns))
	}
	testdb.Exec(t, d.db, d.analyze)
	store, err := dbal.New(d.db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	jobs, err := repository.New(store, repository.Mapping[job]{Table: "jobs", Key: repository.IntegerKey, Tenant: tenant}, nil)
	require.NoError(t, err)
	return jobs
}

func TestAPageByCursorCostsLittleAtAnyDepth(t *testing.T) {
	for name, open := range map[string]func(*testing.T) database{
		"PostgreSQL":               func(t *testing.T) database { return onPostgres(t, "auto") },
		"PostgreSQL, generic plan": func(t *testing.T) database { return onPostgres(t, "force_generic_plan") },
		"MariaDB":                  onMariaDB,
		"SQLite":                   onSQLite,
	} {
		t.Run(name, func(t *testing.T) { open(t).tryOrders(t, "") })
		t.Run(name+", with a tenant", func(t *testing.T) { open(t).tryOrders(t, "tenant") })
	}
}

func (d database) tryOrders(t *testing.T, tenant string) {
	ctx, jobs := repository.WithTenant(t.Context(), "acme"), d.jobs(t, tenant)
	find := func(q repository.Query) (next string, cost int) {
		before := d.reads()
		page, err := jobs.Find(ctx, q)
		require.NoError(t, err)
		require.Len(t, page.Items, q.Limit)
		return page.Next, d.reads() - before
	}
	asc, desc := repository.Asc, repository.Desc
	_, scan := find(repository.Query{OrderBy: []repository.Order{asc("lock_version")}, Limit: 1})
	require.Greater(t, scan, 3*d.most, "the counter missed a scan")
	for name, order := range map[string][]repository.Order{
		"id":               nil,
		"no ties":          {asc("serial_no")},
		"runs of ties":     {asc("run")},
		"ties within ties": {asc("run"), asc("mixed")},
		"backwards":        {desc("run"), desc("id")},
		"mixed directions": {desc("mixed"), asc("serial_no")},
		"NULLs":            {asc("maybe")},
		"NULLs, falling":   {desc("maybe")},
		"times":            {asc("due")},
	} {
		var costs []int
		for _, depth := range []int{0, 100, rows/4 - 10, rows * 3 / 8, rows/2 - 10, rows * 5 / 8, rows - 100} {
			q := repository.Query{OrderBy: order, Limit: pageSize}
			if depth > 0 {
				q.After, _ = find(repository.Query{OrderBy: order, Limit: 1, Offset: depth})
			}
			_, cost := find(q)
			costs = append(costs, cost)
		}
		if slices.Max(costs) > d.most {
			t.Errorf("%s: pages at rising depths cost %v", name, costs)
		}
	}
}
