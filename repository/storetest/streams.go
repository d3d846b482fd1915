package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/eventlog"
)

type streams struct{ *fixture }

const streamColumns = "stream_name {name} PRIMARY KEY, stream_version bigint NOT NULL"

func (f *fixture) log() (*eventlog.Log, eventlog.Config) {
	f.t.Helper()
	cfg := eventlog.Config{
		StreamsTable: f.table(streamColumns),
		EventsTable: f.table(`stream_name {name} NOT NULL, event_version bigint NOT NULL, event_type {text} NOT NULL,
			payload {json}, metadata {json}, recorded_at {time} NOT NULL, UNIQUE (stream_name, event_version)`),
	}
	log, err := eventlog.New(f.store, &cfg)
	require.NoError(f.t, err)
	return log, cfg
}

// types lists a stream's committed events, and checks that none is left out.
func (f *fixture) types(log *eventlog.Log, stream string, after int64) string {
	f.t.Helper()
	var types []string
	for e, err := range log.Read(f.ctx, stream, after) {
		require.NoError(f.t, err)
		types = append(types, e.Type)
		require.Equal(f.t, after+int64(len(types)), e.Version)
	}
	return strings.Join(types, " ")
}

func named(types ...string) []eventlog.Event {
	events := make([]eventlog.Event, len(types))
	for i, name := range types {
		events[i] = eventlog.Event{Type: name, Payload: json.RawMessage("{}")}
	}
	return events
}

func requireMismatch(t *testing.T, err error, expected, actual int64) {
	t.Helper()
	var conflict *domain.OptimisticLockError
	require.ErrorAs(t, err, &conflict)
	require.Equal(t, []any{"s", expected, actual}, []any{conflict.ID, conflict.Expected, conflict.Actual})
}

func (f streams) AnEventComesBackAsItWas(t *testing.T) {
	log, _ := f.log()
	event, err := eventlog.NewEvent(awkward, map[string]string{"note": awkward})
	require.NoError(t, err)
	event.Metadata = map[string]string{awkward: "value"}
	event.Time = time.Date(2024, 1, 2, 3, 4, 5, 6789, time.FixedZone("", 3600))
	began := time.Now().Truncate(time.Microsecond)
	require.NoError(t, errorOf(log.Append(f.ctx, awkward, 0, event, named("now")[0])))

	read, err := collect(log.Read(f.ctx, awkward, 0))
	require.NoError(t, err)
	require.Len(t, read, 2)
	require.JSONEq(t, string(event.Payload), string(read[0].Payload))
	event.Stream, event.Version = awkward, 1
	event.Payload, event.Time = read[0].Payload, time.Date(2024, 1, 2, 2, 4, 5, 6000, time.UTC)
	require.Equal(t, event, read[0])
	require.WithinRange(t, read[1].Time, began, time.Now())
	require.Empty(t, read[1].Metadata)
}

func (f streams) TheVersionIsTheNumberOfEvents(t *testing.T) {
	log, _ := f.log()
	for _, step := range []struct {
		expected, want int64
		types          []string
	}{{0, 2, []string{"a", "b"}}, {2, 3, []string{"c"}}, {eventlog.AnyVersion, 5, []string{"d", "e"}}} {
		version, err := log.Append(f.ctx, "s", step.expected, named(step.types...)...)
		require.NoError(t, err)
		require.Equal(t, step.want, version)
		version, err = log.Version(f.ctx, "s")
		require.NoError(t, err)
		require.Equal(t, step.want, version)
	}
	version, err := log.Version(f.ctx, "S")
	require.NoError(t, err)
	require.Zero(t, version)
	require.Equal(t, []string{"a b c d e", "d e", "", ""},
		[]string{f.types(log, "s", 0), f.types(log, "s", 3), f.types(log, "s", 5), f.types(log, "S", 0)})
}

func (f streams) AMismatchGivesTheRealVersionAndDoomsNothing(t *testing.T) {
	log, _ := f.log()
	f.swallowing(func(ctx context.Context) { requireMismatch(t, errorOf(log.Append(ctx, "s", 1, named("x")...)), 1, 0) })
	require.NoError(t, errorOf(log.Append(f.ctx, "s", 0, named("a", "b")...)))
	f.swallowing(func(ctx context.Context) {
		for _, expected := range []int64{0, 1, 3} {
			requireMismatch(t, errorOf(log.Append(ctx, "s", expected, named("x", "y")...)), expected, 2)
		}
	})
	require.Equal(t, "a b", f.types(log, "s", 0))
}

func (f streams) AnAppendJoinsTheUnitOfWork(t *testing.T) {
	log, _ := f.log()
	work := func(ctx context.Context) {
		require.NoError(t, errorOf(log.Append(ctx, "s", 0, named("a")...)))
		require.NoError(t, errorOf(log.Append(ctx, "s", 1, named("b")...)))
		read, err := collect(log.Read(ctx, "s", 0))
		require.NoError(t, err)
		require.Len(t, read, 2)
		require.Empty(t, f.types(log, "s", 0))
	}
	f.rollBack(f.ctx, work)
	f.commit(f.ctx, work)
	require.Equal(t, "a b", f.types(log, "s", 0))
}

func (f streams) OneWriterWinsOnAnEmptyOrALiveStream(t *testing.T) {
	log, _ := f.log()
	for _, expected := range []int64{0, 2} {
		meet := f.barrier(6)
		errs := together(6, func(i int) error {
			meet()
			appendTwo := func(ctx context.Context) error { return errorOf(log.Append(ctx, "s", expected, named("a", "b")...)) }
			if i%2 == 0 {
				return f.uow.Run(f.ctx, appendTwo)
			}
			return appendTwo(f.ctx)
		})
		require.EqualValues(t, 1, successes(errs), errs)
		for _, err := range errs {
			if err != nil {
				requireMismatch(t, err, expected, expected+2)
			}
		}
	}
	require.Equal(t, "a b a b", f.types(log, "s", 0))
}

func (f streams) UnguardedWritersAllAppendWithoutInterleaving(t *testing.T) {
	log, _ := f.log()
	require.NoError(t, errors.Join(together(8, func(int) error {
		return errorOf(log.Append(f.ctx, "s", eventlog.AnyVersion, named("a", "b")...))
	})...))
	require.Equal(t, strings.TrimSpace(strings.Repeat("a b ", 8)), f.types(log, "s", 0))
}

// A second log with a streams table of its own gets past the lock.
func (f streams) TheUniqueKeyAloneStopsASecondWriter(t *testing.T) {
	log, cfg := f.log()
	cfg.StreamsTable = f.table(streamColumns)
	unlocked, err := eventlog.New(f.store, &cfg)
	require.NoError(t, err)
	require.NoError(t, errorOf(log.Append(f.ctx, "s", 0, named("a")...)))

	_, err = unlocked.Append(f.ctx, "s", 0, named("x", "y")...)
	requireMismatch(t, err, 0, 1)
	require.NotErrorIs(t, err, domain.ErrDuplicate)
	f.commit(f.ctx, func(ctx context.Context) {
		requireMismatch(t, errorOf(unlocked.Append(ctx, "s", 0, named("x", "y")...)), 0, 1)
	})
	require.Equal(t, "a", f.types(log, "s", 0))
}

func (f streams) TheSecondWithdrawalReloadsAndIsRefused(t *testing.T) {
	log, _ := f.log()
	amount := func(n int64) eventlog.Event { return eventlog.Event{Type: "moved", Payload: fmt.Append(nil, n)} }
	require.NoError(t, errorOf(log.Append(f.ctx, "s", 0, slices.Repeat([]eventlog.Event{amount(200)}, 5)...)))
	meet := f.unitBarrier(2)
	errs := together(2, func(int) error {
		return f.uow.RunWithRetry(f.ctx, func(ctx context.Context) error {
			var balance, version int64
			for e, err := range log.Read(ctx, "s", 0) {
				var n int64
				if err := errors.Join(err, json.Unmarshal(e.Payload, &n)); err != nil {
					return err
				}
				balance, version = balance+n, e.Version
			}
			if meet(); balance < 800 {
				return errFunds
			}
			return errorOf(log.Append(ctx, "s", version, amount(-800)))
		})
	})
	require.EqualValues(t, 1, successes(errs), errs)
	require.ErrorIs(t, errors.Join(errs...), errFunds)
	require.Equal(t, "moved", f.types(log, "s", 5))
}

func (f streams) ALongStreamIsReadInOrderWhileTheLoopAppends(t *testing.T) {
	if f.db != nil {
		f.db.SetMaxOpenConns(1)
	}
	log, _ := f.log()
	require.NoError(t, errorOf(log.Append(f.ctx, "s", 0, slices.Repeat(named("e"), 1100)...)))
	require.Len(t, strings.Fields(f.types(log, "s", 7)), 1093)
	for _, err := range log.Read(f.ctx, "s", 0) {
		require.NoError(t, err)
		require.NoError(t, errorOf(log.Append(f.ctx, "copy", 0, named("e")...)))
		break
	}
}

func (f streams) BadInputAppendsNothing(t *testing.T) {
	log, _ := f.log()
	good := named("good")[0]
	f.swallowing(func(ctx context.Context) {
		for _, bad := range []eventlog.Event{
			{Payload: good.Payload},
			{Type: "\x00", Payload: good.Payload},
			{Type: "t", Payload: json.RawMessage(`{"open":`)},
			{Type: "t", Payload: json.RawMessage(`"\u0000"`)},
			{Type: "t", Payload: good.Payload, Metadata: map[string]string{"k": "\x00"}},
		} {
			requireRefused(t, errorOf(log.Append(ctx, "s", 0, good, bad)))
		}
		requireRefused(t, errorOf(log.Append(ctx, "", 0, good)), "stream")
		requireRefused(t, errorOf(log.Append(ctx, "s\x00", 0, good)))
		// The Actual of a conflict, passed back by mistake, must not switch the guard off.
		require.Error(t, errorOf(log.Append(ctx, "s", domain.UnknownVersion, good)))
	})
	ctx, cancel := context.WithCancel(f.ctx)
	cancel()
	require.ErrorIs(t, errorOf(log.Append(ctx, "s", 0, good)), context.Canceled)
	require.ErrorIs(t, errorOf(collect(log.Read(ctx, "s", 0))), context.Canceled)
	require.Empty(t, f.types(log, "s", 0))
	require.NoError(t, errorOf(log.Append(f.ctx, "s", 0, good)))
}
