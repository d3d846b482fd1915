package monitor

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/domain"
)

// The first that matches wins, since an error may wrap several.
var errorTypes = []struct {
	err  error
	name string
}{
	{domain.ErrOutcomeUnknown, "outcome_unknown"},
	{context.Canceled, "canceled"},
	{context.DeadlineExceeded, "deadline_exceeded"},
	{domain.ErrConflict, "conflict"},
	{domain.ErrNotFound, "not_found"},
	{domain.ErrDuplicate, "duplicate"},
	{domain.ErrLocked, "locked"},
	{domain.ErrInvalidID, "invalid_id"},
	{domain.ErrInvalidValue, "invalid_value"},
	{domain.ErrConstraint, "constraint"},
	{domain.ErrNoTenant, "no_tenant"},
	{domain.ErrKeyReused, "key_reused"},
}

// ErrorType names the kind of err without using its text, so the result is fit
// for a log or a metric's label. It is the first of these that applies:
//
//   - "" for nil;
//   - outcome_unknown, canceled, deadline_exceeded, conflict, not_found,
//     duplicate, locked, invalid_id, invalid_value, constraint, no_tenant or key_reused;
//   - PostgreSQL's SQLSTATE, such as 23502;
//   - the Go type of the innermost error, such as *sqlite.Error.
func ErrorType(err error) string {
	if err == nil {
		return ""
	}
	for _, t := range errorTypes {
		if errors.Is(err, t.err) {
			return t.name
		}
	}
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return fmt.Sprintf("%T", innermost(err))
}

// innermost follows the last of several causes, as in "%w: %w".
func innermost(err error) error {
	inner := errors.Unwrap(err)
	if several, ok := err.(interface{ Unwrap() []error }); ok && len(several.Unwrap()) > 0 {
		inner = several.Unwrap()[len(several.Unwrap())-1]
	}
	if inner == nil {
		return err
	}
	return innermost(inner)
}
