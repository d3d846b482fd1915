package codec

import (
	"database/sql"
	"net/url"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/storage"
)

type (
	address struct {
		City string `db:"city"`
	}
	stamped struct {
		At time.Time `db:"at,readonly"`
	}
	chain struct {
		Next *chain `db:"next_,prefix"`
	}
	token struct{ id uuid.UUID }
)

func fieldsOf[V any](tag string, types Types) ([]Field, error) {
	typ := reflect.StructOf([]reflect.StructField{{Name: "V", Type: reflect.TypeFor[V](), Tag: reflect.StructTag(tag)}})
	return Fields(typ, types, func(reflect.StructField) bool { return false })
}

func refusalOf[V any](t *testing.T, tag string) string {
	t.Helper()
	_, err := fieldsOf[V](tag, nil)
	require.Error(t, err)
	return err.Error()
}

func TestOnlyASliceOfStructsIsToldOfChildren(t *testing.T) {
	for _, tag := range []string{``, `db:"v"`} {
		for _, text := range []string{refusalOf[address](t, tag), refusalOf[*address](t, tag)} {
			assert.Regexp(t, "prefix.*json.*Convert", text)
			assert.NotContains(t, text, "Children")
		}
		assert.Contains(t, refusalOf[[]address](t, tag), "Mapping.Children")
		assert.Contains(t, refusalOf[[]*address](t, tag), "Mapping.Children")
		assert.Contains(t, refusalOf[[]time.Time](t, tag), "array option")
	}
}

func TestAnOptionThatCannotWorkIsRefused(t *testing.T) {
	assert.Contains(t, refusalOf[string](t, `db:"v,prefix"`), "drop the prefix option")
	assert.Contains(t, refusalOf[**address](t, `db:"v,prefix"`), "drop the prefix option")
	assert.Contains(t, refusalOf[address](t, `db:"v,prefix,json"`), "keep one")
	assert.Contains(t, refusalOf[chain](t, `db:"v,prefix"`), "never end")
	assert.Contains(t, refusalOf[*struct{}](t, `db:"v,prefix"`), "has no columns")
	assert.Contains(t, refusalOf[*stamped](t, `db:"v,prefix"`), "put the option on the pointer")
	assert.Contains(t, refusalOf[string](t, `db:"v,date"`), "drop the date option")
	assert.Contains(t, refusalOf[time.Time](t, `db:"v,date,json"`), "keep one")
}

func TestAConversionThatCannotWorkIsRefused(t *testing.T) {
	types := Types{}
	require.NoError(t, Convert(types, strconv.Itoa, strconv.Atoi))
	assert.ErrorContains(t, Convert(types, strconv.Itoa, strconv.Atoi), "twice")
	assert.ErrorContains(t, Convert(types, strconv.FormatBool, nil), "is nil")
	assert.ErrorContains(t, Convert(types, strconv.Quote, strconv.Unquote), "to itself")
	assert.ErrorContains(t, Convert(types, func(token) address { return address{} }, func(address) (token, error) { return token{}, nil }),
		"not a column value")
}

func requireColumn[V any](t *testing.T, types Types, options string, want storage.Column) {
	t.Helper()
	fields, err := fieldsOf[V](`db:"v,`+options+`"`, types)
	require.NoError(t, err)
	want.Name = fields[0].Name
	require.Equal(t, want, fields[0].Column)
}

func TestAColumnSaysWhatItsFieldHolds(t *testing.T) {
	types := Types{}
	require.NoError(t, Convert(types, func(k token) uuid.UUID { return k.id }, func(id uuid.UUID) (token, error) { return token{id}, nil }))
	require.NoError(t, Convert(types, (*url.URL).String, url.Parse))

	requireColumn[int](t, types, "", storage.Column{Kind: storage.IntKind})
	requireColumn[[]byte](t, types, "", storage.Column{Kind: storage.BytesKind, Nullable: true})
	requireColumn[map[string]int](t, types, "json", storage.Column{Kind: storage.JSONKind})
	requireColumn[sql.NullTime](t, types, "date", storage.Column{Kind: storage.TimeKind, IsDate: true, Nullable: true})
	requireColumn[uuid.UUID](t, types, "", storage.Column{IsUUID: true})
	requireColumn[uuid.NullUUID](t, types, "", storage.Column{IsUUID: true, Nullable: true})
	requireColumn[[]token](t, types, "array", storage.Column{IsArray: true, IsUUID: true, Nullable: true})
	requireColumn[*url.URL](t, types, "", storage.Column{Kind: storage.TextKind, Nullable: true})
	requireColumn[address](t, types, "prefix", storage.Column{Kind: storage.TextKind})
	requireColumn[*address](t, types, "prefix,readonly", storage.Column{Kind: storage.TextKind, Access: storage.ReadOnly, Nullable: true})
}

func TestNeitherFunctionOfAConversionSeesNil(t *testing.T) {
	types := Types{}
	require.NoError(t, Convert(types, (*url.URL).String, url.Parse))
	fields, err := fieldsOf[*url.URL](`db:"v"`, types)
	require.NoError(t, err)
	for _, stored := range []any{nil, "/path"} {
		again, err := fields[0].Canonical(stored)
		require.NoError(t, err)
		assert.Equal(t, stored, again)
	}
}
