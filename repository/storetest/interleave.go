package storetest

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

// begin leaves a unit of work open, so that a test can interleave several. Its
// work returns what end is given, and end returns what Run did.
func (f *fixture) begin(parent context.Context) (ctx context.Context, end func(error) error) {
	f.t.Helper()
	inside, verdict := make(chan context.Context), make(chan error, 1)
	done := start(func() error {
		return f.uow.Run(parent, func(ctx context.Context) error {
			inside <- ctx
			return <-verdict
		})
	})
	select {
	case ctx = <-inside:
	case err := <-done:
		f.t.Fatalf("begin a unit of work: %v", err)
	}
	var once sync.Once
	end = func(err error) error {
		once.Do(func() {
			verdict <- err
			err = <-done
		})
		return err
	}
	f.t.Cleanup(func() { _ = end(errAbort) })
	return ctx, end
}

// commit runs work in a unit of work that must commit.
func (f *fixture) commit(ctx context.Context, work func(context.Context)) {
	f.t.Helper()
	require.NoError(f.t, f.uow.Run(ctx, func(ctx context.Context) error {
		work(ctx)
		return nil
	}))
}

// rollBack runs work in a unit of work that then rolls back.
func (f *fixture) rollBack(ctx context.Context, work func(context.Context)) {
	f.t.Helper()
	require.ErrorIs(f.t, f.uow.Run(ctx, func(ctx context.Context) error {
		work(ctx)
		return errAbort
	}), errAbort)
}

// barrier returns a function that waits until n callers have reached it.
func (f *fixture) barrier(n int) func() {
	var mu sync.Mutex
	all := make(chan struct{})
	return func() {
		mu.Lock()
		if n--; n == 0 {
			close(all)
		}
		mu.Unlock()
		select {
		case <-all:
		case <-f.ctx.Done():
		}
	}
}

// unitBarrier is a barrier for use inside units of work. On SQLite, where they
// may take turns from their start, it lets each pass.
func (f *fixture) unitBarrier(n int) func() {
	if f.dialect == dbal.SQLite {
		return func() {}
	}
	return f.barrier(n)
}

func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

// together makes n calls at once, and returns their errors.
func together(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i) })
	}
	wg.Wait()
	return errs
}

func successes(errs []error) (n int64) {
	for _, err := range errs {
		if err == nil {
			n++
		}
	}
	return n
}

// pause is how long a call gets to reach its wait, which gives no signal.
const pause = 50 * time.Millisecond

func requireWaiting(t *testing.T, done <-chan error) {
	t.Helper()
	select {
	case err := <-done:
		t.Fatalf("the call did not wait, and returned %v", err)
	case <-time.After(pause):
	}
}

// A tap stands between a repository and the real store, so that a test can hold
// up a write or a commit, or change its result.
type tap struct {
	repository.Store
	write, commit func(real func() error) error // either may be nil
}

type tappedTx struct {
	unitofwork.Tx
	tap *tap
}

// tap puts t under the accounts and the unit of work.
func (f *fixture) tap(t *tap, cfg repository.Config) {
	t.Store, f.store = f.store, t
	f.uow = unitofwork.New(t, &unitofwork.Config{Hooks: cfg.Hooks})
	f.configure(cfg)
}

func (t *tap) Begin(ctx context.Context, opts sql.TxOptions) (unitofwork.Tx, error) {
	tx, err := t.Store.Begin(ctx, opts)
	return tappedTx{tx, t}, err
}

func (t tappedTx) Commit(ctx context.Context) error {
	return through(t.tap.commit, func() error { return t.Tx.Commit(ctx) })
}

func (t *tap) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	return t.apply(ctx, t.Store, plan)
}

func (t tappedTx) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	return t.tap.apply(ctx, t.Tx, plan)
}

func (t *tap) apply(ctx context.Context, on storage.Executor, plan *storage.Plan) (result storage.Result, err error) {
	err = through(t.write, func() (err error) {
		result, err = on.Apply(ctx, plan)
		return err
	})
	return result, err
}

func through(wrap func(func() error) error, call func() error) error {
	if wrap == nil {
		return call()
	}
	return wrap(call)
}
