package storetest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

type followers struct{ *fixture }

type eventHandler = func(context.Context, []eventlog.Event) error

// A following is a follower at work.
type following struct {
	f         *fixture
	committed chan []eventlog.Event
	stop      func() error // returns what Follow did
}

// follow starts a follower. Its handler may be nil.
func (f *fixture) follow(log *eventlog.Log, consumer string, handle eventHandler) following {
	ctx, cancel := context.WithCancel(f.ctx)
	w := following{f: f, committed: make(chan []eventlog.Event, 100)}
	done := start(func() error {
		return log.Follow(ctx, consumer, func(ctx context.Context, events []eventlog.Event) error {
			unitofwork.AfterCommit(ctx, func(context.Context) { w.committed <- events })
			if handle == nil {
				return nil
			}
			return handle(ctx, events)
		})
	})
	w.stop = sync.OnceValue(func() error { cancel(); return <-done })
	f.t.Cleanup(func() { _ = w.stop() })
	return w
}

// next waits until it has committed some events.
func (w following) next() string {
	w.f.t.Helper()
	return placed(receive(w.f, w.committed))
}

func receive[V any](f *fixture, from <-chan V) (v V) {
	f.t.Helper()
	select {
	case v = <-from:
	case <-f.ctx.Done():
		f.t.Fatal("nothing came")
	}
	return v
}

// counting returns a handler that adds 1 to an account for each event.
func (f *fixture) counting(a *account) eventHandler {
	return func(ctx context.Context, events []eventlog.Event) error {
		return f.change(ctx, a.ID(), add(int64(len(events))))
	}
}

func (f *fixture) requireBehind(log *eventlog.Log, consumer string, want int64) {
	f.t.Helper()
	events, err := log.Behind(f.ctx, consumer)
	require.NoError(f.t, err)
	require.Equal(f.t, want, events, "events that %s is behind", consumer)
}

func (f followers) EachConsumerGoesOnFromWhereItStopped(t *testing.T) {
	log, _ := f.logWithFeed()
	a := f.saved(0)
	f.appendTo(f.ctx, log, "s", "a", "b")
	f.requireBehind(log, "c", 2)
	first := f.follow(log, "c", f.counting(a))
	require.Equal(t, "1:a 2:b", first.next())
	f.appendTo(f.ctx, log, "t", "c")
	require.Equal(t, "3:c", first.next())
	require.ErrorIs(t, first.stop(), context.Canceled)
	f.requireBehind(log, "c", 0)

	f.appendTo(f.ctx, log, "s", "d")
	f.requireBehind(log, "c", 1)
	require.Equal(t, "4:d", f.follow(log, "c", f.counting(a)).next())
	f.requireStored(4, 4, a)
	require.Equal(t, "1:a 2:b 3:c 4:d", f.follow(log, "C", nil).next())
}

func (f followers) AHandlerThatFailsLeavesNothingAndGetsTheEventsAgain(t *testing.T) {
	log, _ := f.logWithFeed()
	a := f.saved(0)
	f.appendTo(f.ctx, log, "s", "a")
	follow := func(ctx context.Context, then func(context.Context) error) error {
		return log.Follow(ctx, "c", func(ctx context.Context, events []eventlog.Event) error {
			require.NoError(t, f.counting(a)(ctx, events))
			return then(ctx)
		})
	}
	// Another database's trouble is the handler's own.
	for _, failure := range []error{errAbort, domain.ErrOutcomeUnknown} {
		require.Equal(t, failure, follow(f.ctx, func(context.Context) error { return failure }))
	}
	require.PanicsWithValue(t, "boom", func() { _ = follow(f.ctx, func(context.Context) error { panic("boom") }) })
	duplicate := f.duplicate()
	require.ErrorIs(t, follow(f.ctx, func(ctx context.Context) error {
		_ = f.accounts.Save(ctx, duplicate)
		return nil
	}), domain.ErrDuplicate)
	ctx, cancel := context.WithCancel(f.ctx)
	require.ErrorIs(t, follow(ctx, func(context.Context) error { cancel(); return nil }), context.Canceled)
	f.requireStored(1, 0, a)

	require.Equal(t, "1:a", f.follow(log, "c", f.counting(a)).next())
	f.requireStored(2, 1, a)
}

func (f followers) AConflictIsTriedAgainButNotForEver(t *testing.T) {
	log, _ := f.logWithFeed()
	a, stale := f.saved(0), f.saved(0)
	f.overtake(stale)
	f.appendTo(f.ctx, log, "s", "a")
	calls := 0
	require.ErrorIs(t, log.Follow(f.ctx, "c", func(context.Context, []eventlog.Event) error {
		calls++
		return domain.ErrConflict
	}), domain.ErrConflict)
	require.Equal(t, 10, calls)

	require.Equal(t, "1:a", f.follow(log, "c", func(ctx context.Context, events []eventlog.Event) error {
		err := f.counting(a)(ctx, events)
		if calls++; calls == 11 {
			events[0].Type = "scribbled on"
			err = errors.Join(err, f.accounts.Save(ctx, stale))
		}
		return err
	}).next())
	require.Equal(t, 12, calls)
	f.requireStored(2, 1, a)
}

func (f followers) ACommitWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	log, cfg := f.logWithFeed()
	a, lost := f.saved(0), make(chan struct{}, 100)
	losing, err := eventlog.New(&tap{Store: f.store, commit: func(commit func() error) error {
		defer func() { lost <- struct{}{} }()
		return loseReply(commit)
	}}, &cfg)
	require.NoError(t, err)
	f.follow(losing, "c", f.counting(a))
	for n := range int64(2) {
		f.appendTo(f.ctx, log, "s", "e")
		receive(f.fixture, lost)
		f.requireStored(n+2, n+1, a)
	}
}

func (f followers) OneOfANameWorksAtATimeAndAnotherTakesOver(t *testing.T) {
	log, _ := f.logWithFeed()
	a, working := f.saved(0), make(chan struct{})
	f.appendTo(f.ctx, log, "s", "a")
	first := f.follow(log, "c", func(ctx context.Context, events []eventlog.Event) error {
		err := f.counting(a)(ctx, events)
		close(working)
		<-ctx.Done()
		return err
	})
	receive(f.fixture, working)
	entered := make(chan error, 1)
	second := f.follow(log, "c", func(ctx context.Context, events []eventlog.Event) error {
		entered <- nil
		return f.counting(a)(ctx, events)
	})
	requireWaiting(t, entered)
	require.ErrorIs(t, first.stop(), context.Canceled)
	require.Equal(t, "1:a", second.next())
	f.requireStored(2, 1, a)
}

func (f followers) SeveralOfANameHandleEachEventOnce(t *testing.T) {
	log, _ := f.logWithFeed()
	var atWork atomic.Int64
	handled := make(chan eventlog.Event, 100)
	for range 3 {
		f.follow(log, "c", func(_ context.Context, events []eventlog.Event) error {
			defer atWork.Add(-1)
			if atWork.Add(1) > 1 {
				t.Error("two followers are at work")
			}
			for _, e := range events {
				handled <- e
			}
			return nil
		})
	}
	for n := range int64(10) {
		f.appendTo(f.ctx, log, "s", "e")
		require.Equal(t, n+1, receive(f.fixture, handled).Position)
	}
}

func (f followers) AStuckHandlerHoldsUpNobodyAndIsReported(t *testing.T) {
	f.needRowLocks()
	log, cfg := f.logWithFeed()
	behind := make(chan int64, 100)
	cfg.Hooks.Behind = func(_ context.Context, _ monitor.Operation, _ string, events int64) { behind <- events }
	observed, err := eventlog.New(f.store, &cfg)
	require.NoError(t, err)
	f.appendTo(f.ctx, log, "s", "a")
	working, release := make(chan struct{}, 100), make(chan struct{})
	f.follow(observed, "stuck", func(ctx context.Context, _ []eventlog.Event) error {
		working <- struct{}{}
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	})
	receive(f.fixture, working)
	f.appendTo(f.ctx, log, "s", "b")
	require.Equal(t, "1:a 2:b", placed(f.readFeed(log, 0)))
	require.Equal(t, "1:a 2:b", f.follow(log, "other", nil).next())
	await := func(want int64) {
		for got := int64(-1); got != want; {
			got = receive(f.fixture, behind)
		}
	}
	await(2)
	close(release)
	await(0)
}

func (f followers) ACheckpointThatIsRemovedOrSetBackIsObeyed(t *testing.T) {
	f.needSQL()
	log, cfg := f.logWithFeed()
	f.appendTo(f.ctx, log, "s", "a", "b")
	w := f.follow(log, "c", nil)
	require.Equal(t, "1:a 2:b", w.next())
	f.execIn(f.ctx, "DELETE FROM "+cfg.CheckpointsTable+" WHERE consumer = 'c'")
	require.Equal(t, "1:a 2:b", w.next())
	f.execIn(f.ctx, "UPDATE "+cfg.CheckpointsTable+" SET feed_position = 1 WHERE consumer = 'c'")
	require.Equal(t, "2:b", w.next())
}

func (f followers) AHandlerMayAppendOnOneConnection(t *testing.T) {
	if f.db != nil {
		f.db.SetMaxOpenConns(1)
	}
	log, _ := f.logWithFeed()
	f.appendTo(f.ctx, log, "s", "asked")
	w := f.follow(log, "c", func(ctx context.Context, events []eventlog.Event) error {
		if events[0].Type != "asked" {
			return nil
		}
		return errorOf(log.Append(ctx, "s", events[0].Version, named("answered")...))
	})
	require.Equal(t, "1:asked", w.next())
	require.Equal(t, "2:answered", w.next())
}

func (f followers) BadInputIsRefused(t *testing.T) {
	log, _ := f.logWithFeed()
	handle := func(context.Context, []eventlog.Event) error { return errAbort }
	for _, name := range []string{"", "a\x00"} {
		require.ErrorIs(t, log.Follow(f.ctx, name, handle), domain.ErrInvalidID)
		require.ErrorIs(t, errorOf(log.Behind(f.ctx, name)), domain.ErrInvalidID)
	}
	requireRefused(t, log.Follow(f.ctx, "c", nil), "nil")
	f.commit(f.ctx, func(ctx context.Context) { requireRefused(t, log.Follow(ctx, "c", handle), "outside") })
}
