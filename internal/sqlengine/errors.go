package sqlengine

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/lockstep/lockstep/domain"
)

// A Classifier knows a driver's errors.
type Classifier interface {
	Classify(err error) Fault
}

// A Fault is what an error of the driver means.
type Fault struct {
	Kind FaultKind
	// Constraint names the unique key of a Duplicate.
	Constraint string
	// Remedy, if set, is added to the error's text.
	Remedy string
}

// FaultKind says what became of a statement that failed.
type FaultKind int

// The kinds of fault. A dialect calls an error a refusal only if it knows it for one.
const (
	// Lost is a broken connection, or anything else but the server's answer.
	Lost FaultKind = iota
	// Unclear is an answer that may have come after the statement committed.
	Unclear
	// Interrupted is Unclear, and the statement is known to be over.
	Interrupted
	// Refused, and all that follow, say that the statement had no effect.
	Refused
	Forbidden // for want of a right
	Duplicate
	Conflict
	// Outdated says that the table changed under a prepared statement.
	Outdated
	// Suspect may be the caller's mistake, or may be Outdated.
	Suspect
)

// IsRefusal reports whether the statement is known to have had no effect.
func (f Fault) IsRefusal() bool { return f.Kind >= Refused }

// An UnknownError reports a write that may have landed. It matches no other error
// of package domain, since each of those promises that nothing was written.
type UnknownError struct{ Cause error }

func (e *UnknownError) Error() string {
	return fmt.Sprintf("%v: %v", domain.ErrOutcomeUnknown, e.Cause)
}

// Is reports whether target is domain.ErrOutcomeUnknown.
func (e *UnknownError) Is(target error) bool { return target == domain.ErrOutcomeUnknown }

// Unwrap returns the cause, unless that would promise too much.
func (e *UnknownError) Unwrap() error {
	if errors.Is(e.Cause, domain.ErrConflict) || errors.Is(e.Cause, domain.ErrDuplicate) {
		return nil
	}
	return e.Cause
}

// A NotSentError says that a commit failed before it left the process.
type NotSentError struct{ Cause error }

func (e *NotSentError) Error() string { return e.Cause.Error() }

// Unwrap returns the cause.
func (e *NotSentError) Unwrap() error { return e.Cause }

func isNotSent(err error) bool {
	_, notSent := errors.AsType[*NotSentError](err)
	return notSent
}

// ErrSuppressed is the error of an insert that left no row and gave no reason.
var ErrSuppressed = errors.New("the row was not written: a trigger suppressed it or sent it to another table, " +
	"or the column takes its id for another spelling of a stored one")

// translate gives a driver's error the meaning that callers test for.
func translate(c Classifier, err error) error {
	if err == nil || errors.Is(err, domain.ErrOutcomeUnknown) || errors.Is(err, domain.ErrConflict) || errors.Is(err, domain.ErrDuplicate) {
		return err
	}
	switch f := c.Classify(err); {
	case f.Kind == Duplicate:
		return &domain.DuplicateError{Constraint: f.Constraint, Err: err}
	case f.Kind == Conflict || f.Kind == Outdated:
		return fmt.Errorf("%w: %w", domain.ErrConflict, err)
	case f.Remedy != "":
		return fmt.Errorf("%w: %s", err, f.Remedy)
	}
	return err
}

// FieldOf returns a field of a driver's struct, which cannot be imported. The result
// is zero if there is no such field.
func FieldOf(v any, name string) reflect.Value {
	s := reflect.Indirect(reflect.ValueOf(v))
	if s.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return s.FieldByName(name)
}
