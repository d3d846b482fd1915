package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
	"github.com/lockstep/lockstep/repository/idempotent"
)

// commands is about package idempotent.
type commands struct{ *fixture }

// adding returns work whose result is the new balance.
func (f commands) adding(a *account, amount int64) func(context.Context) (int64, error) {
	return func(ctx context.Context) (int64, error) {
		a, err := f.accounts.Update(ctx, a.ID(), add(amount))
		if err != nil {
			return 0, err
		}
		return a.Balance, nil
	}
}

func (f commands) requireRun(ctx context.Context, key string, a *account, amount, want int64) {
	f.t.Helper()
	got, err := idempotent.Run(ctx, f.store, key, amount, f.adding(a, amount))
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
}

func (f commands) ARepeatGetsTheStoredResult(*testing.T) {
	f.useReceipts()
	for name, in := range f.settings() {
		f.subtest(name, func(t *testing.T) {
			a := f.saved(100)
			for range 2 {
				require.NoError(t, in(f.ctx, func(ctx context.Context) error {
					f.requireRun(ctx, name, a, -80, 20)
					f.requireRun(ctx, name, a, -80, 20)
					require.ErrorIs(t, errorOf(idempotent.Run(ctx, f.store, name, -1, f.adding(a, -1))), domain.ErrKeyReused)
					return nil
				}))
			}
			f.overtake(a)
			f.requireRun(f.ctx, name, a, -80, 20)
			f.requireRun(f.newTenant(), name, a, -80, 940)
			f.requireStored(4, 940, a)
		})
	}
}

func (f commands) AFailureLeavesNoReceipt(t *testing.T) {
	f.useReceipts()
	a := f.saved(100)
	require.Same(t, errFunds, errorOf(idempotent.Run(f.ctx, f.store, "k", nil, f.adding(a, -101))))
	require.Panics(t, func() {
		_, _ = idempotent.Run(f.ctx, f.store, "k", nil, func(ctx context.Context) (int64, error) { panic(errorOf(f.adding(a, 7)(ctx))) })
	})
	requireRefused(t, errorOf(idempotent.Run(f.ctx, f.store, "k", nil, func(ctx context.Context) (string, error) {
		return strings.Repeat("x", idempotent.MaxSize), errorOf(f.adding(a, 7)(ctx))
	})), "rolled back")
	f.rollBack(f.ctx, func(ctx context.Context) { f.requireRun(ctx, "k", a, 5, 105) })
	f.requireRun(f.ctx, "k", a, 1, 101)
}

func (f commands) AConflictIsRetried(t *testing.T) {
	f.useReceipts()
	f.needRowLocks()
	a, calls := f.saved(100), 0
	for range 2 {
		got, err := idempotent.Run(f.ctx, f.store, "k", nil, func(ctx context.Context) (int, error) {
			err := f.change(ctx, a.ID(), func(loaded *account) error {
				if calls++; calls == 1 {
					f.overtake(a)
				}
				return add(1)(loaded)
			})
			return calls, err
		})
		require.NoError(t, err)
		require.Equal(t, 2, got)
	}
	f.requireStored(3, 1101, a)
}

// post sends a request with a key to a handler that runs work.
func (f commands) post(key string, work func(context.Context) (int64, error)) (result int64, err error) {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(f.ctx, http.MethodPost, "/", nil)
	r.Header.Set("Idempotency-Key", key)
	serve := httpconflict.Handler(func(w http.ResponseWriter, r *http.Request) error {
		n, err := work(r.Context())
		if err == nil {
			_, err = fmt.Fprint(w, n, " \x00\xff")
		}
		return err
	}, nil)
	idempotent.Handler(f.store, func(*http.Request) string { return "ann" }, serve).ServeHTTP(w, r)
	if w.Code != http.StatusOK || !strings.HasSuffix(w.Body.String(), " \x00\xff") {
		return 0, fmt.Errorf("status %d: %q", w.Code, w.Body)
	}
	_, err = fmt.Fscan(w.Body, &result)
	return result, err
}

// A door is a way to send a command.
type door func(key string, work func(context.Context) (int64, error)) (int64, error)

func (f commands) byRunAndHandler(test func(t *testing.T, send door)) {
	f.useReceipts()
	f.subtest("Handler", func(t *testing.T) { test(t, f.post) })
	f.subtest("Run", func(t *testing.T) {
		test(t, func(key string, work func(context.Context) (int64, error)) (int64, error) {
			return idempotent.Run(f.ctx, f.store, key, nil, work)
		})
	})
}

func (f commands) RepeatsWaitForTheFirstAndTakeOverIfItFails(*testing.T) {
	f.byRunAndHandler(func(t *testing.T, send door) {
		for _, verdict := range []error{nil, domain.ErrNotFound} {
			a, key := f.saved(100), rand.Text()
			inside, finish := make(chan struct{}), make(chan struct{})
			first := start(func() error {
				return errorOf(send(key, func(ctx context.Context) (int64, error) {
					n, err := f.adding(a, 1)(ctx)
					close(inside)
					<-finish
					return n, errors.Join(err, verdict)
				}))
			})
			<-inside
			results := make([]int64, 4)
			rest := start(func() error {
				return errors.Join(together(len(results), func(i int) (err error) {
					results[i], err = send(key, f.adding(a, 1))
					return err
				})...)
			})
			requireWaiting(t, rest)
			close(finish)
			require.Equal(t, verdict == nil, <-first == nil)
			require.NoError(t, <-rest)
			require.Equal(t, []int64{101, 101, 101, 101}, results)
			f.requireStored(2, 101, a)
		}
	})
}

func (f commands) UnderHandlerAnUpdateGetsPastAConflict(t *testing.T) {
	f.useReceipts()
	const callers = 6
	a, meet := f.saved(100), f.unitBarrier(callers)
	var served atomic.Int64
	require.NoError(t, errors.Join(together(callers, func(i int) error {
		return errorOf(f.post(fmt.Sprint(i), func(ctx context.Context) (int64, error) {
			meet := sync.OnceFunc(meet)
			return served.Add(1), errorOf(f.accounts.Update(ctx, a.ID(), func(a *account) error {
				meet()
				return add(1)(a)
			}))
		}))
	})...))
	require.EqualValues(t, callers, served.Load())
	f.requireStored(1+callers, 100+callers, a)
}

func (f commands) AfterALostCommitItFindsTheTruthOrSaysThatItCannot(*testing.T) {
	var lands, loses, thenFails, fails bool
	f.tap(&tap{
		commit: func(real func() error) error {
			if !loses {
				return real()
			}
			if loses, fails = false, thenFails; lands {
				require.NoError(f.t, real())
			}
			return domain.ErrOutcomeUnknown
		},
		write: func(real func() error) error {
			if fails {
				fails = false
				return errAbort
			}
			return real()
		},
	}, repository.Config{})
	f.byRunAndHandler(func(t *testing.T, send door) {
		for _, lands = range []bool{true, false} {
			for _, thenFails = range []bool{false, true} {
				a, key := f.saved(100), rand.Text()
				if loses = true; thenFails {
					err := errorOf(send(key, f.adding(a, -80)))
					require.True(t, errors.Is(err, domain.ErrOutcomeUnknown) || strings.Contains(fmt.Sprint(err), "may or may not"), err)
				}
				got, err := send(key, f.adding(a, -80))
				require.NoError(t, err)
				require.EqualValues(t, 20, got)
				f.requireStored(2, 20, a)
			}
		}
	})
}

func (f commands) requireSwept(ctx context.Context, before time.Time, want int) {
	f.t.Helper()
	removed, err := idempotent.Sweep(ctx, f.store, before)
	require.NoError(f.t, err)
	require.Equal(f.t, want, removed)
}

func (f commands) SweepFreesOnlyTheTenantsOldKeys(t *testing.T) {
	f.useReceipts()
	a, other := f.saved(0), f.newTenant()
	f.requireRun(f.ctx, "old", a, 1, 1)
	f.requireRun(other, "old", a, 1, 2)
	require.NoError(t, errorOf(f.accounts.UpdateOnce(f.ctx, "once", a.ID(), add(1))))
	time.Sleep(time.Millisecond) // so that the clock moves
	cutoff := time.Now().In(time.FixedZone("", -11*3600))
	time.Sleep(time.Millisecond)
	f.requireRun(f.ctx, "new", a, 1, 4)

	f.requireSwept(f.ctx, time.Time{}, 0)
	f.requireSwept(f.ctx, cutoff, 2)
	f.requireSwept(f.ctx, cutoff, 0)
	f.requireRun(other, "old", a, 1, 2)
	f.requireRun(f.ctx, "new", a, 1, 4)
	f.requireRun(f.ctx, "old", a, 1, 5)
}

func (f commands) SweepsWorkInBatchesBesideEachOtherAndLiveTraffic(t *testing.T) {
	f.useReceipts()
	const old = 520 // more than a batch
	a, b := f.saved(0), f.saved(0)
	f.commit(f.ctx, func(ctx context.Context) {
		for i := range old {
			require.NoError(t, errorOf(idempotent.Run(ctx, f.store, fmt.Sprint(i), nil, func(context.Context) (int, error) { return i, nil })))
		}
	})
	time.Sleep(time.Millisecond) // so that the clock moves
	cutoff := time.Now().Truncate(time.Microsecond)
	var removed [2]int
	require.NoError(t, errors.Join(together(4, func(i int) (err error) {
		if i < len(removed) {
			removed[i], err = idempotent.Sweep(f.ctx, f.store, cutoff)
			return err
		}
		for n := 0; n < 10 && err == nil; n++ {
			err = errors.Join(errorOf(idempotent.Run(f.ctx, f.store, fmt.Sprint("run", n), nil, f.adding(a, 1))),
				errorOf(f.accounts.UpdateOnce(f.ctx, fmt.Sprint("once", n), b.ID(), add(1))))
		}
		return err
	})...))
	require.Equal(t, old, removed[0]+removed[1])
	f.requireStored(11, 10, a, b)
	f.requireSwept(f.ctx, time.Now().Add(time.Hour), 20)
}
