package columns_test

import (
	"database/sql"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
)

// standardPairs are those that all three databases spell alike.
func standardPairs() []pair {
	return slices.Concat(numberPairs(), textPairs())
}

func numberPairs() []pair {
	return []pair{
		plain("boolean", is(true, "true"), is(false, "false")),
		plain("boolean", is(new(false), "false"), null[*bool]()),
		plain("boolean", is(sql.NullBool{Bool: true, Valid: true}, "true"), null[sql.NullBool]()),
		plain("smallint", is[int16](math.MinInt16, "-32768"), is[int16](math.MaxInt16, "32767")),
		plain("smallint", is[uint8](255, "255"), is[uint8](0, "0")),
		plain("integer", is(-7, "-7"), is(math.MaxInt32, "2147483647")),
		plain("integer", is(new(int32(0)), "0"), null[*int32]()),
		plain("integer", is("42", "42"), is("-1", "-1")),
		plain("bigint", is[int64](math.MinInt64, "-9223372036854775808"), is[int64](math.MaxInt64, "9223372036854775807")),
		plain("bigint", is[uint64](math.MaxInt64, "9223372036854775807"), is[uint64](math.MaxInt64-1, "9223372036854775806")),
		plain("bigint", is(90*time.Minute, "5400000000000"), is(-time.Nanosecond, "-1")),
		plain("bigint", is(sql.NullInt64{Valid: true}, "0"), null[sql.NullInt64]()),
		plain("double precision", is(0.1, "0.1"), is(1.0/3, "0.3333333333333333"), is(-1e300, "-1e300")),
		plain("double precision", is[float32](1.5, "1.5"), is[float32](0.1, "0.10000000149011612")),
		plain("double precision", is(sql.NullFloat64{Float64: 2, Valid: true}, "2"), null[sql.NullFloat64]()),
		plain("decimal(10,2)", is(money{1050}, "10.50"), is(money{-1}, "-0.01"), is(money{700}, "7")),
		plain("decimal(10,2)", is(&money{9999999999}, "99999999.99"), null[*money]()),
		plain("decimal(10,2)", is(10.1, "10.10"), is(-3.0, "-3")),
		plain("decimal(10,2)", is[int64](12, "12"), is[int64](0, "0")),
	}
}

func textPairs() []pair {
	return []pair{
		plain("text", is("", "''"), is(`it's "é" {a,b} 🙂`, `'it''s "é" {a,b} 🙂'`), is("007", "'007'"), is("NULL", "'NULL'")),
		plain("text", is(new(""), "''"), null[*string]()),
		plain("text", is(sql.NullString{Valid: true}, "''"), null[sql.NullString]()),
		plain("text", is([]byte("{}"), "'{}'"), is([]byte{}, "''"), null[[]byte]()),
		plain("text", is[int64](42, "'42'"), is[int64](-1, "'-1'")),
		plain("text", is(money{1050}, "'10.50'"), is(money{0}, "'0.00'")),
		plain("text", is(json.RawMessage(`{"b": 1,  "a": 2}`), `'{"b": 1,  "a": 2}'`), null[json.RawMessage]()),
		asJSON("text", is(settings{"dark", []int{1}}, `'{"Theme":"dark","Sizes":[1]}'`), is(settings{}, `'{"Theme":"","Sizes":null}'`)),
		plain("varchar(40)", is[status]("open", "'open'"), is[status]("ends in a space ", "'ends in a space '")),
		plain("char(36)", is(uuidA, "'"+uuidA.String()+"'"), is(uuidB, "'"+uuidB.String()+"'")),
		plain("char(3)", is("EUR", "'EUR'"), is("USD", "'USD'")),
		plain("uuid", is(uuidA, "'"+uuidA.String()+"'"), is(uuid.Nil, "'"+uuid.Nil.String()+"'")),
		plain("uuid", is(&uuidA, "'"+uuidA.String()+"'"), null[*uuid.UUID]()),
		plain("uuid", is(uuid.NullUUID{UUID: uuidB, Valid: true}, "'"+uuidB.String()+"'"), null[uuid.NullUUID]()),
		plain("uuid", is(uuidA.String(), "'"+uuidA.String()+"'"), is(uuidB.String(), "'"+uuidB.String()+"'")),
	}
}

// timesInNumbers are for the databases that hold a column to its type.
func timesInNumbers() []pair {
	return []pair{refused("bigint", second), refused("integer", sql.NullTime{Time: second, Valid: true})}
}

// datePairs keep the day that a value shows, whatever its zone and its clock.
func datePairs() []pair {
	return []pair{
		plain("date", is(may6, "'2024-05-06'"), is(time.Time{}, "'0001-01-01'")),
		plain("date", becomes(midnightEast, sept18, "'2024-09-18'"), is(may6, "'2024-05-06'"),
			becomes(eveningWest, sept18, "'2024-09-18'")).named("in a zone"),
		plain("date", becomes(new(midnightEast), &sept18, "'2024-09-18'"), null[*time.Time]()),
		plain("date", becomes(sql.NullTime{Time: midnightEast, Valid: true}, sql.NullTime{Time: sept18, Valid: true}, "'2024-09-18'"),
			null[sql.NullTime]()),
		plain("date", is("2024-05-06", "'2024-05-06'"), is("1999-12-31", "'1999-12-31'")),
	}
}

// jsonPairs are for a column that keeps JSON as the text that it was given.
func jsonPairs(column string) []pair {
	return []pair{
		asJSON(column, is(settings{"é", []int{1, 2}}, `'{"Theme":"é","Sizes":[1,2]}'`), is(settings{}, `'{"Theme":"","Sizes":null}'`)),
		asJSON(column, is(&settings{Theme: "dark"}, `'{"Theme":"dark","Sizes":null}'`), null[*settings]()),
		asJSON(column, is(map[string]any{"n": 1.5}, `'{"n":1.5}'`), is(map[string]any(nil), "'null'")),
		asJSON(column, is([]string{"a", ""}, `'["a",""]'`), is([]string{}, "'[]'")),
		asJSON(column, is(json.RawMessage(`{"b": 1,  "a": 2}`), `'{"b": 1,  "a": 2}'`), is(json.RawMessage("12"), "'12'"), null[json.RawMessage]()),
	}
}

// arraysAsJSON are for the databases that have no arrays.
func arraysAsJSON(column string) []pair {
	return []pair{
		asArray(column, is([]string{"a,b", ""}, `'["a,b",""]'`), is([]string{}, "'[]'"), null[[]string]()),
		asArray(column, is([]int64{math.MaxInt64, -1}, "'[9223372036854775807,-1]'"), found([]int64{1, 2}, "'[1, 2]'")),
		asArray(column, is([]*float64{new(0.1), nil}, "'[0.1,null]'"), null[[]*float64]()),
		asArray(column, is([]uuid.UUID{uuidA}, `'["`+uuidA.String()+`"]'`), null[[]uuid.UUID]()),
		asArray(column, becomes([]time.Time{nanosecond}, []time.Time{microsecond}, `'["2024-05-06T07:08:09.123456Z"]'`), null[[]time.Time]()),
	}
}
