package faults

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
	"github.com/lockstep/lockstep/unitofwork"
)

// memoryCap has room for the oversized arguments and the race detector's copy of them.
const memoryCap = 2 << 30

func TestWhatIsOverALimitIsRefusedWithoutWork(t *testing.T) {
	dsn := os.Getenv(childVariable)
	if dsn == "" {
		s := newSite(t, sharedServer(t))
		before := s.dump()
		output, err := child(t, s.dsn(s.pg.Addr())).CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS")
		require.Equal(t, before, s.dump())
		return
	}
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryCap, Max: memoryCap}))
	b, ctx := openBank(t, setups[1], dsn), t.Context()
	r := b.accounts

	// A refusal that allocates next to nothing has not looked at each element.
	refused := func(name string, limit int, call func() error) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := call()
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, fmt.Sprint(limit), name)
		require.Equal(t, failed, outcomeOf(err), name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20), "bytes allocated by %s", name)
	}
	as, many := make([]*account, repository.MaxBatch+1), make([]domain.ID[account], repository.MaxBatch+1)
	for name, call := range map[string]func() error{
		"BatchInsert":              func() error { return r.BatchInsert(ctx, as) },
		"BatchUpdate":              func() error { return r.BatchUpdate(ctx, as) },
		"BatchDelete":              func() error { return r.BatchDelete(ctx, as) },
		"BatchUpdateSkipConflicts": func() error { return errorOf(r.BatchUpdateSkipConflicts(ctx, as)) },
		"ForceUpsert":              func() error { return r.ForceUpsert(ctx, as) },
		"ForceDelete":              func() error { return errorOf(r.ForceDelete(ctx, many)) },
		"FindByIDs":                func() error { return errorOf(r.FindByIDs(ctx, many)) },
		"UpdateMany":               func() error { return errorOf(r.UpdateMany(ctx, many, addToEach)) },
	} {
		refused(name, repository.MaxBatch, call)
	}

	values := make([]int64, repository.MaxBatch)
	require.NoError(t, errorOf(r.Count(ctx, repository.In("balance", values[:repository.MaxIn]...))))
	for _, n := range []int{repository.MaxIn + 1, len(values)} {
		refused(fmt.Sprint("In with ", n), repository.MaxIn, func() error { return errorOf(r.Count(ctx, repository.In("balance", values[:n]...))) })
	}

	tags := `"1"` + strings.Repeat(" ", httpconflict.MaxHeaderBytes-7) + `,"2"`
	for name, lines := range map[string][]string{
		"one byte more": {tags + ","}, "one long line": {strings.Repeat(`"1",`, 1<<20)},
		"as many lines as net/http lets in": slices.Repeat([]string{`"1"`}, http.DefaultMaxHeaderBytes/len(`If-Match:"1"`)),
	} {
		request := httptest.NewRequest(http.MethodPut, "/", nil)
		request.Header["If-Match"] = lines
		refused("If-Match with "+name, httpconflict.MaxHeaderBytes, func() error {
			_, err := httpconflict.Update(request, r, id(1), nil, add(1))
			require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, httpconflict.Status(err))
			return err
		})
		request.Header.Set("If-Match", tags)
		require.ErrorIs(t, errorOf(httpconflict.Update(request, r, id(1), nil, add(-2*opening))), errFunds, "at the limit")
	}

	depth := -1 // the transaction itself is not nested
	var recurse func(context.Context) error
	recurse = func(ctx context.Context) error {
		depth++
		require.NoError(t, errorOf(r.Update(ctx, id(1), add(1))))
		return b.uow.Run(ctx, recurse)
	}
	require.ErrorContains(t, b.uow.Run(ctx, recurse), fmt.Sprint(unitofwork.MaxDepth))
	require.Equal(t, unitofwork.MaxDepth, depth)
}
