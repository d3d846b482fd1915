package main

import (
	"context"
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/lab/server"
)

// ownServer is not LOCKSTEP_POSTGRES_DSN, because a workload drops the public schema.
func ownServer(t *testing.T) string {
	if os.Getenv("LOCKSTEP_REQUIRE_DB") == "" {
		t.Skip("starts a PostgreSQL: run make test")
	}
	db, err := server.StartPostgres(t.Context(), server.PostgresConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Stop()) })
	return db.DSN()
}

func briefly() *options {
	return &options{only: *regexp.MustCompile(""), rounds: 1, turn: time.Nanosecond, maxRows: 64}
}

func TestEveryWorkloadRunsAndIsCompared(t *testing.T) {
	dsn := ownServer(t)
	for _, w := range workloads() {
		t.Run(w.path(), func(t *testing.T) {
			w.callers = min(w.callers, 4)
			r, err := measure(t.Context(), dsn, briefly(), w)
			require.NoError(t, err)
			for _, s := range r.scores {
				require.Greater(t, len(s.latencies), s.gaveUp, s.name)
				if w.span == 0 {
					require.Zero(t, s.gaveUp, s.name)
				}
			}
			require.Equal(t, max(len(w.goals), 1), len(verdicts([]*result{r})), "a goal names no contender")
		})
	}
}

func TestContenderThatDisagreesWithTheTableFailsTheRun(t *testing.T) {
	dsn := ownServer(t)
	nothing := func(*teller, context.Context, *call) error { return nil }
	for name, c := range map[string]struct {
		op     operation[account]
		effect effect
		want   string
	}{
		"lost update":           {nothing, deposited, "acknowledged commands make"},
		"unacknowledged update": {(*teller).update, nil, "acknowledged commands make"},
		"lost insert":           {nothing, inserted, "0 rows are new"},
		"lost row": {func(s *teller, ctx context.Context, c *call) error {
			return errOf(s.repo.ForceDelete(ctx, s.ids(c)))
		}, nil, "rows are gone"},
	} {
		_, err := measure(t.Context(), dsn, briefly(), workload{effect: c.effect, cast: func(e *env) []contender {
			return []contender{e.teller().as("lockstep", c.op)}
		}})
		require.ErrorContains(t, err, c.want, name)
	}
}

// A peer that skipped the guard would be unfairly fast, and one that prepared
// its statements again and again unfairly slow.
func TestPeersGuardAndWasteNoRoundTrip(t *testing.T) {
	e := &env{ctx: t.Context(), dsn: ownServer(t), tables: map[string]*ledger{}, workload: workload{rows: 2}}
	t.Cleanup(func() { require.NoError(t, e.close()) })
	relay := e.throughRelay()
	table := e.teller().table
	c := &call{table: table, ids: table.ids}

	for _, p := range e.peers() {
		// Transactions come first, as in a workload that has nothing else.
		for _, want := range []struct {
			routine
			trips int
		}{{transfer(saveEach), 5}, {inTx(deposit), 4}, {deposit, 2}} {
			fewest := 100 // a connection's first use, or its first after a pause, costs more
			for range 5 {
				before := relay.RoundTrips()
				require.NoError(t, want.routine(t.Context(), p.peer, c), p.name)
				fewest = min(fewest, relay.RoundTrips()-before)
			}
			require.Equal(t, want.trips, fewest, p.name)
		}
	}

	bulks := map[string]struct {
		peer
		bulk
	}{"bun bulk": {e.bun(), bunBulk}, "pgx pipeline": {e.pgx(), pgxPipeline}, "pgx unnest": {e.pgx(), pgxArrays(updateAccounts)}}
	for _, p := range e.peers() {
		bulks[p.name] = struct {
			peer
			bulk
		}{p.peer, saveEach}
	}
	for name, b := range bulks {
		rs, err := b.findMany(t.Context(), c.ids)
		require.NoError(t, err)
		fresh := *rs[0]
		rs[1].LockVersion--
		require.ErrorIs(t, atomically(b.bulk)(t.Context(), b.peer, rs), domain.ErrConflict, name)
		stored, err := b.find(t.Context(), fresh.ID)
		require.NoError(t, err)
		require.Equal(t, fresh, *stored, name)
	}
}

func TestDocsShowWinsAndLossesAndKeepTheProse(t *testing.T) {
	scoreOf := func(name string, gaveUp int, rates ...float64) *score {
		return &score{name: name, rates: rates, latencies: make([]time.Duration, 10), units: 10, gaveUp: gaveUp}
	}
	results := []*result{{
		workload{section: headlineSection, name: "a & b", goals: []goal{
			{subject: "lockstep A", against: anyORM, ratio: 2},
			{subject: "lockstep A", against: anyPeer, ratio: 0.95},
			{subject: "lockstep A", against: named("ent"), ratio: 2, noneGivesUp: true},
		}},
		[]*score{scoreOf("lockstep A", 1, 10, 3000, 9000), scoreOf("ent", 0, 1000), scoreOf("bun", 0, 1500), scoreOf("pgx", 0, 4000)},
	}}
	dir := t.TempDir()
	path := filepath.Join(dir, page)
	require.NoError(t, os.WriteFile(path, []byte("intro\n<!-- bench:headline -->stale<!-- /bench:headline -->\nend\n"), 0o600))
	require.ErrorContains(t, writeDocs(dir, "a machine", results), "<!-- bench:machine -->")

	require.NoError(t, os.WriteFile(path, []byte("intro\n<!-- bench:machine --><!-- /bench:machine --><!-- bench:headline -->stale<!-- /bench:headline -->\nend\n"), 0o600))
	require.NoError(t, writeDocs(dir, "a machine", results))
	text := string(must(os.ReadFile(path)))
	require.True(t, strings.HasPrefix(text, "intro\n") && strings.HasSuffix(text, "\nend\n"), text)
	require.NotContains(t, text, "stale")
	require.Contains(t, text, "| a & b | A | bun (best ORM) | 3,000/s | 1,500/s | 2.00x |\n")
	require.Contains(t, text, "| pgx (best peer) | 3,000/s | 4,000/s | 0.75x |\n")
	for _, verdict := range []string{"2x: met", "0.95x: MISSED", "2x and none gives up: MISSED"} {
		require.Contains(t, summary(results).text(), verdict)
	}

	var svg struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(must(os.ReadFile(filepath.Join(dir, picture))), &svg))
	require.Subset(t, svg.Texts, []string{"a & b", "2.00x", "0.75x"})
}
