package postgresbatch_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

// raw is a Valuer that gives []byte whatever its column's type, as many do.
type raw string

func (r raw) Value() (driver.Value, error) { return []byte(r), nil }

func (r *raw) Scan(src any) error {
	var text sql.NullString
	err := text.Scan(src)
	*r = raw(text.String)
	return err
}

type exotic struct {
	domain.Root[exotic]
	Mood    *string     `db:"mood"`
	Short   string      `db:"short"`
	Code    string      `db:"code"`
	Fixed   *string     `db:"fixed"`
	Bits    *string     `db:"bits"`
	Small   int64       `db:"small"`
	Price   *string     `db:"price"`
	Real    float32     `db:"real"`
	Doc     *raw        `db:"doc"`
	Digits  *raw        `db:"digits"`
	Label   *raw        `db:"label"`
	Blob    []byte      `db:"blob"`
	Escaped string      `db:"escaped"`
	Count   int64       `db:"as_text"`
	Day     *time.Time  `db:"day"`
	Wall    *time.Time  `db:"wall"`
	Box     *string     `db:"box"`
	Literal *string     `db:"literal"`
	Moods   []string    `db:"moods,array"`
	Shorts  []string    `db:"shorts,array"`
	Holes   []*int64    `db:"holes,array"`
	Tokens  []uuid.UUID `db:"tokens,array"`
	Times   []time.Time `db:"times,array"`
	Flags   []bool      `db:"flags,array"`
	Quote   int64       `db:"say \"hi\""`
	Marks   int64       `db:"why? $1 ?? :x %d"`
}

// The table shares its name with a built-in type.
var exoticDDL = []string{
	"CREATE TYPE mood AS ENUM ('sad', 'so so')",
	"CREATE DOMAIN code AS varchar(3) NOT NULL CHECK (VALUE <> 'bad')",
	`CREATE TABLE line (id uuid PRIMARY KEY, lock_version integer NOT NULL, mood mood, short varchar(3), code code,
		fixed char(3), bits bit(3), small smallint, price numeric(22, 2), real real, doc jsonb, digits integer, label text,
		blob bytea, escaped bytea, as_text text, day date, wall timestamp, box box, literal integer[],
		moods mood[], shorts varchar(3)[], holes bigint[], tokens uuid[], times timestamptz[], flags boolean[],
		"say ""hi""" bigint, "why? $1 ?? :x %d" bigint)`,
}

func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func TestAValueGivesTheSameResultAloneAndInABatch(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"binary_parameters=no", "binary_parameters=yes"} {
		t.Run(setting, func(t *testing.T) {
			on(t, []kind{portable, batching}, testExoticValues, setting, "synchronous_commit=off")
		})
	}
}

func testExoticValues(t *testing.T, f *fixture) {
	testdb.Exec(t, f.direct, exoticDDL...)
	repo := newRepo(f, repository.Mapping[exotic]{Table: "line"})
	moment := time.Date(2024, 2, 29, 23, 30, 0, 1000, time.UTC)
	sizes := []int{1, 2, 9, 130}
	if f.kind == portable {
		sizes = sizes[:2]
	}
	for name, c := range map[string]struct {
		value exotic
		state string // of the error, if it is refused
	}{
		"zero": {},
		"kept": {value: exotic{
			Mood: new("so so"), Short: "üüü", Code: "abc", Fixed: new("abc"), Bits: new("101"), Small: -32768,
			Price: new("12345678901234567890.12"), Real: 0.1, Doc: new(raw(`{"a": "\\x41 \"q\""}`)), Digits: new(raw("1234")),
			Label: new(raw(`\x41`)), Blob: []byte{0, '\\', 0xff}, Escaped: `\x41`, Count: 42,
			Day: new(moment.Truncate(24 * time.Hour)), Wall: &moment, Box: new("(2,2),(1,1)"), Literal: new("{{1,2},{3,4}}"),
			Moods: []string{"so so", "sad"}, Shorts: []string{`"`, `\`, ",{}"}, Holes: []*int64{nil, new(int64(1))},
			Tokens: []uuid.UUID{uuid.Max}, Times: []time.Time{moment}, Flags: []bool{true, false}, Quote: 1, Marks: 2,
		}},
		"JSON null":            {value: exotic{Doc: new(raw("null")), Blob: []byte{}, Moods: []string{}}},
		"not of the enum":      {exotic{Mood: new("glad")}, "22P02"},
		"too long":             {exotic{Short: "abcd"}, "22001"},
		"too long for domain":  {exotic{Code: "abcd"}, "22001"},
		"too long for char":    {exotic{Fixed: new("abcd")}, "22001"},
		"too long in an array": {exotic{Shorts: []string{"abcd"}}, "22001"},
		"too many bits":        {exotic{Bits: new("1010")}, "22026"},
		"against the domain":   {exotic{Code: "bad"}, "23514"},
		"too large":            {exotic{Small: 32768}, "22003"},
		"not JSON":             {exotic{Doc: new(raw("{"))}, "22P02"},
	} {
		for _, n := range sizes {
			for _, path := range []string{"insert", "update", "upsert"} {
				batch := make([]*exotic, n)
				for i := range batch {
					batch[i] = &exotic{Root: domain.NewRoot(domain.NewID[exotic]())}
				}
				if path == "update" {
					require.NoError(t, repo.BatchInsert(f.ctx, batch))
				}
				subject, where := batch[n/2], fmt.Sprintf("%s, %s of %d", name, path, n)
				c.value.Root = subject.Root
				*subject = c.value
				var err error
				switch {
				case path == "upsert":
					err = repo.ForceUpsert(f.ctx, batch)
				case n == 1:
					err = repo.Save(f.ctx, subject)
				case path == "insert":
					err = repo.BatchInsert(f.ctx, batch)
				default:
					err = repo.BatchUpdate(f.ctx, batch)
				}
				if c.state != "" {
					assert.Equal(t, c.state, sqlState(err), "%s: %v", where, err)
				} else if assert.NoError(t, err, where) {
					loaded, err := repo.FindByID(f.ctx, subject.ID())
					require.NoError(t, err, where)
					require.Equal(t, subject, loaded, where)
				}
			}
		}
	}
}

func TestATableMayHaveAnyName(t *testing.T) {
	on(t, everyKind, func(t *testing.T, f *fixture) {
		// The short ones are likely names for an alias or a CTE in generated SQL.
		for name, quoted := range map[string]string{
			`it's "odd"? $1`: `"it's ""odd""? $1"`, "t": "t", "v": "v", "u": "u", "l": "l", "locked": "locked", "excluded": "excluded", "input": "input",
		} {
			testdb.Exec(t, f.direct, "CREATE TABLE "+quoted+" (LIKE counters INCLUDING ALL)")
			f.counters = newRepo(f, repository.Mapping[counter]{Table: name, Unique: countersMapping.Unique})
			for _, n := range []int{1, 2, 130} {
				cs := f.saved(n)
				require.NoError(t, errors.Join(f.counters.BatchUpdate(f.ctx, cs), f.counters.ForceUpsert(f.ctx, cs), f.counters.Check(f.ctx)), name)
				found, err := f.counters.FindByIDs(f.ctx, idsOf(cs...))
				require.NoError(t, err, name)
				require.Equal(t, cs, found, name)
				require.NoError(t, f.counters.BatchDelete(f.ctx, cs), name)
			}
		}
	}, "synchronous_commit=off")
}

// Rows of different partitions can have the same ctid.
func TestABatchOnAPartitionedTableWritesOnlyItsOwnRows(t *testing.T) {
	on(t, everyKind, func(t *testing.T, f *fixture) {
		testdb.Exec(t, f.direct, "DROP TABLE counters",
			"CREATE TABLE counters (id uuid PRIMARY KEY, lock_version bigint NOT NULL, n bigint, code text) PARTITION BY HASH (id)",
			"CREATE TABLE even PARTITION OF counters FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
			"CREATE TABLE odd PARTITION OF counters FOR VALUES WITH (MODULUS 2, REMAINDER 1)")
		cs := f.saved(300)
		for _, batch := range [][]*counter{cs[:2], cs[2:11], cs[20:150]} {
			for i, c := range batch {
				c.N = int64(i + 1)
			}
			require.NoError(t, f.counters.BatchUpdate(f.ctx, batch))
		}
		require.NoError(t, f.counters.BatchDelete(f.ctx, cs[290:]))
		all, err := f.counters.FindAll(f.ctx)
		require.NoError(t, err)
		require.Equal(t, cs[:290], all)
	})
}

func TestARowPolicyThatHidesAnUpdateIsExplained(t *testing.T) {
	on(t, everyKind, func(t *testing.T, f *fixture) {
		if f.number("SELECT count(*) FROM pg_roles WHERE rolname = current_user AND rolsuper") == 0 {
			t.Skip("taking on another role needs a superuser")
		}
		cs := f.saved(2)
		cs[0].N, cs[1].Code = 1, new("ro")
		require.NoError(t, f.counters.BatchUpdate(f.ctx, cs))
		testdb.Exec(t, f.direct,
			"ALTER TABLE counters ENABLE ROW LEVEL SECURITY", "CREATE POLICY reads ON counters FOR SELECT USING (true)",
			"CREATE POLICY writes ON counters FOR UPDATE USING (code IS NULL)", "GRANT SELECT ON counters TO pg_write_all_data")
		f.db.SetMaxOpenConns(1)
		testdb.Exec(t, f.db, "SET ROLE pg_write_all_data")

		var batch *domain.BatchError
		require.ErrorAs(t, f.counters.BatchUpdate(f.ctx, cs), &batch)
		require.Len(t, batch.Conflicts, 1)
		require.EqualValues(t, 2, f.number("SELECT max(lock_version) FROM counters"))
		explained, err := f.counters.Explain(f.ctx, cs[1])
		require.NoError(t, err)
		require.True(t, explained.Suppressed)
	})
}
