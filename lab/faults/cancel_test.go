package faults

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/unitofwork"
)

// promptly is far below the time that any of the waits would take to end by itself.
const promptly = 2 * time.Second

// requirePrompt cancels a call once it is waiting. It returns what the caller was told.
func requirePrompt(t *testing.T, name string, call func(context.Context) error, waiting func()) outcome {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- call(ctx) }()
	waiting()
	cancel()
	select {
	case err := <-result:
		require.ErrorIs(t, err, context.Canceled, name)
		return outcomeOf(err)
	case <-time.After(promptly):
		require.FailNow(t, name+" goes on waiting")
		return unanswered
	}
}

func TestCancellationEndsALockWait(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		b := s.open(cfg)
		for _, p := range paths {
			before, after := s.states(p, b)
			s.reset()
			rival := s.direct.MustBegin()
			t.Cleanup(func() { _ = rival.Rollback() })
			rival.MustExec("LOCK accounts, orders, event_streams IN EXCLUSIVE MODE") // lets only plain reads in
			told := requirePrompt(t, p.name, func(ctx context.Context) error { return p.run(ctx, b) },
				func() { s.await("EXISTS (SELECT FROM " + clients + " AND wait_event_type = 'Lock')") })
			require.NoError(t, rival.Rollback())
			s.await("NOT EXISTS (SELECT FROM " + clients + " AND state <> 'idle')")
			state := s.dump()
			require.True(t, state == before || state == after && told == unknown, "%s, with outcome %d, left %s", p.name, told, state)
		}
	})
}

func TestCancellationEndsABackoff(t *testing.T) {
	onEach(t, setups[:1], func(t *testing.T, s *site, cfg setup) {
		b := s.open(cfg)
		uow := unitofwork.New(b.store, &unitofwork.Config{Retry: unitofwork.RetryPolicy{BaseDelay: time.Hour}})
		tried := make(chan struct{})
		requirePrompt(t, "RunWithRetry", func(ctx context.Context) error {
			return uow.RunWithRetry(ctx, func(context.Context) error {
				close(tried)
				return domain.ErrConflict
			})
		}, func() {
			<-tried
			eventually(t, "the rollback", func() bool { return b.db.Stats().InUse == 0 })
		})
	})
}

// watched tells when a call first waits for its context.
type watched struct {
	context.Context
	asked func()
}

func (w watched) Done() <-chan struct{} {
	w.asked()
	return w.Context.Done()
}

func TestCancellationEndsAWaitInAQueue(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		const ahead = 40 // each holds the queue up until its turn is taken from it
		b := s.open(cfg)
		var arrived, all sync.WaitGroup
		release, open := context.WithCancel(t.Context())
		defer open()
		update := func(ctx context.Context) error {
			return errorOf(b.accounts.Update(watched{ctx, sync.OnceFunc(arrived.Done)}, id(1), func(a *account) error {
				<-release.Done()
				return add(1)(a)
			}))
		}
		errs := make([]error, ahead)
		arrived.Add(ahead)
		for i := range errs {
			all.Go(func() { errs[i] = update(t.Context()) })
		}
		arrived.Wait()
		arrived.Add(1)
		require.Equal(t, failed, requirePrompt(t, "Update", update, arrived.Wait))
		open()
		all.Wait()
		require.Equal(t, make([]error, ahead), errs)
		require.Equal(t, ahead, s.timesSaved())
	})
}

func TestCancellationEndsAWaitForAConnection(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		b := s.open(cfg)
		b.db.SetMaxOpenConns(1)
		for _, p := range some(dice(t), 6, paths) {
			before, _ := s.states(p, b)
			s.reset()
			conn, err := b.db.Conn(t.Context())
			require.NoError(t, err)
			waits := b.db.Stats().WaitCount
			told := requirePrompt(t, p.name, func(ctx context.Context) error { return p.run(ctx, b) },
				func() { eventually(t, "the wait", func() bool { return b.db.Stats().WaitCount > waits }) })
			require.NoError(t, conn.Close())
			require.Equal(t, failed, told, "%s sent nothing", p.name)
			require.Equal(t, before, s.dump(), p.name)
		}
	})
}

func TestADeadlineAtAnyMomentGivesTheTruthOrAnUnknownOutcome(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		b := s.open(cfg)
		var usual atomic.Int64 // how long a transfer takes on this machine
		l, stop := load(t, func(n int64) error {
			if began := time.Now(); n%3 != 0 {
				err := b.serve(n)
				usual.Store(int64(time.Since(began)))
				assert.NotContains(t, []outcome{failed, unknown}, outcomeOf(err), "another call's deadline caused %v", err)
				return err
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(usual.Load()*(n%16)/10))
			defer cancel()
			return b.transfer(ctx, n)
		})
		l.advance(t, sized(300, 5000))
		stop()
		l.audit(s)
		require.Positive(t, l.count(failed))
		eventually(t, "the connections to come back", func() bool { return b.db.Stats().InUse == 0 })
	})
}
