package hotkey

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/storage"
)

var hot = storage.KeyOf("hot")

func unheeded(time.Time) {}

func enter(t *testing.T, qs *Queues[int], key storage.Key) *Turn[int] {
	turn, err := qs.Enter(t.Context(), key, unheeded)
	assert.NoError(t, err)
	return turn
}

func TestCallsGetTheirTurnsInTheOrderOfTheirComing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var qs Queues[int]
		head, order := enter(t, &qs, hot), make(chan int, 5)
		for i := range cap(order) {
			go func() {
				defer enter(t, &qs, hot).Leave()
				order <- i
			}()
			synctest.Wait()
		}
		require.Empty(t, order)
		head.Leave()
		for i := range cap(order) {
			require.Equal(t, i, <-order)
		}
		synctest.Wait()
		require.Empty(t, qs.queues, "a key that nobody works on takes no memory")
	})
}

func TestAnotherKeyDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var qs Queues[int]
		enter(t, &qs, hot)
		_, err := qs.Enter(t.Context(), storage.KeyOf("cold"), func(time.Time) { t.Error("it waited") })
		require.NoError(t, err)
	})
}

func TestAStuckCallLosesItsTurnAndCannotEndAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var qs Queues[int]
		stuck := enter(t, &qs, hot)
		var waits []time.Duration
		waited := func(since time.Time) { waits = append(waits, time.Since(since)) }
		_, err := qs.Enter(t.Context(), hot, waited)
		require.NoError(t, err)
		stuck.Leave()
		_, err = qs.Enter(t.Context(), hot, waited)
		require.NoError(t, err)
		require.Equal(t, []time.Duration{MaxTurn, MaxTurn}, waits)
	})
}

func TestACallThatGivesUpLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var qs Queues[int]
		head := enter(t, &qs, hot)
		ctx, cancel := context.WithTimeout(t.Context(), MaxTurn/2)
		defer cancel()
		_, err := qs.Enter(ctx, hot, unheeded)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		head.Leave()
		require.Empty(t, qs.queues)
	})
}
