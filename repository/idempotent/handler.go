package idempotent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
	"github.com/lockstep/lockstep/repository/internal/receipt"
)

const (
	// MaxKey is the most bytes in an Idempotency-Key.
	MaxKey = 255
	// MaxSize is the most bytes in the body of a request that has a key, and in a response
	// or a result that is kept.
	MaxSize = 10 << 20
)

// Handler makes each request that has an Idempotency-Key header happen once. GET, HEAD and
// requests without the header go straight to next.
//
// It runs next in a unit of work, in which an Update gets past a conflict by itself, and
// holds the response until that has committed. A repeat gets the same status, headers and
// body, but no cookies. Another method, URL or body under the same key is answered with 422.
// A response of 400 or more rolls the unit back, is not kept, and leaves the key free.
//
// caller names who sent a request, such as the signed-in user. Keys are each caller's own,
// so those for whom it returns one name can read each other's responses. Put Handler inside
// the middleware that authenticates, and that sets the tenant. It panics if an argument is nil.
func Handler(store repository.Store, caller func(*http.Request) string, next http.Handler) http.Handler {
	receipts, err := open(store)
	if err != nil || caller == nil || next == nil {
		panic("idempotent: Handler needs a store, a caller function and a handler")
	}
	keyed := httpconflict.Handler(handler{receipts, caller, next}.serve, report)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || r.Method == http.MethodHead || len(r.Header.Values(keyHeader)) == 0 {
			next.ServeHTTP(w, r)
		} else {
			keyed.ServeHTTP(w, r)
		}
	})
}

type handler struct {
	receipts *txn.Store
	caller   func(*http.Request) string
	next     http.Handler
}

var errRefused = errors.New("the response is an error")

func (h handler) serve(w http.ResponseWriter, r *http.Request) error {
	key, err := keyOf(r.Header)
	if err != nil {
		return err
	}
	body, err := bodyOf(w, r)
	if err != nil {
		return err
	}
	requestIn := func(ctx context.Context) *http.Request {
		request := r.Clone(ctx)
		request.Body = io.NopCloser(strings.NewReader(body))
		return request
	}
	// The prefix keeps a caller without a name from the keys that the service itself uses.
	// Outer middleware that has parsed a form has left no body.
	command, err := receipt.New(repository.TenantOf(r.Context()), "http:"+h.caller(requestIn(r.Context())), key,
		r.Method, r.URL.RequestURI(), body, r.PostForm.Encode())
	if err != nil {
		return err
	}
	var answer *response
	var served bool
	unit := func(ctx context.Context) error {
		stored, repeated, err := command.Once(ctx, h.receipts, func() ([]byte, error) {
			answer, served = newResponse(w.Header()), true
			h.next.ServeHTTP(answer, requestIn(ctx))
			return answer.encode(w.Header())
		})
		if err == nil && repeated && (answer == nil || !bytes.Equal(answer.encoded, stored)) { // else it has its cookies
			answer, err = decodeResponse(stored, w.Header())
		}
		return err
	}
	policy, _ := txn.Policy{}.Resolve()
	_, unobserved := observe.Start(r.Context(), &monitor.Hooks{}, monitor.Operation{})
	err = command.Settle(r.Context(), func() error {
		// Those who wait for one key may deadlock over it, which is before the handler has run.
		return policy.Retry(r.Context(), unobserved, func(attempt *txn.Attempt) error {
			err := h.receipts.RunOnce(r.Context(), unit)
			if served {
				return attempt.Final(err)
			}
			return err
		})
	})
	switch {
	case err == nil || errors.Is(err, errRefused):
		answer.send(w)
		return nil
	case !served:
		return receiptError{err}
	}
	return err
}

// A receiptError came before the handler ran, so its text quotes none of the application's values.
type receiptError struct{ error }

func (e receiptError) Unwrap() error { return e.error }

func report(r *http.Request, err error) {
	details := []any{"method", r.Method, "route", r.Pattern, "error_type", monitor.ErrorType(err)}
	if _, ok := errors.AsType[receiptError](err); ok {
		details = append(details, "error", err)
	}
	slog.ErrorContext(r.Context(), "request with an Idempotency-Key failed", details...)
}

const keyHeader = "Idempotency-Key"

var (
	// quoted is a string of RFC 8941, with any parameters, which say nothing here.
	quoted    = regexp.MustCompile(`^"((?:[^"\\]|\\["\\])*)"(?:;.*)?$`)
	unescaper = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// keyOf takes the key with or without quotes.
func keyOf(header http.Header) (key string, err error) {
	refuse := func(why string) (string, error) {
		return "", &httpconflict.Error{Status: http.StatusBadRequest, Message: "The Idempotency-Key " + why + "."}
	}
	for i, value := range header.Values(keyHeader) {
		value = strings.TrimSpace(value)
		if match := quoted.FindStringSubmatch(value); match != nil {
			value = unescaper.Replace(match[1])
		} else if strings.HasPrefix(value, `"`) {
			return refuse("starts with a quotation mark, and is not a quoted string")
		}
		if i > 0 && value != key {
			return refuse("is given twice")
		}
		key = value
	}
	if key == "" || len(key) > MaxKey {
		return refuse(fmt.Sprintf("must have from 1 to %d bytes", MaxKey))
	}
	return key, nil
}

func bodyOf(w http.ResponseWriter, r *http.Request) (string, error) {
	var body strings.Builder
	var err error
	if r.Body != nil && r.ContentLength <= MaxSize {
		_, err = io.Copy(&body, http.MaxBytesReader(w, r.Body, MaxSize))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || r.ContentLength > MaxSize {
		return "", &httpconflict.Error{Status: http.StatusRequestEntityTooLarge, Message: "The body is too large for a request with an Idempotency-Key.", Err: err}
	}
	if err != nil {
		return "", &httpconflict.Error{Status: http.StatusBadRequest, Message: "The body could not be read.", Err: err}
	}
	return body.String(), nil
}
