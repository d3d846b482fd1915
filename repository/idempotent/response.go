package idempotent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/httpconflict"
)

// A response is an http.ResponseWriter that holds all that it is given.
type response struct {
	status int
	// header is the handler's to change, and sent is how it was when the status was set.
	header, sent http.Header
	body         bytes.Buffer
	tooLarge     bool
	encoded      []byte
}

// newResponse starts from the headers that outer middleware has set.
func newResponse(outer http.Header) *response { return &response{header: outer.Clone()} }

func (r *response) Header() http.Header { return r.header }

func (r *response) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status, r.sent = status, r.header.Clone()
	}
}

var errTooLarge = &httpconflict.Error{
	Status:  http.StatusInternalServerError,
	Message: "The response is too large to keep for an Idempotency-Key, so the request was rolled back.",
}

func (r *response) Write(b []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.tooLarge = r.tooLarge || r.body.Len()+len(b) > MaxSize; r.tooLarge {
		return 0, errTooLarge
	}
	return r.body.Write(b)
}

// Flush sends nothing, since nothing is committed yet.
func (r *response) Flush() { r.WriteHeader(http.StatusOK) }

// head is the first line of a stored response, in JSON. The body follows as it is.
type head struct {
	Status int `json:"status"`
	// Header holds what the handler changed, and null for what it removed. Values are
	// bytes, since they need not be UTF-8.
	Header map[string][][]byte `json:"header"`
}

// encode returns the response as it is stored, or why it is not to be. Outer middleware
// sets its own headers anew for each repeat.
func (r *response) encode(outer http.Header) ([]byte, error) {
	switch r.WriteHeader(http.StatusOK); {
	case r.tooLarge:
		return nil, errTooLarge
	case r.status >= http.StatusBadRequest:
		return nil, errRefused
	}
	h := head{Status: r.status, Header: map[string][][]byte{}}
	for name := range outer {
		if _, kept := r.sent[name]; !kept {
			h.Header[name] = nil
		}
	}
	for name, values := range r.sent {
		if before, was := outer[name]; !was || !slices.Equal(before, values) {
			h.Header[name] = [][]byte{} // with no values, it keeps net/http from adding its own
			for _, value := range values {
				h.Header[name] = append(h.Header[name], []byte(value))
			}
		}
	}
	maps.DeleteFunc(h.Header, func(name string, _ [][]byte) bool { return strings.EqualFold(name, "Set-Cookie") })
	line, err := json.Marshal(h)
	r.encoded = slices.Concat(line, []byte("\n"), r.body.Bytes())
	return r.encoded, err
}

func decodeResponse(stored []byte, outer http.Header) (*response, error) {
	line, body, _ := bytes.Cut(stored, []byte("\n"))
	var h head
	if err := json.Unmarshal(line, &h); err != nil {
		return nil, fmt.Errorf("read the stored response: %w", err)
	}
	r := newResponse(outer)
	for name, values := range h.Header {
		if r.header[name] = nil; values == nil {
			delete(r.header, name)
		}
		for _, value := range values {
			r.header[name] = append(r.header[name], string(value))
		}
	}
	r.WriteHeader(h.Status)
	r.body.Write(body)
	return r, nil
}

func (r *response) send(w http.ResponseWriter) {
	clear(w.Header())
	maps.Copy(w.Header(), r.sent)
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body.Bytes()) // it fails only if the client has gone
}
