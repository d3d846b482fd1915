package storetest

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository"
)

// combineLock is about a combining call whose row another process keeps writing.
type combineLock struct{ *fixture }

func (f combineLock) ACallThatKeepsLosingLocksTheRowAndWins(t *testing.T) {
	f.needRowLocks()
	f.configure(repository.Config{Combine: true})
	a, losses := f.saved(0), int64(0)
	require.NoError(t, errorOf(f.accounts.Update(f.ctx, a.ID(), func(loaded *account) error {
		if locks(f).locked(a) {
			return add(1)(loaded)
		}
		losses++
		return errors.Join(f.change(f.ctx, a.ID(), add(1000)), add(1)(loaded))
	})))
	require.EqualValues(t, 3, losses, "it shares a write three times before it goes alone")
	f.requireStored(2+losses, 1+1000*losses, a)
}
