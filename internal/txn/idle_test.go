package txn

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// With no lease to end the attempt in good order, the server would cut a slow one off.
func TestARetryThatFindsNoRowToLockLeavesNoIdleLimit(t *testing.T) {
	with(t, func(t *testing.T, f fixture) {
		require.NoError(t, f.afterLosing(func(ctx context.Context, _ int) error { return f.read(ctx, missing) }, missing))
		require.Equal(t, "begin, idle 1.5s, lock [missing], idle 0s, read [missing], commit", f.took())
	})
}
