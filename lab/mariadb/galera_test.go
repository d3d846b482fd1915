package mariadb

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
	"github.com/lockstep/lockstep/repository/eventlog"
)

type cluster struct{ server.Galera }

// database creates one, and returns its DSN on each node.
func (c cluster) database(t *testing.T) (dsns []string) {
	dsn := newDatabase(t, c.Galera[0].DSN()) + "&interpolateParams=true"
	for _, node := range c.Galera {
		dsns = append(dsns, strings.Replace(dsn, c.Galera[0].Addr(), node.Addr(), 1))
		require.Eventually(t, func() bool { return testdb.Open(t, "mysql", dsns[len(dsns)-1]).Ping() == nil }, time.Minute, 10*time.Millisecond)
	}
	return dsns
}

// current makes a node catch up before it reads or writes.
const current = "&wsrep_sync_wait=7"

// banks returns one bank on each node, all in one database.
func (c cluster) banks(t *testing.T, settings string) (banks []*bank) {
	dsns := c.database(t)
	newBank(t, dsns[0])
	for _, dsn := range dsns {
		openBank(t, dsn+current).load(t, hot[len(hot)-1])
		banks = append(banks, openBank(t, dsn+settings))
	}
	return banks
}

func TestGalera(t *testing.T) {
	if os.Getenv("LOCKSTEP_FAULTS") != "full" {
		t.Skip("starts three servers: set LOCKSTEP_FAULTS=full")
	}
	nodes, err := server.StartGalera(t.Context(), 3)
	requireStarted(t, err)
	t.Cleanup(func() { require.NoError(t, nodes.Stop()) })
	c := cluster{nodes}
	t.Run("Conformance", func(t *testing.T) {
		dsns, next := c.database(t), new(atomic.Int64)
		conform(t, func() string { return dsns[next.Add(1)%3] })
	})
	t.Run("ADriverThatWouldPrepareIsRefused", func(t *testing.T) {
		b := newBank(t, newDatabase(t, nodes[0].DSN()))
		require.ErrorContains(t, b.note(t.Context(), "a", ""), "interpolateParams=true")
	})
	t.Run("AWriteIsSeenOnEveryNodeWithSyncWait", c.readYourWrites)
	t.Run("WhatASavepointTookBackReachesNoNode", c.savepoints)
	t.Run("OfTwoNodesInAWriteSkewAtMostOneCommits", c.writeSkew)
	t.Run("OfAppendsAtOneVersionOneWins", c.appends)
	t.Run("AUnitThatAnotherNodeAbortedCommitsNothing", c.aborted)
	t.Run("NothingIsLostWhenANodeIsKilled", c.kill)
}

func (c cluster) readYourWrites(t *testing.T) {
	for _, settings := range []string{"", current} {
		banks, stale := c.banks(t, settings), 0
		for i := range 1000 {
			id := accountID(fmt.Sprint(i))
			require.NoError(t, banks[i%3].accounts.Save(t.Context(), named(id, "")))
			reader := banks[(i+1)%3]
			read := func(ctx context.Context) error { return errorOf(reader.accounts.FindByID(ctx, id)) }
			var err error
			if i%2 == 0 {
				err = read(t.Context())
			} else {
				err = reader.uow.Run(t.Context(), read)
			}
			if settings != current && errors.Is(err, domain.ErrNotFound) {
				stale++
			} else {
				require.NoError(t, err)
			}
		}
		t.Logf("settings %q: %d of 1000 reads were stale", settings, stale)
	}
}

// Only a connection that has never written is at risk.
func (c cluster) savepoints(t *testing.T) {
	banks := c.banks(t, current)
	b := banks[0]
	require.NoError(t, b.uow.Run(t.Context(), func(ctx context.Context) error {
		require.NoError(t, errorOf(b.accounts.FindByID(ctx, "a")))
		require.ErrorIs(t, b.noteAndRollBack(ctx, "a", "undone"), errUndo)
		return b.note(ctx, "b", "kept")
	}))
	for _, b := range banks {
		require.Equal(t, map[string]int{"kept": 1}, b.words(t))
	}
}

// Each unit holds the account that the other changes, and both commit at once.
func (c cluster) writeSkew(t *testing.T) {
	banks := c.banks(t, current)
	for name, hold := range map[string]func(context.Context, *bank, *account) error{
		"Verify": func(ctx context.Context, b *bank, a *account) error { return b.accounts.Verify(ctx, a) },
		"FindByIDForUpdate": func(ctx context.Context, b *bank, a *account) error {
			return errorOf(b.accounts.FindByIDForUpdate(ctx, a.ID()))
		},
	} {
		var rounds [3]int // by the number of units that committed
		for range 200 {
			before := banks[2].load(t, hot[0]).Version() + banks[2].load(t, hot[1]).Version()
			var ready sync.WaitGroup
			ready.Add(2)
			var units []<-chan error
			for i, b := range banks[:2] {
				held := b.load(t, hot[i])
				units = append(units, start(func() error {
					return b.uow.Run(t.Context(), func(ctx context.Context) error {
						defer ready.Wait()
						defer ready.Done()
						return errors.Join(hold(ctx, b, held), b.note(ctx, hot[1-i], ""))
					})
				}))
			}
			won := winners(t, units)
			rounds[won]++
			for _, b := range banks {
				require.Equal(t, before+int64(won), b.load(t, hot[0]).Version()+b.load(t, hot[1]).Version(), "holding changes no version")
			}
		}
		t.Log(name, rounds)
		assert.Zero(t, rounds[2], name)
		assert.NotZero(t, rounds[1], name)
	}
}

// winners counts the calls that succeed. The others have to be conflicts.
func winners(t *testing.T, calls []<-chan error) (n int) {
	for _, call := range calls {
		if err := <-call; err == nil {
			n++
		} else {
			require.ErrorIs(t, err, domain.ErrConflict)
		}
	}
	return n
}

func (c cluster) appends(t *testing.T) {
	banks, unguarded := c.banks(t, current), 0
	race := func(stream string, expected int64) int {
		var calls []<-chan error
		for _, b := range banks {
			calls = append(calls, start(func() error {
				return errorOf(b.log.Append(t.Context(), stream, expected, eventlog.Event{Type: stream}))
			}))
		}
		return winners(t, calls)
	}
	for i := range 200 {
		require.Equal(t, 1, race(fmt.Sprint("guarded", i/100), int64(i%100)))
		unguarded += race("unguarded", eventlog.AnyVersion)
	}
	t.Logf("%d of 600 appends at AnyVersion met a conflict", 600-unguarded)
	require.Equal(t, map[string]int{"guarded0": 100, "guarded1": 100, "unguarded": unguarded}, banks[0].words(t))
}

// A lock does not make another node's writer wait: that one commits, and the holder
// is rolled back while idle. Its next command, of whatever kind, has to notice.
func (c cluster) aborted(t *testing.T) {
	banks := c.banks(t, current)
	b := banks[0]
	for _, next := range append(slices.Clone(commands), command{name: "commit"}) {
		for _, exposed := range []bool{false, true} {
			err := b.uow.Run(t.Context(), func(ctx context.Context) error {
				require.NoError(t, errorOf(b.accounts.FindByIDForUpdate(ctx, "a")))
				require.NoError(t, b.note(ctx, "b", "aborted"))
				if exposed {
					require.NoError(t, errorOf(b.store.Tx(ctx)))
				}
				require.NoError(t, banks[1].note(t.Context(), "a", ""))
				b.load(t, "a") // the node has applied that
				for i := 0; i < 2 && next.run != nil; i++ {
					require.Error(t, next.run(ctx, b, "aborted"), next.name)
				}
				return nil
			})
			require.ErrorIs(t, err, domain.ErrConflict, next.name)
			require.Empty(t, b.words(t), next.name)
		}
	}
	require.ErrorIs(t, b.uow.Run(t.Context(), func(ctx context.Context) error {
		require.NoError(t, b.note(ctx, "a", "aborted"))
		require.Error(t, b.uow.Run(ctx, func(context.Context) error {
			require.NoError(t, banks[1].note(t.Context(), "a", ""))
			b.load(t, "a")
			return errUndo
		}))
		return nil
	}), domain.ErrConflict, "noticed by a rollback to a savepoint")
}

// The writers do not wait for their nodes to catch up: no promise rests on that.
func (c cluster) kill(t *testing.T) {
	const writers, total = 30, 6000
	banks := c.banks(t, "")
	banks[1].db.SetMaxIdleConns(1) // so that new connections take part
	prepared := func() (n string) {
		require.NoError(t, banks[0].db.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_stmt_prepare'").Scan(new(string), &n))
		return n
	}
	defer func(before string) { assert.Equal(t, before, prepared(), "statements prepared") }(prepared())
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	results, halfway := make([]result, total), make(chan struct{})
	var begun, moved atomic.Int64
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			node := w % 3
			for i := begun.Add(1) - 1; i < total; i = begun.Add(1) - 1 {
				if i == total/2 {
					close(halfway)
				}
				r := result{command: commands[rand.N(len(commands))], word: fmt.Sprint("w", i)}
				r.err = r.run(ctx, banks[node], r.word)
				if results[i] = r; node == 2 && r.err != nil && !errors.Is(r.err, domain.ErrConflict) {
					node = w % 2 // as a load balancer would
					moved.Add(1)
				}
			}
		})
	}
	<-halfway
	assert.NoError(t, c.Galera[2].Stop())
	wg.Wait()
	require.NotZero(t, moved.Load(), "writers who lost their node")
	for _, b := range banks[:2] {
		require.NoError(t, b.note(ctx, "a", ""), "a survivor takes writes, and so has caught up")
		b.requireTruthful(t, results)
		var wrong []string
		require.NoError(t, b.db.Select(&wrong, `SELECT concat_ws(' ', 'stream', stream_name, stream_version, count(*), max(event_version))
				FROM event_streams JOIN events USING (stream_name) GROUP BY stream_name, stream_version
				HAVING stream_version <> count(*) OR stream_version <> max(event_version)
			UNION ALL SELECT concat_ws(' ', 'account', id, lock_version, length(notes) - length(replace(notes, ' ', '')))
				FROM accounts WHERE lock_version <> 1 + length(notes) - length(replace(notes, ' ', ''))`))
		assert.Empty(t, wrong, "versions that do not count the writes")
	}
}
