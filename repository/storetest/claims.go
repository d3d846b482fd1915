package storetest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type claims struct{ *fixture }

func (f claims) OutsideAUnitOfWorkItIsAnError(t *testing.T) {
	requireRefused(t, errorOf(f.accounts.Claim(f.ctx, repository.Query{})), "unit of work")
}

func (f claims) EachWorkerGetsTheFirstThatAreFree(t *testing.T) {
	f.needRowLocks()
	l := f.listings(repository.Config{})
	l.fill(l.other, 3, nil)
	as := l.fill(l.ctx, 300, func(id int, a *listing) {
		if a.Notes = []note{{"b"}, {"a"}}; id > 295 {
			a.Score = new(int64(-id))
		}
	})
	require.NoError(t, l.Delete(l.ctx, as[298]))
	if f.db != nil {
		f.exec("CREATE INDEX " + l.table + "_score ON " + l.table + " (tenant, score, id)")
	}
	for name, c := range map[string]struct {
		where []repository.Cond
		want  [][]int
	}{
		"those that are due": {[]repository.Cond{repository.Le("score", 0)}, [][]int{{300, 298, 297}, {296}, nil}},
		"NULLs too":          {nil, [][]int{{300, 298, 297}, {296, 1, 2}, {3, 4, 5}}},
	} {
		var ends []func(error) error
		for _, want := range c.want {
			ctx, end := f.begin(l.ctx)
			got, err := l.Claim(ctx, repository.Query{Where: c.where, OrderBy: []repository.Order{repository.Asc("score")}, Limit: 3})
			require.NoError(t, err, name)
			require.Equal(t, want, numbersOf(got), name)
			for _, a := range got {
				require.Equal(t, as[0].Notes, a.Notes)
			}
			ends = append(ends, end)
		}
		for _, end := range ends {
			require.NoError(t, end(nil))
		}
	}
}

// Each worker has a repository that is new, so that its first claim has to describe the table.
func (f claims) RacingWorkersDoEachOnceAndNeverConflict(t *testing.T) {
	const jobs = 60
	as := f.savedMany(jobs)
	due := repository.Query{Where: []repository.Cond{repository.Le("balance", 100)}, OrderBy: []repository.Order{repository.Asc("balance")}, Limit: 2}
	var done atomic.Int64
	workers := make([]*accountRepo, 6)
	for i := range workers {
		workers[i] = newRepo(f.fixture, f.mapping, repository.Config{})
	}
	require.NoError(t, errors.Join(together(len(workers), func(i int) (err error) {
		for more := true; more && err == nil; {
			err = f.uow.Run(f.ctx, func(ctx context.Context) error {
				got, err := workers[i].Claim(ctx, due)
				more = len(got) > 0
				done.Add(int64(len(got)))
				return errors.Join(err, addToEach(got), workers[i].BatchUpdate(ctx, got))
			})
		}
		return err
	})...))
	require.EqualValues(t, jobs, done.Load())
	f.requireStored(2, 101, as...)
}

func (f claims) AFirstClaimDoesNotFailOnOneThatIsHeld(t *testing.T) {
	f.saved(100)
	fresh := newRepo(f.fixture, f.mapping, repository.Config{})
	ctx, end := f.begin(f.ctx)
	held, err := f.accounts.Claim(ctx, repository.Query{})
	require.NoError(t, err)
	require.NoError(t, errors.Join(addToEach(held), f.accounts.BatchUpdate(ctx, held)))
	var got []*account
	done := start(func() error {
		return f.uow.Run(f.ctx, func(ctx context.Context) (err error) {
			got, err = fresh.Claim(ctx, repository.Query{Where: []repository.Cond{repository.Eq("balance", 100)}})
			return err
		})
	})
	if f.dialect == dbal.SQLite {
		requireWaiting(t, done)
	}
	require.NoError(t, errors.Join(end(nil), <-done))
	require.Empty(t, got)
}

// Where the tenant has no field, a repository's first call asks for the type of its column.
func (f claims) AFirstClaimForATenantDoesNotFailOnOneThatIsHeld(t *testing.T) {
	type job struct{ domain.Root[job] }
	m := repository.Mapping[job]{Table: f.rootTable("{uuid}", "org {name} NOT NULL"), Tenant: "org"}
	jobs, fresh := newRepo(f.fixture, m, repository.Config{}), newRepo(f.fixture, m, repository.Config{})
	acme := repository.WithTenant(f.ctx, "acme")
	require.NoError(t, jobs.Save(acme, &job{domain.NewRoot(domain.NewID[job]())}))
	ctx, end := f.begin(acme)
	held, err := jobs.Claim(ctx, repository.Query{})
	require.NoError(t, err)
	require.NoError(t, jobs.BatchDelete(ctx, held))
	var got []*job
	done := start(func() error {
		return f.uow.Run(acme, func(ctx context.Context) (err error) {
			got, err = fresh.Claim(ctx, repository.Query{})
			return err
		})
	})
	if f.dialect == dbal.SQLite {
		requireWaiting(t, done)
	}
	require.NoError(t, errors.Join(end(nil), <-done))
	require.Empty(t, got)
}
