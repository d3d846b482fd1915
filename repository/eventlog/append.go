package eventlog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storage"
)

// AnyVersion appends without a guard, at whatever version the stream has. It is
// not -1, which a mistake in arithmetic or an unknown version could produce.
const AnyVersion int64 = math.MinInt64

// Append adds all the events to the stream or none, if the stream is at the
// expected version, and returns its new version. An empty stream is at 0. With no
// events it only checks the version.
func (l *Log) Append(ctx context.Context, stream string, expected int64, events ...Event) (version int64, err error) {
	ctx, call := l.start(ctx, "Append")
	defer call.End(ctx, &err)
	a, err := l.newAppend(stream, expected, events)
	if err != nil {
		return 0, err
	}
	version, err = a.run(ctx)
	if stale, ok := errors.AsType[*domain.OptimisticLockError](err); ok {
		call.Guarded(ctx, 1, stale)
	} else if err == nil && expected != AnyVersion {
		call.Guarded(ctx, 1)
	}
	return version, err
}

type appending struct {
	*Log
	stream   string
	expected int64
	rows     []storage.Row
}

func (l *Log) newAppend(stream string, expected int64, events []Event) (a *appending, err error) {
	if err := checkName(stream); err != nil {
		return nil, err
	}
	if expected < 0 && expected != AnyVersion {
		return nil, fmt.Errorf("%w: the expected version is %d: an empty stream is at 0, and eventlog.AnyVersion has no guard",
			domain.ErrInvalidValue, expected)
	}
	if len(events) > repository.MaxBatch {
		return nil, fmt.Errorf("%d events are over the limit of %d for one append", len(events), repository.MaxBatch)
	}
	a = &appending{Log: l, stream: stream, expected: expected, rows: make([]storage.Row, len(events))}
	now := time.Now()
	for i, e := range events {
		if a.rows[i], err = encode(stream, e, now); err != nil {
			return nil, fmt.Errorf("event %d for stream %.200q: %w", i, stream, err)
		}
	}
	return a, nil
}

func (a *appending) run(ctx context.Context) (version int64, err error) {
	if len(a.rows) == 0 {
		if version, err = a.Version(ctx, a.stream); err == nil && !a.expects(version) {
			return 0, a.conflict(version)
		}
		return version, err
	}
	if a.expected != AnyVersion {
		// The usual case, in which the stream's row says what the caller does.
		if written, err := a.write(ctx, a.expected, a.expected); err != nil {
			return 0, err
		} else if written {
			return a.expected + int64(len(a.rows)), nil
		}
		if version, err = a.Version(ctx, a.stream); err != nil {
			return 0, err
		} else if version != a.expected {
			return 0, a.conflict(version)
		}
	}
	err = a.store.Atomic(ctx, func(ctx context.Context) (err error) {
		version, err = a.writeLocked(ctx)
		return err
	})
	if err != nil {
		return 0, err
	}
	return version + int64(len(a.rows)), nil
}

// writeLocked finds the stream's version under its lock, and appends after that.
func (a *appending) writeLocked(ctx context.Context) (version int64, err error) {
	// An empty stream has no row to lock, so a rival may get in once.
	for range 2 {
		head, err := a.head(ctx, a.stream, storage.Exclusive)
		if err != nil {
			return 0, err
		}
		if version, err = a.versionFrom(ctx, a.stream, head); err != nil {
			return 0, err
		}
		if !a.expects(version) {
			break
		}
		if written, err := a.write(ctx, head, version); written || err != nil {
			return version, err
		}
	}
	return 0, a.conflict(version)
}

func (a *appending) expects(version int64) bool {
	return a.expected == AnyVersion || a.expected == version
}

func (a *appending) conflict(actual int64) *domain.OptimisticLockError {
	return &domain.OptimisticLockError{Aggregate: aggregate, ID: a.stream, Expected: a.expected, Actual: actual}
}

// write appends after version, and moves the stream's row on from head. It reports
// false if either defence stopped it.
func (a *appending) write(ctx context.Context, head, version int64) (bool, error) {
	events := storage.Step{Schema: a.events, Op: storage.Insert, Writes: make([]storage.Write, len(a.rows)), NoReadBack: true}
	for i, row := range a.rows {
		row[versionColumn] = version + int64(i) + 1
		events.Writes[i].Next = &storage.Snapshot{Row: row}
	}
	at := func(version int64) *storage.Snapshot { return &storage.Snapshot{Row: storage.Row{a.stream, version}} }
	stream := storage.Step{Schema: a.streams, Op: storage.Insert, Writes: []storage.Write{{Next: at(version + int64(len(a.rows)))}}, NoReadBack: true}
	if head > 0 {
		stream.Op, stream.Writes[0].Base, stream.Writes[0].Blind = storage.Update, at(head), true
	}
	stopped := a.conflict(domain.UnknownVersion)
	apply := func(ctx context.Context) error {
		result, err := a.store.Apply(ctx, &storage.Plan{Steps: []storage.Step{stream, events}})
		if len(result.Stale) > 0 && err == nil || errors.Is(err, domain.ErrDuplicate) {
			return stopped
		}
		return err
	}
	var err error
	if txn.From(ctx) == nil {
		err = apply(ctx)
	} else {
		err = a.store.Atomic(ctx, apply) // only a savepoint keeps a broken key from dooming the unit
	}
	if errors.Is(err, stopped) {
		return false, nil
	}
	return err == nil, err
}
