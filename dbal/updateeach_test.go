package dbal_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

func TestUpdateEachHoldsOneBatch(t *testing.T) {
	const rows = 20_000
	db := testdb.Postgres(t, "postgres")
	db.MustExec(`CREATE TABLE posts (id bigint PRIMARY KEY, lock_version bigint NOT NULL, tags text[])`)
	db.MustExec(`INSERT INTO posts SELECT generate_series(1, $1), 1`, rows)
	posts := postsIn(t, db, repository.IntegerKey)

	before, seen := liveHeap(), 0
	updated, err := posts.UpdateEach(t.Context(), func(p *post) error {
		if seen++; seen%(rows/5) == 0 {
			require.Less(t, liveHeap()-before, int64(4<<20), "bytes held after %d rows", seen)
		}
		p.Tags = []string{"seen"}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, rows, updated)
}
