package postgresbatch

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxGroup is the most calls in one statement.
	maxGroup = 128
	// maxRunners is the most shared statements of one kind under way at once.
	// A further one starts only for a full group, since fewer and larger are faster.
	maxRunners = 4
	// maxStall is how long a statement holds up the calls behind it. It may be on a
	// connection that has fallen silent.
	maxStall = 100 * time.Millisecond
)

// runners holds the goroutines that run shared statements. One lives only while it
// has calls to serve.
type runners struct {
	mu      sync.RWMutex
	stopped bool
	running sync.WaitGroup
}

func (r *runners) start(f func()) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.stopped {
		r.running.Go(f)
	}
	return !r.stopped
}

func (r *runners) stop() {
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	r.running.Wait()
}

// A lane gathers the calls that arrive while others of their kind are under way.
// No call in it waits for a timer, or for a call that went straight through.
type lane[Request, Result any] struct {
	runners *runners
	serve   func(context.Context, []*call[Request, Result])

	mu       sync.Mutex
	straight bool // a lone call is under way
	running  int
	waiting  []*call[Request, Result]
}

type call[Request, Result any] struct {
	request   Request
	result    Result
	settled   bool // if not, the caller goes on alone
	done      chan struct{}
	withdrawn bool
	group     *group // set once a runner has taken it
}

// A group is the calls of one statement, which is cancelled when the last of them has left.
type group struct {
	callers int
	cancel  context.CancelFunc
	// over says that it was served, or that another runner has taken over the lane.
	over bool
}

func (l *lane[Request, Result]) init(r *runners, serve func(context.Context, []*call[Request, Result])) {
	l.runners, l.serve = r, serve
}

// join queues a request. It returns nil if the lane is idle: the caller then goes
// straight through, and calls leave afterwards.
func (l *lane[Request, Result]) join(request Request) *call[Request, Result] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.straight && l.running == 0 {
		l.straight = true
		return nil
	}
	c := &call[Request, Result]{request: request, done: make(chan struct{})}
	l.waiting = append(l.waiting, c)
	l.staff()
	return c
}

// staff starts a runner if the waiting calls need one. The caller holds the lock.
func (l *lane[Request, Result]) staff() {
	if len(l.waiting) > l.running*maxGroup && l.running < maxRunners && l.runners.start(l.run) {
		l.running++
	}
	if l.running == 0 { // the store is closed, as each will find alone
		for _, c := range l.waiting {
			close(c.done)
		}
		l.waiting = nil
	}
}

func (l *lane[Request, Result]) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.straight = false
}

// wait reports whether the call was answered before ctx ended, and whether it got
// into a statement.
func (l *lane[Request, Result]) wait(ctx context.Context, c *call[Request, Result]) (answered, taken bool) {
	select {
	case <-c.done:
		return true, true
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.group == nil {
		c.withdrawn = true
		return false, false
	}
	if c.group.callers--; c.group.callers == 0 {
		c.group.cancel() // which may not end it, on a silent network
		l.replace(c.group)
	}
	return false, true
}

// replace lets another runner take over from that of a group. The caller holds the lock.
func (l *lane[Request, Result]) replace(g *group) {
	if !g.over {
		g.over = true
		l.running--
		l.staff()
	}
}

func (l *lane[Request, Result]) run() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.waiting) > 0 {
		n := min(len(l.waiting), maxGroup)
		calls := slices.DeleteFunc(l.waiting[:n:n], func(c *call[Request, Result]) bool { return c.withdrawn })
		if l.waiting = l.waiting[n:]; len(calls) == 0 {
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		g := &group{callers: len(calls), cancel: cancel}
		for _, c := range calls {
			c.group = g
		}

		l.mu.Unlock()
		stalled := time.AfterFunc(maxStall, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.replace(g)
		})
		l.serve(ctx, calls)
		stalled.Stop()
		cancel()
		for _, c := range calls {
			close(c.done)
		}
		l.mu.Lock()

		if g.over {
			return // it has been replaced
		}
		g.over = true
	}
	l.running--
	l.waiting = nil
}
