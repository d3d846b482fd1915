package storetest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// updateOnce is about updates that have an idempotency key.
type updateOnce struct{ *fixture }

func (f updateOnce) once(ctx context.Context, key string, a *account, decide func(*account) error) error {
	return errorOf(f.accounts.UpdateOnce(ctx, key, a.ID(), decide))
}

// inEachSetting gives a test a new key.
func (f updateOnce) inEachSetting(test func(t *testing.T, in setting, key string)) {
	f.useReceipts()
	for name, in := range f.settings() {
		f.subtest(name, func(t *testing.T) { test(t, in, rand.Text()) })
	}
}

// race makes calls that each load before any writes. Each has a repository of its own, as it
// would in a process of its own, and goes on using its transaction.
func (f updateOnce) race(t *testing.T, in setting, cfg repository.Config, key string, as []*account, amount int64) []error {
	if f.dialect == dbal.SQLite && !strings.HasSuffix(t.Name(), "alone") && !strings.HasSuffix(t.Name(), "Retry") {
		t.Skip("on SQLite a transaction that has read cannot outlast another's write")
	}
	meet := f.unitBarrier(len(as))
	return together(len(as), func(i int) error {
		accounts, meet := newRepo(f.fixture, f.mapping, cfg), sync.OnceFunc(meet)
		return in(f.ctx, func(ctx context.Context) error {
			a, err := accounts.UpdateOnce(ctx, key, as[i].ID(), func(a *account) error {
				meet()
				return add(amount)(a)
			})
			if err != nil {
				return err
			}
			if a.Balance != 100+amount {
				return fmt.Errorf("it returned a balance of %d", a.Balance)
			}
			return errorOf(accounts.Count(ctx))
		})
	})
}

func (f updateOnce) ARepeatGetsTheAggregateAsItIsNow(*testing.T) {
	f.inEachSetting(func(t *testing.T, in setting, key string) {
		a := f.saved(100)
		repeat := func(decide func(*account) error) (got *account) {
			require.NoError(t, in(f.ctx, func(ctx context.Context) (err error) {
				got, err = f.accounts.UpdateOnce(ctx, key, a.ID(), decide)
				return err
			}))
			require.Equal(t, f.load(f.ctx, a.ID()), got)
			return got
		}
		repeat(add(-80))
		repeat(add(-80)) // which decide would now refuse
		f.requireStored(2, 20, a)
		f.overtake(a)
		require.NoError(t, f.accounts.Save(f.ctx, repeat(add(-80))))
		f.requireStored(4, 1020, a)
	})
}

func (f updateOnce) OfRacingRepeatsOneTakesEffectAndAllSucceed(*testing.T) {
	f.inEachSetting(func(t *testing.T, in setting, key string) {
		for _, amount := range []int64{1, -80, 0} {
			a := f.saved(100)
			cfg := repository.Config{SkipUnchanged: amount == 0}
			require.NoError(t, errors.Join(f.race(t, in, cfg, fmt.Sprint(key, amount), []*account{a, a, a, a}, amount)...), amount)
			f.requireStored(1+min(amount*amount, 1), 100+amount, a)
		}
	})
}

func (f updateOnce) OfRacingAggregatesOneGetsTheKey(*testing.T) {
	f.inEachSetting(func(t *testing.T, in setting, key string) {
		as := f.savedMany(3)
		errs := f.race(t, in, repository.Config{}, key, as, 1)
		require.EqualValues(t, 1, successes(errs))
		for i, err := range errs {
			if err == nil {
				f.requireStored(2, 101, as[i])
			} else {
				require.ErrorIs(t, err, domain.ErrKeyReused)
				f.requireStored(1, 100, as[i])
			}
		}
	})
}

func (f updateOnce) RacingRepeatsSucceedByARetryAtEveryIsolationLevel(t *testing.T) {
	f.useReceipts()
	f.needRowLocks()
	for _, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelSerializable} {
		in := unitofwork.New(f.store, &unitofwork.Config{Isolation: level}).RunWithRetry
		for amount := range int64(2) {
			a := f.saved(100)
			require.NoError(t, errors.Join(f.race(t, in, repository.Config{SkipUnchanged: true}, rand.Text(), []*account{a, a}, amount)...), level)
			f.requireStored(1+amount, 100+amount, a)
		}
	}
}

func (f updateOnce) ARefusalLeavesTheKeyFree(*testing.T) {
	f.inEachSetting(func(t *testing.T, in setting, key string) {
		a, rival := f.saved(100), newAccount(0)
		rival.Email = &key
		require.NoError(t, f.accounts.Save(f.ctx, rival))
		try := func(a *account, decide func(*account) error) error {
			return in(f.ctx, func(ctx context.Context) error { return f.once(ctx, key, a, decide) })
		}
		require.Same(t, errFunds, try(a, add(-101)))
		for _, refusal := range []error{domain.ErrConflict, domain.ErrOutcomeUnknown} {
			calls := 0
			require.ErrorIs(t, try(a, func(*account) error { calls++; return refusal }), refusal)
			require.Equal(t, 1, calls, "decisions")
		}
		require.ErrorIs(t, try(newAccount(0), add(1)), domain.ErrNotFound)
		require.ErrorIs(t, try(a, func(a *account) error { a.Email = &key; return nil }), domain.ErrDuplicate)
		f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, f.once(ctx, key, a, add(5))) })
		require.NoError(t, try(a, add(1)))
		f.requireStored(2, 101, a)
	})
}

func (f updateOnce) AKeyIsForOneAggregate(t *testing.T) {
	f.useReceipts()
	a, other, b := f.saved(100), f.saved(100), f.baskets()
	namesake := newBasket(domain.ID[basket](a.ID()))
	require.NoError(t, b.Save(f.ctx, namesake))
	f.commit(f.ctx, func(ctx context.Context) {
		require.NoError(t, errors.Join(f.once(ctx, "k", a, add(1)), f.once(ctx, "k", a, add(1))))
		require.ErrorIs(t, f.once(ctx, "k", other, add(1)), domain.ErrKeyReused, "which dooms nothing")
	})
	require.ErrorIs(t, f.once(f.ctx, "k", other, add(-101)), domain.ErrKeyReused)
	require.ErrorIs(t, errorOf(b.UpdateOnce(f.ctx, "k", namesake.ID(), func(*basket) error { return nil })), domain.ErrKeyReused)
	require.NoError(t, errorOf(f.accounts.UpdateOnce(f.ctx, "k", accountID(strings.ToUpper(a.ID().String())), add(1))), "another spelling of its id")
	f.requireStored(2, 101, a)
	f.requireStored(1, 100, other)
}

func (f updateOnce) AnyTextButNoneIsAKeyOfItsOwn(t *testing.T) {
	f.useReceipts()
	a, keys := f.saved(0), []string{"k", "K", "k ", "\x00\xff", strings.Repeat("k", 1<<16)}
	for _, key := range append(keys, keys...) {
		require.NoError(t, f.once(f.ctx, key, a, add(1)))
	}
	require.ErrorIs(t, f.once(f.ctx, "", a, add(1)), domain.ErrInvalidValue)
	requireRefused(t, f.once(f.ctx, "new", a, nil), "nil")
	f.requireStored(6, 5, a)
}

func (f updateOnce) KeysAreEachTenantsOwn(t *testing.T) {
	f.useReceipts()
	tenants, shared := []context.Context{f.ctx, f.newTenant()}, f.saved(0)
	table := f.table("tenant {name}, id {uuid}, lock_version bigint NOT NULL, " + accountColumns + ", PRIMARY KEY (tenant, id)")
	theirs := newRepo(f.fixture, repository.Mapping[account]{Table: table, Tenant: "tenant"}, repository.Config{})
	for _, ctx := range tenants {
		a := newAccount(0)
		require.NoError(t, theirs.Save(ctx, a))
		for _, ctx := range []context.Context{ctx, ctx, repository.AllTenants(ctx)} {
			got, err := theirs.UpdateOnce(ctx, "own", a.ID(), add(1))
			require.NoError(t, err)
			requireVersion(t, 2, got)
		}
		require.NoError(t, errors.Join(f.once(ctx, "shared", shared, add(1)), f.once(ctx, "shared", shared, add(1))))
	}
	f.requireStored(3, 2, shared)
}

func (f updateOnce) ACommandThatChangesNothingStillUsesItsKey(t *testing.T) {
	f.useReceipts()
	f.configure(repository.Config{SkipUnchanged: true})
	a := f.saved(100)
	require.NoError(t, errors.Join(f.once(f.ctx, "k", a, add(0)), f.once(f.ctx, "k", a, add(1))))
	f.requireStored(1, 100, a)
}

func (f updateOnce) ChildrenAndEventsAreWrittenOnce(*testing.T) {
	log, _ := f.log()
	logged, sunk := f.basketsWith(repository.Config{Log: log}), f.basketsWith(repository.Config{Sink: log.Sink()})
	f.inEachSetting(func(t *testing.T, in setting, key string) {
		for _, b := range []baskets{logged, sunk} {
			a := b.saved(1)[0]
			for range 2 {
				require.NoError(t, in(f.ctx, func(ctx context.Context) (err error) {
					a, err = b.UpdateOnce(ctx, key+b.roots, a.ID(), func(a *basket) error {
						a.Items[0].Quantity++
						a.Notes = append(a.Notes, note{"again"})
						a.Record(happened("added"))
						return nil
					})
					return err
				}))
				b.requireStored([]*basket{a})
				require.Equal(t, []note{{"ring"}, {"again"}}, a.Notes)
				require.EqualValues(t, 2, a.Items[0].Quantity)
				require.Equal(t, "added", f.types(log, "storetest.basket-"+a.ID().String(), 0))
			}
		}
	})
}

func (f updateOnce) AFailingSinkTakesTheReceiptBack(t *testing.T) {
	f.useReceipts()
	f.configure(repository.Config{Sink: func(context.Context, []repository.Event) error { return errAbort }})
	a := f.saved(100)
	require.ErrorIs(t, f.once(f.ctx, "k", a, func(a *account) error { a.Record(happened("sent")); return nil }), errAbort)
	require.NoError(t, f.once(f.ctx, "k", a, add(1)))
	f.requireStored(2, 101, a)
}

func (f updateOnce) ARetryLocksTheRowAndWritesTheReceipt(t *testing.T) {
	f.useReceipts()
	f.needRowLocks()
	a := f.saved(100)
	for n := range int64(2) { // the second is a repeat that loses too
		calls := 0
		require.NoError(t, f.once(f.ctx, "k", a, func(loaded *account) error {
			if calls++; calls == 1 {
				f.overtake(a)
			}
			require.Equal(t, calls == 2, locks(f).locked(a), "locked in decision %d", calls)
			return add(1)(loaded)
		}))
		f.requireStored(3+n, 1101+1000*n, a)
	}
}

// loseReply has the next write that is made outside a transaction end in an unknown outcome,
// whether or not it lands. Then it calls next.
func (f updateOnce) loseReply(lands bool, next func()) {
	lost := false
	f.tap(&tap{write: func(real func() error) error {
		if lost {
			return real()
		}
		if lost = true; lands {
			require.NoError(f.t, real())
		}
		next()
		return domain.ErrOutcomeUnknown
	}}, repository.Config{})
}

func (f updateOnce) AfterALostReplyItFindsTheTruth(t *testing.T) {
	f.useReceipts()
	for _, lands := range []bool{true, false} {
		for _, amount := range []int64{1, -80} {
			a := f.saved(100)
			f.loseReply(lands, func() {})
			require.NoError(t, f.once(f.ctx, rand.Text(), a, add(amount)))
			f.requireStored(2, 100+amount, a)
		}
	}
	a := f.saved(100)
	f.loseReply(false, func() { require.NoError(t, f.change(f.ctx, a.ID(), add(-50))) })
	require.Same(t, errFunds, f.once(f.ctx, "refused", a, add(-80)))
}

func (f updateOnce) ARefusalWaitsForALostWriteThatIsStillUnderWay(t *testing.T) {
	f.useReceipts()
	f.needRowLocks()
	a, elsewhere, calls := f.saved(100), f.accounts, 0
	underWay, end := f.begin(f.ctx)
	require.NoError(t, errorOf(elsewhere.UpdateOnce(underWay, "k", a.ID(), add(1))))
	f.loseReply(false, func() {})
	done := start(func() error {
		return f.once(f.ctx, "k", a, func(*account) error {
			if calls++; calls > 1 {
				return errAbort // as a decision that looks at the clock may
			}
			return nil
		})
	})
	requireWaiting(t, done)
	require.NoError(t, errors.Join(end(nil), <-done))
	f.requireStored(2, 101, a)
}

func (f updateOnce) IfItCannotFindTheTruthTheOutcomeStaysUnknown(t *testing.T) {
	f.useReceipts()
	a := f.saved(100)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	f.loseReply(true, cancel)
	err := f.once(ctx, "cancelled", a, add(1))
	require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
	require.ErrorIs(t, err, context.Canceled)

	f.loseReply(true, func() { require.NoError(t, errorOf(f.accounts.ForceDelete(f.ctx, idsOf(a)))) })
	err = f.once(f.ctx, "deleted", a, add(1))
	require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, domain.ErrNotFound)
}
