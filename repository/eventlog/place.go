package eventlog

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// An event is stored without a position, so that writers have nothing to share. A reader gives
// positions to the events that it finds committed, under the guard of one row that holds the
// last position given. So a position never shows before a lower one, however late a
// transaction commits, and a transaction that is still open holds up nobody.

// noPosition is the column's default. It sorts last, so that one look at the index finds
// both the events that a reader has not seen and those that await a position.
const noPosition int64 = math.MaxInt64

// lastGiven names the row of the checkpoints table that holds the last position given.
const lastGiven = ""

// placesSchema is the feed without what the events say.
func placesSchema(feed *storage.Schema) *storage.Schema {
	columns := append(slices.Clone(feed.Columns[:feed.KeyLen]), feed.Columns[positionColumn])
	return &storage.Schema{Name: feed.Name, Columns: columns, KeyLen: feed.KeyLen, Migration: migration}
}

// These take a row of the feed or of its places.

func streamOf(row *storage.Snapshot) string { return storage.Text(row.Row[streamColumn]) }

func versionOf(row *storage.Snapshot) int64 {
	version, _ := storage.Int(row.Row[versionColumn])
	return version
}

func positionOf(row *storage.Snapshot) int64 {
	position, _ := storage.Int(row.Row[len(row.Row)-1])
	return position
}

// place gives positions to some events that were read without, and returns them in that order.
// It returns nil if another reader came first, or if they are not what follows for this one.
func (r *reader) place(ctx context.Context, rows []*storage.Snapshot) (_ []*storage.Snapshot, err error) {
	if !r.knowsGiven {
		return nil, r.learnGiven(ctx)
	}
	if rows, err = r.inStreamOrder(ctx, rows); err != nil || len(rows) == 0 {
		return nil, err
	}
	before := r.given
	events := storage.Step{Schema: r.places, Op: storage.Update, Writes: make([]storage.Write, len(rows)), NoReadBack: true}
	for i, row := range rows {
		at := func(position any) *storage.Snapshot {
			return &storage.Snapshot{Row: storage.Row{row.Row[streamColumn], row.Row[versionColumn], position}}
		}
		rows[i] = &storage.Snapshot{Row: append(slices.Clip(row.Row[:positionColumn]), before+int64(i)+1)}
		events.Writes[i] = storage.Write{Base: at(noPosition), Next: at(rows[i].Row[positionColumn])}
	}
	// If the last position given is still that from before the read, nobody has placed these.
	switch moved, err := r.move(ctx, lastGiven, before, before+int64(len(rows)), events); {
	case err != nil:
		return nil, err
	case !moved:
		return nil, r.learnGiven(ctx)
	}
	r.remember(rows)
	if r.given += int64(len(rows)); before != max(r.after, 0) {
		return nil, nil
	}
	return rows, nil
}

// maxRemembered bounds the memory of a reader.
const maxRemembered = 50_000

// remember spares the later pages of a backlog their look at each stream's earlier events.
func (r *reader) remember(placed []*storage.Snapshot) {
	if len(placed) < feedPage {
		r.lastPlaced = nil
		return
	}
	if r.lastPlaced == nil || len(r.lastPlaced) >= maxRemembered {
		r.lastPlaced = map[string]int64{}
	}
	for _, row := range placed {
		r.lastPlaced[streamOf(row)] = versionOf(row)
	}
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
		position = positionOf(last[0])
	}
	return r.addCheckpoint(ctx, lastGiven, position)
}

// inStreamOrder takes events in the order of their times, which need not agree with their
// versions. Each stream keeps its places, and fills them with its first events that have no position.
func (r *reader) inStreamOrder(ctx context.Context, rows []*storage.Snapshot) ([]*storage.Snapshot, error) {
	streams := make(map[string][]*storage.Snapshot, len(rows))
	for _, row := range rows {
		streams[streamOf(row)] = append(streams[streamOf(row)], row)
	}
	for _, events := range streams {
		slices.SortFunc(events, func(a, b *storage.Snapshot) int { return cmp.Compare(versionOf(a), versionOf(b)) })
	}
	if len(rows) == feedPage { // a shorter page has all that there are
		if err := r.takeEarlier(ctx, streams); err != nil {
			return nil, err
		}
	}
	ordered := make([]*storage.Snapshot, 0, len(rows))
	for _, row := range rows {
		if events := streams[streamOf(row)]; len(events) > 0 {
			ordered, streams[streamOf(row)] = append(ordered, events[0]), events[1:]
		}
	}
	return ordered, nil
}

// takeEarlier replaces the events of a stream if they pass over one that has no position.
func (r *reader) takeEarlier(ctx context.Context, streams map[string][]*storage.Snapshot) error {
	keys := []storage.Key{}
	for stream, events := range streams {
		last := r.lastPlaced[stream]
		for _, e := range events {
			if versionOf(e)-1 != last {
				keys = append(keys, storage.KeyOf(stream, versionOf(e)-1))
			}
			last = versionOf(e)
		}
	}
	// With a condition on the position, the database might walk all the events that have none.
	predecessors, err := r.store.Read(ctx, r.places, storage.Query{Keys: keys})
	if err != nil {
		return err
	}
	replaced := map[string]bool{}
	for _, row := range predecessors {
		if stream := streamOf(row); positionOf(row) == noPosition && !replaced[stream] {
			q := beyond(noPosition)
			q.Where = append(q.Where, storage.Cond{Column: streamColumn, Values: []any{stream}})
			q.Order, q.Limit, replaced[stream] = []storage.Order{{Column: versionColumn}}, len(streams[stream]), true
			if streams[stream], err = r.store.Read(ctx, r.feed, q); err != nil {
				return err
			}
		}
	}
	return nil
}
