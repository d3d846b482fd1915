package columns_test

import (
	"database/sql"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

func TestSQLiteKeepsOrRefusesEachPair(t *testing.T) {
	t.Parallel()
	dates := datePairs()
	for i := range dates {
		dates[i].shown = "date(v)"
	}
	runMatrix(t, sqliteClients(t), slices.Concat(
		standardPairs(), dates, jsonPairs("json"), arraysAsJSON("text"), sqliteScalars(), sqliteTimes()))
}

func sqliteScalars() []pair {
	return []pair{
		plain("integer", is(true, "1"), is(false, "0")),
		plain("real", is(0.1, "0.1"), is(2.0, "2")),
		plain("real", is[int64](2, "2"), is[int64](-1, "-1")),
		plain("numeric", is("1.5", "1.5"), is("12", "12"), is("n/a", "'n/a'")),
		plain("blob", is([]byte{0, 0xff}, "x'00ff'"), is([]byte{}, "x''"), null[[]byte]()),
		// To SQLite a blob never equals text, and a text column may hold either.
		plain("text", is([]byte{0, 0xff}, "x'00ff'"), found([]byte("{}"), "x'7b7d'"), found([]byte("{}"), "'{}'")).named("stored as blobs"),
		plain("blob", is("007", "'007'"), is("", "''")),
		plain("", is("007", "'007'"), is("", "''")),
		plain("", is[int64](7, "7"), is[int64](0, "0")),
	}
}

// may6Forms are the ways in which programs have stored midnight UTC on 6 May.
var may6Forms = []string{
	"2024-05-06 00:00:00",
	"2024-05-06T00:00:00Z",
	"2024-05-06",
	"2024-05-06 00:00:00 +0000 UTC",
	"2024-05-06 00:00:00.000",
	"2024-05-06 00:00:00+00:00",
	"2024-05-06 00:00:00.000000+00:00",
}

// zonedForms are the same instant on other clocks.
var zonedForms = []string{
	"2024-05-06 02:00:00 +0200 CEST m=+0.012345678",
	"2024-05-05T17:00:00-07:00",
}

func sqliteTimes() []pair {
	// SQLite's own functions must understand what is written.
	const instant = "strftime('%Y-%m-%d %H:%M:%f', v)"
	const micros = "'2024-05-06 07:08:09.123456'"
	pairs := []pair{
		plain("datetime", is(&microsecond, micros), null[*time.Time]()).shownBy(instant),
		plain("datetime", becomes(valid(nanosecond), valid(microsecond), micros), null[sql.Null[time.Time]]()).shownBy(instant),
		plain("datetime", is(second.Unix(), "1714979289"), is[int64](0, "0")),
		plain("datetime", is(may6, "'2024-05-06'"), found(microsecond, "'2024-05-06 09:08:09.123456789 +0200 CEST'"),
			found(microsecond.Add(time.Microsecond), "'2024-05-06T07:08:09.123457Z'")).named("stored in nanoseconds").shownBy(instant),
		plain("datetime", is(sql.NullString{String: "2024-05-06 07:08:09", Valid: true}, "'2024-05-06 07:08:09'"), null[sql.NullString]()),
		plain("date", is(may6, "'2024-05-06'"), found(second, "'2024-05-06 07:08:09.000000+00:00'")).named("stored with a clock").shownBy("date(v)").withoutEq(),
		// A column of numbers has room for text too.
		plain("bigint", is(microsecond, micros), is(may6, "'2024-05-06'")).shownBy(instant),
		plain("integer", is(sql.NullTime{Time: microsecond, Valid: true}, micros), null[sql.NullTime]()).shownBy(instant),
		plain("time", is("09:30:00", "'09:30:00'"), is("09:31", "'09:31'")),
		// SQLite's "time" is only a name, and a column of it has room for the day too.
		plain("time", is(microsecond, micros), found(may6, "'2024-05-06 00:00:00.000000+00:00'")).shownBy(instant),
	}
	for _, column := range []string{"date", "datetime", "timestamp", "text"} {
		times, texts := []sample[time.Time]{is(sept18, "'2024-09-18'")}, []sample[string]{}
		forms := may6Forms
		if column != "date" {
			forms = slices.Concat(forms, zonedForms)
			pairs = append(pairs, plain(column, becomes(nanosecond, microsecond, micros), is(time.Time{}, "'0001-01-01'")).shownBy(instant))
		}
		for _, form := range forms {
			times, texts = append(times, found(may6, "'"+form+"'")), append(texts, is(form, "'"+form+"'"))
		}
		pairs = append(pairs,
			plain(column, times...).named("stored in any form").shownBy(instant),
			plain(column, texts...).named("stored in any form"))
	}
	return pairs
}

// A type name with none of SQLite's keywords, such as "string", is numeric too.
func TestSQLiteNeverTurnsTextIntoANumberUnseen(t *testing.T) {
	for _, column := range []string{"integer", "numeric", "real", "string"} {
		for _, text := range []string{"007", "1e3", "1.50", "12345678901234567890"} {
			t.Run(column+" "+text, func(t *testing.T) {
				tb := sqliteClients(t)[0].create(t, "items", column)
				items, a := open(t, tb, repository.Mapping[item[string]]{}), newItem(1, text)
				err := items.Save(t.Context(), a)
				if errors.Is(err, domain.ErrInvalidValue) {
					assert.Empty(t, tb.texts(t, tb.exactly()), "a refusal writes nothing")
					return
				}
				require.NoError(t, err)
				loaded, err := items.FindByID(t.Context(), "1")
				require.NoError(t, err)
				require.Equal(t, loaded.V, a.V, "the object shows what the column made of it")
				assert.Equal(t, []string{"1"}, idsWhere(t, items, repository.Eq("v", loaded.V)))
				a.Note = "changed"
				assert.NoError(t, items.Save(t.Context(), a))
			})
		}
	}
}

// Nothing says whether a number counts seconds, milliseconds or days.
func TestSQLiteNeverLoadsANumberAsTheWrongTime(t *testing.T) {
	for _, number := range []string{"1714953600", "1714953600000", "2460436.5"} {
		t.Run(number, func(t *testing.T) {
			tb := sqliteClients(t)[0].create(t, "items", "datetime")
			tb.insert(t, 1, number)
			items := open(t, tb, repository.Mapping[item[time.Time]]{})
			a, err := items.FindByID(t.Context(), "1")
			if err != nil {
				assert.Regexp(t, `column v\b`, err.Error())
				return
			}
			assert.Equal(t, may6, a.V)
			assert.Equal(t, []string{"1"}, idsWhere(t, items, repository.Eq("v", a.V)))
		})
	}
}

func TestSQLiteComparesADateByItsDay(t *testing.T) {
	tb := sqliteClients(t)[0].create(t, "items", "date")
	for i, literal := range []string{"'2024-05-06'", "'2024-05-06 07:08:09.000000+00:00'", "'2024-05-07T01:00:00+02:00'", "'2024-05-07'"} {
		tb.insert(t, i+1, literal)
	}
	items := open(t, tb, repository.Mapping[item[time.Time]]{})
	for _, at := range []time.Time{may6, second} {
		assert.Equal(t, []string{"1", "2", "3"}, idsWhere(t, items, repository.Eq("v", at)))
	}
}

func TestSQLiteTakesBytesOnlyOnceInUniqueText(t *testing.T) {
	tb := sqliteClients(t)[0].create(t, "items", "text UNIQUE")
	tb.insert(t, 1, "CAST('token' AS blob)")
	items := open(t, tb, repository.Mapping[item[[]byte]]{})
	require.ErrorIs(t, items.Save(t.Context(), newItem(2, []byte("token"))), domain.ErrDuplicate)

	many := slices.Repeat([][]byte{[]byte("token")}, repository.MaxIn)
	assert.Equal(t, []string{"1"}, idsWhere(t, items, repository.In("v", many...)))
}

func TestSQLiteTakesADayOnlyOnceInAUniqueDate(t *testing.T) {
	for _, form := range may6Forms {
		t.Run(form, func(t *testing.T) {
			tb := sqliteClients(t)[0].create(t, "items", "date UNIQUE")
			tb.insert(t, 1, "'"+form+"'")
			items := open(t, tb, repository.Mapping[item[time.Time]]{Unique: [][]string{{"v"}}})
			other := newItem(2, sept18)
			require.NoError(t, items.Save(t.Context(), other))
			before := tb.texts(t, tb.exactly())

			require.ErrorIs(t, items.Save(t.Context(), newItem(3, may6)), domain.ErrDuplicate, "insert")
			require.ErrorIs(t, items.Save(t.Context(), newItem(4, midnightEast)), domain.ErrDuplicate, "insert from another zone")
			other.V = may6
			require.ErrorIs(t, items.Save(t.Context(), other), domain.ErrDuplicate, "update")
			assert.Equal(t, before, tb.texts(t, tb.exactly()))
		})
	}
}
