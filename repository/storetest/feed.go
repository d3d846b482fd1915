package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/eventlog"
)

type feed struct{ *fixture }

// feedPage is how many events a reader of the feed takes at a time.
const feedPage = 1000

// addFeed gives a log what the feed's migrations do.
func (f *fixture) addFeed(cfg eventlog.Config) (*eventlog.Log, eventlog.Config) {
	f.t.Helper()
	if f.db != nil {
		f.exec(fmt.Sprint("ALTER TABLE ", cfg.EventsTable, " ADD COLUMN feed_position bigint NOT NULL DEFAULT ", int64(math.MaxInt64)))
		f.exec(fmt.Sprintf("CREATE INDEX %[1]s_feed ON %[1]s (feed_position, recorded_at)", cfg.EventsTable))
	}
	cfg.CheckpointsTable = f.table("consumer {name} PRIMARY KEY, feed_position bigint NOT NULL")
	log, err := eventlog.New(f.store, &cfg)
	require.NoError(f.t, err)
	return log, cfg
}

func (f *fixture) logWithFeed() (*eventlog.Log, eventlog.Config) {
	f.t.Helper()
	_, cfg := f.log()
	return f.addFeed(cfg)
}

func (f *fixture) appendTo(ctx context.Context, log *eventlog.Log, stream string, types ...string) {
	f.t.Helper()
	require.NoError(f.t, errorOf(log.Append(ctx, stream, eventlog.AnyVersion, named(types...)...)))
}

// readFeed returns the events after a position, and checks that theirs rise.
func (f *fixture) readFeed(log *eventlog.Log, after int64) []eventlog.Event {
	f.t.Helper()
	events, err := collect(log.ReadAll(f.ctx, after))
	require.NoError(f.t, err)
	for _, e := range events {
		require.Greater(f.t, e.Position, after)
		after = e.Position
	}
	return events
}

// placed spells events as their positions and types, such as "1:a 2:b".
func placed(events []eventlog.Event) string {
	words := make([]string, len(events))
	for i, e := range events {
		words[i] = fmt.Sprint(e.Position, ":", e.Type)
	}
	return strings.Join(words, " ")
}

// requireWholeStreams checks that each stream comes in order, with nothing missing or repeated.
func requireWholeStreams(t *testing.T, events []eventlog.Event, lengths map[string]int64) {
	t.Helper()
	seen := map[string]int64{}
	for _, e := range events {
		seen[e.Stream]++
		require.Equal(t, seen[e.Stream], e.Version, "stream %s at position %d", e.Stream, e.Position)
	}
	require.Equal(t, lengths, seen)
}

func (f feed) AnEventIsAsInItsStreamAndKeepsItsPosition(t *testing.T) {
	log, _ := f.logWithFeed()
	require.Empty(t, f.readFeed(log, 0))
	event, err := eventlog.NewEvent("a", awkward)
	require.NoError(t, err)
	event.Metadata, event.Time = map[string]string{awkward: "value"}, time.Date(2024, 1, 2, 3, 4, 5, 6789, time.FixedZone("", 3600))
	require.NoError(t, errorOf(log.Append(f.ctx, awkward, 0, event)))
	want, err := collect(log.Read(f.ctx, awkward, 0))
	require.NoError(t, err)
	want[0].Position = 1
	require.Equal(t, want, f.readFeed(log, 0))
	require.Equal(t, want, f.readFeed(log, -1))

	f.appendTo(f.ctx, log, "other", "b", "c")
	require.Equal(t, "1:a 2:b 3:c", placed(f.readFeed(log, 0)))
	require.Equal(t, "3:c", placed(f.readFeed(log, 2)))
}

func (f feed) AnOpenTransactionHoldsUpNobodyAndItsEventsComeLater(t *testing.T) {
	f.needRowLocks()
	log, _ := f.logWithFeed()
	f.appendTo(f.ctx, log, "slow", "first")
	slow, end := f.begin(f.ctx)
	f.appendTo(slow, log, "slow", "late")
	f.appendTo(slow, log, "slow and new", "later")
	f.appendTo(f.ctx, log, "quick", "quick")
	require.Equal(t, "1:first 2:quick", placed(f.readFeed(log, 0)))
	require.NoError(t, end(nil))
	require.Equal(t, "3:late 4:later", placed(f.readFeed(log, 2)))
}

func (f feed) WhatWasRolledBackNeverShows(t *testing.T) {
	log, _ := f.logWithFeed()
	f.rollBack(f.ctx, func(ctx context.Context) {
		f.appendTo(ctx, log, "s", "undone")
		events, err := collect(log.ReadAll(ctx, 0))
		require.NoError(t, err)
		require.Empty(t, events, "not even to its own unit of work")
	})
	f.commit(f.ctx, func(ctx context.Context) {
		f.rollBack(ctx, func(ctx context.Context) { f.appendTo(ctx, log, "s", "undone") })
		f.appendTo(ctx, log, "s", "kept")
	})
	require.Equal(t, "1:kept", placed(f.readFeed(log, 0)))
}

func (f feed) RacingReadersAgree(t *testing.T) {
	const writers, readers, each = 3, 3, 20
	log, _ := f.logWithFeed()
	var seen [readers][]eventlog.Event
	var written atomic.Int64
	require.NoError(t, errors.Join(together(writers+readers, func(i int) error {
		if i >= readers {
			defer written.Add(1)
			for n := range each {
				if err := errorOf(log.Append(f.ctx, fmt.Sprint(n%2), eventlog.AnyVersion, named("e")...)); err != nil {
					return err
				}
			}
			return nil
		}
		for after, last := int64(0), false; !last; {
			last = written.Load() == writers
			for e, err := range log.ReadAll(f.ctx, after) {
				if err != nil {
					return err
				}
				seen[i], after = append(seen[i], e), e.Position
			}
		}
		return nil
	})...))
	all := f.readFeed(log, 0)
	requireWholeStreams(t, all, map[string]int64{"0": writers * each / 2, "1": writers * each / 2})
	for _, events := range seen {
		require.Equal(t, all, events)
	}
}

func (f feed) AReaderThatIsOvertakenPlacesNothingTwice(t *testing.T) {
	rival, cfg := f.logWithFeed()
	f.appendTo(f.ctx, rival, "s", "a")
	f.readFeed(rival, 0)
	f.appendTo(f.ctx, rival, "s", "b")
	var rivals string
	log, err := eventlog.New(&tap{Store: f.store, write: func(write func() error) error {
		if rivals == "" {
			f.appendTo(f.ctx, rival, "s", "c")
			rivals = placed(f.readFeed(rival, 1))
		}
		return write()
	}}, &cfg)
	require.NoError(t, err)
	require.Equal(t, "2:b 3:c", placed(f.readFeed(log, 1)))
	require.Equal(t, "2:b 3:c", rivals)
}

func (f feed) AStreamIsInOrderWhateverItsTimesSay(t *testing.T) {
	log, _ := f.logWithFeed()
	noon := time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	lengths := map[string]int64{}
	add := func(stream string, n int, seconds func(i int) int) {
		events := make([]eventlog.Event, n)
		for i := range events {
			events[i] = eventlog.Event{Type: "e", Time: noon.Add(time.Duration(seconds(i)) * time.Second)}
		}
		require.NoError(t, errorOf(log.Append(f.ctx, stream, eventlog.AnyVersion, events...)))
		lengths[stream] += int64(n)
	}
	add("backwards", 2*feedPage+10, func(i int) int { return -i })
	add("first is last", 3, func(i int) int { return []int{5000, -5000, -5000}[i] })
	add("middle is last", 3, func(i int) int { return []int{-5000, 5000, -5000}[i] })
	requireWholeStreams(t, f.readFeed(log, 0), lengths)
	add("backwards", 3, func(i int) int { return -i })
	requireWholeStreams(t, f.readFeed(log, 0), lengths)
}

func (f feed) AnAppendLargerThanAPageComesWholeWhileTheLoopWrites(t *testing.T) {
	if f.db != nil {
		f.db.SetMaxOpenConns(1)
	}
	log, _ := f.logWithFeed()
	f.appendTo(f.ctx, log, "s", slices.Repeat([]string{"e"}, feedPage+1)...)
	for _, err := range log.ReadAll(f.ctx, 0) {
		require.NoError(t, err)
		f.appendTo(f.ctx, log, "copy", "e")
		break
	}
	requireWholeStreams(t, f.readFeed(log, 0), map[string]int64{"s": feedPage + 1, "copy": 1})
}

func (f feed) APositionBeyondTheEndGivesOnlyWhatPassesIt(t *testing.T) {
	log, _ := f.logWithFeed()
	f.appendTo(f.ctx, log, "s", "a")
	require.Empty(t, f.readFeed(log, math.MaxInt64))
	f.appendTo(f.ctx, log, "s", "b")
	require.Empty(t, f.readFeed(log, 3))
	f.appendTo(f.ctx, log, "s", "c", "d")
	require.Equal(t, "4:d", placed(f.readFeed(log, 3)))
}

func (f feed) APurgeLeavesGapsAndNoPositionIsGivenAgain(t *testing.T) {
	f.needSQL()
	log, cfg := f.logWithFeed()
	f.appendTo(f.ctx, log, "s", "a", "gone", "b", "gone")
	f.readFeed(log, 0)
	f.appendTo(f.ctx, log, "s", "gone", "c")
	// The purge falls between the reader's look at the events and its write.
	purging, err := eventlog.New(&tap{Store: f.store, write: func(write func() error) error {
		f.exec("DELETE FROM " + cfg.EventsTable + " WHERE event_type = 'gone'")
		return write()
	}}, &cfg)
	require.NoError(t, err)
	require.Equal(t, "5:c", placed(f.readFeed(purging, 4)))
	require.Equal(t, "1:a 3:b 5:c", placed(f.readFeed(log, 0)))

	f.exec("DELETE FROM " + cfg.CheckpointsTable)
	f.appendTo(f.ctx, log, "s", "d")
	require.Equal(t, "6:d", placed(f.readFeed(log, 5)))
}

func (f feed) WithoutItsMigrationsItSaysSoAndStreamsWork(t *testing.T) {
	f.needSQL()
	log, cfg := f.log()
	f.appendTo(f.ctx, log, "s", "a")
	requireRefused(t, errorOf(collect(log.ReadAll(f.ctx, 0))), "migrations.EventLog")
	requireRefused(t, log.Follow(f.ctx, "c", func(context.Context, []eventlog.Event) error { return nil }), "migrations.EventLog")
	requireRefused(t, errorOf(log.Behind(f.ctx, "c")), "migrations.EventLog")

	migrated, _ := f.addFeed(cfg)
	f.appendTo(f.ctx, log, "s", "b")
	require.Equal(t, "a b", f.types(log, "s", 0))
	require.Equal(t, "1:a 2:b", placed(f.readFeed(migrated, 0)))
}
