package storetest

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type childKeys struct{ *fixture }

func (f childKeys) ASaveGivesEachChildItsKeyAndItsParents(t *testing.T) {
	v := f.voyages()
	a := v.saved(1)[0]
	first := a.Legs[0]
	a.Legs = append([]leg{{Port: "Cork", Tolls: []toll{{Amount: 5}}}}, a.Legs...)
	require.NoError(t, v.Save(f.ctx, a))
	require.NotContains(t, a.serialKeys(), int64(0))
	require.Equal(t, first, a.Legs[1], "a child that moves keeps its key")
	require.Equal(t, a.ID().String(), a.Legs[0].Voyage)
	require.Equal(t, a.Legs[0].ID, a.Legs[0].Tolls[0].Leg)
	v.requireStored(a)
}

func (f childKeys) AGrandchildTakesItsKeyToAnotherParent(t *testing.T) {
	v := f.voyages()
	a := v.saved(1)[0]
	moved := a.Legs[2].Tolls[0]
	a.Legs[1].Tolls, a.Legs = []toll{moved}, a.Legs[:2]
	require.NoError(t, v.Save(f.ctx, a))
	require.Equal(t, []toll{{moved.ID, a.Legs[1].ID, moved.Amount}}, a.Legs[1].Tolls)
	v.requireStored(a)
}

func (f childKeys) AnOnlyChildIsChangedReplacedAndRemoved(t *testing.T) {
	v := f.voyages()
	a := v.saved(1)[0]
	id := a.Pilot.ID
	a.Pilot.Name, a.Vessel.Name = "Ivo", "Maud"
	require.NoError(t, v.Save(f.ctx, a))
	require.Equal(t, &pilot{id, "Ivo"}, v.load(f.ctx, a).Pilot)
	a.Pilot, a.Vessel = &pilot{Name: "Una"}, &vessel{Name: "Gjoa"}
	require.NoError(t, v.Save(f.ctx, a))
	require.NotContains(t, []int64{0, id}, a.Pilot.ID)
	v.requireStored(a)
	a.Pilot, a.Vessel = nil, nil
	require.NoError(t, v.Save(f.ctx, a))
	v.requireStored(a)
}

func (f childKeys) ARollbackTakesAwayOnlyTheKeysThatItGave(t *testing.T) {
	v := f.voyages()
	stored, fresh := v.saved(1)[0], newVoyage()
	stored.Legs = append(stored.Legs, leg{Port: "Cork", Tolls: []toll{{Amount: 5}}})
	stored.Legs[0].Tolls = append(stored.Legs[0].Tolls, toll{Amount: 6})
	for _, a := range []*voyage{stored, fresh} {
		before := a.serialKeys()
		f.rollBack(f.ctx, func(ctx context.Context) {
			require.NoError(t, v.Save(ctx, a))
			require.NoError(t, v.Save(ctx, a))
			require.NotContains(t, a.serialKeys(), int64(0))
		})
		require.Equal(t, before, a.serialKeys())
		require.Zero(t, a.Legs[len(a.Legs)-1].Tolls[0].Leg, "the copy of its parent's key")
		require.NoError(t, v.Save(f.ctx, a))
		v.requireStored(a)
	}
}

func (f childKeys) ANestedRollbackLeavesTheOuterUnitsKeys(t *testing.T) {
	v := f.voyages()
	a := newVoyage()
	f.commit(f.ctx, func(ctx context.Context) {
		require.NoError(t, v.Save(ctx, a))
		outer := a.serialKeys()
		a.Legs = append(a.Legs, leg{Tolls: []toll{{}}})
		f.rollBack(ctx, func(ctx context.Context) { require.NoError(t, v.Save(ctx, a)) })
		require.Equal(t, append(outer, 0, 0), a.serialKeys())
		require.NoError(t, v.Save(ctx, a))
	})
	v.requireStored(a)
}

func (f childKeys) ARetryStartsWithoutTheKeysOfTheAttemptBefore(t *testing.T) {
	v := f.voyages()
	a, attempts := newVoyage(), 0
	require.NoError(t, f.uow.RunWithRetry(f.ctx, func(ctx context.Context) error {
		require.Equal(t, newVoyage().serialKeys(), a.serialKeys())
		require.NoError(t, v.Save(ctx, a))
		if attempts++; attempts == 1 {
			return domain.ErrConflict
		}
		return nil
	}))
	require.Equal(t, 2, attempts)
	v.requireStored(a)
}

func (f childKeys) AStaleSaveGivesNone(t *testing.T) {
	v := f.voyages()
	vs := v.saved(2)
	require.NoError(t, v.Save(f.ctx, v.load(f.ctx, vs[0])))
	for _, a := range vs {
		a.Legs = append(a.Legs, leg{Tolls: []toll{{}}})
	}
	before := vs[0].serialKeys()
	require.ErrorIs(t, v.BatchUpdate(f.ctx, vs), domain.ErrConflict)
	require.Contains(t, vs[1].serialKeys(), int64(0))
	skipped, err := v.BatchUpdateSkipConflicts(f.ctx, vs)
	require.NoError(t, err)
	require.Equal(t, vs[:1], skipped)
	require.Equal(t, before, vs[0].serialKeys())
	v.requireStored(vs[1])
}

func (f childKeys) UnderViaTheyComeAndGoToo(t *testing.T) {
	type stop struct {
		id    int64
		tolls []int64
	}
	type trip struct {
		domain.Root[trip]
		stops []stop
	}
	type row struct{ Legs []leg }
	v := f.voyages()
	trips := newRepo(f.fixture, repository.Mapping[trip]{Table: v.mapping.Table, Children: v.mapping.Children[:1], State: repository.Via(
		func(a *trip) (r row) {
			for _, s := range a.stops {
				l := leg{ID: s.id}
				for _, id := range s.tolls {
					l.Tolls = append(l.Tolls, toll{ID: id})
				}
				r.Legs = append(r.Legs, l)
			}
			return r
		},
		func(r row) (*trip, error) {
			a := &trip{}
			for _, l := range r.Legs {
				s := stop{id: l.ID}
				for _, t := range l.Tolls {
					s.tolls = append(s.tolls, t.ID)
				}
				a.stops = append(a.stops, s)
			}
			return a, nil
		})}, repository.Config{})
	a := &trip{Root: domain.NewRoot(domain.NewID[trip]()), stops: []stop{{tolls: []int64{0, 0}}}}
	f.rollBack(f.ctx, func(ctx context.Context) {
		require.NoError(t, trips.Save(ctx, a))
		require.NotContains(t, append(slices.Clone(a.stops[0].tolls), a.stops[0].id), int64(0))
	})
	require.Equal(t, []stop{{tolls: []int64{0, 0}}}, a.stops)
	require.NoError(t, trips.Save(f.ctx, a))
	require.Equal(t, []*trip{a}, reloaded(f.fixture, trips, []*trip{a}))
}
