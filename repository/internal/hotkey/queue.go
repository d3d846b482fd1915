// Package hotkey makes the calls on one key take turns, and lets those that queue
// share a write. It is a courtesy that spares conflicts: the guard holds without it.
package hotkey

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

// MaxTurn is how long a queue waits for the call at its head. That call may be
// stuck, or be waiting for a call that it made itself.
const MaxTurn = 250 * time.Millisecond

// Queues holds a queue for each key that a call is working on. Its zero value is
// ready. D is what a combining call decides.
type Queues[D any] struct {
	mu     sync.Mutex // guards every queue, turn and open group
	queues map[storage.Key]*queue[D]
}

type queue[D any] struct {
	head    *Turn[D]
	waiting list.List // of *Turn[D]
	timer   *time.Timer
}

// A Turn is one call's place in a queue.
type Turn[D any] struct {
	queues   *Queues[D]
	key      storage.Key
	combines bool
	ready    chan struct{} // closed once it is at the head
	// group is the one that the call before it left open for it, until the call has
	// decided or has taken too long.
	group *group[D]
}

// Enter waits until the caller is at the head of the key's queue, first come first
// served. If that took a wait, it tells waited since when. [Turn.Leave] must follow.
func (qs *Queues[D]) Enter(ctx context.Context, key storage.Key, waited func(since time.Time)) (*Turn[D], error) {
	t, _, err := qs.enter(ctx, &Turn[D]{queues: qs, key: key}, waited)
	return t, err
}

// enter also returns the group that the turn came with.
func (qs *Queues[D]) enter(ctx context.Context, t *Turn[D], waited func(time.Time)) (*Turn[D], *group[D], error) {
	qs.mu.Lock()
	q := qs.queues[t.key]
	if q == nil {
		if qs.queues == nil {
			qs.queues = make(map[storage.Key]*queue[D])
		}
		qs.queues[t.key] = &queue[D]{head: t}
		qs.mu.Unlock()
		return t, nil, nil
	}
	t.ready = make(chan struct{})
	place := q.waiting.PushBack(t)
	if q.timer == nil {
		q.limit(MaxTurn)
	}
	qs.mu.Unlock()

	defer waited(time.Now())
	select {
	case <-t.ready:
	case <-ctx.Done():
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	select {
	case <-t.ready:
		return t, t.group, nil // it may have a group to look after, and sees ctx itself
	default:
		q.waiting.Remove(place)
		return nil, nil, ctx.Err()
	}
}

// limit gives the head so long from now, if it has a group or anyone waits.
func (q *queue[D]) limit(d time.Duration) {
	if q.timer != nil {
		q.timer.Stop()
		q.timer = nil
	}
	if q.head != nil && (q.head.group != nil || q.waiting.Len() > 0) {
		q.timer = time.AfterFunc(d, q.head.expire)
	}
}

// renew gives a group's write a whole turn. The caller holds the lock.
func (t *Turn[D]) renew() {
	if q := t.queues.queues[t.key]; q != nil && q.head == t {
		q.limit(MaxTurn)
	}
}

// expire goes on without a call that has taken too long.
func (t *Turn[D]) expire() {
	t.queues.mu.Lock()
	g := t.group
	if t.group = nil; g == nil {
		t.pass(nil)
	} else {
		t.renew()
	}
	t.queues.mu.Unlock()
	if g != nil {
		g.writeShared(t)
	}
}

// Leave lets the next call go ahead. It does nothing if the turn is over.
func (t *Turn[D]) Leave() {
	t.queues.mu.Lock()
	defer t.queues.mu.Unlock()
	t.pass(nil)
}

// pass gives the turn to the next call, and reports whether it did. With a group, it
// does so only if that call combines. The caller holds the lock.
func (t *Turn[D]) pass(g *group[D]) bool {
	q := t.queues.queues[t.key]
	if q == nil || q.head != t {
		return false
	}
	next := q.waiting.Front()
	if g != nil && (next == nil || !next.Value.(*Turn[D]).combines) {
		return false
	}
	if next == nil {
		q.head = nil
		q.limit(0)
		delete(t.queues.queues, t.key)
		return false
	}
	q.head = q.waiting.Remove(next).(*Turn[D])
	q.head.group = g
	q.limit(g.timeToDecide())
	close(q.head.ready)
	return true
}
