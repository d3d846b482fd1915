package columns_test

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/mariadb"
	"github.com/lockstep/lockstep/repository"
)

func TestMariaDBLeavesTheSessionsClockAlone(t *testing.T) {
	t.Parallel()
	for _, zone := range []string{"+08:00", "-03:30"} {
		c := client{db: testdb.Open(t, "mysql", mariadb.DSN(t, "time_zone="+url.QueryEscape("'"+zone+"'")))}
		tb := c.create(t, "items", "timestamp NULL, local datetime DEFAULT now()")
		items := open(t, tb, repository.Mapping[item[time.Time]]{})
		require.NoError(t, items.Save(t.Context(), newItem(1, second)))
		const isRecent = "local BETWEEN now() - INTERVAL 10 MINUTE AND now()"
		assert.Equal(t, map[string]string{"1": "1"}, tb.texts(t, isRecent), "a default in %s", zone)

		selected, err := items.Select(t.Context(), sq.Select("*").From(tb.name).Where(isRecent))
		require.NoError(t, err)
		require.Len(t, selected, 1, "NOW() in a query in %s", zone)
		assert.Equal(t, second, selected[0].V)
	}
}

func TestMariaDBKeepsBothHoursWhenClocksGoBack(t *testing.T) {
	t.Parallel()
	back := time.Date(2024, 10, 27, 1, 0, 0, 0, time.UTC)
	dsn := mariadb.DSN(t, "charset=utf8mb4")
	testdb.Exec(t, testdb.Open(t, "mysql", dsn),
		"REPLACE INTO mysql.time_zone VALUES (9000, 'N')",
		"REPLACE INTO mysql.time_zone_name VALUES ('Seasons', 9000)",
		"REPLACE INTO mysql.time_zone_transition_type VALUES (9000, 0, 3600, 0, 'W'), (9000, 1, 7200, 1, 'S')",
		fmt.Sprintf("REPLACE INTO mysql.time_zone_transition VALUES (9000, %d, 1), (9000, %d, 0)", may6.Unix(), back.Unix()))
	tb := client{db: testdb.Open(t, "mysql", dsn+"&time_zone=%27Seasons%27")}.create(t, "items", "timestamp NULL")
	items := open(t, tb, repository.Mapping[item[time.Time]]{})

	for i, at := range []time.Time{sept18, back.Add(-30 * time.Minute), back.Add(30 * time.Minute)} {
		a := newItem(i+1, at)
		require.NoError(t, items.Save(t.Context(), a))
		assert.Equal(t, at, a.V)
		assert.Equal(t, fmt.Sprint(at.Unix()), tb.texts(t, "unix_timestamp(v)")[a.ID().String()])
	}
	assert.Equal(t, []string{"1"}, idsWhere(t, items, repository.Eq("v", sept18)))
}

// The condition on a time converts its argument, and has a branch for the zero date.
func TestMariaDBFindsATimeThroughAnIndex(t *testing.T) {
	t.Parallel()
	c := mariaDBClients(t)[0]
	c.db.SetMaxOpenConns(1)
	for _, column := range []string{"datetime", "timestamp"} {
		tb := c.create(t, column+"s", column+" NULL, INDEX (v)")
		testdb.Exec(t, c.db, "INSERT INTO "+tb.name+" SELECT seq, 1, '', '2024-05-05' + INTERVAL seq MOD 4 DAY FROM seq_1_to_2000")
		items := open(t, tb, repository.Mapping[item[time.Time]]{})
		require.NoError(t, items.Check(t.Context()))
		first, err := items.FindByID(t.Context(), "1")
		require.NoError(t, err)
		reads := func() (n int) {
			require.NoError(t, c.db.Get(&n, "SELECT variable_value + 0 FROM information_schema.session_status WHERE variable_name = 'rows_read'"))
			return n
		}
		before := reads()
		page, err := items.FindPage(t.Context(), "", 5, repository.Eq("v", first.V))
		require.NoError(t, err)
		assert.Len(t, page, 5)
		assert.InDelta(t, 5, reads()-before, 2, "rows read for a page of %s", column)
	}
}
