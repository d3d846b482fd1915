package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/lab/server"
)

// loggingSlowStatements configures a server that logs whatever takes a millisecond.
// Writing that line makes PostgreSQL act on a cancel that came during a commit, so it
// answers with an error although the commit is durable.
func loggingSlowStatements(more map[string]string) server.PostgresConfig {
	settings := maps.Clone(serverConfig.Settings)
	maps.Copy(settings, map[string]string{"log_min_duration_statement": "1", "log_min_messages": "log", "log_parameter_max_length": "0"})
	maps.Copy(settings, more)
	return server.PostgresConfig{Durable: true, Settings: settings}
}

// slowStatements counts those in the server's log, and empties it.
func (s *site) slowStatements() int {
	text, err := s.pg.TakeLog()
	require.NoError(s.t, err)
	return strings.Count(text, "duration: ")
}

// pathsNamed returns those paths, or in a full run all of them.
func pathsNamed(names ...string) []path {
	return slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return !full && !slices.Contains(names, p.name) })
}

func TestADeadlineInASlowCommitNeverCallsAStoredWriteRefused(t *testing.T) {
	t.Parallel()
	// Only the bank waits for its commits, each of which takes 100 ms.
	pg := ownServer(t, loggingSlowStatements(map[string]string{"commit_delay": "100000", "commit_siblings": "0", "synchronous_commit": "off"}))
	for _, cfg := range eachStore {
		t.Run(cfg.String(), func(t *testing.T) {
			for _, p := range pathsNamed("update", "BatchUpdate", "Append", "unit of work") {
				t.Run(p.name, func(t *testing.T) {
					s := newSite(t, pg)
					b := openBank(t, cfg, s.dsn(pg.Addr())+" synchronous_commit=on")
					before, after := s.states(p, b)
					// On a busy machine the deadline may come before the commit.
					eventually(t, "a deadline to fall in the commit", func() bool {
						s.reset()
						ctx, cancel := context.WithTimeout(t.Context(), 60*time.Millisecond)
						defer cancel()
						err := p.run(ctx, b)
						s.awaitIdle()
						state := s.dump()
						require.Contains(t, []string{before, after}, state, "neither all nor nothing after %v", err)
						requireTruth(t, err, map[string]int{after: 1}[state], p.name)
						return state == after
					})
				})
			}
		})
	}
}

func TestRandomDeadlinesGiveTheTruthOnAServerThatLogsSlowStatements(t *testing.T) {
	t.Parallel()
	pg := ownServer(t, loggingSlowStatements(nil))
	for _, cfg := range eachStore {
		t.Run(cfg.String(), func(t *testing.T) {
			s := newSite(t, pg)
			l, stop := load(t, s.open(cfg).hurried(2))
			l.advance(t, sized(200, 5000))
			stop()
			l.audit(s)
			require.Positive(t, l.count(failed)+l.count(unknown), "deadlines that struck")
			require.Positive(t, s.slowStatements())
		})
	}
}

// A cancel ends the wait for the standby, and PostgreSQL then reports success.
func TestACancelledCommitIsNotAcknowledgedOnceAStandbyBecomesRequired(t *testing.T) {
	t.Parallel()
	s := newSite(t, ownServer(t, serverConfig))
	writes := map[string]func(context.Context, *bank, int) error{
		"Update": func(ctx context.Context, b *bank, n int) error { return errorOf(b.accounts.Update(ctx, id(n), add(1))) },
		"UpdateMany": func(ctx context.Context, b *bank, n int) error {
			return errorOf(b.accounts.UpdateMany(ctx, ids(n, n+1), addToEach))
		},
		"Append": func(ctx context.Context, b *bank, n int) error {
			return errorOf(b.log.Append(ctx, fmt.Sprint(n), 0, noted))
		},
		"unit": func(ctx context.Context, b *bank, n int) error { return b.inUnit(ctx, ids(n, n+1), addToEach) },
	}
	calls := map[string]func(context.Context) error{}
	for _, cfg := range setups {
		for name, write := range writes {
			b, n := s.open(cfg), 4*len(calls)+1
			require.NoError(t, write(t.Context(), b, n))
			calls[fmt.Sprint(cfg, "/", name)] = func(ctx context.Context) error { return write(ctx, b, n+2) }
		}
	}
	s.requireStandby()
	s.admin("CHECKPOINT") // it is the checkpointer that tells the backends to wait

	const waiting = clients + " AND wait_event = 'SyncRep'"
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			result := make(chan error, 1)
			go func() { result <- call(ctx) }()
			s.await("EXISTS (SELECT FROM " + waiting + ")")
			cancel()
			err := <-result
			s.exec("SELECT pg_terminate_backend(pid) FROM " + waiting)
			s.await("NOT EXISTS (SELECT FROM " + waiting + ")")
			require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
		})
	}
}
