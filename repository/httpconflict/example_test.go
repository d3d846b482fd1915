package httpconflict_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
)

type Page struct {
	domain.Root[Page]
	Text string `db:"text"`
}

// pagesAtVersion3 returns a repository with one page, "home".
func pagesAtVersion3(store repository.Store) *repository.WriteRepository[Page] {
	pages, err := repository.New(store, repository.Mapping[Page]{Table: "pages", Key: repository.TextKey}, nil)
	home := &Page{Root: domain.NewRoot[Page]("home")}
	for err == nil && home.Version() < 3 {
		err = pages.Save(context.Background(), home)
	}
	if err != nil {
		log.Fatal(err)
	}
	return pages
}

// request makes a request with headers such as `If-Match: "3"`.
func request(method string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "/pages/home", nil)
	for _, line := range headers {
		if name, value, ok := strings.Cut(line, ":"); ok {
			r.Header.Add(name, value)
		}
	}
	return r
}

func ExampleWrite() {
	w := httptest.NewRecorder()
	err := &domain.OptimisticLockError{Aggregate: "bank.Account", ID: "42", Expected: 3, Actual: domain.UnknownVersion}
	if !httpconflict.Write(w, err) {
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
	fmt.Print(w.Body)
	// Output: {"type":"about:blank","title":"Conflict","status":409,"detail":"Account was modified by another operation. Please retry.","error":"Account was modified by another operation. Please retry."}
}

func ExampleHandler() {
	handler := httpconflict.Handler(func(http.ResponseWriter, *http.Request) error {
		return &httpconflict.Error{Status: http.StatusUnprocessableEntity, Message: "Insufficient funds."}
	}, nil)

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, request("POST"))
	fmt.Println(w.Code, w.Header().Get("Content-Type"))
	// Output: 422 application/problem+json
}

func ExampleUpdate() {
	pages := pagesAtVersion3(inmemory.New())
	put := httpconflict.Handler(func(w http.ResponseWriter, r *http.Request) error {
		page, err := httpconflict.Update(r, pages, "home", nil, func(p *Page) error {
			p.Text = "Welcome"
			return nil
		})
		if err != nil {
			return err
		}
		w.Header().Set("ETag", httpconflict.ETag(page))
		return nil
	}, nil)

	seen, _ := pages.FindByID(context.Background(), "home")
	for range 2 { // two editors, who both read that
		w := httptest.NewRecorder()
		put.ServeHTTP(w, request("PUT", "If-Match: "+httpconflict.ETag(seen)))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 412
}

func ExampleDelete() {
	pages := pagesAtVersion3(inmemory.New())
	for _, header := range []string{``, `If-Match: "2"`, `If-Match: "3"`} {
		err := httpconflict.Delete(request("DELETE", header), pages, "home", nil, nil)
		fmt.Println(httpconflict.Status(err))
	}
	// Output:
	// 428
	// 412
	// 200
}

func ExampleNotModified() {
	page, _ := pagesAtVersion3(inmemory.New()).FindByID(context.Background(), "home")
	w, r := httptest.NewRecorder(), request("GET", "If-None-Match: "+httpconflict.ETag(page))
	if !httpconflict.NotModified(w, r, page, nil) {
		fmt.Fprint(w, "the page")
	}
	fmt.Println(w.Code)
	// Output: 304
}

func ExampleETag() {
	page, _ := pagesAtVersion3(inmemory.New()).FindByID(context.Background(), "home")
	fmt.Println(httpconflict.ETag(page))
	// Output: "3-804a3893a6b048fe"
}
