package mariadb

import (
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
)

// sized chooses by the size of the run.
func sized(slice, whole int) int {
	if os.Getenv("LOCKSTEP_FAULTS") == "full" {
		return whole
	}
	return slice
}

// openAlone opens a bank with no tables on one connection, whose counters so see all it does.
func openAlone(t *testing.T, settings ...string) *bank {
	b := openBank(t, DSN(t, settings...))
	b.db.SetMaxOpenConns(1)
	return b
}

// counted sums the session's counters whose names match a regular expression.
func (b *bank) counted(t *testing.T, names string) (n int) {
	require.NoError(t, b.db.Get(&n, "SELECT CAST(sum(variable_value) AS SIGNED) FROM information_schema.session_status WHERE variable_name RLIKE '"+names+"'"))
	return n
}

// The tables are the real ones, since the plan depends on their collation. Where that is
// not the connection's, MariaDB sorts by a column that the WHERE has fixed, and so reads
// the rest of the stream for each page.
func TestReadingALongStreamReadsEachRowAboutOnce(t *testing.T) {
	t.Parallel()
	const reads = "^HANDLER_(READ_|ICP_ATTEMPTS)"
	events := sized(10_000, 100_000)
	for _, setting := range bothProtocols {
		t.Run(setting, func(t *testing.T) {
			b := openAlone(t, setting)
			files, err := migrations.EventLog(dbal.MariaDB)
			require.NoError(t, err)
			names, _ := fs.Glob(files, "*.up.sql")
			for _, name := range names {
				statement, err := fs.ReadFile(files, name)
				require.NoError(t, err)
				testdb.Exec(t, b.db, string(statement))
			}
			testdb.Exec(t, b.db, fmt.Sprintf("INSERT INTO event_streams (stream_name, stream_version) VALUES ('long', %d)", events),
				fmt.Sprint(`INSERT INTO events (stream_name, event_version, event_type, payload, metadata, recorded_at)
					SELECT 'long', seq, 'noted', 'null', '{}', NOW() FROM seq_1_to_`, events))
			require.NoError(t, errorOf(b.log.Version(t.Context(), "long")))

			before, last := b.counted(t, reads), int64(0)
			for e, err := range b.log.Read(t.Context(), "long", 0) {
				require.NoError(t, err)
				last++
				require.Equal(t, last, e.Version)
			}
			require.EqualValues(t, events, last)
			read := b.counted(t, reads) - before
			require.GreaterOrEqual(t, read, events, "the counters missed the read")
			require.Less(t, read, 4*events, "rows read by the server")
		})
	}
}

type counters struct {
	A int64 `db:"a"`
	B int64 `db:"b"`
	C int64 `db:"c"`
	D int64 `db:"d"`
	E int64 `db:"e"`
	F int64 `db:"f"`
	G int64 `db:"g"`
	H int64 `db:"h"`
	I int64 `db:"i"`
	J int64 `db:"j"`
	K int64 `db:"k"`
}

type tally struct {
	domain.Root[tally]
	counters
}

// The server has one limit on prepared statements for all its clients.
func TestPreparedStatementsStayFewWhicheverColumnsChange(t *testing.T) {
	t.Parallel()
	b := openAlone(t)
	testdb.Exec(t, b.db, `CREATE TABLE tallies (id bigint PRIMARY KEY, lock_version bigint NOT NULL,
		a int, b int, c int, d int, e int, f int, g int, h int, i int, j int, k int)`)
	tallies, err := repository.New(b.store, repository.Mapping[tally]{Table: "tallies", Key: repository.IntegerKey}, nil)
	require.NoError(t, err)
	one := &tally{Root: domain.NewRoot[tally]("1")}
	fields := reflect.ValueOf(&one.counters).Elem()
	sets := 1 << fields.NumField()
	for set := range sets {
		for i := range fields.NumField() {
			fields.Field(i).SetInt(fields.Field(i).Int() + int64(set>>i&1))
		}
		require.NoError(t, tallies.Save(t.Context(), one))
		if set%256 == 255 {
			require.LessOrEqual(t, b.counted(t, "^COM_STMT_PREPARE$")-b.counted(t, "^COM_STMT_(CLOSE|REPREPARE)$"), 160, "after %d sets of columns", set)
		}
	}
	var total int
	require.NoError(t, b.db.Get(&total, "SELECT a + b + c + d + e + f + g + h + i + j + k FROM tallies"))
	require.Equal(t, fields.NumField()*sets/2, total)
}
