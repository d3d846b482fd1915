package hotkey

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// MaxGroup bounds the calls that share a write, and MaxGather how long the first
	// waits for more to join.
	MaxGroup  = 256
	MaxGather = 20 * time.Millisecond
)

// ErrGoAlone tells a call that it got no answer of its own from sharing, and that
// nothing of it was written.
var ErrGoAlone = errors.New("the shared write failed")

// A Call is the three stages of one combining call.
type Call[D any] struct {
	// Load returns the stored state. Only the first call of a group loads.
	Load func(context.Context) (*storage.Snapshot, error)
	// Decide returns the state that follows from the latest one, or refuses.
	Decide func(latest *storage.Snapshot) (next *storage.Snapshot, decision D, err error)
	// Write stores the last state of a group over the one that was loaded. It is called
	// once for the group. If shared, that is on another goroutine, and ctx is no caller's.
	Write func(ctx context.Context, loaded, last *storage.Snapshot, decisions []D, shared bool) error
	// Waited is told of a wait in the queue.
	Waited func(since time.Time)
}

// A group is the calls that decide in turn and share one write.
type group[D any] struct {
	write        func(context.Context, *storage.Snapshot, *storage.Snapshot, []D, bool) error
	loaded, last *storage.Snapshot
	decisions    []D
	calls        int       // those that decided or refused
	began        time.Time // when the first had decided
	deadline     time.Time // the earliest of those that decided, or zero

	waiting atomic.Int32 // those that decided, and still want the write
	ctx     context.Context
	cancel  context.CancelFunc

	done chan struct{}
	err  error
}

// Combine decides in the caller's turn, on the state that the call before it left,
// and waits for the write that they share.
func (qs *Queues[D]) Combine(ctx context.Context, key storage.Key, call Call[D]) error {
	t, g, err := qs.enter(ctx, &Turn[D]{queues: qs, key: key, combines: true}, call.Waited)
	if err != nil {
		return err
	}
	first := g == nil
	if first {
		g = &group[D]{write: call.Write, done: make(chan struct{})}
	}
	refusal := t.decide(ctx, g, first, call)
	if refusal != nil && first || errors.Is(refusal, ErrGoAlone) {
		return refusal
	}
	// A refusal waits too: it stands only if the state that it saw is committed.
	ended := g.wait(ctx)
	switch {
	case !ended && refusal != nil:
		return ctx.Err()
	case !ended:
		if g.waiting.Add(-1) == 0 {
			g.cancel()
		}
		return fmt.Errorf("%w: %w", domain.ErrOutcomeUnknown, ctx.Err())
	case g.err == nil:
		return refusal
	case refusal == nil && (g.calls == 1 || errors.Is(g.err, domain.ErrOutcomeUnknown) || errors.Is(g.err, domain.ErrConflict)):
		return g.err
	}
	return ErrGoAlone // the fault may be another's
}

// decide adds the call's decision to the group. However it ends, even by a panic,
// the group is passed on or written.
func (t *Turn[D]) decide(ctx context.Context, g *group[D], first bool, call Call[D]) (err error) {
	var next *storage.Snapshot
	var decision D
	defer func() {
		if !t.finish(ctx, g, first, next, decision) {
			err = ErrGoAlone
		}
	}()
	if first {
		if g.loaded, err = call.Load(ctx); err != nil {
			return err
		}
		g.last = g.loaded
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	state, decided, err := call.Decide(g.last)
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		next, decision = state, decided
	}
	return err
}

// finish ends a turn in which next, unless nil, was decided. It reports false if
// the group has gone ahead without the call.
func (t *Turn[D]) finish(ctx context.Context, g *group[D], first bool, next *storage.Snapshot, decision D) bool {
	t.queues.mu.Lock()
	if !first && t.group == nil {
		t.queues.mu.Unlock()
		return false
	}
	t.group = nil
	if g.calls++; next != nil {
		g.add(ctx, next, decision)
	}
	passed := len(g.decisions) > 0 && g.calls < MaxGroup && time.Since(g.began) < MaxGather && t.pass(g)
	if !passed && !first {
		t.renew()
	}
	t.queues.mu.Unlock()
	switch {
	case passed:
	case len(g.decisions) == 0:
		t.Leave()
	case first:
		g.writeAs(ctx, t, false)
	default:
		go g.writeShared(t) // so that any caller may leave
	}
	return true
}

func (g *group[D]) add(ctx context.Context, next *storage.Snapshot, decision D) {
	if len(g.decisions) == 0 {
		g.began = time.Now()
		g.ctx, g.cancel = context.WithCancel(context.Background())
	}
	if deadline, ok := ctx.Deadline(); ok && (g.deadline.IsZero() || deadline.Before(g.deadline)) {
		g.deadline = deadline
	}
	g.last, g.decisions = next, append(g.decisions, decision)
	g.waiting.Add(1)
}

// timeToDecide is how long the group can wait for one more decision, which may itself
// be waiting for one of the group, and still have time for its write. It may be nil.
func (g *group[D]) timeToDecide() time.Duration {
	if g == nil || g.deadline.IsZero() {
		return MaxTurn
	}
	return min(MaxTurn, time.Until(g.deadline)/2)
}

func (g *group[D]) writeShared(t *Turn[D]) {
	defer func() { _ = recover() }() // writeAs has told the callers
	g.writeAs(g.ctx, t, true)
}

// writeAs holds the turn during the write, so that the next group loads its result.
func (g *group[D]) writeAs(ctx context.Context, t *Turn[D], shared bool) {
	defer g.cancel()
	defer close(g.done)
	defer t.Leave()
	g.err = fmt.Errorf("%w: the shared write panicked", domain.ErrOutcomeUnknown)
	g.err = g.write(ctx, g.loaded, g.last, g.decisions, shared)
}

// wait reports whether the write has ended, which it prefers to the end of ctx.
func (g *group[D]) wait(ctx context.Context) bool {
	select {
	case <-g.done:
	case <-ctx.Done():
	}
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}
