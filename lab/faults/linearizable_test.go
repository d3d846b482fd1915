package faults

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

type (
	cell  struct{ version, balance int64 }
	cells [3]cell // account i+1, and the model's state

	verb    int
	request struct {
		verb     verb
		from, to int
		amount   int64
		version  int64 // of a save: the last that its client saw
	}
	response struct {
		outcome outcome
		stale   bool  // the conflict is the guard's, and not a deadlock or the like
		seen    cells // zero for an account that it did not return
	}
)

const (
	read verb = iota
	readAll
	save
	update
	updateMany
	inUnit
	verbs
)

// model is the bank as one thread would run it.
var model = porcupine.Model{
	Init: func() any { return cells{{1, opening}, {1, opening}, {1, opening}} },
	Step: func(state, input, output any) (bool, any) {
		now, in, out := state.(cells), input.(request), output.(response)
		from, to, want := &now[in.from], &now[in.to], acknowledged
		switch {
		case in.verb <= readAll:
		case out.outcome == conflicted && (in.verb != save || !out.stale):
			want = conflicted // any write may be a deadlock's victim, or run out of attempts
		case in.verb == save && from.version != in.version:
			want = conflicted
		case in.verb == save:
			*from = cell{from.version + 1, in.amount}
		case from.balance < in.amount:
			want = declined
		default:
			if *from = (cell{from.version + 1, from.balance - in.amount}); in.verb != update {
				*to = cell{to.version + 1, to.balance + in.amount}
			}
		}
		for i, seen := range out.seen {
			if seen != (cell{}) && seen != now[i] {
				return false, state
			}
		}
		return out.outcome == want, now
	},
}

func (b *bank) answer(ctx context.Context, in request) (out response, err error) {
	as, pair := make([]*account, 1), ids(in.from+1, in.to+1)
	withdraw := func(a *account) error {
		runtime.Gosched() // lets a rival in between the load and the save
		return add(-in.amount)(a)
	}
	move := func(loaded []*account) error {
		as = loaded
		as[1].Balance += in.amount
		return withdraw(as[0])
	}
	switch in.verb {
	case read:
		as[0], err = b.accounts.FindByID(ctx, pair[0])
	case readAll:
		as, err = b.accounts.FindByIDs(ctx, ids(1, 2, 3))
	case save:
		as[0] = &account{Root: domain.RestoreRoot(pair[0], in.version), Balance: in.amount}
		err = b.save(ctx, as)
	case update:
		as[0], err = b.accounts.Update(ctx, pair[0], withdraw)
	case updateMany:
		_, err = b.accounts.UpdateMany(ctx, pair, move)
	default:
		err = b.inUnit(ctx, pair, move)
	}
	_, out.stale = errors.AsType[*domain.OptimisticLockError](err)
	if out.outcome = outcomeOf(err); err == nil {
		for _, a := range as {
			n, _ := a.ID().Int64()
			out.seen[n-1] = cell{a.Version(), a.Balance}
		}
	}
	if out.outcome == declined || out.outcome == conflicted {
		return out, nil
	}
	return out, err
}

// race has clients race on three new accounts, and returns their history.
func (b *bank) race(t *testing.T, dice *rand.Rand) []porcupine.Operation {
	const clients, calls = 6, 40
	as := fresh(1, 2, 3)
	for _, a := range as {
		a.Balance = opening
	}
	require.NoError(t, errorOf(b.accounts.ForceDelete(t.Context(), ids(1, 2, 3))))
	require.NoError(t, b.accounts.BatchInsert(t.Context(), as))

	var clock atomic.Int64
	var all sync.WaitGroup
	history, errs := make([]porcupine.Operation, clients*calls), make([]error, clients*calls)
	for c := range clients {
		r := rand.New(rand.NewPCG(dice.Uint64(), 0))
		all.Go(func() {
			known := model.Init().(cells)
			for i := c * calls; i < (c+1)*calls; i++ {
				in := request{verb: verb(r.IntN(int(verbs))), from: r.IntN(3), amount: r.Int64N(opening / 4)}
				switch {
				case r.IntN(3) == 0: // busy, so that calls queue
					in.verb, in.from, in.amount = update, 0, in.amount/10
				case in.verb == save:
					in.amount *= 8
				}
				in.to, in.version = (in.from+1+r.IntN(2))%3, known[in.from].version
				var out response
				called := clock.Add(1)
				out, errs[i] = b.answer(t.Context(), in)
				history[i] = porcupine.Operation{ClientId: c, Input: in, Call: called, Output: out, Return: clock.Add(1)}
				for n, seen := range out.seen {
					known[n].version = max(known[n].version, seen.version)
				}
			}
		})
	}
	all.Wait()
	require.NoError(t, errors.Join(errs...))
	return history
}

func requireVerdict(t *testing.T, want porcupine.CheckResult, history []porcupine.Operation) {
	t.Helper()
	got, info := porcupine.CheckOperationsVerbose(model, history, patience)
	if got != want {
		require.NoError(t, porcupine.VisualizePath(model, info, filepath.Join(t.ArtifactDir(), "history.html")))
		t.Fatalf("the history is %s, not %s: go test -artifacts keeps a picture of it", got, want)
	}
}

// unguarded is a store whose updates take whatever version is there.
type (
	unguarded   struct{ repository.Store }
	unguardedTx struct{ unitofwork.Tx }
)

func (s unguarded) Begin(ctx context.Context, opts sql.TxOptions) (unitofwork.Tx, error) {
	tx, err := s.Store.Begin(ctx, opts)
	return unguardedTx{tx}, err
}

func (s unguarded) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	return applyOverAnything(ctx, s.Store, plan)
}

func (t unguardedTx) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	return applyOverAnything(ctx, t.Tx, plan)
}

func applyOverAnything(ctx context.Context, on storage.Executor, plan *storage.Plan) (storage.Result, error) {
	if roots := plan.Roots(); roots.Op == storage.Update {
		for i, key := range roots.Keys() {
			found, err := on.Read(ctx, roots.Schema, storage.Query{Keys: []storage.Key{key}})
			if err != nil {
				return storage.Result{}, err
			}
			w, version := &roots.Writes[i], roots.Schema.Version
			rise := w.Next.Row[version].(int64) - w.Base.Row[version].(int64)
			w.Base, w.Next.Row[version] = found[0], found[0].Row[version].(int64)+rise
		}
	}
	return on.Apply(ctx, plan)
}

func anyStore(t *testing.T, cfg setup) repository.Store {
	switch cfg.Store {
	case "inmemory":
		return inmemory.New()
	case "SQLite":
		db := testdb.SQLite(t)
		testdb.Exec(t, db, "CREATE TABLE accounts ("+accountColumns+", PRIMARY KEY (id))")
		store, err := dbal.New(db, nil)
		require.NoError(t, err)
		return store
	}
	s := newSite(t, sharedServer(t))
	return s.open(cfg).store
}

func TestHistoriesAreLinearizableBecauseOfTheGuard(t *testing.T) {
	all := []setup{
		{Store: "inmemory"}, {Store: "SQLite"},
		{Driver: "pq", Store: "dbal", Isolation: sql.LevelRepeatableRead}, {Driver: "pgx", Store: "postgresbatch", Isolation: sql.LevelSerializable},
	}
	for _, base := range append(all, setups...) {
		for _, combine := range []bool{false, true} {
			cfg := setup{Driver: base.Driver, Store: base.Store, Isolation: base.Isolation, Combine: combine}
			t.Run(cfg.String(), func(t *testing.T) {
				t.Parallel()
				store, dice := anyStore(t, cfg), dice(t)
				for range sized(1, 25) {
					requireVerdict(t, porcupine.Ok, newBank(t, cfg, store).race(t, dice))
				}
				requireVerdict(t, porcupine.Illegal, newBank(t, cfg, unguarded{store}).race(t, dice))
			})
		}
	}
}
