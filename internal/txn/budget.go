package txn

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// starvedAfter is how long a retry may hold its locks while the pool is empty. Its
	// work may need a connection, and those may all be waiting for its locks.
	starvedAfter = 50 * time.Millisecond
	// pause is how long a pool's retries go without locks after that.
	pause = 500 * time.Millisecond
)

// A budget rations the connections of one pool among retries that take one only to
// hold their locks.
type budget struct {
	database any
	pool     storage.Store
	slots    chan struct{}
	// These are guarded by the lock of budgets.
	users, pauses int
}

// budgets holds those that are in use, by database.
var budgets = struct {
	sync.Mutex
	of map[any]*budget
}{of: map[any]*budget{}}

// RunAlone runs the work of a call that is in no unit of work. It has a transaction
// only if it has rows to lock, and the pool can spare a connection for that.
func (a *Attempt) RunAlone(ctx context.Context, store *Store, work Work) error {
	if len(a.lost) == 0 {
		return work(ctx)
	}
	if _, limit := store.pool.Connections(); limit > 0 {
		b := store.budget(limit)
		defer b.leave()
		if cap(b.slots) == 0 || b.isPaused() {
			return work(ctx)
		}
		select {
		case b.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		if b.isPaused() {
			<-b.slots
			return work(ctx)
		}
		a.budget, a.slot = b, sync.OnceFunc(func() { <-b.slots })
		defer a.freeSlot()
	}
	a.onlyForLocks = true
	return a.Run(ctx, store.Source, sql.TxOptions{}, func(ctx context.Context) error {
		AfterCommit(ctx, func(context.Context) { a.freeSlot() })
		return work(ctx)
	})
}

// freeSlot is called as soon as the transaction has ended. What the attempt still has
// to run may make a call that waits for a slot itself.
func (a *Attempt) freeSlot() {
	if a.slot != nil {
		a.slot()
	}
}

// budget returns the pool's budget. [budget.leave] must follow.
func (s *Store) budget(limit int) *budget {
	budgets.Lock()
	defer budgets.Unlock()
	b := budgets.of[s.database]
	if b == nil {
		b = &budget{database: s.database, pool: s.pool, slots: make(chan struct{}, limit/2)}
		budgets.of[s.database] = b
	}
	b.users++
	return b
}

func (b *budget) leave() { b.count(-1, 0) }

func (b *budget) count(users, pauses int) {
	budgets.Lock()
	defer budgets.Unlock()
	if b.users, b.pauses = b.users+users, b.pauses+pauses; b.users+b.pauses == 0 && budgets.of[b.database] == b {
		delete(budgets.of, b.database)
	}
}

func (b *budget) isPaused() bool {
	budgets.Lock()
	defer budgets.Unlock()
	return b.pauses > 0
}

// pauseIfStarved reports whether the pool has no connection left.
func (b *budget) pauseIfStarved() bool {
	if inUse, limit := b.pool.Connections(); limit == 0 || inUse < limit {
		return false
	}
	b.count(0, +1)
	time.AfterFunc(pause, func() { b.count(0, -1) })
	return true
}
