package columns_test

import (
	"database/sql"
	"math"
	"slices"
	"testing"
	"time"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

func TestMariaDBKeepsOrRefusesEachPair(t *testing.T) {
	t.Parallel()
	runMatrix(t, mariaDBClients(t), slices.Concat(
		standardPairs(), timesInNumbers(), datePairs(), jsonPairs("json"), arraysAsJSON("json"), mariaDBNumbers(), mariaDBText(), mariaDBTimes()))
}

func mariaDBNumbers() []pair {
	return []pair{
		plain("float", is[float32](0.1, "0.1"), is[float32](-1.5, "-1.5")),
		// As text the server gives six digits of a FLOAT.
		plain("float", is[float32](1.2345678, "1.2345678"), is[float32](16777216, "16777216")).
			named("of eight digits").shownBy("CAST(CAST(v AS double) AS char)"),
		plain("float", is(1.5, "1.5"), becomes(1+1e-12, 1, "1")),
		plain("float", is("1.5", "1.5"), is("0.1", "0.1")),
		plain("float", is(sql.NullFloat64{Float64: 1.5, Valid: true}, "1.5"), null[sql.NullFloat64]()),
		plain("bit(1)", is(true, "1"), is(false, "0")),
		plain("bit(1)", is(sql.NullBool{Bool: true, Valid: true}, "1"), null[sql.NullBool]()),
		// The byte 49 is the digit 1, so it would pass for a number as text.
		plain("bit(12)", is[uint16](49, "49"), is[uint16](0xabc, "2748")),
		plain("bit(8)", is[uint8](49, "49"), is[uint8](255, "255")),
		plain("bit(12)", is([]byte{0x0a, 0xbc}, "2748"), is([]byte{0, 1}, "1")),
		plain("bit(64)", is([]byte{0xff, 0, 0, 0, 0, 0, 0, 1}, "x'ff00000000000001'"), is(make([]byte, 8), "0")),
		plain("tinyint", is[int8](-128, "-128"), is[int8](127, "127")),
		plain("tinyint unsigned", is[uint8](255, "255"), is[uint8](0, "0")),
		plain("int unsigned", is[uint32](math.MaxUint32, "4294967295"), is[uint32](0, "0")),
		plain("int(5) zerofill", is(42, "42"), is(0, "0")),
		plain("bigint unsigned", is[uint64](math.MaxInt64, "9223372036854775807"), is[uint64](0, "0")),
		plain("bigint unsigned", is("18446744073709551615", "18446744073709551615"), is("1", "1")),
		plain("bigint unsigned", is(sql.NullInt64{Int64: 7, Valid: true}, "7"), null[sql.NullInt64]()),
		plain("decimal(10,2)", is("10.50", "10.5"), becomes("10.005", "10.01", "10.01")),
		plain("decimal(10,2)", becomes(10.006, 10.01, "10.01"), is(0.0, "0")).named("rounded"),
		// These two are one number to a float64.
		plain("decimal(30,9)", is("12345678901234567890.123456789", "12345678901234567890.123456789"),
			is("12345678901234567890.123456788", "12345678901234567890.123456788")),
		plain("year", is(2024, "2024"), is(1901, "1901")),
		plain("year", is("2024", "2024"), is("2155", "2155")),
		refused("year", may6),
	}
}

func mariaDBText() []pair {
	return []pair{
		plain("enum('sad','glad')", is[status]("sad", "'sad'"), is[status]("glad", "'glad'")),
		// A number would be taken for a member's place in the list.
		plain("enum('2','1')", is("1", "'1'"), is("2", "'2'")),
		plain("enum('2','1')", is(1, "'1'"), is(2, "'2'")),
		plain("enum('0','1')", is(true, "'1'"), is(false, "'0'")),
		plain("set('a','b')", is("a,b", "'a,b'"), is("", "''")),
		plain("char(3)", becomes("ab ", "ab", "'ab'"), is("abc", "'abc'")).named("padded"),
		plain("blob", is([]byte{0, 0xff, '\\'}, "x'00ff5c'"), is([]byte{}, "''"), null[[]byte]()),
		plain("varbinary(8)", is("é", "x'c3a9'"), is("", "''")),
		plain("binary(4)", is([]byte{1, 2, 3, 4}, "x'01020304'"), becomes([]byte{1}, []byte{1, 0, 0, 0}, "x'01000000'")),
		plain("binary(16)", is(uuidA, "x'0190b2f07c3e7a118f005c0de5a1ad01'"), is(uuidB, "x'ffffffff000040008000000000000000'")),
		plain("varchar(8) CHARACTER SET latin1", is("é", "'é'"), is("x", "'x'")),
		plain("inet6", is("2001:db8::1", "'2001:db8::1'"), is("::ffff:192.0.2.1", "'::ffff:192.0.2.1'")),
		plain("json", is(labels{"a": "b"}, `'{"a":"b"}'`), is(labels{}, "'{}'")),
	}
}

func mariaDBTimes() []pair {
	// An instant, whatever the session's zone.
	const instant, whole = "from_unixtime(1714979289.123456)", "from_unixtime(1714979289)"
	return []pair{
		plain("datetime(6)", becomes(nanosecond, microsecond, "'2024-05-06 07:08:09.123456'"), is(time.Time{}, "'0001-01-01'")),
		plain("datetime(6)", is(valid(second), "'2024-05-06 07:08:09'"), null[sql.Null[time.Time]]()),
		plain("datetime(6)", is("2024-05-06 07:08:09.120000", "'2024-05-06 07:08:09.12'"), is("2024-05-06 00:00:00.000000", "'2024-05-06'")),
		plain("datetime", becomes(microsecond, second, "'2024-05-06 07:08:09'"), is(may6, "'2024-05-06'")),
		plain("datetime", is("2024-05-06 07:08:09", "'2024-05-06 07:08:09'"), is("0000-00-00 00:00:00", "'0000-00-00'")),
		plain("datetime", is(may6, "'2024-05-06'"), found(time.Time{}, "'0000-00-00'")).named("at the zero date"),
		plain("date", is(may6, "'2024-05-06'"), found(time.Time{}, "'0000-00-00'")).named("at the zero date"),
		refused("datetime", second.Unix()),
		plain("timestamp(6) NULL", becomes(nanosecond, microsecond, instant), is(second, whole)),
		plain("timestamp(6) NULL", is(&microsecond, instant), null[*time.Time]()),
		plain("timestamp(6) NULL", is(sql.NullTime{Time: second, Valid: true}, whole), null[sql.NullTime]()),
		plain("timestamp NULL", is(second, whole), found(time.Time{}, "'0000-00-00'")).named("at the zero date"),
		// Text has no zone, so it is the session's, as in plain SQL.
		plain("timestamp NULL", is("2024-05-06 07:08:09", "'2024-05-06 07:08:09'"), is("2024-05-06 00:00:00", "'2024-05-06'")),
		plain("varchar(40)", is(microsecond, "'2024-05-06 07:08:09.123456'"), is(may6, "'2024-05-06 00:00:00.000000'")),
		plain("time", is("09:30:00", "'09:30'"), is("-838:59:59", "'-838:59:59'")),
		plain("time", is(clock(9, 30), "'09:30'"), becomes(eveningWest, clock(23, 30), "'23:30'")).orRefused(),
		refused("time", 90*time.Minute),
	}
}

func TestMariaDBGivesItsOwnTimestampsAsInstants(t *testing.T) {
	type stamped struct {
		domain.Root[stamped]
		Note string    `db:"note"`
		V    time.Time `db:"v,readonly"`
	}
	clients := mariaDBClients(t)
	name := clients[0].create(t, "stamps", "timestamp(6) NOT NULL DEFAULT current_timestamp(6)").name
	for i, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			c.db.SetMaxOpenConns(1)
			var zoneBefore, zoneAfter string
			require.NoError(t, c.db.Get(&zoneBefore, "SELECT @@time_zone"))
			stamps, err := repository.New(c.store(t), repository.Mapping[stamped]{Table: name, Key: repository.IntegerKey}, nil)
			require.NoError(t, err)

			a := &stamped{Root: domain.NewRoot(domain.IDFromInt64[stamped](int64(i + 1)))}
			require.NoError(t, stamps.Save(t.Context(), a))
			assert.WithinDuration(t, time.Now(), a.V, 10*time.Minute)
			selected, err := stamps.Select(t.Context(), sq.Select("*").From(name).Where("id = ?", i+1))
			require.NoError(t, err)
			assert.Equal(t, []*stamped{a}, selected)

			require.NoError(t, c.db.Get(&zoneAfter, "SELECT @@time_zone"))
			assert.Equal(t, zoneBefore, zoneAfter, "the caller's own SQL keeps its zone")
		})
	}
}

func TestMariaDBTakesNoNumberForALabelsPlace(t *testing.T) {
	t.Parallel()
	tb := mariaDBClients(t)[0].create(t, "items", "enum('sad','glad')")
	require.Error(t, open(t, tb, repository.Mapping[item[string]]{}).Save(t.Context(), newItem(1, "2")))
	assert.Empty(t, tb.texts(t, "v"))
}
