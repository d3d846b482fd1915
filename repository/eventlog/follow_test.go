package eventlog_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/repository/storage"
)

// A watchedStore counts its queries, and can be away.
type watchedStore struct {
	*inmemory.Store
	queries atomic.Int64
	away    atomic.Bool
}

func (s *watchedStore) Read(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	if s.queries.Add(1); s.away.Load() {
		return nil, storage.ErrUnavailable
	}
	return s.Store.Read(ctx, schema, q)
}

func (s *watchedStore) Count(ctx context.Context, schema *storage.Schema, q storage.Query) (int64, error) {
	s.queries.Add(1)
	return s.Store.Count(ctx, schema, q)
}

// follow starts a follower that lasts as long as the test. The function that it returns
// appends an event, and says how long that took to arrive.
func follow(t *testing.T, store repository.Store, hooks monitor.Hooks) (deliver func() time.Duration) {
	log, handled := must(eventlog.New(store, &eventlog.Config{Hooks: hooks})), make(chan struct{})
	go func() {
		assert.ErrorIs(t, log.Follow(t.Context(), "c", func(context.Context, []eventlog.Event) error {
			handled <- struct{}{}
			return nil
		}), context.Canceled)
	}()
	return func() time.Duration {
		began := time.Now()
		must(log.Append(t.Context(), "s", eventlog.AnyVersion, eventlog.Event{Type: "e"}))
		<-handled
		return time.Since(began)
	}
}

func TestAnIdleFollowerIsPromptOnTwentyQueriesASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{Store: inmemory.New()}
		var reports, operations atomic.Int64
		deliver := follow(t, store, monitor.Join(monitor.Hooks{}, monitor.Hooks{
			Behind: func(_ context.Context, _ monitor.Operation, consumer string, events int64) {
				assert.Equal(t, []any{"c", int64(0)}, []any{consumer, events})
				reports.Add(1)
			},
			Operation: func(ctx context.Context, _ monitor.Operation) (context.Context, func(error)) {
				operations.Add(1)
				return ctx, nil
			},
		}))
		time.Sleep(time.Millisecond)
		for range 30 {
			store.queries.Store(0)
			time.Sleep(time.Second)
			synctest.Wait()
			require.LessOrEqual(t, store.queries.Load(), int64(20))
		}
		require.EqualValues(t, 30, reports.Load())
		require.Zero(t, operations.Load(), "a poll that finds nothing makes no span")
		for range 5 {
			require.Less(t, deliver(), 60*time.Millisecond)
		}
	})
}

func TestAFollowerWaitsQuietlyForTheDatabaseAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{Store: inmemory.New()}
		store.away.Store(true)
		var failures atomic.Int64
		deliver := follow(t, store, monitor.Hooks{Operation: func(ctx context.Context, _ monitor.Operation) (context.Context, func(error)) {
			return ctx, func(err error) {
				if err != nil {
					failures.Add(1)
				}
			}
		}})
		time.Sleep(time.Minute)
		require.Positive(t, failures.Load())
		require.Less(t, store.queries.Load(), int64(130))
		store.away.Store(false)
		require.LessOrEqual(t, deliver(), time.Second)
	})
}

func TestARepositoryRefusesALogThatIsNilOrElsewhere(t *testing.T) {
	for _, log := range []*eventlog.Log{nil, must(eventlog.New(inmemory.New(), nil))} {
		_, err := repository.New(inmemory.New(), repository.Mapping[Account]{Table: "accounts"}, &repository.Config{Log: log})
		require.ErrorContains(t, err, "its Log is nil or on another database")
	}
}
