package sqlengine

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"regexp"
	"strings"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// A Classifier knows a driver's errors.
type Classifier interface {
	Classify(err error) Fault
}

// A Fault is what an error of the driver means.
type Fault struct {
	Kind FaultKind
	// Constraint names the unique key of a Duplicate, or what a Violation broke.
	Constraint string
	// Invalid, if set, says why the database refused a value, and does not quote it.
	Invalid string
	// Remedy, if set, is added to the error's text.
	Remedy string
	// Unavailable says that the server is going down, coming up, or full.
	Unavailable bool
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
	Violation // of a foreign key or a CHECK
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
	if isTranslated(e.Cause) {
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

// The reasons for which a database refuses a value.
const (
	TooLong    = "it is too long"
	OutOfRange = "it is out of range"
	NotOfType  = "it is not of the column's type, or not one of its labels"
)

// An invalidError leaves the driver's text out, since that may quote the value.
type invalidError struct {
	reason string
	cause  error
}

func (e *invalidError) Error() string {
	return fmt.Sprintf("%v: the database refused it, since %s", domain.ErrInvalidValue, e.reason)
}

func (e *invalidError) Is(target error) bool { return target == domain.ErrInvalidValue }

func (e *invalidError) Unwrap() error { return e.cause }

// isTranslated reports whether err matches one of the refusals that translate gives.
func isTranslated(err error) bool {
	return errors.Is(err, domain.ErrConflict) || errors.Is(err, domain.ErrDuplicate) ||
		errors.Is(err, domain.ErrConstraint) || errors.Is(err, domain.ErrInvalidValue)
}

// translate gives a driver's error the meaning that callers test for.
func translate(c Classifier, err error) error {
	if err == nil || errors.Is(err, domain.ErrOutcomeUnknown) || isTranslated(err) {
		return err
	}
	switch f := c.Classify(err); {
	case f.Kind == Duplicate:
		return &domain.DuplicateError{Constraint: f.Constraint, Err: err}
	case f.Kind == Violation:
		return &domain.ConstraintError{Constraint: f.Constraint, Err: err}
	case f.Invalid != "":
		return &invalidError{f.Invalid, err}
	case f.Kind == Conflict || f.Kind == Outdated:
		return fmt.Errorf("%w: %w", domain.ErrConflict, err)
	case f.Remedy != "":
		return fmt.Errorf("%w: %s", err, f.Remedy)
	case f.Unavailable || IsBroken(err) || isUnreachable(err):
		return unavailableError{err}
	}
	return err
}

// blameMigration names the remedy if one of the library's own tables seems to be missing
// before it has been described, as it is when SQLite takes its write lock.
func (x *executor) blameMigration(schema *storage.Schema, err error) error {
	if schema.Migration != "" && x.engine.dialect.Classify(err).Kind == Suspect {
		return fmt.Errorf("%w: run the files of %s", err, schema.Migration)
	}
	return err
}

type unavailableError struct{ error }

func (unavailableError) Is(target error) bool { return target == storage.ErrUnavailable }

func (e unavailableError) Unwrap() error { return e.error }

// IsBroken reports whether a connection broke under a statement, in any driver's words.
func IsBroken(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "dial"
	}
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) ||
		err != nil && (strings.HasSuffix(err.Error(), "conn closed") || strings.HasSuffix(err.Error(), "invalid connection"))
}

// NameIn returns what a pattern's group matches in an error's text, or "".
func NameIn(err error, pattern *regexp.Regexp) string {
	if match := pattern.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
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
