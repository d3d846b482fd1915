package storetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type childOrder struct{ *fixture }

// A rack has cells, whose values are unique in it.
type (
	rack[V any] struct {
		domain.Root[rack[V]]
		Cells []cell[V]
	}
	cell[V any] struct {
		Name  string `db:"name"`
		Value V      `db:"val"`
	}
)

type racks[V any] struct {
	*repository.WriteRepository[rack[V]]
	f     *fixture
	cells string
}

// newRacks takes the definition of the column val, and any others, and the cells' KeyColumn.
func newRacks[V any](f *fixture, columns, key string, unique ...[]string) racks[V] {
	roots := f.table("id {uuid} PRIMARY KEY, lock_version bigint NOT NULL")
	cells := f.table("rack_id {uuid} NOT NULL, place integer NOT NULL CHECK (place >= 0), name {name} NOT NULL, " + columns + ", UNIQUE (rack_id, place)")
	return racks[V]{newRepo(f, repository.Mapping[rack[V]]{Table: roots, Children: []repository.Child{
		{Field: "Cells", Table: cells, ParentColumn: "rack_id", PositionColumn: "place", KeyColumn: key, Unique: unique},
	}}, repository.Config{}), f, cells}
}

const uniqueValue = ", UNIQUE (rack_id, val)"

func cellsOf[V any](values ...V) (cells []cell[V]) {
	for i, value := range values {
		cells = append(cells, cell[V]{fmt.Sprint("c", i), value})
	}
	return cells
}

func (r racks[V]) saved(values ...V) *rack[V] {
	r.f.t.Helper()
	a := &rack[V]{domain.NewRoot(domain.NewID[rack[V]]()), cellsOf(values...)}
	require.NoError(r.f.t, r.Save(r.f.ctx, a))
	return a
}

// requireSaves checks that the rack can be given these cells.
func (r racks[V]) requireSaves(a *rack[V], cells []cell[V]) {
	r.f.t.Helper()
	a.Cells = slices.Clone(cells)
	require.NoError(r.f.t, r.Save(r.f.ctx, a))
	require.Equal(r.f.t, cells, a.Cells)
	require.Equal(r.f.t, []*rack[V]{a}, reloaded(r.f, r.WriteRepository, []*rack[V]{a}))
}

// requireRefuses returns the error for cells that leave the rack as it was, even in a unit that commits.
func (r racks[V]) requireRefuses(a *rack[V], cells []cell[V]) error {
	r.f.t.Helper()
	changed := reloaded(r.f, r.WriteRepository, []*rack[V]{a})[0]
	changed.Cells = cells
	err := r.Save(r.f.ctx, changed)
	requireRefused(r.f.t, err)
	_ = r.f.uow.Run(r.f.ctx, func(ctx context.Context) error {
		requireRefused(r.f.t, r.Save(ctx, changed))
		return nil
	})
	require.Equal(r.f.t, []*rack[V]{a}, reloaded(r.f, r.WriteRepository, []*rack[V]{a}))
	return err
}

// requireMoves swaps, rotates and shifts three values, among cells with and without a key.
func requireMoves[V any](f *fixture, column string, x, y, z V) {
	for _, key := range []string{"name", ""} {
		f.subtest(column+", key "+key, func(*testing.T) {
			r := newRacks[V](f, "val "+column+uniqueValue, key, []string{"rack_id", "val"})
			a := r.saved(x, y, z)
			r.requireSaves(a, cellsOf(y, x, z))
			r.requireSaves(a, cellsOf(x, z, y))
			r.requireSaves(a, cellsOf(x, z, y)[1:])
			r.requireSaves(a, cellsOf(z, y, x))
			r.requireSaves(a, []cell[V]{a.Cells[2], a.Cells[1], a.Cells[0]})
		})
	}
}

func (f childOrder) UniqueValuesOfEveryKindChangePlaces(*testing.T) {
	day := func(n int) time.Time { return time.Date(2020, 1, n, 0, 0, 0, 0, time.UTC) }
	requireMoves(f.fixture, "integer NOT NULL", 1, 2, 3)
	requireMoves(f.fixture, "integer", new(1), new(2), new(3))
	requireMoves(f.fixture, "integer CHECK (val IS NOT NULL)", 1, 2, 3)
	requireMoves(f.fixture, "numeric(4,2) NOT NULL", 1.5, 2.0, 99.25)
	requireMoves(f.fixture, "varchar(2) NOT NULL", "zz", "A9", "é")
	requireMoves(f.fixture, "{time} NOT NULL", day(1), day(2), day(3))
	requireMoves(f.fixture, "{uuid} NOT NULL", strings.Repeat("a", 8)+uuidTail+"a", strings.Repeat("b", 8)+uuidTail+"0", strings.Repeat("f", 8)+uuidTail+"f")
}

const uuidTail = "-0000-4000-8000-00000000000"

func (f childOrder) OneFreeValueIsEnoughUnderACheck(*testing.T) {
	const column = "integer NOT NULL CHECK (val BETWEEN 1 AND 4)"
	requireMoves(f.fixture, column, 1, 2, 3)
	requireMoves(f.fixture, column, 1, 3, 4)
	requireMoves(f.fixture, column, 2, 3, 4)
	requireMoves(f.fixture, "char(1) NOT NULL CHECK (val IN ('A', 'B', 'C', 'D'))", "A", "B", "D")

	r := newRacks[int](f.fixture, "val "+column+uniqueValue, "name")
	// The free value is the last cell's, which waits for a position of those that swap.
	r.requireSaves(r.saved(1, 2, 3), []cell[int]{{"c2", 4}, {"c1", 1}, {"c0", 2}, {"c3", 3}})
}

func (f childOrder) AValueThatIsUniqueInTheWholeTableIsSwappedBetweenAggregates(t *testing.T) {
	r := newRacks[int](f.fixture, "val bigint NOT NULL UNIQUE", "name", []string{"val"})
	r.saved(0, 1, 4, 5, 6)
	as := []*rack[int]{r.saved(2), r.saved(3)}
	as[0].Cells, as[1].Cells = cellsOf(3), cellsOf(2)
	require.NoError(t, r.BatchUpdate(f.ctx, as))
	require.Equal(t, cellsOf(3), reloaded(f.fixture, r.WriteRepository, as)[0].Cells)
}

func (f childOrder) ALongListIsRenumberedAndKeepsItsRows(t *testing.T) {
	r := newRacks[int](f.fixture, "val integer NOT NULL CHECK (val BETWEEN 0 AND 30), unmapped integer"+uniqueValue, "name")
	values := make([]int, 30)
	for i := range values {
		values[i] = i
	}
	a := r.saved(values...)
	if f.db != nil {
		f.exec("UPDATE " + r.cells + " SET unmapped = 1")
	}
	r.requireSaves(a, a.Cells[1:])
	for i := range values {
		values[i]++
	}
	r.requireSaves(a, cellsOf(values...))
	slices.Reverse(values)
	r.requireSaves(a, cellsOf(values...))
	if f.db != nil {
		require.EqualValues(t, 29, f.number("SELECT count(unmapped) FROM "+r.cells))
	}
}

func (f childOrder) ARealDuplicateIsRefusedWithNothingWritten(t *testing.T) {
	r := newRacks[int](f.fixture, "val integer NOT NULL"+uniqueValue, "name", []string{"rack_id", "val"})
	a := r.saved(1, 2, 3)
	for _, cells := range [][]cell[int]{cellsOf(2, 1, 1), cellsOf(2, 3, 3), cellsOf(2, 1, 3, 2)} {
		err := r.requireRefuses(a, cells)
		require.ErrorIs(t, err, domain.ErrDuplicate)
		require.NotContains(t, err.Error(), "DEFERRABLE")
	}
}

func (f childOrder) WithNoFreeValueARowIsReplacedOnlyIfNothingIsLost(t *testing.T) {
	f.needSQL()
	const full = "val integer NOT NULL CHECK (val IN (1, 2))"
	plain := newRacks[int](f.fixture, full+uniqueValue, "")
	plain.requireSaves(plain.saved(1, 2), cellsOf(2, 1))

	referred, watched := newRacks[int](f.fixture, full+uniqueValue, ""), newRacks[int](f.fixture, full+uniqueValue, "")
	log := f.table("rack_id {uuid}, place integer, FOREIGN KEY (rack_id, place) REFERENCES " + referred.cells + " (rack_id, place) ON DELETE CASCADE")
	f.rowTrigger("AFTER DELETE", watched.cells, "DELETE FROM "+log)
	for name, r := range map[string]racks[int]{
		"a key":              newRacks[int](f.fixture, full+uniqueValue, "name"),
		"an unmapped column": newRacks[int](f.fixture, full+", unmapped integer"+uniqueValue, ""),
		"a trigger":          watched,
		"a foreign key":      referred,
	} {
		if name == "a foreign key" && f.dialect == dbal.SQLite && f.number("PRAGMA foreign_keys") == 0 {
			continue
		}
		err := r.requireRefuses(r.saved(1, 2), cellsOf(2, 1))
		require.ErrorIs(t, err, domain.ErrDuplicate, name)
		require.ErrorContains(t, err, "DEFERRABLE", name)
	}
}

func (f childOrder) ADeferrableKeyNeedsNoFreeValue(*testing.T) {
	if f.dialect != dbal.PostgreSQL {
		f.t.Skip("only PostgreSQL defers unique keys")
	}
	for _, mode := range []string{"IMMEDIATE", "DEFERRED"} {
		r := newRacks[int](f.fixture, "val integer NOT NULL CHECK (val IN (1, 2))"+uniqueValue+" DEFERRABLE INITIALLY "+mode, "name")
		a := r.saved(1, 2)
		r.requireSaves(a, cellsOf(2, 1))
		r.requireSaves(a, []cell[int]{{"c1", 2}, {"c0", 1}})
	}
}

func (f childOrder) ValuesThatDifferOnlyInCaseChangePlaces(*testing.T) {
	f.needSQL()
	exact := newRacks[string](f.fixture, "val {name} NOT NULL"+uniqueValue, "name")
	exact.requireSaves(exact.saved("a", "A"), cellsOf("A", "a"))
	column := "val varchar(5) NOT NULL"
	if f.dialect == dbal.SQLite {
		column += " COLLATE NOCASE"
	}
	loose := newRacks[string](f.fixture, column+uniqueValue, "name")
	loose.requireSaves(loose.saved("a", "b"), cellsOf("B", "A"))
}

func (f childOrder) AKeyOnAnExpressionIsRespected(*testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "an index has no expressions")
	r := newRacks[bool](f.fixture, "val boolean NOT NULL", "name")
	f.exec("CREATE UNIQUE INDEX " + r.cells + "_chosen ON " + r.cells + " (rack_id, NULLIF(val, false))")
	a := r.saved(false, false, true)
	r.requireSaves(a, cellsOf(true, false, false))
	r.requireSaves(a, cellsOf(false, true, false))
}

func (f childOrder) AFlagThatAPartialKeyKeepsUniqueMoves(t *testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "an index has no condition")
	r := newRacks[bool](f.fixture, "val boolean NOT NULL", "name")
	f.exec("CREATE UNIQUE INDEX " + r.cells + "_chosen ON " + r.cells + " (rack_id) WHERE val")
	a := r.saved(false, false, true)
	r.requireSaves(a, cellsOf(true, false, false))
	r.requireSaves(a, cellsOf(false, true, false))
	require.ErrorIs(t, r.requireRefuses(a, cellsOf(true, false, true)), domain.ErrDuplicate)
}
