package txn

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/rootstate"
)

func succeed(context.Context) error { return nil }
func abort(context.Context) error   { return errAbort }

func TestANestedRunIsASavepoint(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		require.NoError(t, f.run(t.Context(), func(ctx context.Context) error {
			return f.run(ctx, func(ctx context.Context) error {
				require.ErrorIs(t, f.run(ctx, abort), errAbort)
				return nil
			})
		}))
		require.Equal(t, "begin, savepoint 1, savepoint 2, undo 2, release 1, commit", f.took())
	})
}

func TestAPanicRollsBackAndGoesOn(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		require.PanicsWithValue(t, "boom", func() {
			_ = f.run(t.Context(), func(ctx context.Context) error {
				return f.run(ctx, func(context.Context) error { panic("boom") })
			})
		})
		require.Equal(t, "begin, savepoint 1, undo 1, rollback", f.took())
	})
}

func TestAFailureThatIsIgnoredStillStopsTheTransaction(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		f.db.errors["write [a]"], f.db.errors["undo 1"] = errAbort, sql.ErrTxDone
		for want, fail := range map[string]Work{
			"begin, write [a], rollback":           func(ctx context.Context) error { return f.write(ctx, "a") },
			"begin, savepoint 1, undo 1, rollback": func(ctx context.Context) error { return f.run(ctx, abort) },
		} {
			require.ErrorIs(t, f.run(t.Context(), func(ctx context.Context) error {
				_ = fail(ctx)
				require.ErrorIs(t, f.write(ctx, "b"), errAbort)
				return nil
			}), errAbort)
			require.Equal(t, want, f.took())
		}
	})
}

func TestAWaitForTheTurnLastsAsLongAsAStatementButNotAsLongAsOpenRows(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		require.NoError(t, f.run(t.Context(), func(ctx context.Context) error {
			scope, done := From(ctx), make(chan error, 1)
			_, err := scope.Acquire(ctx, f.db)
			require.NoError(t, err)
			go func() { done <- f.read(ctx, "a") }()
			time.Sleep(time.Hour)
			synctest.Wait()
			assert.Empty(t, done)
			scope.Ran(nil)
			assert.ErrorIs(t, <-done, errHeld)
			scope.Leave()
			return f.read(ctx, "a")
		}))
	})
}

func TestAfterCommitRunsForWhatWasKeptAndOutsideTheTransaction(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		leave := func(name string, result error) Work {
			return func(ctx context.Context) error {
				AfterCommit(ctx, func(ctx context.Context) { assert.NoError(t, f.read(ctx, name)) })
				return result
			}
		}
		require.NoError(t, f.run(t.Context(), func(ctx context.Context) error {
			_ = f.run(ctx, leave("undone", errAbort))
			return errors.Join(f.run(ctx, leave("inner", nil)), leave("outer", nil)(ctx))
		}))
		require.Equal(t, "begin, savepoint 1, undo 1, savepoint 1, release 1, commit, read [inner], read [outer]", f.took())
	})
}

// save moves a state on by one version, as a save that takes an event does.
func save(ctx context.Context, state *rootstate.State, event string) {
	state.Record(event)
	before := *state
	*state = rootstate.Stored(before.ID(), before.Version()+1, rootstate.Origin{})
	From(ctx).Saved(state, before)
}

func TestARollbackGivesBackTheVersionAndTheEventsOfItsOwnSaves(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		state := rootstate.Stored("a", 1, rootstate.Origin{})
		saving := func(event string, result error) Work {
			return func(ctx context.Context) error {
				save(ctx, &state, event)
				return result
			}
		}
		require.ErrorIs(t, f.run(t.Context(), func(ctx context.Context) error {
			save(ctx, &state, "outer")
			require.NoError(t, f.run(ctx, saving("kept", nil)))
			require.ErrorIs(t, f.run(ctx, saving("undone", errAbort)), errAbort)
			require.EqualValues(t, 3, state.Version())
			require.Equal(t, []any{"undone"}, state.Events())
			return errAbort
		}), errAbort)
		require.EqualValues(t, 1, state.Version())
		require.Equal(t, []any{"outer", "kept", "undone"}, state.Events())
	})
}

func TestASaveIsUndoneByAFailedCommitAndAfterTheEndOfARollback(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		f.db.errors["commit"] = errAbort
		state := rootstate.New("a")
		var ended context.Context
		require.ErrorIs(t, f.run(t.Context(), func(ctx context.Context) error {
			ended = ctx
			save(ctx, &state, "in time")
			return nil
		}), errAbort)
		save(ended, &state, "late")
		require.False(t, state.IsStored())
		require.Equal(t, []any{"in time", "late"}, state.Events())
		require.ErrorIs(t, f.run(ended, succeed), errEnded)
	})
}
