package inmemory_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

func TestACancelledCallMatchesItsContextsError(t *testing.T) {
	type tally struct {
		domain.Root[tally]
		N int64 `db:"n"`
	}
	store := inmemory.New()
	uow := unitofwork.New(store, nil)
	tallies, err := repository.New(store, repository.Mapping[tally]{Table: "tallies", Key: repository.SerialKey}, nil)
	require.NoError(t, err)
	a := &tally{}
	require.NoError(t, tallies.Save(t.Context(), a))
	id := a.ID()
	update := func(ctx context.Context) error {
		_, err := tallies.Update(ctx, id, func(a *tally) error { a.N++; return nil })
		return err
	}
	for name, call := range map[string]func(context.Context) error{
		"FindByID":   func(ctx context.Context) error { _, err := tallies.FindByID(ctx, id); return err },
		"Update":     update,
		"nested Run": func(ctx context.Context) error { return uow.Run(ctx, update) },
	} {
		t.Run(name, func(t *testing.T) {
			// The rollback that a cancellation starts may land at any point of a call.
			for range 2000 {
				ctx, cancel := context.WithCancel(t.Context())
				var failed error
				err := uow.Run(ctx, func(ctx context.Context) error {
					go cancel()
					for n := 1; failed == nil; n++ {
						if failed = call(ctx); n%16 == 0 {
							runtime.Gosched()
						}
					}
					return failed
				})
				cancel()
				require.ErrorIs(t, failed, context.Canceled)
				require.ErrorIs(t, err, context.Canceled)
			}
		})
	}

	t.Run("while it waits for a lock", func(t *testing.T) {
		require.NoError(t, uow.Run(t.Context(), func(holder context.Context) error {
			require.NoError(t, update(holder))
			for range 500 {
				ctx, cancel := context.WithCancel(t.Context())
				var failed error
				err := uow.Run(ctx, func(ctx context.Context) error {
					go cancel()
					failed = update(ctx)
					return failed
				})
				cancel()
				require.ErrorIs(t, failed, context.Canceled)
				require.ErrorIs(t, err, context.Canceled)
			}
			return nil
		}))
	})
}
