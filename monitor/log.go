package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/lockstep/lockstep/domain"
)

// Log returns hooks that write to logger, or to slog's default logger if it is
// nil. An unknown outcome is an error, giving up a warning and a conflict
// information. Operations, waits, retries and a follower's lag are logged at the debug level.
func Log(logger *slog.Logger) Hooks {
	current := func() *slog.Logger { return cmp.Or(logger, slog.Default()) }
	log := func(ctx context.Context, level slog.Level, message string, op Operation, attrs ...slog.Attr) {
		if l := current(); l.Enabled(ctx, level) {
			subject := []slog.Attr{slog.String("operation", op.Name), optional("aggregate", op.Aggregate)}
			l.LogAttrs(ctx, level, message, append(subject, attrs...)...)
		}
	}
	return Hooks{
		Operation: func(ctx context.Context, op Operation) (context.Context, func(error)) {
			if !current().Enabled(ctx, slog.LevelDebug) {
				return ctx, func(error) {}
			}
			start := time.Now()
			return ctx, func(err error) {
				log(ctx, slog.LevelDebug, "operation ended", op, slog.Duration("took", time.Since(start)), errorType(err))
			}
		},
		Conflict: func(ctx context.Context, op Operation, err *domain.OptimisticLockError) {
			log(ctx, slog.LevelInfo, "version conflict", op,
				slog.String("id", err.ID), slog.Int64("expected", err.Expected), slog.Int64("actual", err.Actual))
		},
		Queued: func(ctx context.Context, op Operation, id string, waited time.Duration) {
			log(ctx, slog.LevelDebug, "queued behind another update", op, slog.String("id", id), slog.Duration("waited", waited))
		},
		Retry: func(ctx context.Context, op Operation, attempt int, _ error) {
			log(ctx, slog.LevelDebug, "retrying", op, slog.Int("attempt", attempt))
		},
		GaveUp: func(ctx context.Context, op Operation, attempts int, _ error) {
			log(ctx, slog.LevelWarn, "gave up on a conflict", op, slog.Int("attempts", attempts))
		},
		Unknown: func(ctx context.Context, op Operation, _ error) {
			log(ctx, slog.LevelError, "outcome unknown: the write may have been committed", op)
		},
		Behind: func(ctx context.Context, op Operation, consumer string, events int64) {
			if events > 0 {
				log(ctx, slog.LevelDebug, "follower is behind", op, slog.String("consumer", consumer), slog.Int64("events", events))
			}
		},
	}
}

func errorType(err error) slog.Attr { return optional("error_type", ErrorType(err)) }

// optional returns the zero Attr, which handlers leave out, for an empty value.
func optional(key, value string) slog.Attr {
	if value == "" {
		return slog.Attr{}
	}
	return slog.String(key, value)
}
