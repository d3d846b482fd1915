package storetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type childReferences struct{ *fixture }

// A depot's picks refer to its bins, and its bins to each other.
type (
	depot struct {
		domain.Root[depot]
		Picks []pick
		Bins  []bin
	}
	pick struct {
		Number int64   `db:"num"`
		Bin    *string `db:"bin"`
	}
	bin struct {
		Code   string  `db:"code"`
		Slot   int64   `db:"slot"`
		Next   *string `db:"next_code"`
		Labels []note
	}
)

// A depotLayout is what a test chooses of the tables.
type depotLayout struct {
	// pickBin ends the definition of the picks' column, and the others each that of a foreign key.
	pickBin, pickKey, nextKey string
	// binKey is the bins' KeyColumn.
	binKey string
	// picksLast maps the picks after the bins.
	picksLast bool
}

type depots struct {
	*repository.WriteRepository[depot]
	f *fixture
}

func (f *fixture) depots(l depotLayout) depots {
	const ofDepot = "depot_id {uuid} NOT NULL, "
	roots := f.table("id {uuid} PRIMARY KEY, lock_version bigint NOT NULL")
	bins := roots + "_bins"
	toBins := func(column string) string {
		return ", FOREIGN KEY (depot_id, " + column + ") REFERENCES " + bins + " (depot_id, code) "
	}
	f.createTable(bins, ofDepot+"code {name} NOT NULL, place integer NOT NULL, slot integer NOT NULL CHECK (slot BETWEEN 1 AND 12), next_code {name}, "+
		"UNIQUE (depot_id, code), UNIQUE (depot_id, place), UNIQUE (depot_id, slot)"+toBins("next_code")+l.nextKey+
		", FOREIGN KEY (depot_id) REFERENCES "+roots+" (id) ON DELETE CASCADE")
	link, labelKey := "bin {name}", toBins("bin")+"ON DELETE CASCADE"
	if l.binKey == "" {
		link, labelKey = "bin integer", ""
	}
	labels := f.table(ofDepot + link + " NOT NULL, place integer NOT NULL, body varchar(1) NOT NULL, UNIQUE (depot_id, bin, body)" + labelKey)
	picks := f.table(ofDepot + "num bigint NOT NULL, bin {name} " + l.pickBin + ", PRIMARY KEY (depot_id, num)" + toBins("bin") + l.pickKey)
	children := []repository.Child{
		{Field: "Picks", Table: picks, ParentColumn: "depot_id", KeyColumn: "num", Unordered: true},
		{
			Field: "Bins", Table: bins, ParentColumn: "depot_id", PositionColumn: "place", KeyColumn: l.binKey, Unique: [][]string{{"depot_id", "slot"}},
			Children: []repository.Child{{Field: "Labels", Table: labels, ParentColumns: []string{"depot_id", "bin"}, PositionColumn: "place"}},
		},
	}
	if l.picksLast {
		children[0], children[1] = children[1], children[0]
	}
	return depots{newRepo(f, repository.Mapping[depot]{Table: roots, Children: children}, repository.Config{}), f}
}

func (f *fixture) needForeignKeys() {
	f.t.Helper()
	if f.needSQL(); f.dialect == dbal.SQLite && f.number("PRAGMA foreign_keys") == 0 {
		f.t.Skip("foreign keys are off")
	}
}

// saved returns a depot with the bins a and b, and a pick from each.
func (d depots) saved() *depot {
	d.f.t.Helper()
	a := &depot{domain.NewRoot(domain.NewID[depot]()), []pick{{1, new("a")}, {2, new("b")}}, []bin{{Code: "a", Slot: 1}, {Code: "b", Slot: 2}}}
	require.NoError(d.f.t, d.Save(d.f.ctx, a))
	return a
}

func (d depots) requireSaves(a *depot, picks ...pick) {
	d.f.t.Helper()
	require.NoError(d.f.t, d.Save(d.f.ctx, a))
	require.Equal(d.f.t, picks, a.Picks)
	require.Equal(d.f.t, []*depot{a}, reloaded(d.f, d.WriteRepository, []*depot{a}))
}

// randomDepot returns children that the constraints allow. The same seed gives the same.
func randomDepot(seed uint64) (picks []pick, bins []bin) {
	random := rand.New(rand.NewPCG(seed, 5))
	slots := random.Perm(6)
	for i, code := range someOf(random, []string{"a", "b", "c", "d", "e", "f"}) {
		bins = append(bins, bin{Code: code, Slot: int64(1 + slots[i]), Labels: someOf(random, []note{{"x"}, {"y"}, {"z"}})})
	}
	anyBin := func() *string { return new(bins[random.IntN(len(bins))].Code) }
	for i := range bins {
		if random.IntN(2) == 0 {
			bins[i].Next = anyBin()
		}
		if random.IntN(4) > 0 {
			picks = append(picks, pick{int64(i), anyBin()})
		}
	}
	return picks, bins
}

func (f childReferences) AnyValidTreeIsSavedOverAnyOther(*testing.T) {
	const cascade = "ON DELETE CASCADE"
	for i, layout := range []depotLayout{
		{binKey: "code", pickBin: "NOT NULL"},
		{binKey: "code", pickBin: "NOT NULL", pickKey: cascade, nextKey: cascade, picksLast: true},
		{binKey: "code", pickKey: "ON DELETE RESTRICT", nextKey: "ON DELETE RESTRICT"},
		{pickKey: cascade + " ON UPDATE CASCADE"},
		{picksLast: true},
	} {
		f.subtest(fmt.Sprintf("%+v", layout), func(t *testing.T) {
			d, seed := f.depots(layout), uint64(1000*i)
			as := []*depot{{Root: domain.NewRoot(domain.NewID[depot]())}, {Root: domain.NewRoot(domain.NewID[depot]())}}
			saves := everyWayToSave(f.fixture, d.WriteRepository, as, func(a *depot) { a.Root = domain.RestoreRoot(a.ID(), a.Version()) })
			for _, save := range append([]func() error{func() error { return d.BatchInsert(f.ctx, as) }}, append(saves, saves...)...) {
				seed += 2
				as[0].Picks, as[0].Bins = randomDepot(seed)
				as[1].Picks, as[1].Bins = randomDepot(seed + 1)
				require.NoError(t, save(), "seed %d", seed)
				for i, a := range as {
					picks, bins := randomDepot(seed + uint64(i))
					require.Equal(t, &depot{a.Root, picks, bins}, a, "seed %d", seed)
				}
				require.Equal(t, as, reloaded(f.fixture, d.WriteRepository, as), "seed %d", seed)
			}
			require.NoError(t, errors.Join(d.Delete(f.ctx, as[0]), errorOf(d.ForceDelete(f.ctx, rootIDs(as)))))
		})
	}
}

func (f childReferences) ACascadeBetweenChildTablesIsNoConflict(t *testing.T) {
	d := f.depots(depotLayout{binKey: "code", pickKey: "ON DELETE CASCADE"})
	a := d.saved()
	a.Picks, a.Bins = a.Picks[1:], a.Bins[1:]
	d.requireSaves(a, pick{2, new("b")})
	require.NoError(t, d.Delete(f.ctx, a))
}

func (f childReferences) WhatACascadeDeletesLeavesTheSavedObject(*testing.T) {
	f.needForeignKeys()
	d := f.depots(depotLayout{binKey: "code", pickKey: "ON DELETE CASCADE"})
	a := d.saved()
	a.Bins = a.Bins[:1]
	d.requireSaves(a, pick{1, new("a")})
}

func (f childReferences) WhatAForeignKeySetsShowsInTheSavedObject(t *testing.T) {
	f.needForeignKeys()
	type shelf struct {
		domain.Root[shelf]
		Picks []pick
		Lines []line
	}
	roots := f.table("id {uuid} PRIMARY KEY, lock_version bigint NOT NULL")
	lines := f.table(`shelf_id {uuid}, "position" integer, sku {name}, quantity bigint, serial_number {name} UNIQUE`)
	picks := f.table("shelf_id {uuid}, num bigint, bin {name}, FOREIGN KEY (bin) REFERENCES " + lines + " (serial_number) ON DELETE SET NULL ON UPDATE CASCADE")
	shelves := newRepo(f.fixture, repository.Mapping[shelf]{Table: roots, Children: []repository.Child{
		{Field: "Picks", Table: picks, ParentColumn: "shelf_id", KeyColumn: "num", Unordered: true},
		{Field: "Lines", Table: lines, ParentColumn: "shelf_id", KeyColumn: "sku"},
	}}, repository.Config{})
	a := &shelf{domain.NewRoot(domain.NewID[shelf]()), []pick{{1, new("x")}, {2, new("y")}}, []line{{SKU: "a", Serial: new("x")}, {SKU: "b", Serial: new("y")}}}
	requireSaves := func(picks ...pick) {
		t.Helper()
		require.NoError(t, shelves.Save(f.ctx, a))
		require.Equal(t, picks, a.Picks)
		require.Equal(t, []*shelf{a}, reloaded(f.fixture, shelves, []*shelf{a}))
	}
	requireSaves(pick{1, new("x")}, pick{2, new("y")})
	a.Lines[0].Serial, a.Lines[1].Serial = new("y"), new("x")
	requireSaves(pick{1, new("y")}, pick{2, new("x")})
	a.Lines[0].Serial, a.Picks[0].Bin = new("z"), new("z")
	requireSaves(pick{1, new("z")}, pick{2, new("x")})
	a.Lines = a.Lines[:1]
	requireSaves(pick{1, new("z")}, pick{2, nil})
}

func (f childReferences) AReferenceToAMissingChildIsRefused(t *testing.T) {
	f.needForeignKeys()
	d := f.depots(depotLayout{binKey: "code"})
	a := d.saved()
	before := reloaded(f.fixture, d.WriteRepository, []*depot{a})
	a.Bins = a.Bins[1:]
	require.ErrorIs(t, d.Save(f.ctx, a), domain.ErrConstraint)
	require.Equal(t, before, reloaded(f.fixture, d.WriteRepository, before))
}

func (f childReferences) ARowThatCannotLetGoIsRefusedAndNotLost(t *testing.T) {
	f.needForeignKeys()
	d := f.depots(depotLayout{pickBin: "NOT NULL", pickKey: "ON DELETE CASCADE"})
	a := d.saved()
	before := reloaded(f.fixture, d.WriteRepository, []*depot{a})
	a.Picks, a.Bins = a.Picks[1:], a.Bins[1:] // without a key, b moves to the first row and its own is deleted
	err := d.Save(f.ctx, a)
	require.ErrorIs(t, err, domain.ErrConstraint)
	require.ErrorContains(t, err, "DEFERRABLE")
	require.Equal(t, before, reloaded(f.fixture, d.WriteRepository, before))

}

func (f childReferences) ADeferredForeignKeyNeedsNoNull(*testing.T) {
	f.needForeignKeys()
	f.skipOn(dbal.MariaDB, "no constraint can be deferred")
	d := f.depots(depotLayout{pickBin: "NOT NULL", pickKey: "DEFERRABLE INITIALLY DEFERRED"})
	a := d.saved()
	a.Bins[0], a.Bins[1] = a.Bins[1], a.Bins[0]
	d.requireSaves(a, pick{1, new("a")}, pick{2, new("b")})
	a.Picks, a.Bins = a.Picks[:1], a.Bins[1:]
	d.requireSaves(a, pick{1, new("a")})
}
