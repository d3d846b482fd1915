package domain

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Test for these with [errors.Is].
var (
	// ErrConflict means that another writer got there first and nothing was
	// written: load again and decide again. A stale version, a serialization
	// failure, a deadlock and SQLite's "busy" all match it.
	ErrConflict = errors.New("conflict with a concurrent operation")
	// ErrNotFound means that no aggregate has the id, or meets the conditions.
	ErrNotFound = errors.New("not found")
	// ErrDuplicate means that a unique key other than the id is taken.
	ErrDuplicate = errors.New("duplicate value for a unique key")
	// ErrInvalidID means that an id is empty or not of the table's kind.
	ErrInvalidID = errors.New("invalid id")
	// ErrInvalidValue means that a value does not fit its column, being too long,
	// out of range or an unknown enum label, or that some database would not keep
	// it as it is, such as NaN or text with a NUL in it.
	ErrInvalidValue = errors.New("invalid value")
	// ErrConstraint means that a write would break a foreign key or a CHECK.
	ErrConstraint = errors.New("a foreign key or a check refuses the change")
	// ErrNoTenant means that a mapping has a tenant column and the context names no tenant.
	ErrNoTenant = errors.New("no tenant")
	// ErrKeyReused means that an idempotency key has already been used, for another command.
	ErrKeyReused = errors.New("the idempotency key was used for another command")
	// ErrLocked means that a row is locked and the caller chose not to wait.
	ErrLocked = errors.New("locked by another transaction")
	// ErrOutcomeUnknown means that a write was sent and its reply was lost. It
	// took effect once or not at all, and may do so yet. Repeat only a command that
	// is safe to repeat.
	ErrOutcomeUnknown = errors.New("outcome unknown: the write may have been committed, or may be yet")
)

// UnknownVersion is the Actual of a conflict whose stored version was not read.
const UnknownVersion = -1

// OptimisticLockError reports that a stored aggregate is no longer the one
// that a write expected: it was changed or deleted, or, with Expected 0, its
// id is taken. It matches [ErrConflict].
type OptimisticLockError struct {
	Aggregate, ID    string
	Expected, Actual int64
}

func (e *OptimisticLockError) Error() string {
	// An id may be a user's text, which must not break a log's lines.
	id := strconv.Quote(e.ID)
	return fmt.Sprintf("optimistic lock conflict on %s#%s: expected version %d but found %d: "+
		"another process modified this aggregate concurrently", e.Aggregate, id[1:len(id)-1], e.Expected, e.Actual)
}

// Is reports whether target is [ErrConflict].
func (e *OptimisticLockError) Is(target error) bool { return target == ErrConflict }

// BatchError reports that a batch wrote nothing because some of it was stale.
type BatchError struct {
	// Conflicts names every stale aggregate, in the order of the input.
	Conflicts []*OptimisticLockError
}

func (e *BatchError) Error() string {
	const shown = 3
	var b strings.Builder
	fmt.Fprintf(&b, "batch not written, %d stale", len(e.Conflicts))
	for _, c := range e.Conflicts[:min(shown, len(e.Conflicts))] {
		b.WriteString("; " + c.Error())
	}
	if more := len(e.Conflicts) - shown; more > 0 {
		fmt.Fprintf(&b, "; and %d more", more)
	}
	return b.String()
}

// Unwrap returns each conflict.
func (e *BatchError) Unwrap() []error {
	errs := make([]error, len(e.Conflicts))
	for i, c := range e.Conflicts {
		errs[i] = c
	}
	return errs
}

// DuplicateError reports a broken unique key. It matches [ErrDuplicate].
type DuplicateError struct {
	// Constraint names the key as the store does: "accounts_email_key" on
	// PostgreSQL and in memory, "accounts.email" on SQLite.
	Constraint string
	// Err is the driver's error, if there was a driver.
	Err error
}

// Error leaves the driver's text out, since that may quote the value.
func (e *DuplicateError) Error() string { return fmt.Sprintf("%v: %s", ErrDuplicate, e.Constraint) }

// Is reports whether target is [ErrDuplicate].
func (e *DuplicateError) Is(target error) bool { return target == ErrDuplicate }

// Unwrap returns the driver's error.
func (e *DuplicateError) Unwrap() error { return e.Err }

// ConstraintError reports a broken foreign key or CHECK. It matches [ErrConstraint].
type ConstraintError struct {
	// Constraint is its name. SQLite gives none for a foreign key, and the
	// expression for a CHECK that has none.
	Constraint string
	// Err is the driver's error.
	Err error
}

// Error leaves the driver's text out, since that may quote the value.
func (e *ConstraintError) Error() string {
	if e.Constraint == "" {
		return ErrConstraint.Error()
	}
	return fmt.Sprintf("%v: %s", ErrConstraint, e.Constraint)
}

// Is reports whether target is [ErrConstraint].
func (e *ConstraintError) Is(target error) bool { return target == ErrConstraint }

// Unwrap returns the driver's error.
func (e *ConstraintError) Unwrap() error { return e.Err }
