package feed_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

type restartable interface {
	ShutDown()
	Crash()
	Restart(ctx context.Context) error
}

func TestAFollowerSurvivesPostgreSQLGoingAway(t *testing.T) {
	db := startPostgres(t, server.PostgresConfig{Settings: map[string]string{"synchronous_commit": "on"}})
	for _, driver := range []string{"postgres", "pgx"} {
		t.Run(driver, func(t *testing.T) { survive(t, db, testdb.Open(t, driver, db.DSN())) })
	}
}

func TestAFollowerSurvivesMariaDBGoingAway(t *testing.T) {
	db, dsn := startMariaDB(t, "--innodb-flush-log-at-trx-commit=1")
	survive(t, db, testdb.Open(t, "mysql", dsn))
}

// survive has one follower copy each event's position to a table, through every kind of outage.
func survive(t *testing.T, srv restartable, db *sqlx.DB) {
	store, log := migrate(t, db)
	testdb.Exec(t, db, "DROP TABLE IF EXISTS copies", "CREATE TABLE copies (n bigint)")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer cancel()

	// The handler says that it has got to a place, and then waits to go on.
	holdAt, held, goOn := make(chan string, 1), make(chan int64), make(chan struct{})
	committed, ended := make(chan int64, 100), make(chan error, 1)
	follower.Go(func() {
		ended <- log.Follow(ctx, "copier", func(ctx context.Context, events []eventlog.Event) error {
			var at string
			select {
			case at = <-holdAt:
			default:
			}
			hold := func(here string) {
				if at == here {
					held <- 0
					select {
					case <-goOn:
					case <-ctx.Done():
					}
				}
			}
			hold("before its write")
			for _, e := range events {
				if _, err := store.Querier(ctx).ExecContext(ctx, fmt.Sprintf("INSERT INTO copies VALUES (%d)", e.Position)); err != nil {
					return err
				}
				unitofwork.AfterCommit(ctx, func(context.Context) { committed <- e.Position })
			}
			hold("after its write")
			return nil
		})
	})
	await := func(from <-chan int64, during string) int64 {
		select {
		case n := <-from:
			return n
		case err := <-ended:
			t.Fatalf("the follower ended in %s: %v", during, err)
			return 0
		}
	}

	var want []int64
	for name, stop := range map[string]func(){"a shutdown": srv.ShutDown, "a crash": srv.Crash} {
		for _, at := range []string{"idle", "before its write", "after its write"} {
			during := name + ", " + at
			if at == "idle" {
				stop()
				require.NoError(t, srv.Restart(ctx))
				appendOne(ctx, t, log)
			} else {
				holdAt <- at
				appendOne(ctx, t, log)
				await(held, during)
				stop()
				goOn <- struct{}{}
				require.NoError(t, srv.Restart(ctx))
			}
			want = append(want, int64(len(want)+1))
			require.EqualValues(t, len(want), await(committed, during), during)
		}
	}
	var copies []int64
	require.NoError(t, store.Querier(ctx).SelectContext(ctx, &copies, "SELECT n FROM copies ORDER BY n"))
	require.Equal(t, want, copies)
}
