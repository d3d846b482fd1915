package txn

import (
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// lease bounds how long a retry holds locks that its work has not come to use.
	// The work may be waiting, outside the transaction, for those rows.
	lease = time.Second
	// serverLease is for a client that has fallen silent, and so cannot end its lease.
	serverLease = lease + lease/2
)

var errLeaseEnded = fmt.Errorf("%w: a retry gave up row locks that it had not come to use", domain.ErrConflict)

// retryLocks keeps optimistic writers of a busy row from losing for ever. When a
// retry loads a row that the attempt before it claimed, it locks it, and then wins.
type retryLocks struct {
	// lost holds, by table and in order, the keys that are still to be locked.
	lost map[string][]storage.Key
	// earlierClaims are the last that any attempt made, and claims this attempt's.
	earlierClaims, claims []claim
	// unused holds the rows that are locked and not yet written.
	unused map[row]bool

	scope        *Scope
	onlyForLocks bool    // the caller asked for no transaction
	budget       *budget // which it then draws on, unless the pool has no limit
	slot         func()  // gives back what it drew

	timer   *time.Timer
	expired bool // the lease ended
	noLocks bool // a whole lease went by unused, so no later attempt locks
}

// A claim is the rows that one call wrote or locked, or tried to.
type claim struct {
	table string
	keys  []storage.Key
}

type row struct {
	table string
	key   storage.Key
}

func (l *retryLocks) nextLocks() retryLocks {
	next := retryLocks{earlierClaims: l.claims, noLocks: l.noLocks}
	if len(l.claims) == 0 {
		next.earlierClaims = l.earlierClaims
	}
	if l.noLocks {
		return next
	}
	next.lost = map[string][]storage.Key{}
	for _, c := range next.earlierClaims {
		next.lost[c.table] = append(next.lost[c.table], c.keys...)
	}
	for table, keys := range next.lost {
		slices.Sort(keys)
		next.lost[table] = slices.Compact(keys)
	}
	return next
}

// Claim notes rows that a retry should lock.
func (a *Attempt) Claim(table string, keys []storage.Key) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.claims = append(a.claims, claim{table, keys})
}

// hasLost reports whether rows of a table are still to be locked. The attempt may be nil.
func (a *Attempt) hasLost(table string) bool {
	if a == nil || a.Number == 1 {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lost[table] != nil
}

// takeLost returns the rows to lock, if one of them is among keys. All of a table's
// are locked at once, and so in order.
func (a *Attempt) takeLost(table string, keys []storage.Key) []storage.Key {
	a.mu.Lock()
	defer a.mu.Unlock()
	lost := a.lost[table]
	for _, key := range keys {
		if _, found := slices.BinarySearch(lost, key); found {
			delete(a.lost, table)
			return lost
		}
	}
	return nil
}

// startLease begins the lease anew, for rows that have just been locked.
func (a *Attempt) startLease(table string, keys []storage.Key) {
	a.endLease()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unused == nil {
		a.unused = map[row]bool{}
	}
	for _, key := range keys {
		a.unused[row{table, key}] = true
	}
	interval := lease
	if a.budget != nil {
		interval = starvedAfter
	}
	expiry := time.Now().Add(lease)
	a.timer = time.AfterFunc(interval, func() {
		if a.expire(expiry, interval) {
			_ = a.scope.tx.Rollback()
			a.freeSlot()
		}
	})
}

// expire dooms the transaction if the lease is over, and else looks again later.
func (a *Attempt) expire(expiry time.Time, interval time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.timer == nil:
		return false
	case !time.Now().Before(expiry):
		a.noLocks = true
	case a.budget == nil || !a.budget.pauseIfStarved():
		a.timer.Reset(interval)
		return false
	}
	a.expired = true
	a.scope.Doom(errLeaseEnded)
	return true
}

func (a *Attempt) hasLease() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.timer != nil
}

// use notes that the work now holds these rows in its own right. It reports whether
// that ended the lease.
func (a *Attempt) use(table string, keys []storage.Key) bool {
	a.mu.Lock()
	for _, key := range keys {
		delete(a.unused, row{table, key})
	}
	done := a.timer != nil && len(a.unused) == 0
	a.mu.Unlock()
	if done {
		a.endLease()
	}
	return done
}

// endLease lets the attempt keep its locks. The attempt may be nil.
func (a *Attempt) endLease() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}
