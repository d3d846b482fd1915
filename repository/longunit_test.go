package repository_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// These tests read the memory of the whole process, so they are not parallel.

type (
	logbook struct {
		domain.Root[logbook]
		Entries []logbookEntry
	}
	logbookEntry struct {
		N int `db:"n"`
	}
)

func storedLogbook(t *testing.T) (*unitofwork.UnitOfWork, *repository.WriteRepository[logbook], *logbook) {
	t.Helper()
	store := inmemory.New()
	books, err := repository.New(store, repository.Mapping[logbook]{
		Table: "logbooks", Children: []repository.Child{{Field: "Entries", Table: "entries", ParentColumn: "logbook_id"}},
	}, &repository.Config{Sink: func(context.Context, []repository.Event) error { return nil }})
	require.NoError(t, err)
	book := &logbook{Root: domain.NewRoot(domain.NewID[logbook]())}
	require.NoError(t, books.Save(t.Context(), book))
	return unitofwork.New(store, nil), books, book
}

func collectedMemory() (m runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&m)
	return m
}

// requireAboutLinear allows four times the work eight times the bytes, where the
// square would take sixteen, and a megabyte for noise.
func requireAboutLinear(t *testing.T, n int, bytes func(n int) int64) {
	t.Helper()
	quarter, whole := bytes(n/4), bytes(n)
	require.Less(t, whole, 8*max(quarter, 0)+1<<20, "%d took %d bytes, and a quarter as many took %d", n, whole, quarter)
}

func TestRollingBackManySavesGivesEveryEventBackInOrderAtLinearCost(t *testing.T) {
	errUndo := errors.New("the test rolls back")
	requireAboutLinear(t, 20_000, func(n int) int64 {
		uow, books, book := storedLogbook(t)
		before := collectedMemory()
		require.ErrorIs(t, uow.Run(t.Context(), func(ctx context.Context) error {
			for i := range n {
				book.Record(i)
				require.NoError(t, books.Save(ctx, book))
			}
			return errUndo
		}), errUndo)
		allocated := collectedMemory().TotalAlloc - before.TotalAlloc

		require.EqualValues(t, 1, book.Version())
		require.Equal(t, n, len(book.Events()))
		for i, event := range book.Events() {
			require.Equal(t, i, event)
		}
		return int64(allocated)
	})
}

func TestAddingAChildAndSavingManyTimesInOneUnitHoldsLinearMemory(t *testing.T) {
	requireAboutLinear(t, 2000, func(n int) (held int64) {
		uow, books, book := storedLogbook(t)
		before := collectedMemory()
		require.NoError(t, uow.Run(t.Context(), func(ctx context.Context) error {
			for i := range n {
				book.Entries = append(book.Entries, logbookEntry{i})
				require.NoError(t, books.Save(ctx, book))
			}
			held = int64(collectedMemory().HeapAlloc) - int64(before.HeapAlloc)
			return nil
		}))
		stored, err := books.FindByID(t.Context(), book.ID())
		require.NoError(t, err)
		require.Equal(t, book, stored)
		return held
	})
}
