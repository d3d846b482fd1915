package storetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type nested struct{ *fixture }

func (f nested) EveryFinderLoadsTheWholeTree(t *testing.T) {
	v := f.voyages()
	full, bare := v.saved(1)[0], &voyage{Root: domain.NewRoot(domain.NewID[voyage]())}
	require.NoError(t, errors.Join(v.Save(f.ctx, bare), v.Check(f.ctx)))
	require.Equal(t, newVoyage().Vessel, full.Vessel)
	f.commit(f.ctx, func(ctx context.Context) {
		for _, want := range []*voyage{full, bare} {
			for name, find := range findersOf(ctx, v.WriteRepository, want.ID()) {
				found, err := find()
				require.NoError(t, err, name)
				require.Equal(t, want, found, name)
			}
		}
	})
}

func (f nested) EightLevelsAreStoredAndNineRefused(t *testing.T) {
	type level struct {
		ID    int64   `db:"id"`
		N     int64   `db:"n"`
		Below []level `db:"-"`
	}
	type tower struct {
		domain.Root[tower]
		Below []level
	}
	m := repository.Mapping[tower]{Table: f.table("id {serial} PRIMARY KEY, lock_version bigint NOT NULL"), Key: repository.SerialKey}
	children, parent := &m.Children, m.Table
	addLevel := func() {
		parent = f.table(`id {serial} PRIMARY KEY, up bigint NOT NULL, "position" integer, n bigint, FOREIGN KEY (up) REFERENCES ` + parent + " (id)")
		*children = []repository.Child{{Field: "Below", Table: parent, ParentColumn: "up", KeyColumn: "id", SerialKey: true}}
		children = &(*children)[0].Children
	}
	a := &tower{}
	for range repository.MaxDepth {
		addLevel()
		a.Below = []level{{N: 1, Below: a.Below}, {N: 2}}
	}
	towers := newRepo(f.fixture, m, repository.Config{})
	require.NoError(t, towers.Save(f.ctx, a))
	deepest := &a.Below
	for len((*deepest)[0].Below) > 0 {
		deepest = &(*deepest)[0].Below
	}
	*deepest = []level{(*deepest)[1], {N: 3}}
	require.NoError(t, towers.Save(f.ctx, a))
	require.Equal(t, []*tower{a}, reloaded(f.fixture, towers, []*tower{a}))
	require.NoError(t, towers.Delete(f.ctx, a))

	addLevel()
	requireRefused(t, errorOf(repository.New(f.store, m, nil)), "deeper than 8 levels")
}

// editVoyage changes, adds, removes and reorders children at every depth.
func editVoyage(random *rand.Rand, v *voyage) {
	name := func() string { return fmt.Sprint("n", random.IntN(4)) }
	notes := func() (notes []note) {
		for range random.IntN(3) {
			notes = append(notes, note{name()})
		}
		return notes
	}
	v.Legs = someOf(random, append(v.Legs, leg{Port: name()}, leg{Port: name()}))
	for i := range v.Legs {
		l := &v.Legs[i]
		if l.Tolls = someOf(random, append(l.Tolls, toll{}, toll{})); len(l.Tolls) > 0 {
			l.Tolls[0].Amount++
		}
	}
	if v.Vessel = nil; random.IntN(4) > 0 {
		v.Vessel = &vessel{name(), someOf(random, []deck{{name(), notes()}, {name(), notes()}, {name(), notes()}})}
	}
	v.Pilot = []*pilot{nil, v.Pilot, {Name: name()}}[random.IntN(3)]
	v.Crew = someOf(random, []*sailor{{"abe", notes()}, {"bo", notes()}, {"zoe", notes()}})
}

// someOf returns most of the elements, in another order.
func someOf[E any](random *rand.Rand, all []E) (some []E) {
	for _, i := range random.Perm(len(all)) {
		if random.IntN(3) > 0 {
			some = append(some, all[i])
		}
	}
	return some
}

// outline is what a voyage holds beside its keys, with its crew in order.
func (v *voyage) outline() string {
	text := fmt.Sprint(v.Vessel)
	for _, l := range v.Legs {
		text += " " + l.Port
		for _, t := range l.Tolls {
			text += fmt.Sprint(" ", t.Amount)
		}
	}
	if v.Pilot != nil {
		text += " " + v.Pilot.Name
	}
	var crew []string
	for _, s := range v.Crew {
		crew = append(crew, fmt.Sprint(*s))
	}
	return fmt.Sprint(text, slices.Sorted(slices.Values(crew)))
}

// everyWayToSave returns calls that each save all the aggregates, once.
func everyWayToSave[T any](f *fixture, r *repository.WriteRepository[T], as []*T, forget func(*T)) []func() error {
	each := func() (err error) {
		for _, a := range as {
			err = errors.Join(err, r.Save(f.ctx, a))
		}
		return err
	}
	batch := func(ctx context.Context) error { return r.BatchUpdate(ctx, as) }
	return []func() error{
		each,
		func() error { return batch(f.ctx) },
		func() error { return f.uow.Run(f.ctx, batch) },
		func() error { return errorOf(r.BatchUpdateSkipConflicts(f.ctx, as)) },
		func() error { return r.ForceUpsert(f.ctx, as) },
		func() error {
			for _, a := range as {
				forget(a)
			}
			return each()
		},
		func() error {
			f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(f.t, batch(ctx)) })
			return batch(f.ctx)
		},
	}
}

func (f nested) AnyTreeIsSavedOverAnyOtherByEveryPath(t *testing.T) {
	v, random := f.voyages(), rand.New(rand.NewPCG(3, 4))
	vs := v.saved(2)
	saves := everyWayToSave(f.fixture, v.WriteRepository, vs, func(a *voyage) { a.Root = domain.RestoreRoot(a.ID(), a.Version()) })
	for step := range 4 * len(saves) {
		editVoyage(random, vs[0])
		editVoyage(random, vs[1])
		want := vs[0].outline() + vs[1].outline()
		require.NoError(t, saves[step%len(saves)](), "step %d", step)
		require.Equal(t, want, vs[0].outline()+vs[1].outline(), "step %d", step)
		v.requireStored(vs...)
	}
}

func (f nested) UnorderedChildrenComeInKeyOrderAndMovingThemIsNoChange(t *testing.T) {
	v := f.voyages()
	a := v.saved(1)[0]
	require.Equal(t, []*sailor{{"abe", nil}, {"zoe", []note{{"cook"}}}}, a.Crew)
	slices.Reverse(a.Crew)
	changes, err := v.Changes(a)
	require.NoError(t, err)
	require.Empty(t, changes)
	require.NoError(t, v.Save(f.ctx, a))
	v.requireStored(a)
}

func (f nested) ChangesAndExplainReachEveryLevel(t *testing.T) {
	v := f.voyages()
	a := v.saved(1)[0]
	a.Legs[0].Tolls[1].Amount = 9
	a.Vessel.Decks[1].Notes[0].Text = "lit"
	a.Crew[0].Notes = []note{{"mate"}}
	gone := a.Pilot
	a.Pilot = nil
	changes, err := v.Changes(a)
	require.NoError(t, err)
	require.Equal(t, []repository.Change{
		{Path: fmt.Sprintf("legs[%d].tolls[%d].amount", a.Legs[0].ID, a.Legs[0].Tolls[1].ID), Old: int64(2), New: int64(9)},
		{Path: "vessel.decks[1].notes[0].body", Old: "dark", New: "lit"},
		{Path: "pilot", Old: gone},
		{Path: "crew[abe].notes[0]", New: note{"mate"}},
	}, changes)
	explained, err := v.Explain(f.ctx, a)
	require.NoError(t, err)
	require.Equal(t, []string{v.tables["toll"], v.tables["deck note"], v.tables["pilot"], v.tables["sailor note"]}, explained.Columns)
}

func (f nested) EveryDeleteTakesTheWholeTree(t *testing.T) {
	v := f.voyages()
	vs := v.saved(5)
	require.NoError(t, errors.Join(v.Delete(f.ctx, vs[0]), v.BatchDelete(f.ctx, vs[1:3]), errorOf(v.ForceDelete(f.ctx, rootIDs(vs[3:4]))),
		v.Delete(f.ctx, &voyage{Root: domain.RestoreRoot(vs[4].ID(), 1)})))
	for _, a := range vs { // new parents with the old keys would show what was left
		*a = voyage{Root: domain.NewRoot(a.ID()), Vessel: &vessel{Decks: []deck{{}}}, Crew: []*sailor{{Name: "zoe"}}}
	}
	require.NoError(t, v.BatchInsert(f.ctx, vs))
	v.requireStored(vs...)
	require.Empty(t, vs[0].Crew[0].Notes)
}

func (f nested) OtherSQLsChangeToAGrandchildIsAConflict(*testing.T) {
	f.needSQL()
	v := f.voyages()
	paths := slices.DeleteFunc(writePaths(v.WriteRepository), func(p writePath[voyage]) bool { return p.size > 2 })
	meddling := []string{
		"UPDATE " + v.tables["toll"] + " SET amount = 7 WHERE leg_id = ?",
		"DELETE FROM " + v.tables["toll"] + " WHERE leg_id = ?",
		"INSERT INTO " + v.tables["toll"] + ` (leg_id, "position", amount) VALUES (?, 9, 9)`,
	}
	n := 0
	tryPaths(f.fixture, v.WriteRepository, paths, []placement{noUnit, oneUnit}, func(t *testing.T, c pathTrial[voyage]) {
		n++
		_, err := c.run(v.saved(c.size), func(other context.Context, as []*voyage) {
			f.execIn(other, columnTypes[f.dialect].Replace(meddling[n%len(meddling)]), as[0].Legs[0].ID)
		})
		require.ErrorIs(t, err, domain.ErrConflict)
	})
}

func (f nested) CombinedCallsLoseNoChild(t *testing.T) {
	const calls = 12
	v := f.voyages()
	a, combining := v.saved(1)[0], newRepo(f.fixture, v.mapping, repository.Config{Combine: true})
	require.NoError(t, errors.Join(together(calls, func(i int) error {
		saved, err := combining.Update(f.ctx, a.ID(), func(a *voyage) error {
			a.Legs[0].Tolls[0].Amount++
			a.Crew = append(a.Crew, &sailor{fmt.Sprint("n", i), []note{{"new"}}})
			if i%4 == 0 {
				a.Legs = append(a.Legs, leg{Tolls: []toll{{}}})
			}
			return nil
		})
		if err == nil && slices.Contains(saved.serialKeys(), 0) {
			err = errors.New("a call returned a child without its key")
		}
		return err
	})...))
	a = v.load(f.ctx, a)
	require.Equal(t, []int{1 + calls, 2 + calls, 3 + calls/4}, []int{int(a.Legs[0].Tolls[0].Amount), len(a.Crew), len(a.Legs)})
}
