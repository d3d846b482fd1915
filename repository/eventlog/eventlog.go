// Package eventlog keeps streams of events, each append guarded by the version
// that the writer expects. It runs on every store and joins the unit of work.
//
//	log, err := eventlog.New(store, nil)
//	withdrawn, err := eventlog.NewEvent("Withdrawn", Withdrawn{Amount: 800})
//	version, err := log.Append(ctx, "account-42", 5, withdrawn)
//
// A stream's version is its number of events. If it is not the expected one,
// nothing is appended and the result is a *domain.OptimisticLockError with the
// real version, which RunWithRetry retries: read the stream again and decide again.
//
// There are two defences. Writers of a stream take turns on its row in the streams
// table, and UNIQUE (stream_name, event_version) stops one that went round that
// row. Package migrations has the tables.
//
// [Log.ReadAll] and [Log.Follow] give the events of all streams as one feed, for
// projections and for a relay to a broker.
package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

// Config tunes a [Log]. Its zero value is the default.
type Config struct {
	// StreamsTable defaults to "event_streams", EventsTable to "events", and
	// CheckpointsTable, which only the feed needs, to "event_checkpoints".
	StreamsTable, EventsTable, CheckpointsTable string
	// Hooks are told of operations and conflicts, and how far behind each follower is.
	Hooks monitor.Hooks
}

// A Log holds streams of events. It is safe for concurrent use.
type Log struct {
	store           *txn.Store
	database        unitofwork.Database
	streams, events *storage.Schema
	// feed is the events with their positions, and places only their keys and positions.
	feed, places, checkpoints *storage.Schema
	hooks                     monitor.Hooks
}

// aggregate stands for a stream in conflicts and in monitoring.
const aggregate = "eventlog.Stream"

const migration = "migrations.EventLog"

// New returns the log in store. A nil cfg means the defaults.
func New(store repository.Store, cfg *Config) (l *Log, err error) {
	source, err := txn.SourceOf(store)
	if err != nil {
		return nil, err
	}
	if cfg == nil {
		cfg = &Config{}
	}
	l = &Log{store: txn.NewStore(source, store), database: store.Database(), hooks: cfg.Hooks}
	l.streams = &storage.Schema{
		Name: cmp.Or(strings.TrimSpace(cfg.StreamsTable), "event_streams"), KeyLen: 1, Version: 1, Migration: migration,
		Columns: []storage.Column{
			{Name: "stream_name", Access: storage.InsertOnly, Kind: storage.TextKind},
			{Name: "stream_version", Kind: storage.IntKind},
		},
	}
	l.events = &storage.Schema{Name: cmp.Or(strings.TrimSpace(cfg.EventsTable), "events"), KeyLen: 2, Migration: migration}
	for _, f := range rowFields {
		l.events.Columns = append(l.events.Columns, f.Column)
	}
	l.feed, l.checkpoints = feedSchema(l.events), checkpointsSchema(cmp.Or(strings.TrimSpace(cfg.CheckpointsTable), "event_checkpoints"))
	l.places = placesSchema(l.feed)
	if err := errors.Join(store.Open(l.streams), store.Open(l.events), store.Open(l.feed), store.Open(l.places), store.Open(l.checkpoints)); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) operation(name string) monitor.Operation {
	return monitor.Operation{Name: name, Aggregate: aggregate, Table: l.events.Name, System: l.database.System, Size: 1}
}

func (l *Log) start(ctx context.Context, name string) (context.Context, observe.Call) {
	return observe.Start(ctx, &l.hooks, l.operation(name))
}

func checkName(stream string) error {
	err := codec.CheckText(stream)
	if stream == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return fmt.Errorf("%w for a stream: %w", domain.ErrInvalidID, err)
	}
	return nil
}

// Version returns the stream's number of events, which is 0 if it has none.
func (l *Log) Version(ctx context.Context, stream string) (_ int64, err error) {
	ctx, call := l.start(ctx, "Version")
	defer call.End(ctx, &err)
	if err := checkName(stream); err != nil {
		return 0, err
	}
	head, err := l.head(ctx, stream, storage.NoLock)
	if err != nil {
		return 0, err
	}
	return l.versionFrom(ctx, stream, head)
}

// head returns the version in the stream's own row, or 0 if it has none.
func (l *Log) head(ctx context.Context, stream string, lock storage.Lock) (int64, error) {
	found, err := l.store.Read(ctx, l.streams, storage.Query{Keys: []storage.Key{storage.KeyOf(stream)}, Lock: lock})
	if err != nil || len(found) == 0 {
		return 0, err
	}
	version, _ := storage.Int(found[0].Row[l.streams.Version])
	return version, nil
}

// eventsAfter selects a stream's events after a version.
func eventsAfter(stream string, version int64) storage.Query {
	return storage.Query{Where: []storage.Cond{{Values: []any{stream}}}, Order: []storage.Order{{Column: versionColumn}}, After: storage.Row{version}}
}

// versionFrom adds the events that were written round the stream's row.
func (l *Log) versionFrom(ctx context.Context, stream string, head int64) (int64, error) {
	beyond, err := l.store.Count(ctx, l.events, eventsAfter(stream, head))
	if err != nil {
		return 0, err
	}
	return head + beyond, nil
}

// readPage is the number of events that Read holds at a time.
const readPage = 500

// Read yields the stream's events after a version, in order; after 0 is all of
// them. It reads a page at a time and holds no connection in between, so the loop's
// body may use the store. An error ends it.
func (l *Log) Read(ctx context.Context, stream string, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for after, more := after, true; more; {
			page, err := l.page(ctx, stream, after)
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, e := range page {
				if after = e.Version; !yield(e, nil) {
					return
				}
			}
			more = len(page) == readPage
		}
	}
}

func (l *Log) page(ctx context.Context, stream string, after int64) (page []Event, err error) {
	ctx, call := l.start(ctx, "Read")
	defer call.End(ctx, &err)
	if err := checkName(stream); err != nil {
		return nil, err
	}
	if err := l.store.LockIfLost(ctx, l.streams, storage.KeyOf(stream)); err != nil {
		return nil, err
	}
	q := eventsAfter(stream, after)
	q.Limit = readPage
	found, err := l.store.Read(ctx, l.events, q)
	if err != nil {
		return nil, err
	}
	page = make([]Event, len(found))
	for i, stored := range found {
		if page[i], err = decode(stored.Row); err != nil {
			return nil, fmt.Errorf("read stream %.200q: %w", stream, err)
		}
	}
	return page, nil
}
