package idempotent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/internal/receipt"
	"github.com/lockstep/lockstep/repository/storage"
)

// sweepBatch is the number of receipts that one statement removes.
const sweepBatch = 500

// Sweep removes the receipts that were written before a time, whose keys are then free
// again. If the context has a tenant, it removes only that one's. It works in small batches,
// each of which commits by itself, and on an error returns how many it has removed.
func Sweep(ctx context.Context, store repository.Store, before time.Time) (removed int, err error) {
	receipts, err := open(store)
	if err != nil {
		return 0, err
	}
	q := storage.Query{Where: []storage.Cond{{Test: storage.Less, Column: receipt.TimeColumn, Values: []any{before}}}, Limit: sweepBatch}
	if tenant := repository.TenantOf(ctx); tenant != "" {
		q.Tenant = tenant
	}
	for {
		old, err := receipts.Read(ctx, receipt.Dated, q)
		if err != nil || len(old) == 0 {
			return removed, err
		}
		byKey, step := receipt.Dated.ByKey(old), storage.Step{Schema: receipt.Dated, Op: storage.Delete}
		for i, key := range slices.Sorted(maps.Keys(byKey)) {
			step.Writes = append(step.Writes, storage.Write{Base: byKey[key], Root: i})
		}
		result, err := receipts.Apply(ctx, &storage.Plan{Steps: []storage.Step{step}, Partial: true})
		if err != nil {
			return removed, err
		}
		// If none could be removed, another sweep is at work.
		if removed += len(old) - len(result.Stale); len(old) < sweepBatch || len(result.Stale) == len(old) {
			return removed, nil
		}
	}
}
