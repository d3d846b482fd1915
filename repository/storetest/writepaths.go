package storetest

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// A writeEffect is what a guarded call does to an aggregate that is fresh.
type writeEffect int

const (
	savesIt writeEffect = iota
	deletesIt
	verifiesIt
)

// A writePath is one guarded call, with the number of aggregates to give it. It
// has either write, or loadAndWrite if the call loads them itself.
type writePath[T any] struct {
	name         string
	size         int
	effect       writeEffect
	partial      bool // it writes the fresh ones beside the stale
	write        func(context.Context, []*T) error
	loadAndWrite func(ctx context.Context, as []*T, decide func([]*T) error) ([]*T, error)
}

// rooted is what every aggregate has from its Root.
type rooted[T any] interface {
	ID() domain.ID[T]
	Version() int64
}

func rootOf[T any](a *T) rooted[T] { return any(a).(rooted[T]) }

func rootIDs[T any](as []*T) []domain.ID[T] {
	ids := make([]domain.ID[T], len(as))
	for i, a := range as {
		ids[i] = rootOf(a).ID()
	}
	return ids
}

func writePaths[T any](r *repository.WriteRepository[T]) []writePath[T] {
	first := func(write func(context.Context, *T) error) func(context.Context, []*T) error {
		return func(ctx context.Context, as []*T) error { return write(ctx, as[0]) }
	}
	update := func(ctx context.Context, as []*T, decide func([]*T) error) ([]*T, error) {
		a, err := r.Update(ctx, rootOf(as[0]).ID(), func(a *T) error { return decide([]*T{a}) })
		return []*T{a}, err
	}
	updateAt := func(ctx context.Context, as []*T, decide func([]*T) error) ([]*T, error) {
		a, err := r.UpdateAt(ctx, rootOf(as[0]).ID(), rootOf(as[0]).Version(), func(a *T) error { return decide([]*T{a}) })
		return []*T{a}, err
	}
	updateMany := func(ctx context.Context, as []*T, decide func([]*T) error) ([]*T, error) {
		return r.UpdateMany(ctx, rootIDs(as), decide)
	}
	// This reports the skipped as BatchUpdate would, so that one check fits both.
	skipConflicts := func(ctx context.Context, as []*T) error {
		skipped, err := r.BatchUpdateSkipConflicts(ctx, as)
		if err != nil || len(skipped) == 0 {
			return err
		}
		batch := &domain.BatchError{}
		for _, a := range skipped {
			batch.Conflicts = append(batch.Conflicts, &domain.OptimisticLockError{
				ID: rootOf(a).ID().String(), Expected: rootOf(a).Version(), Actual: domain.UnknownVersion,
			})
		}
		return batch
	}
	paths := []writePath[T]{
		{name: "Save", size: 1, write: first(r.Save)},
		{name: "Update", size: 1, loadAndWrite: update},
		{name: "UpdateAt", size: 1, loadAndWrite: updateAt},
		{name: "Delete", size: 1, effect: deletesIt, write: first(r.Delete)},
		{name: "Verify", size: 1, effect: verifiesIt, write: first(r.Verify)},
	}
	// A store may write a small batch in another way than a large one.
	for _, size := range []int{2, 9} {
		paths = append(paths,
			writePath[T]{name: "BatchUpdate", size: size, write: r.BatchUpdate},
			writePath[T]{name: "BatchUpdateSkipConflicts", size: size, partial: true, write: skipConflicts},
			writePath[T]{name: "UpdateMany", size: size, loadAndWrite: updateMany},
			writePath[T]{name: "BatchDelete", size: size, effect: deletesIt, write: r.BatchDelete})
	}
	return paths
}

// A placement says where the load, the write and another writer stand to a unit of work.
type placement string

const (
	noUnit      placement = "no unit"
	oneUnit     placement = "all in one unit"
	afterASave  placement = "all in one unit after a save"
	writeInUnit placement = "only the write in a unit"
	rivalBeside placement = "the other writer beside the unit"
)

// A pathTrial is one write path in one placement.
type pathTrial[T any] struct {
	writePath[T]
	f     *fixture
	repo  *repository.WriteRepository[T]
	where placement
	load  func(context.Context, []domain.ID[T]) ([]*T, error)
}

// eachPath runs test, as a subtest, for every guarded call in each placement that suits it.
func eachPath[T any](f *fixture, r *repository.WriteRepository[T], places []placement, test func(*testing.T, pathTrial[T])) {
	tryPaths(f, r, writePaths(r), places, test)
}

func tryPaths[T any](f *fixture, r *repository.WriteRepository[T], paths []writePath[T], places []placement, test func(*testing.T, pathTrial[T])) {
	for _, path := range paths {
		for _, where := range places {
			switch {
			case where == noUnit && path.effect == verifiesIt:
			case where == writeInUnit && path.write == nil:
			case where == rivalBeside && f.dialect == dbal.SQLite:
			default:
				f.subtest(fmt.Sprintf("%s of %d, %s", path.name, path.size, where), func(t *testing.T) {
					test(t, pathTrial[T]{path, f, r, where, r.FindByIDs})
				})
			}
		}
	}
}

// eachSave is eachPath for the calls that save, in and outside a unit of work.
func eachSave[T any](f *fixture, r *repository.WriteRepository[T], test func(*testing.T, pathTrial[T])) {
	saves := slices.DeleteFunc(writePaths(r), func(p writePath[T]) bool { return p.effect != savesIt })
	tryPaths(f, r, saves, []placement{noUnit, oneUnit}, test)
}

// subtest runs test at once, and has the fixture report to it meanwhile.
func (f *fixture) subtest(name string, test func(*testing.T)) {
	parent := f.t
	defer func() { f.t = parent }()
	parent.Run(name, func(t *testing.T) {
		f.t = t
		test(t)
	})
}

// run loads the aggregates afresh, calls between, and writes them. The context
// that between gets is the other writer's. A unit commits even after a conflict,
// so that anything which the call left behind shows.
func (c pathTrial[T]) run(stored []*T, between func(other context.Context, as []*T)) (as []*T, err error) {
	f := c.f
	load := func(ctx context.Context) {
		as, err = c.load(ctx, rootIDs(stored))
		require.NoError(f.t, err)
		require.Len(f.t, as, len(stored))
	}
	work := func(ctx context.Context) {
		other := ctx
		if c.where == rivalBeside {
			other = f.ctx
		}
		if as = stored; c.write != nil || c.where == afterASave {
			load(ctx)
		}
		if c.where == afterASave {
			require.NoError(f.t, c.repo.BatchUpdate(ctx, as))
		}
		if c.write == nil {
			as, err = c.loadAndWrite(ctx, as, func(as []*T) error { between(other, as); return nil })
			return
		}
		between(other, as)
		err = c.write(ctx, as)
	}
	switch c.where {
	case noUnit:
		work(f.ctx)
	case writeInUnit:
		load(f.ctx)
		between(f.ctx, as)
		f.commit(f.ctx, func(ctx context.Context) { err = c.write(ctx, as) })
	default:
		f.commit(f.ctx, work)
	}
	return as, err
}

// save edits and saves the aggregates, which must succeed, and returns them as saved.
func (c pathTrial[T]) save(stored []*T, edit func(i int, a *T)) []*T {
	c.f.t.Helper()
	saved, err := c.run(stored, func(_ context.Context, as []*T) {
		for i, a := range as {
			edit(i, a)
		}
	})
	require.NoError(c.f.t, err)
	return saved
}

// reloaded returns what is committed for those of the aggregates that exist.
func reloaded[T any](f *fixture, r *repository.WriteRepository[T], as []*T) []*T {
	f.t.Helper()
	found, err := r.FindByIDs(f.ctx, rootIDs(as))
	require.NoError(f.t, err)
	return found
}
