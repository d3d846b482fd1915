package eventlog

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

func checkpointsSchema(name string) *storage.Schema {
	return &storage.Schema{Name: name, KeyLen: 1, Version: 1, Migration: migration, Columns: []storage.Column{
		{Name: "consumer", Access: storage.InsertOnly, Kind: storage.TextKind},
		{Name: "feed_position", Kind: storage.IntKind},
	}}
}

func checkpointAt(consumer string, position int64) *storage.Snapshot {
	return &storage.Snapshot{Row: storage.Row{consumer, position}}
}

// checkpoint returns the position of the last event that a consumer has handled.
func (l *Log) checkpoint(ctx context.Context, consumer string, lock storage.Lock) (position int64, found bool, err error) {
	// By a key, SQLite would skip the row whenever anything is being written, and not wait its turn.
	rows, err := l.store.Read(ctx, l.checkpoints, storage.Query{Where: []storage.Cond{{Values: []any{consumer}}}, Lock: lock})
	if err != nil || len(rows) == 0 {
		return 0, false, err
	}
	position, _ = storage.Int(rows[0].Row[l.checkpoints.Version])
	return position, true, nil
}

// addCheckpoint leaves one that is there already.
func (l *Log) addCheckpoint(ctx context.Context, consumer string, position int64) error {
	step := storage.Step{Schema: l.checkpoints, Op: storage.Insert, Writes: []storage.Write{{Next: checkpointAt(consumer, position)}}, NoReadBack: true}
	_, err := l.store.Apply(ctx, &storage.Plan{Steps: []storage.Step{step}})
	return err
}

// move moves a checkpoint, and makes some more writes, if it is still where it was.
func (l *Log) move(ctx context.Context, consumer string, from, to int64, with ...storage.Step) (moved bool, err error) {
	write := storage.Write{Base: checkpointAt(consumer, from), Next: checkpointAt(consumer, to), Blind: true}
	step := storage.Step{Schema: l.checkpoints, Op: storage.Update, Writes: []storage.Write{write}, NoReadBack: true}
	result, err := l.store.Apply(ctx, &storage.Plan{Steps: append([]storage.Step{step}, with...)})
	return err == nil && len(result.Stale) == 0, err
}

// Behind returns the number of committed events that a consumer has yet to handle, whether
// or not a follower of it is running. It takes time for each of them.
func (l *Log) Behind(ctx context.Context, consumer string) (events int64, err error) {
	ctx, call := l.start(ctx, "Behind")
	defer call.End(ctx, &err)
	if err := checkConsumer(consumer); err != nil {
		return 0, err
	}
	return l.behind(ctx, consumer)
}

func (l *Log) behind(ctx context.Context, consumer string) (int64, error) {
	position, _, err := l.checkpoint(ctx, consumer, storage.NoLock)
	if err != nil {
		return 0, err
	}
	return l.store.Count(ctx, l.feed, beyond(position))
}

func checkConsumer(name string) error {
	if name == lastGiven || codec.CheckText(name) != nil {
		return fmt.Errorf("%w for a consumer: its name is empty, or is not plain text", domain.ErrInvalidID)
	}
	return nil
}
