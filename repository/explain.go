package repository

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
)

// Explanation says how the stored aggregate stands to one that met a conflict.
type Explanation[T any] struct {
	// Gone says that there is no row, or none that this role may see, or that it is soft-deleted.
	Gone bool
	// Suppressed says that the stored aggregate is still the one that we loaded, and
	// that no deadlock or the like ended our write. So no other writer caused the conflict:
	// a trigger or a row policy turned the write down, and a retry will not help.
	Suppressed bool
	// Version is the stored version, or domain.UnknownVersion if the row is gone.
	Version int64
	// Stored is the aggregate as it is now, to merge into and save; nil if gone.
	Stored *T
	// Columns names the writable columns whose values differ from ours, and then
	// the child tables whose rows do.
	Columns []string
}

// Explain looks at the stored row after a's save or delete met a conflict. At an
// isolation level with one snapshot, call it outside that unit of work.
func (r *WriteRepository[T]) Explain(ctx context.Context, a *T) (_ *Explanation[T], err error) {
	ctx, call := r.start(ctx, "Explain", 1)
	defer call.End(ctx, &err)
	who, err := r.identifyOne(ctx, "explain", a)
	if err != nil {
		return nil, err
	}
	stored, err := r.load(ctx, who.key, storage.NoLock)
	if errors.Is(err, domain.ErrNotFound) || err == nil && r.schema.IsDeleted(stored) && !r.isCurrent(who, stored) {
		return &Explanation[T]{Gone: true, Version: domain.UnknownVersion}, nil
	}
	if err != nil {
		return nil, err
	}
	e := &Explanation[T]{Suppressed: who.root.IsStored() && !who.root.Origin().Aborted && r.isCurrent(who, stored)}
	if e.Stored, err = r.build(stored); err != nil {
		return nil, err
	}
	ours := mapper.Draft{Base: stored}
	if err := r.mapper.Encode(r.via.record(a), &ours); err != nil {
		return nil, r.describe("explain", who.root.ID(), err)
	}
	e.Version, e.Columns = r.stateOf(e.Stored).Version(), r.mapper.Differences(&ours)
	return e, nil
}
