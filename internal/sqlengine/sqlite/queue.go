package sqlite

import (
	"context"
	"sync"
	"time"
)

// A queue lets a store's transactions have SQLite's one write lock in the order in
// which they came. SQLite itself only has them sleep and try again, and some lose for
// seconds on end. It is a courtesy, and SQLite's lock still decides.
type queue chan struct{}

// maxTurn is how long the queue waits for the transaction at its head, which may be
// waiting for one behind it.
const maxTurn = 250 * time.Millisecond

// enter waits for the caller's turn. Its leave may be called more than once.
func (q queue) enter(ctx context.Context) (leave func(), err error) {
	select {
	case q <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	pass := sync.OnceFunc(func() { <-q })
	timer := time.AfterFunc(maxTurn, pass)
	return func() {
		timer.Stop()
		pass()
	}, nil
}
