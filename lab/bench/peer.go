package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/uptrace/bun"

	"github.com/lockstep/lockstep/domain"
)

// A record is a row of accounts as the peers see it.
type record struct {
	bun.BaseModel `bun:"table:accounts" gorm:"-" xorm:"-"`

	ID          string `bun:",pk,type:uuid" xorm:"'id' pk"`
	LockVersion int64  `xorm:"version"`
	Owner       string
	Email       string
	Currency    string
	Balance     int64
	ChangedAt   time.Time `xorm:"timestampz"`
}

// TableName is for GORM and xorm.
func (*record) TableName() string { return "accounts" }

func (r *record) add(amount int64) {
	r.Balance += amount
	r.ChangedAt = time.Now()
}

// A peer is an account repository as one would write it on another library.
// Like lockstep's, it saves the whole aggregate.
type peer interface {
	find(ctx context.Context, id string) (*record, error)
	// findMany is one statement. Its rows are in id order, so that saving them cannot deadlock.
	findMany(ctx context.Context, ids []string) ([]*record, error)
	// save returns domain.ErrConflict if the stored version is not r's.
	save(ctx context.Context, r *record) error
	transact(ctx context.Context, work func(tx peer) error) error
}

type namedPeer struct {
	name string
	peer
}

func (e *env) peers() []namedPeer {
	return []namedPeer{{"GORM", e.gorm()}, {"ent", e.ent()}, {"bun", e.bun()}, {"xorm", e.xorm()}, {"pgx", e.pgx()}}
}

// A routine is a command that waits for its peer.
type routine func(ctx context.Context, p peer, c *call) error

func (r routine) on(p peer) command {
	return func(ctx context.Context, c *call) error { return r(ctx, p, c) }
}

// castOf makes a contender of each peer.
func castOf(peers []namedPeer, suffix string, table *ledger, r routine) (cast []contender) {
	for _, p := range peers {
		cast = append(cast, contender{p.name + suffix, table, r.on(p.peer)})
	}
	return cast
}

// guarded turns the outcome of a write that should touch want rows into its error.
func guarded(affected int64, want int, err error) error {
	if err == nil && affected != int64(want) {
		return domain.ErrConflict
	}
	return err
}

func inTx(r routine) routine {
	return func(ctx context.Context, p peer, c *call) error {
		return p.transact(ctx, func(tx peer) error { return r(ctx, tx, c) })
	}
}

// retried makes 8 attempts, with full jitter on a pause that doubles from 2 ms.
func retried(r routine) routine {
	return func(ctx context.Context, p peer, c *call) error {
		for attempt := 1; ; attempt++ {
			if err := r(ctx, p, c); attempt == 8 || !errors.Is(err, domain.ErrConflict) {
				return err
			}
			time.Sleep(rand.N(time.Millisecond << attempt))
		}
	}
}

func deposit(ctx context.Context, p peer, c *call) error {
	r, err := p.find(ctx, c.ids[0])
	if err != nil {
		return err
	}
	r.add(1)
	return p.save(ctx, r)
}

// A bulk writes several records through a peer.
type bulk func(ctx context.Context, p peer, rs []*record) error

func saveEach(ctx context.Context, p peer, rs []*record) error {
	for _, r := range rs {
		if err := p.save(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// atomically wraps a bulk in a transaction, so that a stale row leaves the others unwritten.
func atomically(write bulk) bulk {
	return func(ctx context.Context, p peer, rs []*record) error {
		if len(rs) == 1 {
			return write(ctx, p, rs)
		}
		return p.transact(ctx, func(tx peer) error { return write(ctx, tx, rs) })
	}
}

func transfer(write bulk) routine {
	return inTx(func(ctx context.Context, p peer, c *call) error {
		rs, err := p.findMany(ctx, c.ids)
		if err != nil {
			return err
		}
		for _, r := range rs {
			if r.ID == c.ids[0] {
				r.add(-1)
			} else {
				r.add(1)
			}
		}
		return write(ctx, p, rs)
	})
}

// writeChanged times only write, which gets the call's records, loaded and changed.
func writeChanged(write bulk) routine {
	return func(ctx context.Context, p peer, c *call) error {
		var rs []*record
		if err := c.untimed(func() (err error) {
			rs, err = p.findMany(ctx, c.ids)
			for _, r := range rs {
				r.add(1)
			}
			return err
		}); err != nil {
			return err
		}
		return write(ctx, p, rs)
	}
}

// writeNew times only write, which gets as many new records as the call has ids.
// Unless it is nil, prepare has them first.
func writeNew(prepare, write bulk) routine {
	return func(ctx context.Context, p peer, c *call) error {
		var rs []*record
		if err := c.untimed(func() error {
			for i := range c.ids {
				a := accounts.fresh(i)
				rs = append(rs, &record{ID: string(a.ID()), LockVersion: 1, Owner: a.Owner, Email: a.Email, Currency: a.Currency, ChangedAt: time.Now()})
			}
			if prepare == nil {
				return nil
			}
			return prepare(ctx, p, rs)
		}); err != nil {
			return err
		}
		return write(ctx, p, rs)
	}
}
