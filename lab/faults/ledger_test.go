package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
)

// An outcome is what a caller was told.
type outcome byte

const (
	unanswered outcome = iota // its process was killed
	acknowledged
	unknown
	declined // refused for want of funds
	conflicted
	failed // refused for any other reason
	outcomes
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return acknowledged
	case errors.Is(err, domain.ErrOutcomeUnknown):
		return unknown
	case errors.Is(err, errFunds):
		return declined
	case errors.Is(err, domain.ErrConflict):
		return conflicted
	}
	return failed
}

// allows is the invariant: whether a command may have taken effect so many times.
func (o outcome) allows(times int) bool {
	switch o {
	case acknowledged:
		return times == 1
	case unknown, unanswered:
		return times == 0 || times == 1
	}
	return times == 0
}

// A ledger numbers transfers from 1, and remembers what became of each.
type ledger struct {
	mu     sync.Mutex
	told   []outcome
	counts [outcomes]int
	sample error // the first that failed or is unknown, in this process
}

func (l *ledger) issue() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told = append(l.told, unanswered)
	l.counts[unanswered]++
	return int64(len(l.told))
}

func (l *ledger) record(n int64, o outcome, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told[n-1] = o
	l.counts[unanswered]--
	l.counts[o]++
	if l.sample == nil && (o == failed || o == unknown) {
		l.sample = err
	}
}

func (l *ledger) count(o outcome) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[o]
}

// advance waits until n more transfers have been acknowledged.
func (l *ledger) advance(t *testing.T, n int) {
	t.Helper()
	for goal := l.count(acknowledged) + n; l.count(acknowledged) < goal; {
		last := l.count(acknowledged)
		eventually(t, "a transfer to succeed", func() bool { return l.count(acknowledged) > last })
	}
}

// audit holds the database against what the callers were told. The load has ended.
func (l *ledger) audit(s *site) {
	t := s.t
	t.Helper()
	s.awaitIdle()
	var posted []struct{ N, Debits, Credits int }
	require.NoError(t, s.direct.Select(&posted, `SELECT abs(entry) AS n,
		count(*) FILTER (WHERE entry < 0) AS debits, count(*) FILTER (WHERE entry > 0) AS credits FROM journal GROUP BY 1`))
	times := make([]int, len(l.told))
	for _, p := range posted {
		require.Equal(t, p.Debits, p.Credits, "the two halves of transfer %d", p.N)
		times[p.N-1] = p.Debits
	}
	var landed [outcomes]int
	for i, o := range l.told {
		if landed[o] += times[i]; !o.allows(times[i]) {
			t.Fatalf("transfer %d, with outcome %d, is in the journal %d times", i+1, o, times[i])
		}
	}
	require.Equal(t, accountCount*opening, get[int](s, "SELECT sum(balance + savings)::bigint FROM accounts"), "the total")
	require.Zero(t, get[int](s, fmt.Sprintf(`SELECT count(*) FROM accounts
		LEFT JOIN (SELECT account, count(*) AS n, sum(%s) AS net FROM journal GROUP BY 1) j ON account = id
		WHERE moves <> coalesce(n, 0) OR balance + savings <> %d + coalesce(net, 0) OR least(balance, savings) < 0`, entryAmount, opening)),
		"accounts that disagree with the journal")
	c := l.counts
	t.Logf("%d transfers: %d acknowledged; %d refused (%d for funds, %d conflicts, %d errors); %d unknown (%d landed); %d in killed clients (%d landed)",
		len(l.told), c[acknowledged], c[declined]+c[conflicted]+c[failed], c[declined], c[conflicted], c[failed],
		c[unknown], landed[unknown], c[unanswered], landed[unanswered])
}

// requireNoFailure allows only the refusals that a healthy bank gives.
func (l *ledger) requireNoFailure(t *testing.T) {
	t.Helper()
	require.NoError(t, l.sample, "%d failed and %d are unknown", l.counts[failed], l.counts[unknown])
}

// serve makes one transfer as a request handler would, and holds back after a failure.
func (b *bank) serve(n int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience/2)
	defer cancel()
	err := b.transfer(ctx, n)
	if outcomeOf(err) == failed {
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// hurried is serve, except that one transfer in so many has a random deadline of up to
// one and a half times what the last other one took.
func (b *bank) hurried(oneIn int64) func(n int64) error {
	var usual atomic.Int64
	return func(n int64) error {
		if began := time.Now(); n%oneIn != 0 {
			defer func() { usual.Store(int64(time.Since(began))) }()
			return b.serve(n)
		}
		share := 1.5 * rand.New(rand.NewPCG(uint64(n), seed)).Float64()
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(share*float64(usual.Load())))
		defer cancel()
		return b.transfer(ctx, n)
	}
}

// load makes transfers on as many goroutines as a pool has connections, until
// stop is called or the test ends.
func load(t *testing.T, serve func(n int64) error) (l *ledger, stop func()) {
	l = &ledger{}
	var stopped atomic.Bool
	var workers sync.WaitGroup
	for range poolSize {
		workers.Go(func() {
			for !stopped.Load() {
				n := l.issue()
				err := serve(n)
				l.record(n, outcomeOf(err), err)
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		workers.Wait()
	}
	t.Cleanup(stop)
	return l, stop
}

// requireSoundUnderLoad makes transfers before and after each step, none of which may fail.
func (s *site) requireSoundUnderLoad(b *bank, steps ...string) {
	s.t.Helper()
	l, stop := load(s.t, b.serve)
	stretch := sized(240, 2400) / (len(steps) + 1)
	l.advance(s.t, stretch)
	for _, step := range steps {
		s.exec(step)
		l.advance(s.t, stretch)
	}
	stop()
	l.audit(s)
	l.requireNoFailure(s.t)
}
