package codec

import (
	"database/sql"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// fieldFor returns a field of type V with these options, and a record that has it.
func fieldFor[V any](t *testing.T, options string) (*Field, reflect.Value) {
	t.Helper()
	typ := reflect.StructOf([]reflect.StructField{{Name: "V", Type: reflect.TypeFor[V](), Tag: reflect.StructTag(`db:"v,` + options + `"`)}})
	fields, err := Fields(typ, nil, func(reflect.StructField) bool { return false })
	require.NoError(t, err)
	return &fields[0], reflect.New(typ).Elem()
}

func decoded[V any](t *testing.T, options string, stored any) (V, error) {
	t.Helper()
	f, record := fieldFor[V](t, options)
	err := f.Decode(record, stored)
	return record.Field(0).Interface().(V), err
}

func requireDecodes[V any](t *testing.T, want V, stored ...any) {
	t.Helper()
	for _, value := range stored {
		got, err := decoded[V](t, "", value)
		require.NoError(t, err, "%#v", value)
		require.Equal(t, want, got)
	}
}

func TestEachFormThatADriverGivesIsRead(t *testing.T) {
	at := time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC)
	times := []any{
		at.In(time.FixedZone("", 3600)), "2027-01-02 03:04:05.000006+00:00", []byte("2027-01-02 03:04:05.000006"),
		"2027-01-02 04:04:05.000006+01", "2027-01-02T03:04:05.000006Z", "2027-01-02 03:04:05.000006 +0000 UTC m=+0.1",
	}
	requireDecodes(t, at, times...)
	requireDecodes(t, sql.NullTime{Time: at, Valid: true}, times...)
	requireDecodes(t, int16(12), int64(12), "12", []byte("12.00"), 12.0)
	requireDecodes(t, true, true, int64(1), "t", []byte("1"))
	requireDecodes(t, []byte{}, []byte(nil), "")
}

func TestAValueThatWouldChangeIsNotRead(t *testing.T) {
	for stored, cause := range map[any]string{int64(300): "range", int64(-1): "range", "1.5": "integer", 1.5: "integer", nil: "NULL"} {
		_, err := decoded[uint8](t, "", stored)
		require.ErrorContains(t, err, cause)
	}
}

func TestANumberInUntypedJSONKeepsItsDigits(t *testing.T) {
	const stored = `{"id":9007199254740993,"list":[1,0.1,{"tiny":1e-400}]}`
	f, record := fieldFor[map[string]any](t, "json")
	require.NoError(t, f.Decode(record, stored))
	require.Equal(t, map[string]any{
		"id": json.Number("9007199254740993"), "list": []any{1.0, 0.1, map[string]any{"tiny": json.Number("1e-400")}},
	}, record.Field(0).Interface())
	again, err := f.Encode(record)
	require.NoError(t, err)
	require.Equal(t, stored, again)
}

func FuzzTextSurvivesJSONOrIsRefused(f *testing.F) {
	for _, seed := range []string{`\u0000`, "\x00", "\xff", "\ufffd", `\ufffd\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		field, record := fieldFor[[]string](t, "json")
		record.Field(0).Set(reflect.ValueOf([]string{text}))
		stored, err := field.Encode(record)
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			require.ErrorIs(t, err, domain.ErrInvalidValue)
			return
		}
		require.NoError(t, err)
		back, err := decoded[[]string](t, "json", stored)
		require.NoError(t, err)
		require.Equal(t, []string{text}, back)
	})
}

func TestATagMayBeTypedLoosely(t *testing.T) {
	got, err := parseTag(" Settings , JSON ,InsertOnly,")
	require.NoError(t, err)
	require.Equal(t, tag{column: "Settings", json: true, access: storage.InsertOnly}, got)
}

func FuzzATagNamesOneColumnOrIsRefused(f *testing.F) {
	f.Add("name,array,readonly")
	f.Add(",json")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := parseTag(text); err == nil {
			require.True(t, got.column != "" || got.prefix)
			require.NotContains(t, got.column, ",")
			require.Contains(t, text, got.column)
			require.False(t, got.json && got.array)
		}
	})
}
