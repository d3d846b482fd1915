package hotkey

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

var (
	errRefused = errors.New("the decision refuses")
	errWrite   = errors.New("the write fails")
)

// A counter is a stored number to which each call adds one. Its key is held until
// release, so that calls queue in the order in which the test starts them.
type counter struct {
	Queues[int]
	t       *testing.T
	release func()
	// onWrite, unless nil, comes before each write and may fail it.
	onWrite func(context.Context) error

	mu     sync.Mutex
	value  int64
	writes [][]int // the calls of each
	calls  int
}

func withCounter(t *testing.T, test func(*testing.T, *counter)) {
	synctest.Test(t, func(t *testing.T) {
		c := &counter{t: t}
		c.release = enter(t, &c.Queues, hot).Leave
		test(t, c)
		synctest.Wait()
		require.Empty(t, c.queues, "every turn has ended")
	})
}

// add starts a call, numbered from 0, whose decision first runs decide unless that is nil.
func (c *counter) add(ctx context.Context, decide func() error) <-chan error {
	number, done := c.calls, make(chan error, 1)
	c.calls++
	go func() {
		err := errors.New("the call panicked")
		defer func() {
			_ = recover()
			done <- err
		}()
		err = c.Combine(ctx, hot, Call[int]{
			Load: func(context.Context) (*storage.Snapshot, error) {
				c.mu.Lock()
				defer c.mu.Unlock()
				return &storage.Snapshot{Row: storage.Row{c.value}}, nil
			},
			Decide: func(latest *storage.Snapshot) (_ *storage.Snapshot, _ int, err error) {
				if decide != nil {
					err = decide()
				}
				return &storage.Snapshot{Row: storage.Row{latest.Row[0].(int64) + 1}}, number, err
			},
			Write:  c.write,
			Waited: unheeded,
		})
	}()
	synctest.Wait()
	return done
}

func (c *counter) write(ctx context.Context, _, last *storage.Snapshot, calls []int, _ bool) error {
	if c.onWrite != nil {
		if err := c.onWrite(ctx); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.value, c.writes = last.Row[0].(int64), append(c.writes, calls)
	return nil
}

func (c *counter) addMany(n int, decide func() error) (calls []<-chan error) {
	for range n {
		calls = append(calls, c.add(c.t.Context(), decide))
	}
	return calls
}

func requireSuccess(t *testing.T, calls ...<-chan error) {
	t.Helper()
	for _, done := range calls {
		require.NoError(t, <-done)
	}
}

func taking(d time.Duration) func() error {
	return func() error {
		time.Sleep(d)
		return nil
	}
}

func TestQueuedCallsShareOneWriteUpToTheLimit(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		calls := c.addMany(MaxGroup+3, nil)
		c.release()
		requireSuccess(t, calls...)
		require.Len(t, c.writes, 2)
		require.Equal(t, []int{MaxGroup, MaxGroup + 1, MaxGroup + 2}, c.writes[1])
		require.EqualValues(t, MaxGroup+3, c.value)
	})
}

func TestSlowDecisionsAreWrittenAsTheyGo(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		calls := c.addMany(5, taking(MaxGather/2))
		c.release()
		requireSuccess(t, calls...)
		require.Equal(t, [][]int{{0, 1, 2}, {3, 4}}, c.writes)
	})
}

func TestNoCallReturnsAndNoGroupLoadsBeforeTheWriteHasEnded(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		durable := make(chan error)
		c.onWrite = func(context.Context) error { return <-durable }
		calls, refuser := c.addMany(2, nil), c.add(t.Context(), func() error { return errRefused })
		c.release()
		synctest.Wait()
		later := c.add(t.Context(), nil)
		require.Zero(t, len(calls[0])+len(calls[1])+len(refuser))
		close(durable)
		requireSuccess(t, calls[0], calls[1], later)
		require.ErrorIs(t, <-refuser, errRefused)
		require.EqualValues(t, 3, c.value)
	})
}

func TestACallThatDoesNotCombineEndsTheGroup(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		before, saw := c.addMany(2, nil), make(chan int64, 1)
		go func() {
			defer enter(t, &c.Queues, hot).Leave()
			saw <- c.value
		}()
		synctest.Wait()
		after := c.add(t.Context(), nil)
		c.release()
		requireSuccess(t, append(before, after)...)
		require.EqualValues(t, 2, <-saw)
	})
}

func TestARefusalOrAPanicLeavesNoTrace(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		ctx, refuse := t.Context(), func() error { return errRefused }
		first, second, third := c.add(ctx, refuse), c.add(ctx, nil), c.add(ctx, refuse)
		fourth, fifth := c.add(ctx, func() error { panic("boom") }), c.add(ctx, nil)
		c.release()
		require.ErrorIs(t, <-first, errRefused)
		require.ErrorIs(t, <-third, errRefused)
		require.ErrorContains(t, <-fourth, "panicked")
		requireSuccess(t, second, fifth)
		require.Equal(t, [][]int{{1, 4}}, c.writes)
		require.EqualValues(t, 2, c.value)
	})
}

func TestAFailedWriteTellsEachCallWhatItMayDoNext(t *testing.T) {
	for name, tc := range map[string]struct {
		write func(context.Context) error
		want  error
	}{
		"refused":  {func(context.Context) error { return errWrite }, ErrGoAlone},
		"stale":    {func(context.Context) error { return domain.ErrConflict }, domain.ErrConflict},
		"unknown":  {func(context.Context) error { return domain.ErrOutcomeUnknown }, domain.ErrOutcomeUnknown},
		"panicked": {func(context.Context) error { panic("boom") }, domain.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			withCounter(t, func(t *testing.T, c *counter) {
				c.onWrite = tc.write
				calls, refuser := c.addMany(2, nil), c.add(t.Context(), func() error { return errRefused })
				c.release()
				require.ErrorIs(t, <-calls[0], tc.want)
				require.ErrorIs(t, <-calls[1], tc.want)
				require.ErrorIs(t, <-refuser, ErrGoAlone, "its refusal rested on a state that may not be stored")
			})
		})
	}
}

func TestALoneCallGetsTheErrorOfItsWrite(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		c.onWrite = func(context.Context) error { return errWrite }
		c.release()
		require.ErrorIs(t, <-c.add(t.Context(), nil), errWrite)
	})
}

func TestAGroupGoesAheadWithoutAStuckDecision(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		began := time.Now()
		first, stuck := c.add(t.Context(), nil), c.add(t.Context(), taking(time.Hour))
		c.release()
		requireSuccess(t, first)
		require.Equal(t, MaxTurn, time.Since(began))
		require.ErrorIs(t, <-stuck, ErrGoAlone)
		require.Equal(t, [][]int{{0}}, c.writes)
	})
}

func TestAGroupIsWrittenBeforeItsEarliestDeadline(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		within := func(d time.Duration) <-chan error {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			t.Cleanup(cancel)
			return c.add(ctx, nil)
		}
		calls := []<-chan error{within(time.Minute), within(MaxTurn / 5), within(time.Minute)}
		stuck := c.add(t.Context(), taking(time.Hour))
		c.release()
		requireSuccess(t, calls...)
		require.ErrorIs(t, <-stuck, ErrGoAlone)
	})
}

func TestACallThatIsCancelledAsItDecidesIsNotWritten(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		ctx, cancel := context.WithCancel(t.Context())
		first, cancelled := c.add(t.Context(), nil), c.add(ctx, func() error { cancel(); return nil })
		c.release()
		requireSuccess(t, first)
		require.Equal(t, context.Canceled, <-cancelled)
		require.Equal(t, [][]int{{0}}, c.writes)
	})
}

func TestASharedWriteIsCancelledOnlyWhenItsLastCallerLeaves(t *testing.T) {
	withCounter(t, func(t *testing.T, c *counter) {
		writing := make(chan context.Context, 1)
		c.onWrite = func(ctx context.Context) error {
			writing <- ctx
			<-ctx.Done()
			return ctx.Err()
		}
		leavers := map[<-chan error]context.CancelFunc{}
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			leavers[c.add(ctx, nil)] = cancel
		}
		c.release()
		write := <-writing
		for done, leave := range leavers {
			require.NoError(t, write.Err())
			leave()
			require.ErrorIs(t, <-done, domain.ErrOutcomeUnknown)
		}
		require.Error(t, write.Err())
	})
}
