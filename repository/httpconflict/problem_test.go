package httpconflict_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/httpconflict"
)

var errDriver = errors.New(`pq: UPDATE secret_table: "secret value"`)

func TestEachErrorGetsItsProblemAndLeaksNothing(t *testing.T) {
	stale := &domain.OptimisticLockError{Aggregate: "secret.Account", ID: "secret"}
	for _, c := range []struct {
		err     error
		status  int
		message string
	}{
		{stale, 409, "Account was modified by another operation. Please retry."},
		{&domain.BatchError{Conflicts: []*domain.OptimisticLockError{stale}}, 409, "Account was modified"},
		{&domain.OptimisticLockError{Aggregate: "secret.Box[example.com/secret.T]"}, 409, "Box was modified"},
		{domain.ErrConflict, 409, "The resource was modified"},
		{&domain.DuplicateError{Constraint: "secret_key", Err: errDriver}, 409, "A value that must be unique"},
		{domain.ErrLocked, 409, "locked"},
		{domain.ErrNotFound, 404, "not found"},
		{domain.ErrInvalidID, 400, "id is not valid"},
		{domain.ErrInvalidValue, 400, "not valid"},
		{&domain.ConstraintError{Constraint: "secret_fkey", Err: errDriver}, 422, "breaks a rule"},
		{domain.ErrNoTenant, 500, "failed on the server"},
		{errors.Join(stale, domain.ErrOutcomeUnknown), 500, "safe to repeat"},
		{&httpconflict.Error{Status: 422, Message: "Refused.", Err: domain.ErrOutcomeUnknown}, 500, "safe to repeat"},
		{&httpconflict.Error{Status: 422, Message: `No "funds".`, Err: stale}, 422, `No "funds".`},
		{&httpconflict.Error{Message: "No status."}, 500, "No status."},
	} {
		err := fmt.Errorf("%w: %w", errDriver, c.err)
		w := httptest.NewRecorder()
		w.Header().Set("ETag", `"1"`)
		require.True(t, httpconflict.Write(w, err), err)
		assert.Equal(t, c.status, w.Code, err)
		assert.Equal(t, c.status, httpconflict.Status(err), err)
		assert.Equal(t, http.Header{"Content-Type": {"application/problem+json"}, "Cache-Control": {"no-store"}}, w.Header())
		assert.NotContains(t, w.Body.String(), "secret")

		var body map[string]any
		require.NoError(t, json.Unmarshal(w.Body.Bytes(), &body))
		assert.Contains(t, body["detail"], c.message)
		assert.Equal(t, map[string]any{
			"type": "about:blank", "title": http.StatusText(c.status), "status": float64(c.status),
			"detail": body["detail"], "error": body["detail"],
		}, body)
	}
}

func TestOtherErrorsAreLeftToTheCaller(t *testing.T) {
	for status, err := range map[int]error{200: nil, 500: errDriver} {
		w := httptest.NewRecorder()
		assert.False(t, httpconflict.Write(w, err))
		assert.Equal(t, httptest.NewRecorder(), w)
		assert.Equal(t, status, httpconflict.Status(err))
	}
}

func TestHandlerReportsWhatTheClientIsNotTold(t *testing.T) {
	for name, c := range map[string]struct {
		before   func(http.ResponseWriter)
		err      error
		status   int
		body     string
		reported bool
	}{
		"success":         {nil, nil, 200, `^$`, false},
		"conflict":        {nil, domain.ErrConflict, 409, `Please retry`, false},
		"unknown outcome": {nil, domain.ErrOutcomeUnknown, 500, `safe to repeat`, true},
		"foreign error":   {nil, errDriver, 500, `"The request failed on the server."}`, true},
		"after a body":    {func(w http.ResponseWriter) { _, _ = io.WriteString(w, "half") }, domain.ErrConflict, 200, `^half$`, true},
		"after a status":  {func(w http.ResponseWriter) { w.WriteHeader(201) }, domain.ErrConflict, 201, `^$`, true},
		"after a flush":   {func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }, errDriver, 200, `^$`, true},
	} {
		var reported error
		w := httptest.NewRecorder()
		httpconflict.Handler(func(w http.ResponseWriter, _ *http.Request) error {
			if c.before != nil {
				c.before(w)
			}
			return c.err
		}, func(_ *http.Request, err error) { reported = err }).ServeHTTP(w, request("GET"))
		assert.Equal(t, c.status, w.Code, name)
		assert.Regexp(t, c.body, w.Body.String(), name)
		assert.Equal(t, c.reported, reported != nil, name)
	}
}

func TestHandlerLogsNoErrorTextByDefault(t *testing.T) {
	var out strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&out)
	httpconflict.Handler(func(http.ResponseWriter, *http.Request) error { return errDriver }, nil).
		ServeHTTP(httptest.NewRecorder(), request("GET"))
	assert.Contains(t, out.String(), "ERROR request failed")
	assert.NotContains(t, out.String(), "secret")
}
