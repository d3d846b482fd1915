package faults

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/lab/server"
)

// interrupted saves in a unit of work, and lets something happen before the commit.
func (b *bank) interrupted(t *testing.T, happen func(xid int64)) error {
	as := changed(1)
	return moving(as[0], func() error {
		return b.uow.Run(t.Context(), func(ctx context.Context) error {
			var xid int64
			require.NoError(t, b.save(ctx, as))
			require.NoError(t, b.store.Querier(ctx).GetContext(ctx, &xid, "SELECT txid_current()"))
			happen(xid)
			return nil
		})
	})
}

func (s *site) timesSaved() int {
	return get[int](s, "SELECT lock_version - 1 FROM accounts WHERE id = 1")
}

func TestACommitOnATerminatedBackendIsKnownToHaveFailed(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		err := s.open(cfg).interrupted(t, func(int64) { s.terminate() })
		require.ErrorContains(t, err, "rolled back")
		require.Equal(t, failed, outcomeOf(err))
		require.Zero(t, s.timesSaved())
	})
}

// After each of these the server may give the lost transaction's id to another. To
// ask for its status then would report that one's commit.
func TestACommitIsNotSettledByAnotherTransactionWithItsID(t *testing.T) {
	t.Parallel()
	crashes := []struct {
		name  string
		crash func(s *site, standby *server.Postgres)
	}{
		{"server crash", func(s *site, _ *server.Postgres) {
			s.pg.Crash()
			require.NoError(s.t, s.pg.Restart(s.t.Context()))
		}},
		{"backend crash", func(s *site, _ *server.Postgres) { require.NoError(s.t, s.pg.CrashBackend(s.t.Context())) }},
		{"failover", (*site).failOver},
	}
	for i, c := range crashes {
		for _, cfg := range sized([]setup{setups[(2*i+int(seed))%len(setups)]}, setups) {
			t.Run(c.name+"/"+cfg.String(), func(t *testing.T) {
				t.Parallel()
				s := newSite(t, ownServer(t, serverConfig))
				addrs := []string{s.pg.Addr()}
				var standby *server.Postgres
				if c.name == "failover" {
					standby = s.startStandby()
					addrs = append(addrs, standby.Addr())
				}
				b := openBank(t, cfg, s.dsn(addrs...))
				s.exec("UPDATE accounts SET owner = owner") // flushes the log
				if standby != nil {
					s.await("EXISTS (SELECT FROM pg_stat_replication WHERE flush_lsn = pg_current_wal_flush_lsn())")
				}
				reused := false
				err := b.interrupted(t, func(xid int64) {
					c.crash(s, standby)
					for next := int64(0); next < xid; reused = next == xid {
						next = get[int64](s, "UPDATE accounts SET owner = owner WHERE id = 2 RETURNING txid_current()")
					}
				})
				require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
				require.NotErrorIs(t, err, errMisled)
				require.Zero(t, s.timesSaved())
				if !reused {
					t.Skip("the log reached the disk before the crash, so no id was given out twice")
				}
			})
		}
	}
}

// PostgreSQL has committed locally by the time it waits for the standby, and a
// failover would lose that.
func TestACommitThatNoStandbyHasIsNeverAcknowledged(t *testing.T) {
	t.Parallel()
	pg := ownServer(t, serverConfig)
	writes := map[string]func(context.Context, *bank, int) error{
		"alone": func(ctx context.Context, b *bank, n int) error { return saving(ctx, changed(n), b.save) },
		"in a unit of work": func(ctx context.Context, b *bank, n int) error {
			return b.uow.Run(ctx, func(ctx context.Context) error { return b.save(ctx, changed(n)) })
		},
	}
	s := newSite(t, pg)
	s.requireStandby()
	n := 0
	for _, cfg := range setups {
		for name, write := range writes {
			for _, end := range []string{"cancellation", "termination"} {
				t.Run(fmt.Sprint(cfg, "/", name, "/", end), func(t *testing.T) {
					const waiting = "EXISTS (SELECT FROM " + clients + " AND wait_event = 'SyncRep')"
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					n++
					b, result := openBank(t, cfg, s.dsn(pg.Addr())), make(chan error, 1)
					go func() { result <- write(ctx, b, n) }()
					s.await(waiting)
					if end == "cancellation" {
						cancel()
					} else {
						s.terminate()
					}
					err := <-result
					s.terminate()
					s.await("NOT " + waiting)
					require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
					require.NotErrorIs(t, err, errMisled)
				})
			}
		}
	}
}
