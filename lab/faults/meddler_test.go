package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
)

// A meddler writes one side of a transfer without the library, to a row that it has
// locked. It keeps the journal too, so the audit sees a save that overwrites its work.
type meddler func(tx *sqlx.Tx, number int, a *account) error

// typeUpdates leaves the version as it is.
func typeUpdates(tx *sqlx.Tx, number int, a *account) error {
	return errorOf(tx.Exec("UPDATE accounts SET balance = $2, moves = $3, entries = ARRAY[$4::bigint] WHERE id = $1",
		number, a.Balance, a.Moves, a.Entries[0]))
}

// recreateRows deletes the account and inserts it again at version 1, as an import would.
func recreateRows(tx *sqlx.Tx, number int, a *account) error {
	return errors.Join(
		errorOf(tx.Exec("DELETE FROM accounts WHERE id = $1", number)),
		errorOf(tx.Exec("INSERT INTO accounts VALUES ($1, 1, $2, $3, $4, $5)", number, a.Owner, a.Balance, a.Savings, a.Moves)),
		errorOf(tx.Exec("INSERT INTO journal VALUES ($1, $2)", number, a.Entries[0])))
}

// meddledWith is few enough accounts that one is often re-created while it is still at
// version 1, when the version alone cannot tell it from its successor.
const meddledWith = 4

func (write meddler) transfer(db *sqlx.DB, n int64) error {
	tx, err := db.Beginx()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	from, to := parties(rand.New(rand.NewPCG(seed, uint64(n))), meddledWith)
	entries := map[int]int64{from: -n, to: n}
	for _, number := range []int{min(from, to), max(from, to)} {
		var a account
		if err := tx.Get(&a, "SELECT owner, balance, savings, moves FROM accounts WHERE id = $1 FOR UPDATE", number); err != nil {
			return err
		}
		before := a.total()
		if err := a.post(&a.Balance, entries[number]); err != nil {
			return err
		}
		if _, err := tx.Exec(`INSERT INTO events VALUES ('meddled ' || $1, 1, 'moved', json_build_object('Account', $2::int, 'Net', $3::int), '{}', now())`,
			entries[number], number, a.total()-before); err != nil {
			return err
		}
		if err := write(tx, number, &a); err != nil {
			return err
		}
	}
	if err := tx.Commit(); err != nil {
		return errors.Join(domain.ErrOutcomeUnknown, err)
	}
	return nil
}

// meddle adds a meddler's transfers to the ledger. stop returns how many were
// acknowledged, and requires some.
func (s *site) meddle(l *ledger, write meddler) (stop func() int) {
	db := testdb.Open(s.t, "postgres", s.dsn(s.pg.Addr()))
	var stopped atomic.Bool
	var made atomic.Int64
	var running sync.WaitGroup
	running.Go(func() {
		// The pause leaves most of the load to the library.
		for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
			n := l.issue()
			err := write.transfer(db, n)
			if l.record(n, outcomeOf(err), nil); err == nil {
				made.Add(1)
			}
		}
	})
	halt := func() {
		stopped.Store(true)
		running.Wait()
	}
	s.t.Cleanup(halt)
	return func() int {
		eventually(s.t, "a transfer by other SQL", func() bool { return made.Load() > 0 })
		halt()
		return int(made.Load())
	}
}

// dawdling is serve, except that some transfers take long enough over their first
// decision for a meddler to come between the load and the save.
func (b *bank) dawdling(serve func(n int64) error) func(n int64) error {
	return func(n int64) error {
		if n%25 != 0 {
			return serve(n)
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience/2)
		defer cancel()
		dawdle := sync.OnceFunc(func() { time.Sleep(50 * time.Millisecond) })
		quiet := id(2 + int(n/25%(meddledWith-1))) // account 1 seldom stays at version 1
		return errorOf(b.accounts.Update(ctx, quiet, func(a *account) error {
			dawdle()
			return errors.Join(a.post(&a.Balance, -n), a.post(&a.Savings, n))
		}))
	}
}

func TestNoTransferByOtherSQLIsOverwritten(t *testing.T) {
	for name, write := range map[string]meddler{"no version raised": typeUpdates, "ids re-created": recreateRows} {
		t.Run(name, func(t *testing.T) {
			onEach(t, some(dice(t), 2, setups), func(t *testing.T, s *site, cfg setup) {
				b := s.open(cfg)
				l, stop := load(t, b.dawdling(b.serve))
				stopMeddling := s.meddle(l, write)
				l.advance(t, sized(500, 10_000))
				stopMeddling()
				stop()
				l.audit(s)
				require.Zero(t, l.count(unknown))
			})
		})
	}
}
