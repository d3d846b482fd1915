package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/repository/storage"
)

// Policy is documented as unitofwork.RetryPolicy.
type Policy struct {
	MaxAttempts         int
	BaseDelay, MaxDelay time.Duration
}

// Resolve fills in the defaults, and refuses what makes no sense.
func (p Policy) Resolve() (Policy, error) {
	if p.MaxAttempts < 0 || p.BaseDelay < 0 || p.MaxDelay < 0 {
		return p, fmt.Errorf("retry policy %+v has a negative field: use 0 for the default, and MaxAttempts 1 for no retry", p)
	}
	p.MaxAttempts = cmp.Or(p.MaxAttempts, 10)
	p.BaseDelay = cmp.Or(p.BaseDelay, 2*time.Millisecond)
	p.MaxDelay = cmp.Or(p.MaxDelay, max(p.BaseDelay, 500*time.Millisecond))
	return p, nil
}

// Retry calls try until it ends in anything but a conflict that another attempt
// may cure, or until the attempts or the context end. The policy is resolved.
func (p Policy) Retry(ctx context.Context, call observe.Call, try func(*Attempt) error) error {
	attempt := &Attempt{Number: 1}
	delay := min(p.BaseDelay, p.MaxDelay)
	for {
		err := try(attempt)
		if err == nil || !attempt.mayRetry(err) {
			return err
		}
		if attempt.Number >= p.MaxAttempts {
			call.GaveUp(ctx, attempt.Number, err)
			return err
		}
		select {
		case <-time.After(delay - rand.N(delay/2+1)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			call.GaveUp(ctx, attempt.Number, err)
			return fmt.Errorf("%w while waiting to retry: %w", ctx.Err(), err)
		}
		call.Retry(ctx, attempt.Number, err)
		delay += min(delay, p.MaxDelay-delay)
		attempt = attempt.next()
	}
}

// IsConflict reports whether err says for certain that nothing was written
// because of another writer.
func IsConflict(err error) bool {
	return errors.Is(err, domain.ErrConflict) && !errors.Is(err, domain.ErrOutcomeUnknown)
}

// IsTransient reports whether err comes of a database that went away, and may come back.
func IsTransient(err error) bool {
	return errors.Is(err, storage.ErrUnavailable) || errors.Is(err, domain.ErrOutcomeUnknown)
}

// Pause waits for the database after so many failures in a row, and reports whether ctx has lasted.
func Pause(ctx context.Context, failures int) bool {
	delay := min(time.Millisecond<<min(failures, 10), time.Second)
	select {
	case <-time.After(delay - rand.N(delay/2)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
