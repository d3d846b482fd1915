package httpconflict_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
	"github.com/lockstep/lockstep/unitofwork"
)

type pageRepository = httpconflict.Repository[Page]

// writes has Update and Delete in one shape.
var writes = map[string]func(*http.Request, pageRepository, domain.ID[Page], *httpconflict.Config, func(*Page) error) error{
	"Update": func(r *http.Request, pages pageRepository, id domain.ID[Page], cfg *httpconflict.Config, decide func(*Page) error) error {
		_, err := httpconflict.Update(r, pages, id, cfg, decide)
		return err
	},
	"Delete": httpconflict.Delete[Page],
}

func allow(*Page) error { return nil }

func untouched(t *testing.T, pages pageRepository) bool {
	page, err := pages.FindByID(t.Context(), "home")
	return err == nil && page.Version() == 3
}

func TestAWriteHappensOnlyIfItsPreconditionsHold(t *testing.T) {
	optional, proxied := &httpconflict.Config{Optional: true}, &httpconflict.Config{AcceptProxyTags: true}
	for _, c := range []struct {
		headers string
		cfg     *httpconflict.Config
		status  int
		says    string
	}{
		{`If-Match: "3"`, nil, 200, ""},
		{`if-match:  "3" `, nil, 200, ""},
		{`If-Match: *`, nil, 200, ""},
		{`If-Match: "2", "3"`, nil, 200, ""},
		{`If-Match: ,"a,b",,	"3",`, nil, 200, ""},
		{"If-Match: \"2\"\nIf-Match: \"3\"", nil, 200, ""},
		{`If-Match: "2"`, nil, 412, "modified"},
		{`If-Match: "2"`, optional, 412, "modified"},
		{`If-Match: "2", "4"`, nil, 412, "modified"},
		{`If-Match: "03", "+3", "3.0", "*", "", "3-other", "18446744073709551619"`, proxied, 412, "modified"},
		{`If-Match: "-1"`, nil, 412, "modified"},
		{`If-Match: "0"`, nil, 412, "modified"},
		{`If-Match: "3-0123456789abcdef"`, nil, 412, "modified"},

		{`If-Match: W/"3"`, nil, 412, "AcceptProxyTags"},
		{`If-Match: "3-gzip"`, nil, 412, "compressing proxy"},
		{`If-Match: "2", W/"3"`, nil, 412, "compressing proxy"},
		{`If-Match: W/"3"`, proxied, 200, ""},
		{`If-Match: "3-gzip"`, proxied, 200, ""},
		{`If-Match: W/"3-br"`, proxied, 200, ""},
		{`If-Match: W/"2-gzip"`, proxied, 412, "modified"},

		{``, nil, 428, "If-Match"},
		{``, optional, 200, ""},
		{`If-Match:`, optional, 400, "cannot be read"},
		{`If-Match: ,`, optional, 400, "cannot be read"},
		{`If-Match: 3`, optional, 400, "double quotes"},
		{`If-Match: "3`, optional, 400, "cannot be read"},
		{`If-Match: "3" "4"`, optional, 400, "cannot be read"},
		{`If-Match: w/"3"`, proxied, 400, "cannot be read"},
		{`If-Match: *, "2"`, optional, 400, "cannot be read"},
		{`If-Match: ` + strings.Repeat(`"3",`, httpconflict.MaxHeaderBytes/4), nil, 200, ""},
		{`If-Match: ,` + strings.Repeat(`"3",`, httpconflict.MaxHeaderBytes/4), optional, 431, "4096 bytes"},

		{`If-None-Match: *`, optional, 412, "If-None-Match"},
		{"If-Match: \"3\"\nIf-None-Match: W/\"3\"", nil, 412, "If-None-Match"},
		{"If-Match: \"3\"\nIf-None-Match: \"2\"", nil, 200, ""},
		{"If-Match: \"3\"\nIf-None-Match:", nil, 200, ""},
		{`If-None-Match: 3`, optional, 400, "If-None-Match cannot be read"},
	} {
		for name, write := range writes {
			pages, decided := pagesAtVersion3(inmemory.New()), false
			err := write(request("PUT", strings.Split(c.headers, "\n")...), pages, "home", c.cfg, func(*Page) error {
				decided = true
				return nil
			})
			require.Equal(t, c.status, httpconflict.Status(err), "%s %.80s: %v", name, c.headers, err)
			assert.Equal(t, err == nil, decided, "%s %.80s", name, c.headers)
			assert.Equal(t, err != nil, untouched(t, pages), "%s %.80s", name, c.headers)
			if err != nil {
				assert.ErrorContains(t, err, c.says)
			}
		}
	}
}

func TestAMissingAggregateIsNotFoundWhateverTheTag(t *testing.T) {
	for name, write := range writes {
		for _, tags := range []string{`"3"`, `*`, `"2", "3"`, `W/"3"`, `"other"`} {
			err := write(request("PUT", "If-Match: "+tags), pagesAtVersion3(inmemory.New()), "gone", nil, allow)
			assert.Equal(t, 404, httpconflict.Status(err), "%s %s", name, tags)
		}
	}
}

func TestAConflictFromDecideIsNotAFailedPrecondition(t *testing.T) {
	for name, write := range writes {
		pages := pagesAtVersion3(inmemory.New())
		err := write(request("PUT", `If-Match: "3"`), pages, "home", nil, func(*Page) error { return &domain.OptimisticLockError{} })
		assert.Equal(t, 409, httpconflict.Status(err), name)
		assert.True(t, untouched(t, pages), name)
	}
}

func TestAFailedPreconditionIsNotRetried(t *testing.T) {
	store := inmemory.New()
	pages := pagesAtVersion3(store)
	for name, write := range writes {
		for _, tags := range []string{`"2"`, `"1", "2"`} {
			attempts := 0
			err := unitofwork.New(store, nil).RunWithRetry(t.Context(), func(ctx context.Context) error {
				attempts++
				return write(request("PUT", "If-Match: "+tags).WithContext(ctx), pages, "home", nil, allow)
			})
			assert.Equal(t, 412, httpconflict.Status(err), "%s %s", name, tags)
			assert.Equal(t, 1, attempts, "%s %s", name, tags)
		}
	}
}

func TestARivalAfterTheCheckIsNotOverwritten(t *testing.T) {
	const schema = "CREATE TABLE pages (id text PRIMARY KEY, text text NOT NULL, lock_version bigint NOT NULL)"
	stores := map[string]func(*testing.T) (repository.Store, error){
		"inmemory": func(*testing.T) (repository.Store, error) { return inmemory.New(), nil },
		"sqlite": func(t *testing.T) (repository.Store, error) {
			db := testdb.SQLite(t)
			testdb.Exec(t, db, schema)
			return dbal.New(db, nil)
		},
		"postgresql": func(t *testing.T) (repository.Store, error) {
			db := testdb.Postgres(t, "postgres")
			testdb.Exec(t, db, schema)
			return postgresbatch.New(db, nil)
		},
	}
	for storeName, open := range stores {
		for name, write := range writes {
			for _, tags := range []string{`"3"`, `"2", "3"`} {
				t.Run(storeName+"/"+name+"/"+tags, func(t *testing.T) {
					store, err := open(t)
					require.NoError(t, err)
					pages := pagesAtVersion3(store)
					rival, err := pages.FindByID(t.Context(), "home")
					require.NoError(t, err)

					err = write(request("PUT", "If-Match: "+tags), pages, "home", nil, func(*Page) error {
						rival.Text = "rival"
						return pages.Save(t.Context(), rival)
					})
					assert.Equal(t, 412, httpconflict.Status(err), err)
					stored, err := pages.FindByID(t.Context(), "home")
					require.NoError(t, err)
					assert.Equal(t, rival, stored)
				})
			}
		}
	}
}

func TestNotModifiedComparesWeakly(t *testing.T) {
	page, err := pagesAtVersion3(inmemory.New()).FindByID(t.Context(), "home")
	require.NoError(t, err)
	tag := httpconflict.ETag(page)
	for _, c := range []struct {
		header string
		cfg    *httpconflict.Config
		status int
	}{
		{``, nil, 200},
		{`If-None-Match: "2"`, nil, 200},
		{`If-None-Match: "3"`, nil, 304},
		{`If-None-Match: "1", W/"3"`, nil, 304},
		{`If-None-Match: *`, nil, 304},
		{`If-None-Match: ` + tag, nil, 304},
		{`If-None-Match: W/` + tag, nil, 304},
		{`If-None-Match: "3-0123456789abcdef"`, nil, 200},
		{`If-None-Match: ` + strings.TrimSuffix(tag, `"`) + `-gzip"`, &httpconflict.Config{AcceptProxyTags: true}, 304},
		{`If-None-Match:`, nil, 200},
		{`If-None-Match: ,`, nil, 200},
		{`If-None-Match: "3-gzip"`, nil, 200},
		{`If-None-Match: "3-gzip"`, &httpconflict.Config{AcceptProxyTags: true}, 304},
		{`If-None-Match: 3`, nil, 400},
		{`If-Match: "3"`, nil, 200},
		{"If-Match: \"2\"\nIf-None-Match: \"3\"", nil, 412},
	} {
		w := httptest.NewRecorder()
		answered := httpconflict.NotModified(w, request("GET", strings.Split(c.header, "\n")...), page, c.cfg)
		assert.Equal(t, c.status, w.Code, c.header)
		assert.Equal(t, c.status != 200, answered, c.header)
		if c.status < 400 {
			assert.Equal(t, tag, w.Header().Get("ETag"), c.header)
			assert.Empty(t, w.Body.String(), c.header)
		}
	}
}

// scan reads RFC 9110's grammar byte by byte, independently of the parser.
func scan(header string) (tags []string, ok bool) {
	for rest := strings.TrimLeft(header, ", \t"); rest != ""; rest = strings.TrimLeft(rest, ", \t") {
		inside, opened := strings.CutPrefix(strings.TrimPrefix(rest, "W/"), `"`)
		opaque, after, closed := strings.Cut(inside, `"`)
		if !opened || !closed || strings.ContainsFunc(opaque, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
			return nil, false
		}
		tags = append(tags, rest[:len(rest)-len(after)])
		if rest = strings.TrimLeft(after, " \t"); rest != "" && rest[0] != ',' {
			return nil, false
		}
	}
	return tags, len(tags) > 0
}

func FuzzIfMatchWritesOnlyWhenItNamesTheVersion(f *testing.F) {
	for _, seed := range []string{`"3"`, `*`, ``, `"2", "3"`, `W/"3"`, `"a,"3"`, `","3","`, "\"\xff\",\"3\"", `"3"x`, "\"3\"\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		tags, readable := scan(header)
		want := 412
		switch trimmed := strings.Trim(header, " \t"); {
		case len(trimmed) > httpconflict.MaxHeaderBytes:
			want = 431
		case trimmed == "*" || slices.Contains(tags, `"3"`):
			want = 200
		case !readable:
			want = 400
		}
		pages, r := pagesAtVersion3(inmemory.New()), request("PUT")
		r.Header["If-Match"] = []string{header}
		_, err := httpconflict.Update(r, pages, "home", &httpconflict.Config{Optional: true}, allow)
		require.Equal(t, want, httpconflict.Status(err))
		require.Equal(t, want != 200, untouched(t, pages))
	})
}
