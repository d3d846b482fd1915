// Package conformance runs the conformance suite over the drivers and settings
// that the root module does not depend on.
package conformance

import (
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storetest"
)

func TestPgx(t *testing.T) { onBothStores(t, "pgx") }

func TestPqWithBinaryParameters(t *testing.T) { onBothStores(t, "postgres", "binary_parameters=yes") }

func onBothStores(t *testing.T, driver string, settings ...string) {
	t.Parallel()
	dsn := testdb.PostgresDSN(t, settings...)
	for name, newStore := range map[string]func(*sqlx.DB) (repository.Store, error){
		"dbal":          func(db *sqlx.DB) (repository.Store, error) { return dbal.New(db, nil) },
		"postgresbatch": func(db *sqlx.DB) (repository.Store, error) { return postgresbatch.New(db, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, storetest.Config{Open: func(t *testing.T) (repository.Store, *sqlx.DB) {
				db := testdb.Open(t, driver, dsn)
				store, err := newStore(db)
				require.NoError(t, err)
				return store, db
			}})
		})
	}
}
