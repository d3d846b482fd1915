package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
)

const maxBodyBytes = 64 << 10

type Page struct {
	domain.Root[Page]
	Text string `db:"text"`
}

type api struct {
	pages  *repository.WriteRepository[Page]
	report *monitor.Report
}

func newAPI(store repository.Store) (http.Handler, error) {
	report := monitor.NewReport(0)
	pages, err := repository.New(store,
		repository.Mapping[Page]{Table: "lockstep_pages", Key: repository.SerialKey},
		&repository.Config{Hooks: monitor.Join(report.Hooks(), monitor.Log(nil))})
	if err != nil {
		return nil, err
	}
	a := &api{pages: pages, report: report}
	mux := http.NewServeMux()
	mux.Handle("POST /pages", httpconflict.Handler(a.create, nil))
	mux.Handle("GET /pages/{id}", httpconflict.Handler(a.get, nil))
	mux.Handle("PUT /pages/{id}", httpconflict.Handler(a.put, nil))
	mux.Handle("DELETE /pages/{id}", httpconflict.Handler(a.delete, nil))
	mux.Handle("POST /pages/{id}/edits", httpconflict.Handler(a.edit, nil))
	mux.Handle("GET /debug/contention", httpconflict.Handler(a.contention, nil))
	return http.MaxBytesHandler(mux, maxBodyBytes), nil
}

func (a *api) create(w http.ResponseWriter, r *http.Request) error {
	in, err := readInput(r)
	if err != nil {
		return err
	}
	page := &Page{Text: in.Text}
	if err := a.pages.Save(r.Context(), page); err != nil {
		return err
	}
	w.Header().Set("Location", "/pages/"+page.ID().String())
	return writePage(w, http.StatusCreated, page)
}

func (a *api) get(w http.ResponseWriter, r *http.Request) error {
	page, err := a.pages.FindByID(r.Context(), pageID(r))
	if err != nil || httpconflict.NotModified(w, r, page, nil) {
		return err
	}
	return writePage(w, http.StatusOK, page)
}

// put takes the version from If-Match, so stale is 412.
func (a *api) put(w http.ResponseWriter, r *http.Request) error {
	in, err := readInput(r)
	if err != nil {
		return err
	}
	page, err := httpconflict.Update(r, a.pages, pageID(r), nil, in.apply)
	if err != nil {
		return err
	}
	return writePage(w, http.StatusOK, page)
}

// edit takes the version from the body, so stale is 409.
func (a *api) edit(w http.ResponseWriter, r *http.Request) error {
	in, err := readInput(r)
	if err != nil {
		return err
	}
	if in.Version == nil {
		return badRequest(`The body needs the "version" that was edited.`)
	}
	page, err := a.pages.UpdateAt(r.Context(), pageID(r), *in.Version, in.apply)
	if err != nil {
		return err
	}
	return writePage(w, http.StatusOK, page)
}

func (a *api) delete(w http.ResponseWriter, r *http.Request) error {
	if err := httpconflict.Delete(r, a.pages, pageID(r), nil, nil); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) contention(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, a.report.Snapshot())
}

func pageID(r *http.Request) domain.ID[Page] { return domain.ID[Page](r.PathValue("id")) }

type input struct {
	Text    string `json:"text"`
	Version *int64 `json:"version"`
}

func (in input) apply(page *Page) error {
	page.Text = in.Text
	return nil
}

func readInput(r *http.Request) (in input, err error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		message := fmt.Sprintf("The body is longer than %d bytes.", maxBodyBytes)
		return in, &httpconflict.Error{Status: http.StatusRequestEntityTooLarge, Message: message}
	}
	if err != nil || json.Unmarshal(body, &in) != nil || in.Text == "" {
		return in, badRequest(`The body must be JSON with a "text" that is not empty, and any "version" an integer.`)
	}
	return in, nil
}

func badRequest(message string) error {
	return &httpconflict.Error{Status: http.StatusBadRequest, Message: message}
}

func writePage(w http.ResponseWriter, status int, page *Page) error {
	w.Header().Set("ETag", httpconflict.ETag(page))
	return writeJSON(w, status, map[string]any{"id": page.ID(), "text": page.Text, "version": page.Version()})
}

func writeJSON(w http.ResponseWriter, status int, v any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(v)
}
