package eventlog

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// feedPage is the most events that a reader holds at a time.
const feedPage = 1000

var retries, _ = txn.Policy{}.Resolve()

func feedSchema(events *storage.Schema) *storage.Schema {
	columns := append(slices.Clone(events.Columns), storage.Column{Name: "feed_position", Kind: storage.IntKind, Zero: noPosition})
	columns[timeColumn].Kind = storage.TextKind // so that SQLite sorts it as it is stored, by the index
	return &storage.Schema{Name: events.Name, Columns: columns, KeyLen: events.KeyLen, Migration: migration}
}

// ReadAll yields the committed events of all streams whose Position is after some other; after 0
// is all of them. Positions rise, and each stream is in order. An event that commits later gets
// a higher position, so a reader that goes on from the last that it saw misses none.
//
// It reads a page at a time and holds no connection in between. An error ends it. Since readers
// give the positions it needs the right to write, and it works outside any unit of work
// that ctx has, on another connection.
func (l *Log) ReadAll(ctx context.Context, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r := reader{Log: l, after: after}
		for {
			page, more, err := r.nextObserved(txn.Detach(ctx))
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, e := range page {
				if r.after = e.Position; !yield(e, nil) {
					return
				}
			}
			if !more {
				return
			}
		}
	}
}

// A reader is at one place in the feed.
type reader struct {
	*Log
	after int64
	// given is a position that had been given before the next read. It counts once knowsGiven.
	given      int64
	knowsGiven bool
	// lastPlaced holds, for some streams, a version up to which all events have their positions.
	lastPlaced map[string]int64
}

func (r *reader) nextObserved(ctx context.Context) (page []Event, more bool, err error) {
	ctx, call := r.start(ctx, "ReadAll")
	defer call.End(ctx, &err)
	err = retries.Retry(ctx, call, func(*txn.Attempt) (err error) {
		page, more, err = r.next(ctx) // a purge of the events that it is placing is a conflict
		return err
	})
	return page, more, err
}

func beyond(position int64) storage.Query {
	return storage.Query{Where: []storage.Cond{{Test: storage.Greater, Column: positionColumn, Values: []any{min(position, noPosition-1)}}}}
}

// next returns the events that follow, and whether there may be more already.
func (r *reader) next(ctx context.Context) (page []Event, more bool, err error) {
	var rows []*storage.Snapshot
	for rows == nil {
		q := beyond(r.after)
		q.Order, q.Limit = []storage.Order{{Column: positionColumn}, {Column: timeColumn}}, feedPage
		if rows, err = r.store.Read(ctx, r.feed, q); err != nil || len(rows) == 0 {
			return nil, false, err
		}
		more = len(rows) == feedPage
		switch placed := slices.IndexFunc(rows, func(row *storage.Snapshot) bool { return positionOf(row) == noPosition }); {
		case placed > 0:
			rows, more = rows[:placed], true
		case placed == 0:
			if rows, err = r.place(ctx, rows); err != nil {
				return nil, false, err
			}
		}
	}
	page = make([]Event, len(rows))
	for i, row := range rows {
		if page[i], err = decode(row.Row); err != nil {
			return nil, false, fmt.Errorf("read stream %.200q: %w", streamOf(row), err)
		}
		page[i].Position = positionOf(row)
	}
	r.given = max(r.given, page[len(page)-1].Position)
	return page, more, nil
}
