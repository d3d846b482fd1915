package httpconflict

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/lockstep/lockstep/domain"
)

// Error is an error with its own response. Failed preconditions are of this
// type, and an application may return one for its own refusals.
type Error struct {
	// Status is from 400 to 599. Any other is sent as 500.
	Status int
	// Message is shown to the client.
	Message string
	// Err is the cause, if any. The client does not see it.
	Err error
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Status returns the status that [Write] sends for err. It is 200 for nil, and
// 500 for an error that Write does not know.
func Status(err error) int {
	if err == nil {
		return http.StatusOK
	}
	status, _ := classify(err)
	return cmp.Or(status, http.StatusInternalServerError)
}

// Write answers with problem JSON if err is, or wraps, an [Error] or one of
// package domain's errors. Otherwise it writes nothing and returns false.
func Write(w http.ResponseWriter, err error) bool {
	status, message := classify(err)
	if status != 0 {
		writeProblem(w, status, message)
	}
	return status != 0
}

const serverFailure = "The request failed on the server."

// classify returns 0 for an error that is not ours.
func classify(err error) (status int, message string) {
	own, _ := errors.AsType[*Error](err)
	switch {
	// This comes first, since any 4xx would tell the client that nothing was written.
	case errors.Is(err, domain.ErrOutcomeUnknown):
		return http.StatusInternalServerError, "The change may or may not have been saved. Repeat the request only if it is safe to repeat."
	case own != nil && (own.Status < 400 || own.Status > 599):
		return http.StatusInternalServerError, own.Message
	case own != nil:
		return own.Status, own.Message
	case errors.Is(err, domain.ErrConflict):
		return http.StatusConflict, subject(err) + " was modified by another operation. Please retry."
	case errors.Is(err, domain.ErrDuplicate):
		return http.StatusConflict, "A value that must be unique is already in use."
	case errors.Is(err, domain.ErrLocked):
		return http.StatusConflict, "The resource is locked by another operation. Please retry."
	case errors.Is(err, domain.ErrNotFound):
		return http.StatusNotFound, "The resource was not found."
	case errors.Is(err, domain.ErrInvalidID):
		return http.StatusBadRequest, "The id is not valid."
	case errors.Is(err, domain.ErrInvalidValue):
		return http.StatusBadRequest, "A value is not valid, is too long or is out of range."
	case errors.Is(err, domain.ErrConstraint):
		return http.StatusUnprocessableEntity, "The change breaks a rule of the data, or a reference between resources."
	case errors.Is(err, domain.ErrKeyReused):
		return http.StatusUnprocessableEntity, "The idempotency key was already used for another request."
	case errors.Is(err, domain.ErrNoTenant): // the server's code has to name it
		return http.StatusInternalServerError, serverFailure
	}
	return 0, ""
}

// subject names what a conflict was on, without its package or type arguments.
func subject(err error) string {
	var name string
	if stale, _ := errors.AsType[*domain.OptimisticLockError](err); stale != nil {
		name, _, _ = strings.Cut(stale.Aggregate, "[")
		name = name[strings.LastIndexByte(name, '.')+1:]
	}
	return cmp.Or(name, "The resource")
}

type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Error  string `json:"error"`
}

func writeProblem(w http.ResponseWriter, status int, message string) {
	h := w.Header()
	// These may have been set for the response that the problem replaces.
	h.Del("ETag")
	h.Del("Content-Length")
	h.Set("Content-Type", "application/problem+json")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	// It fails only if the client has gone.
	_ = json.NewEncoder(w).Encode(problem{"about:blank", http.StatusText(status), status, message, message})
}
