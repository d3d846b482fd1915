package columns_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

// Matching every form by a function of the column would read the whole table.
func TestSQLiteFindsEveryFormOfATimeThroughAnIndex(t *testing.T) {
	for column, forms := range map[string][]string{"date": may6Forms, "datetime": slices.Concat(may6Forms, zonedForms)} {
		t.Run(column, func(t *testing.T) {
			rec := &recorder{dsn: sqliteDSN(t)}
			db := sqlx.NewDb(sql.OpenDB(rec), "sqlite")
			t.Cleanup(func() { require.NoError(t, db.Close()) })
			tb := client{db: db}.create(t, "items", column)
			testdb.Exec(t, db, "CREATE INDEX items_v ON items (v)")
			var want []string
			for i, form := range forms {
				tb.insert(t, i+1, "'"+form+"'")
				want = append(want, strconv.Itoa(i+1))
			}
			tb.insert(t, 100, "'2024-05-05'")
			tb.insert(t, 101, "'2024-05-07T00:00:00Z'")

			items := open(t, tb, repository.Mapping[item[time.Time]]{})
			for name, cond := range map[string]repository.Cond{"Eq": repository.Eq("v", may6), "In": repository.In("v", may6, sept18)} {
				assert.Equal(t, want, idsWhere(t, items, cond), name)
				assert.Regexp(t, `SEARCH \S+ USING .*INDEX items_v`, rec.lastPlan(t, db), name)
			}
		})
	}
}

// A recorder opens real SQLite connections, and remembers the last query on them.
type recorder struct {
	dsn, query string
	args       []any
}

func (r *recorder) Driver() driver.Driver { return &sqlite.Driver{} }

func (r *recorder) Connect(context.Context) (driver.Conn, error) {
	conn, err := r.Driver().Open(r.dsn)
	return recordedConn{conn, r}, err
}

func (r *recorder) lastPlan(t *testing.T, db *sqlx.DB) (plan string) {
	var steps []struct {
		ID, Parent, NotUsed int
		Detail              string
	}
	require.NoError(t, db.Select(&steps, "EXPLAIN QUERY PLAN "+r.query, r.args...))
	for _, step := range steps {
		plan += step.Detail + "\n"
	}
	return plan
}

// A recordedConn has only the basic methods, so that every query goes through Prepare.
type recordedConn struct {
	driver.Conn
	recorder *recorder
}

func (c recordedConn) Prepare(query string) (driver.Stmt, error) {
	stmt, err := c.Conn.Prepare(query)
	return recordedStmt{stmt, c.recorder, query}, err
}

type recordedStmt struct {
	driver.Stmt
	recorder *recorder
	query    string
}

func (s recordedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	s.recorder.query, s.recorder.args = s.query, nil
	for _, arg := range args {
		s.recorder.args = append(s.recorder.args, arg.Value)
	}
	return s.Stmt.(driver.StmtQueryContext).QueryContext(ctx, args)
}
