package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/idempotent"
)

// One transfer in so many has no key in the soak, so that shared writes meet its faults too.
const unkeyedOneIn = 5

func isKeyed(n int64) bool { return n%unkeyedOneIn != 0 }

func (a *account) total() int64 { return a.Balance + a.Savings }

// pockets returns the fuller one first.
func (a *account) pockets() (from, to *int64) {
	if a.Savings > a.Balance {
		return &a.Savings, &a.Balance
	}
	return &a.Balance, &a.Savings
}

// command carries out transfer n under a key. Money goes from where there is more, so that
// none is refused for long.
func (b *bank) command(ctx context.Context, n int64) error {
	r := rand.New(rand.NewPCG(seed, uint64(n)))
	pair, key := ids(parties(r, accountCount)), fmt.Sprint(n)
	decide := b.noting(func(as []*account) error {
		payer, payee := as[0], as[len(as)-1]
		if payee.total() > payer.total() {
			payer, payee = payee, payer
		}
		from, _ := payer.pockets()
		_, to := payee.pockets()
		return errors.Join(payer.post(from, -n), payee.post(to, n))
	})
	switch r.IntN(8) {
	case 0, 1:
		result, err := idempotent.Run(ctx, b.store, key, pair, func(ctx context.Context) (int64, error) {
			return n, errorOf(b.accounts.UpdateMany(ctx, pair, decide))
		})
		if err == nil && result != n {
			panic(fmt.Sprint("transfer ", n, " got the result of ", result))
		}
		return err
	case 2:
		pair[0] = id(meddledWith + 1) // busy, so that calls queue
	}
	return errorOf(b.accounts.UpdateOnce(ctx, key, pair[0], func(a *account) error { return decide([]*account{a}) }))
}

// A backlog is a ledger whose transfers, if they have keys, are sent again until they succeed.
type backlog struct {
	*ledger

	mu           sync.Mutex
	again        []int64
	issued, done int
	repeats      [outcomes]int
}

// next returns a transfer to repeat, or else a new one if that is wanted, or else 0.
func (b *backlog) next(wantsNew bool) (n int64, isRepeat bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.again) > 0 {
		n, b.again = b.again[0], b.again[1:]
		return n, true
	}
	if wantsNew {
		if n = b.issue(); isKeyed(n) {
			b.issued++
		}
	}
	return n, false
}

func (b *backlog) answer(n int64, o outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !isKeyed(n):
	case o == acknowledged:
		b.done++
	default:
		b.again = append(b.again, n)
		b.repeats[o]++
		return
	}
	b.record(n, o, nil)
}

func (b *backlog) succeeded() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.done
}

// audit follows the ledger's, which has found each transfer that succeeded exactly once.
func (b *backlog) audit(s *site) {
	require.Equal(s.t, b.issued, b.done, "transfers with keys that succeeded")
	require.Equal(s.t, b.done, get[int](s, "SELECT count(*) FROM command_receipts"), "receipts")
	r := b.repeats
	require.Positive(s.t, r[unanswered], "repeats after a client was killed")
	s.t.Logf("%d of them had keys, and each is stored once; repeats: %d after a kill, %d after an unknown outcome, %d after an error, %d after a conflict, %d for funds",
		b.done, r[unanswered], r[unknown], r[failed], r[conflicted], r[declined])
}
