package columns_test

import (
	"database/sql"
	"encoding/json"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

func TestPostgreSQLKeepsOrRefusesEachPair(t *testing.T) {
	t.Parallel()
	clients := postgresClients(t)
	testdb.Exec(t, clients[0].db, "CREATE TYPE mood AS ENUM ('sad', 'glad')", "CREATE DOMAIN birthday AS date")
	runMatrix(t, clients, slices.Concat(
		standardPairs(), timesInNumbers(), datePairs(), jsonPairs("json"), postgresScalars(), postgresTimes(), postgresJSON(), postgresArrays()))
}

func postgresScalars() []pair {
	return []pair{
		plain("real", is[float32](0.1, "0.1"), is[float32](1.2345678, "1.2345678")),
		plain("real", is(1.5, "1.5"), becomes(1+1e-12, 1, "1")),
		plain("double precision", is(math.Inf(1), "'Infinity'"), is(math.Inf(-1), "'-Infinity'")).named("infinite"),
		plain("decimal(10,2)", is("10.50", "10.5"), becomes("10.005", "10.01", "10.01")),
		plain("decimal(10,2)", becomes(10.006, 10.01, "10.01"), is(0.0, "0")).named("rounded"),
		plain("numeric", is("12345678901234567890.123456789", "12345678901234567890.123456789"), is("1.0", "1.0")),
		plain("money", is("$1,000.50", "1000.5"), is("-$0.01", "-0.01")),
		refused("integer", true),
		refused("boolean", 1),
		refused("money", 1.5),
		plain("char(3)", becomes("ab", "ab ", "'ab'"), is("abc", "'abc'")).named("padded"),
		plain("text", is(`\x41`, `'\x41'`), is(`a\`, `'a\'`)).named("with a backslash"),
		plain("bytea", is([]byte{0, 0xff, '\\'}, `'\x00ff5c'`), is([]byte{}, "''"), null[[]byte]()),
		plain("bytea", is(`\x41`, `'\x5c783431'`), is("é", `'\xc3a9'`)),
		plain("uuid", becomes("FFFFFFFF-0000-4000-8000-000000000000", uuidB.String(), "'"+uuidB.String()+"'"),
			is(uuidA.String(), "'"+uuidA.String()+"'")).named("in upper case"),
		refused("uuid", int64(7)),
		plain("mood", is[status]("sad", "'sad'"), is[status]("glad", "'glad'")),
		plain("inet", is("192.0.2.1", "'192.0.2.1'"), is("2001:db8::1/64", "'2001:db8::1/64'")),
		plain("cidr", is("192.0.2.0/24", "'192.0.2.0/24'"), is("2001:db8::/32", "'2001:db8::/32'")),
		plain("macaddr", is(new("08:00:2b:01:02:03"), "'08:00:2b:01:02:03'"), null[*string]()),
		plain("bit(4)", is("0101", "B'0101'"), is("1111", "B'1111'")),
		plain("int4range", is("[1,5)", "'[1,5)'"), is("empty", "'empty'")),
		plain("tsvector", is("'cat' 'fat'", "'fat cat'"), is("", "''")),
		// PostgreSQL has no = for these two.
		plain("point", is("(1,2.5)", "'(1,2.5)'"), is("(0,0)", "'(0,0)'")).withoutEq(),
		plain("xml", is("<a>b</a>", "'<a>b</a>'"), is("<c/>", "'<c/>'")).withoutEq(),
	}
}

func postgresTimes() []pair {
	const micros = "'2024-05-06 07:08:09.123456+00'"
	return []pair{
		plain("timestamptz", becomes(nanosecond, microsecond, micros), is(time.Time{}, "'0001-01-01 00:00:00+00'")),
		plain("timestamptz", is(new(microsecond), micros), null[*time.Time]()),
		plain("timestamptz", becomes(valid(nanosecond), valid(microsecond), micros), null[sql.Null[time.Time]]()),
		plain("timestamptz", is("2024-05-06T07:08:09.123456Z", micros), is("2024-05-06T00:00:00Z", "'2024-05-06 00:00:00+00'")),
		plain("timestamptz(0)", becomes(microsecond, second, "'2024-05-06 07:08:09+00'"), is(may6, "'2024-05-06 00:00:00+00'")),
		refused("timestamptz", second.Unix()),
		plain("timestamp", becomes(nanosecond, microsecond, "'2024-05-06 07:08:09.123456'"), is(may6, "'2024-05-06'")),
		plain("timestamp", is("2024-05-06T07:08:09Z", "'2024-05-06 07:08:09'"), is("2024-05-06T00:00:00Z", "'2024-05-06'")),
		plain("birthday", becomes(midnightEast, sept18, "'2024-09-18'"), is(may6, "'2024-05-06'")),
		plain("text", is(microsecond, "'2024-05-06T07:08:09.123456Z'"), is(may6, "'2024-05-06T00:00:00Z'")),
		plain("time", is("09:30:00", "'09:30'"), is("23:59:59.123456", "'23:59:59.123456'"), is("24:00:00", "'24:00'")),
		plain("time", is(clock(9, 30), "'09:30'"), becomes(eveningWest, clock(23, 30), "'23:30'")).orRefused(),
		plain("timetz", is("09:30:00+02", "'09:30+02'"), is("23:00:00.5+05:30", "'23:00:00.5+05:30'")),
		plain("timetz", is(clock(9, 30), "'09:30+00'"), becomes(midnightEast, clock(22, 0), "'22:00+00'")).
			shownBy("(v AT TIME ZONE 'UTC')::text").orRefused(),
		refused("time", 90*time.Minute),
		plain("interval", is("01:30:00", "'90 minutes'"), is("1 year 2 mons 3 days", "'14 months 3 days'")),
		refused("interval", 90*time.Minute),
	}
}

func postgresJSON() []pair {
	const spaced = `{"a": 2, "b": 1}`
	return []pair{
		plain("json", is(`{"b":1, "a":2}`, `'{"b":1, "a":2}'`), is("[]", "'[]'")).withoutEq(),
		plain("jsonb", is(spaced, "'"+spaced+"'"), is("[]", "'[]'")),
		plain("jsonb", is([]byte(spaced), "'"+spaced+"'"), null[[]byte]()),
		plain("jsonb", is(json.RawMessage(spaced), "'"+spaced+"'"), null[json.RawMessage]()),
		plain("jsonb", is(labels{"a": "b"}, `'{"a": "b"}'`), is(labels{}, "'{}'")),
		asJSON("jsonb", becomes(json.RawMessage(`{"b":1,"a":2}`), json.RawMessage(spaced), "'"+spaced+"'"),
			is(json.RawMessage("null"), "'null'"), null[json.RawMessage]()),
		asJSON("jsonb", is(settings{"é", []int{1}}, `'{"Theme": "é", "Sizes": [1]}'`), is(settings{}, `'{"Theme": "", "Sizes": null}'`)),
		asJSON("jsonb", is(map[string]any{"id": json.Number("9007199254740993")}, `'{"id": 9007199254740993}'`), is(map[string]any(nil), "'null'")),
		asJSON("jsonb", is("text", `'"text"'`), is("", `'""'`)),
		asJSON("text[]", is([]string{"a"}, "")).mustBeRefused(),
		asJSON("integer", is(settings{}, "")).mustBeRefused(),
	}
}

func postgresArrays() []pair {
	return []pair{
		asArray("text[]", is([]string{`a,"b"\`, "", "NULL"}, `ARRAY['a,"b"\', '', 'NULL']`), is([]string{}, "'{}'"), null[[]string]()),
		asArray("text[]", is([]*string{new("a"), nil}, "'{a,NULL}'"), null[[]*string]()),
		plain("text[]", is(pq.StringArray{"a b", ""}, `'{"a b",""}'`), null[pq.StringArray]()),
		asArray("varchar(5)[] NOT NULL", is([]string{"abcde"}, "'{abcde}'"), is([]string{}, "'{}'")),
		asArray("mood[]", is([]status{"glad", "sad"}, "'{glad,sad}'"), null[[]status]()),
		asArray("integer[]", is([]int{1, -2}, "'{1,-2}'"), is([]int{}, "'{}'")),
		asArray("bigint[]", is([]int64{math.MaxInt64}, "'{9223372036854775807}'"), null[[]int64]()),
		asArray("boolean[]", is([]bool{true, false}, "'{t,f}'"), null[[]bool]()),
		asArray("real[]", is([]float32{0.1}, "'{0.1}'"), null[[]float32]()),
		asArray("double precision[]", is([]float64{0.1, 1e300}, "'{0.1,1e300}'"), null[[]float64]()),
		asArray("decimal(10,2)[]", is([]money{{1050}}, "'{10.5}'"), null[[]money]()),
		asArray("uuid[]", is([]uuid.UUID{uuidA}, "'{"+uuidA.String()+"}'"), null[[]uuid.UUID]()),
		asArray("bytea[]", is([][]byte{{0, 0xff}, {}, nil}, `ARRAY['\x00ff', '', NULL]::bytea[]`), null[[][]byte]()),
		asArray("timestamptz[]", becomes([]time.Time{nanosecond}, []time.Time{microsecond}, `'{"2024-05-06 07:08:09.123456+00"}'`), null[[]time.Time]()),
		asArray("timestamp[]", becomes([]time.Time{nanosecond}, []time.Time{microsecond}, `'{"2024-05-06 07:08:09.123456"}'`), null[[]time.Time]()),
		asArray("date[]", becomes([]time.Time{midnightEast, eveningWest}, []time.Time{sept18, sept18}, "'{2024-09-18,2024-09-18}'"), null[[]time.Time]()),
		asArray("date[]", is([]string{"2024-05-06"}, "'{2024-05-06}'"), null[[]string]()),
		refused("integer[]", 1),
		asArray("integer", is([]int{1}, "")).mustBeRefused(),
		asArray("time[]", is([]time.Time{second}, "")).mustBeRefused(),
		asArray("interval[]", is([]time.Duration{time.Hour}, "")).mustBeRefused(),
	}
}

func TestAReadOnlyFieldIsNotRefusedForItsType(t *testing.T) {
	t.Parallel()
	type flagged struct {
		domain.Root[flagged]
		Note string `db:"note"`
		V    bool   `db:"v,readonly"`
	}
	tb := postgresClients(t)[0].create(t, "items", "integer DEFAULT 1")
	flags, err := repository.New(tb.store(t), repository.Mapping[flagged]{Table: tb.name, Key: repository.IntegerKey}, nil)
	require.NoError(t, err)
	require.NoError(t, flags.Check(t.Context()))
	a := &flagged{Root: domain.NewRoot[flagged]("1")}
	require.NoError(t, flags.Save(t.Context(), a))
	assert.True(t, a.V)
}
