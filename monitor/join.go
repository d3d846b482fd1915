package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
)

// Join returns hooks that call each of all in turn. Operations nest: the first
// to be told of the beginning is the last to be told of the end.
func Join(all ...Hooks) Hooks {
	all = slices.Clone(all)
	joined := Hooks{
		Write: func(ctx context.Context, op Operation) {
			for _, h := range all {
				if h.Write != nil {
					h.Write(ctx, op)
				}
			}
		},
		Conflict: func(ctx context.Context, op Operation, err *domain.OptimisticLockError) {
			for _, h := range all {
				if h.Conflict != nil {
					h.Conflict(ctx, op, err)
				}
			}
		},
		Queued: func(ctx context.Context, op Operation, id string, waited time.Duration) {
			for _, h := range all {
				if h.Queued != nil {
					h.Queued(ctx, op, id, waited)
				}
			}
		},
		Retry: func(ctx context.Context, op Operation, attempt int, err error) {
			for _, h := range all {
				if h.Retry != nil {
					h.Retry(ctx, op, attempt, err)
				}
			}
		},
		GaveUp: func(ctx context.Context, op Operation, attempts int, err error) {
			for _, h := range all {
				if h.GaveUp != nil {
					h.GaveUp(ctx, op, attempts, err)
				}
			}
		},
		Unknown: func(ctx context.Context, op Operation, err error) {
			for _, h := range all {
				if h.Unknown != nil {
					h.Unknown(ctx, op, err)
				}
			}
		},
	}
	for _, h := range all {
		joined.Operation = nest(joined.Operation, h.Operation)
		if earlier := joined.Behind; h.Behind != nil { // which stays nil if it can, since it is not free
			joined.Behind = func(ctx context.Context, op Operation, consumer string, events int64) {
				if earlier != nil {
					earlier(ctx, op, consumer, events)
				}
				h.Behind(ctx, op, consumer, events)
			}
		}
	}
	return joined
}

type operationHook = func(context.Context, Operation) (context.Context, func(error))

func nest(outer, inner operationHook) operationHook {
	if outer == nil {
		return inner
	}
	if inner == nil {
		return outer
	}
	return func(ctx context.Context, op Operation) (context.Context, func(error)) {
		ctx, endOuter := outer(ctx, op)
		ctx, endInner := inner(ctx, op)
		return ctx, func(err error) {
			if endInner != nil {
				endInner(err)
			}
			if endOuter != nil {
				endOuter(err)
			}
		}
	}
}
