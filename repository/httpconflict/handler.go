package httpconflict

import (
	"log/slog"
	"net/http"

	"github.com/lockstep/lockstep/monitor"
)

// Handler adapts a function that returns errors. Those that [Write] knows get
// its answer, and any other a 500 that reveals nothing.
//
// An error that is the server's fault, or that comes after the response began, is
// passed to report. A nil report logs the route and [monitor.ErrorType] to slog's
// default logger, and leaves out the error's text, which may quote a column's value.
//
// To flush or hijack the connection, serve uses [http.NewResponseController].
func Handler(serve func(http.ResponseWriter, *http.Request) error, report func(*http.Request, error)) http.Handler {
	if report == nil {
		report = logType
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		response := &watched{ResponseWriter: w}
		err := serve(response, r)
		if err == nil {
			return
		}
		if response.began || Status(err) >= http.StatusInternalServerError {
			report(r, err)
		}
		if !response.began && !Write(w, err) {
			writeProblem(w, http.StatusInternalServerError, serverFailure)
		}
	})
}

func logType(r *http.Request, err error) {
	slog.ErrorContext(r.Context(), "request failed", "method", r.Method, "route", r.Pattern, "error_type", monitor.ErrorType(err))
}

// watched notes when it is too late for a problem to replace the response.
type watched struct {
	http.ResponseWriter
	began bool
}

func (w *watched) WriteHeader(status int) {
	w.began = w.began || status >= http.StatusOK
	w.ResponseWriter.WriteHeader(status)
}

func (w *watched) Write(b []byte) (int, error) {
	w.began = true
	return w.ResponseWriter.Write(b)
}

func (w *watched) FlushError() error {
	w.began = true
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *watched) Unwrap() http.ResponseWriter { return w.ResponseWriter }
