package queries

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
	"github.com/lockstep/lockstep/repository"
)

// The other tests have a database in the C locale, for which a search takes another way.
func TestASearchInAUTF8LocaleIgnoresTheColumnsCollationAndUsesAnIndex(t *testing.T) {
	type school struct {
		domain.Root[school]
		Plain string `db:"plain"`
		Bytes string `db:"bytes"`
		Loose string `db:"loose"`
	}
	testdb.Env(t, "LOCKSTEP_POSTGRES_DSN") // it says that servers are wanted
	own, err := server.StartPostgres(t.Context(), server.PostgresConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, own.Stop()) })
	testdb.Exec(t, testdb.Open(t, "postgres", own.DSN()), "CREATE DATABASE localized TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C.UTF-8'")
	u, err := url.Parse(own.DSN())
	require.NoError(t, err)
	u.Path = "localized"
	db := testdb.Open(t, "postgres", u.String())
	db.SetMaxOpenConns(1)
	testdb.Exec(t, db, "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
		`CREATE TABLE schools (id bigint PRIMARY KEY, lock_version bigint NOT NULL, plain varchar(20), bytes text COLLATE "C", loose text COLLATE loose)`,
		"INSERT INTO schools SELECT n, 1, v, v, v FROM unnest(ARRAY['École', 'école', 'ecole']) WITH ORDINALITY u(v, n)",
		"CREATE INDEX lowered ON schools (lower(plain))", "SET enable_seqscan = off")
	store, err := dbal.New(db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	schools, err := repository.New(store, repository.Mapping[school]{Table: "schools", Key: repository.IntegerKey}, nil)
	require.NoError(t, err)

	for _, column := range []string{"plain", "bytes", "loose"} {
		for _, cond := range []repository.Cond{repository.EqFold(column, "École"), repository.Contains(column, "ÉC")} {
			n, err := schools.Count(t.Context(), cond)
			require.NoError(t, err, column)
			require.EqualValues(t, 2, n, column)
		}
	}
	testdb.Exec(t, db, "SELECT pg_stat_force_next_flush()")
	var fetched int
	require.NoError(t, db.Get(&fetched, "SELECT pg_stat_get_tuples_returned('lowered'::regclass)"))
	require.Equal(t, 2, fetched, "entries of the index that were read")
}
