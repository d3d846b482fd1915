package dbal_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

func TestARepositoryThatIsDroppedLeavesNoPreparedStatement(t *testing.T) {
	db := testdb.Postgres(t, "postgres")
	db.SetMaxOpenConns(1)
	store, kept := newCounters(t, db)
	require.NoError(t, kept.Save(t.Context(), newCounter()))
	for range 10 {
		dropped, err := repository.New(store, repository.Mapping[counter]{Table: "counters"}, nil)
		require.NoError(t, err)
		require.NoError(t, dropped.Save(t.Context(), newCounter()))
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		runtime.GC()
		var prepared int
		require.NoError(t, db.Get(&prepared, "SELECT count(*) FROM pg_prepared_statements"))
		require.Equal(t, 1, prepared)
	}, 20*time.Second, 10*time.Millisecond)
	require.NoError(t, kept.Save(t.Context(), newCounter()))
}
