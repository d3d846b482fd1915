package mariadb

import (
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storetest"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it logs each connection that a test cuts
	Main(m)
}

func conform(t *testing.T, dsn func() string) {
	storetest.Run(t, storetest.Config{Open: func(t *testing.T) (repository.Store, *sqlx.DB) {
		db := testdb.Open(t, "mysql", dsn())
		store, err := dbal.New(db, nil)
		require.NoError(t, err)
		return store, db
	}})
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"plain": nil,
		"tuned": {"parseTime=true", "interpolateParams=true", "clientFoundRows=true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := DSN(t, settings...)
			conform(t, func() string { return dsn })
		})
	}
}
