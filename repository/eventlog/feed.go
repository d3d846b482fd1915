package eventlog

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// An event is stored without a position, so that writers have nothing to share. A reader gives
// positions to the events that it finds committed, under the guard of one row that holds the
// last position given. So a position never shows before a lower one, however late a
// transaction commits, and a transaction that is still open holds up nobody.

// noPosition is the column's default. It sorts last, so that one look at the index finds
// both the events that a reader has not seen and those that await a position.
const noPosition int64 = math.MaxInt64

// feedPage is the most events that a reader holds at a time.
const feedPage = 1000

// lastGiven names the row of the checkpoints table that holds the last position given.
const lastGiven = ""

func feedSchema(events *storage.Schema) *storage.Schema {
	columns := append(slices.Clone(events.Columns), storage.Column{Name: "feed_position", Kind: storage.IntKind, Zero: noPosition})
	columns[timeColumn].Kind = storage.TextKind // so that SQLite sorts it as it is stored, by the index
	return &storage.Schema{Name: events.Name, Columns: columns, KeyLen: events.KeyLen, Migration: migration}
}

func checkpointsSchema(name string) *storage.Schema {
	return &storage.Schema{Name: name, KeyLen: 1, Version: 1, Migration: migration, Columns: []storage.Column{
		{Name: "consumer", Access: storage.InsertOnly, Kind: storage.TextKind},
		{Name: "feed_position", Kind: storage.IntKind},
	}}
}

// ReadAll yields the committed events of all streams whose Position is after some other; after 0
// is all of them. Positions rise, and each stream is in order. An event that commits later gets
// a higher position, so a reader that goes on from the last that it saw misses none.
//
// It reads a page at a time and holds no connection in between. An error ends it. Since readers
// give the positions it needs the right to write, and it works outside any unit of work.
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
}

func (r *reader) nextObserved(ctx context.Context) (page []Event, more bool, err error) {
	ctx, call := r.start(ctx, "ReadAll")
	defer call.End(ctx, &err)
	return r.next(ctx)
}

func beyond(position int64) storage.Query {
	return storage.Query{Where: []storage.Cond{{Test: storage.Greater, Column: positionColumn, Values: []any{min(position, noPosition-1)}}}}
}

// next returns the events that follow, and whether there may be more already.
func (r *reader) next(ctx context.Context) (page []Event, more bool, err error) {
	for {
		q := beyond(r.after)
		q.Order, q.Limit = []storage.Order{{Column: positionColumn}, {Column: timeColumn}}, feedPage
		rows, err := r.store.Read(ctx, r.feed, q)
		if err != nil || len(rows) == 0 {
			return nil, false, err
		}
		placed := slices.IndexFunc(rows, func(row *storage.Snapshot) bool { return row.Row[positionColumn] == noPosition })
		if more = len(rows) == feedPage || placed > 0; placed > 0 {
			rows = rows[:placed]
		}
		if placed == 0 {
			// Another reader may have come first, or this one be ahead of the feed.
			if rows, err = r.place(ctx, rows); err != nil {
				return nil, false, err
			} else if rows == nil {
				continue
			}
		}
		page = make([]Event, len(rows))
		for i, row := range rows {
			if page[i], err = decode(row.Row); err != nil {
				return nil, false, fmt.Errorf("read stream %.200q: %w", row.Row[streamColumn], err)
			}
			page[i].Position, _ = storage.Int(row.Row[positionColumn])
		}
		r.given = max(r.given, page[len(page)-1].Position)
		return page, more, nil
	}
}

// place gives positions to some events that were read without, and returns them in that order.
// It returns nil if they have to be read again.
func (r *reader) place(ctx context.Context, rows []*storage.Snapshot) (placed []*storage.Snapshot, err error) {
	if !r.knowsGiven {
		return nil, r.learnGiven(ctx)
	}
	if rows, err = r.inStreamOrder(ctx, rows); err != nil || len(rows) == 0 {
		return nil, err
	}
	first, events := r.given+1, storage.Step{Schema: r.feed, Op: storage.Update, NoReadBack: true}
	for i, row := range rows {
		next := &storage.Snapshot{Row: slices.Clone(row.Row)}
		next.Row[positionColumn] = first + int64(i)
		events.Writes, placed = append(events.Writes, storage.Write{Base: row, Next: next}), append(placed, next)
	}
	// If the last position given is still that from before the read, nobody has placed these.
	moved, err := r.move(ctx, lastGiven, r.given, r.given+int64(len(rows)), events)
	if r.knowsGiven = moved; moved {
		r.given += int64(len(rows))
	}
	if !moved || first != max(r.after, 0)+1 {
		return nil, err
	}
	return placed, nil
}

// learnGiven makes the row of the last position given, if it is missing.
func (r *reader) learnGiven(ctx context.Context) (err error) {
	if r.given, r.knowsGiven, err = r.checkpoint(ctx, lastGiven, storage.NoLock); r.knowsGiven || err != nil {
		return err
	}
	last, err := r.store.Read(ctx, r.feed, storage.Query{
		Where: []storage.Cond{{Test: storage.Less, Column: positionColumn, Values: []any{noPosition}}},
		Order: []storage.Order{{Column: positionColumn, Desc: true}}, Limit: 1,
	})
	if err != nil {
		return err
	}
	var position int64
	if len(last) > 0 {
		position, _ = storage.Int(last[0].Row[positionColumn])
	}
	return r.addCheckpoint(ctx, lastGiven, position)
}

// inStreamOrder takes events in the order of their times, which need not agree with their
// versions. Each stream keeps its places, and fills them with its first events that have no position.
func (l *Log) inStreamOrder(ctx context.Context, rows []*storage.Snapshot) ([]*storage.Snapshot, error) {
	streamOf := func(row *storage.Snapshot) string { return storage.Text(row.Row[streamColumn]) }
	versionOf := func(row *storage.Snapshot) int64 {
		version, _ := storage.Int(row.Row[versionColumn])
		return version
	}
	streams := map[string][]*storage.Snapshot{}
	for _, row := range rows {
		streams[streamOf(row)] = append(streams[streamOf(row)], row)
	}
	predecessors := []storage.Key{}
	for stream, events := range streams {
		slices.SortFunc(events, func(a, b *storage.Snapshot) int { return cmp.Compare(versionOf(a), versionOf(b)) })
		for i, e := range events {
			// A page that is not full has all that there are.
			if before := versionOf(e) - 1; len(rows) == feedPage && before > 0 && (i == 0 || versionOf(events[i-1]) != before) {
				predecessors = append(predecessors, storage.KeyOf(stream, before))
			}
		}
	}
	unplaced := beyond(noPosition)
	unplaced.Keys = predecessors
	missed, err := l.store.Read(ctx, l.feed, unplaced)
	if err != nil {
		return nil, err
	}
	reread := map[string]bool{}
	for _, row := range missed {
		if stream := streamOf(row); !reread[stream] {
			q := beyond(noPosition)
			q.Where = append(q.Where, storage.Cond{Column: streamColumn, Values: []any{stream}})
			q.Order, q.Limit, reread[stream] = []storage.Order{{Column: versionColumn}}, len(streams[stream]), true
			if streams[stream], err = l.store.Read(ctx, l.feed, q); err != nil {
				return nil, err
			}
		}
	}
	var ordered []*storage.Snapshot
	for _, row := range rows {
		if events := streams[streamOf(row)]; len(events) > 0 {
			ordered, streams[streamOf(row)] = append(ordered, events[0]), events[1:]
		}
	}
	return ordered, nil
}
