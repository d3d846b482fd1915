package feed_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
)

// A meter says how many rows and index entries of the events the pool's one session has read.
type meter struct {
	db *sqlx.DB
	// fill adds events to 2,000 streams, given their position and the range of their numbers n.
	fill    string
	analyze string
	read    func() int64
}

func TestAPageAndAPollCostTheSameAtAnySizeOnPostgreSQL(t *testing.T) {
	srv := startPostgres(t, server.PostgresConfig{Settings: map[string]string{"autovacuum": "off"}})
	db := testdb.Open(t, "postgres", srv.DSN())
	checkCosts(t, meter{
		db: db,
		fill: `INSERT INTO events SELECT concat('s', mod(n, 2000)), n / 2000 + 1, 'e', '{}', '{}', now() + n * interval '1 us', %s
			FROM generate_series(%d, %d) n`,
		analyze: "ANALYZE events",
		read: func() (n int64) {
			testdb.Exec(t, db, "SELECT pg_stat_force_next_flush()")
			require.NoError(t, db.Get(&n, `SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
				FROM pg_stat_user_tables t WHERE relname = 'events'`))
			return n
		},
	})
}

func TestAPageAndAPollCostTheSameAtAnySizeOnMariaDB(t *testing.T) {
	_, dsn := startMariaDB(t)
	db := testdb.Open(t, "mysql", dsn)
	checkCosts(t, meter{
		db: db,
		fill: `INSERT INTO events SELECT concat('s', mod(n, 2000)), n DIV 2000 + 1, 'e', '{}', '{}', now(6) + INTERVAL n MICROSECOND, %s
			FROM (SELECT seq n FROM seq_%d_to_%d) numbers`,
		analyze: "ANALYZE TABLE events",
		read: func() (n int64) {
			require.NoError(t, db.Get(&n, `SELECT CAST(sum(variable_value) AS SIGNED) FROM information_schema.session_status
				WHERE variable_name LIKE 'HANDLER_READ%'`))
			return n
		},
	})
}

func checkCosts(t *testing.T, m meter) {
	m.db.SetMaxOpenConns(1)
	_, log := migrate(t, m.db)
	var after int64
	// take reads so many events, and returns what that cost.
	take := func(events int64) int64 {
		before, last := m.read(), after+events
		for e, err := range log.ReadAll(t.Context(), after) {
			require.NoError(t, err)
			if after = e.Position; after == last {
				break
			}
		}
		require.Equal(t, last, after)
		return m.read() - before
	}
	const page, history, backlog, overhead = 1000, 200_000, 20_000, 100
	check := func(what string, events, most int64) {
		assert.LessOrEqual(t, take(events), most+overhead, what)
	}
	var stored int
	fill := func(events int, position string) {
		testdb.Exec(t, m.db, fmt.Sprintf(m.fill, position, stored, stored+events-1))
		stored += events
	}
	none := fmt.Sprint(int64(math.MaxInt64))

	// The statements are prepared, and planned, while the table is small.
	for range 8 {
		fill(10, none)
		take(10)
		take(0)
	}
	fill(history, "n + 1")
	testdb.Exec(t, m.db, "DELETE FROM event_checkpoints", m.analyze)
	check("a page that has its positions", page, page)
	after = int64(stored)
	check("a poll", 0, 0)

	// To give positions, a new reader goes over a page's entries a few times.
	fill(backlog, none)
	check("a page of a backlog that the statistics lack", page, 6*page)
	testdb.Exec(t, m.db, m.analyze)
	check("a page of a backlog", page, 6*page)
	take(int64(stored) - after)
	take(0) // which marks the index entries that are dead
	check("a poll, by statistics that still show the backlog", 0, 0)
}
