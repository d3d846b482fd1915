package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/lab/server"
)

func (s *site) startStandby() *server.Postgres {
	s.admin("GRANT pg_read_all_stats TO " + s.role)
	standby, err := s.pg.StartStandby(s.t.Context())
	return stopLater(s.t, standby, err)
}

// requireStandby makes each later commit wait for a standby.
func (s *site) requireStandby() {
	s.admin("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	s.await("current_setting('synchronous_standby_names') = '*'")
}

func (s *site) failOver(standby *server.Postgres) {
	s.pg.Crash()
	require.NoError(s.t, standby.Promote(s.t.Context()))
	s.moveTo(standby)
}

func TestNothingAcknowledgedIsLostWhenASynchronousStandbyIsPromoted(t *testing.T) {
	t.Parallel()
	for range sized(1, 10) {
		t.Run("", func(t *testing.T) {
			primary := ownServer(t, serverConfig)
			sites := make([]*site, len(setups))
			for i := range sites {
				sites[i] = newSite(t, primary)
			}
			first := sites[0]
			standby := first.startStandby()
			first.requireStandby()
			first.await("EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")

			ledgers, stops := make([]*ledger, len(sites)), make([]func(), len(sites))
			for i, s := range sites {
				ledgers[i], stops[i] = load(t, openBank(t, setups[i], s.dsn(primary.Addr(), standby.Addr())).serve)
			}
			for _, l := range ledgers {
				l.advance(t, sized(20, 200))
			}
			first.failOver(standby)
			for _, l := range ledgers {
				l.advance(t, sized(20, 200))
			}
			for i, s := range sites {
				stops[i]()
				s.moveTo(standby)
				ledgers[i].audit(s)
			}
		})
	}
}
