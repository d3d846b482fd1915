package idempotent_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/idempotent"
	"github.com/lockstep/lockstep/unitofwork"
)

// A service adds 1 to an account for each request, and then responds.
type service struct {
	http.Handler
	store    repository.Store
	accounts *repository.WriteRepository[Account]
}

func user(r *http.Request) string { return r.Header.Get("User") }

func newService(respond http.HandlerFunc) service {
	store, accounts := bank()
	return service{idempotent.Handler(store, user, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a := must(accounts.Update(r.Context(), "1", func(a *Account) error { return a.Withdraw(-1) }))
		w.Header().Set("Effects", fmt.Sprint(a.Version()-1))
		respond(w, r)
	})), store, accounts}
}

func (s service) effects() int { return int(must(s.accounts.FindByID(ctx, "1")).Version() - 1) }

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func request(method, target, body string, keys ...string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header["Idempotency-Key"] = keys
	return r
}

func post(keys ...string) *http.Request { return request(http.MethodPost, "/", "body", keys...) }

func send(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

type reply struct {
	status int
	header http.Header
	body   string
}

// overTheWire posts to a real server, which adds headers that a recorder would not.
func overTheWire(ctx context.Context, server *httptest.Server) (reply, error) {
	r := must(http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader("body")))
	r.Header.Set("Idempotency-Key", "k")
	response, err := server.Client().Do(r)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	response.Header.Del("Date")
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}, err
}

func serve(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func TestTheFirstResponseAndARepeatAreWhatTheHandlerAloneWouldSend(t *testing.T) {
	for name, respond := range map[string]http.HandlerFunc{
		"nothing":  func(http.ResponseWriter, *http.Request) {},
		"the body": echo,
		"204":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		"204 with a body": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusNoContent)
			echo(w, r)
		},
		"399 after an early hint": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(399)
		},
		"any bytes": func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Link"] = []string{"b", "caf\xe9", ""}
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, "\n\x00\xff\n")
		},
		"a header and a status that come too late": func(w http.ResponseWriter, r *http.Request) {
			echo(w, r)
			w.Header().Set("Late", "yes")
			w.WriteHeader(http.StatusConflict)
		},
		"no sniffing": func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"] = nil
			fmt.Fprint(w, "<html>")
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := must(overTheWire(ctx, serve(t, respond)))
			want.header.Set("Effects", "1")
			s := newService(respond)
			server := serve(t, s)
			require.Equal(t, want, must(overTheWire(ctx, server)))
			require.Equal(t, want, must(overTheWire(ctx, server)))
			require.Equal(t, 1, s.effects())
		})
	}
}

func TestCookiesAndOuterHeadersAreNotRepeated(t *testing.T) {
	s := newService(func(w http.ResponseWriter, _ *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
		w.Header()["set-cookie"] = []string{"other=secret"}
		w.Header().Add("Vary", "Accept")
		w.Header().Del("Removed")
	})
	outer := func(id string) http.Header {
		w := httptest.NewRecorder()
		maps.Copy(w.Header(), http.Header{"Request-Id": {id}, "Vary": {"Origin"}, "Removed": {id}, "Set-Cookie": {"outer=" + id}})
		s.ServeHTTP(w, post("k"))
		return w.Header()
	}
	require.Equal(t, []string{"outer=1", "session=secret"}, outer("1")["Set-Cookie"])
	require.Equal(t, http.Header{"Request-Id": {"2"}, "Vary": {"Origin", "Accept"}, "Effects": {"1"}, "Set-Cookie": {"outer=2"}}, outer("2"))
}

func TestAKeyIsTheSameWithOrWithoutQuotes(t *testing.T) {
	longest := strings.Repeat("k", idempotent.MaxKey)
	s := newService(echo)
	for i, spellings := range [][]string{{"k", `"k"`, ` "k";a=1 `}, {"K"}, {`a"b\`, `"a\"b\\"`}, {longest, `"` + longest + `"`}} {
		for _, key := range spellings {
			require.Equal(t, fmt.Sprint(i+1), send(s, post(key)).Header().Get("Effects"), key)
		}
		require.Equal(t, fmt.Sprint(i+1), send(s, post(spellings...)).Header().Get("Effects"), spellings)
	}
}

func TestABadKeyOrBodyIsRefusedBeforeTheHandler(t *testing.T) {
	s := newService(func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
	for _, keys := range [][]string{{""}, {`""`}, {`"open`}, {`"a\b"`}, {`"a", "b"`}, {"a", "b"}, {strings.Repeat("k", idempotent.MaxKey+1)}} {
		w := send(s, post(keys...))
		require.Equal(t, http.StatusBadRequest, w.Code, keys)
		require.Contains(t, w.Body.String(), "Idempotency-Key")
		require.Equal(t, "application/problem+json", w.Header().Get("Content-Type"))
	}
	for _, length := range []int64{idempotent.MaxSize + 1, -1} {
		r := request(http.MethodPost, "/", strings.Repeat("x", idempotent.MaxSize+1), "k")
		r.ContentLength = length
		require.Equal(t, http.StatusRequestEntityTooLarge, send(s, r).Code)
	}
	r := post("k")
	r.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
	require.Equal(t, http.StatusBadRequest, send(s, r).Code)
}

func TestTheLargestResponseIsKeptAndALargerOneRollsBack(t *testing.T) {
	s := newService(func(w http.ResponseWriter, r *http.Request) {
		echo(w, r)
		fmt.Fprint(w, r.URL.RawQuery)
	})
	largest := strings.Repeat("x", idempotent.MaxSize)
	w := send(s, request(http.MethodPost, "/?y", largest, "k"))
	require.Equal(t, http.StatusInternalServerError, w.Code)
	require.Contains(t, w.Body.String(), "too large to keep")
	require.Empty(t, w.Header().Get("Effects"))
	for range 2 {
		require.Equal(t, len(largest), send(s, request(http.MethodPost, "/", largest, "k")).Body.Len())
	}
	require.Equal(t, 1, s.effects())
}

func TestAnotherRequestUnderTheKeyIs422(t *testing.T) {
	s := newService(echo)
	send(s, request("POST", "/a", "b", "k"))
	for _, other := range [][3]string{{"PUT", "/a", "b"}, {"POST", "/b", "b"}, {"POST", "/a?q", "b"}, {"POST", "/a", "c"}, {"POST", "/ab", ""}} {
		require.Equal(t, http.StatusUnprocessableEntity, send(s, request(other[0], other[1], other[2], "k")).Code, other)
	}
	require.Equal(t, 1, s.effects())
}

func form(body string) *http.Request {
	r := request(http.MethodPost, "/", body, "k")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func TestAFormThatMiddlewareHasParsedIsStillCompared(t *testing.T) {
	s := newService(echo)
	status := func(body string) int {
		r := form(body)
		require.NoError(t, r.ParseForm())
		return send(s, r).Code
	}
	require.Equal(t, []int{200, 200, 422}, []int{status("amount=1"), status("amount=1"), status("amount=2")})
}

func TestTheCallerMayBeNamedInTheBody(t *testing.T) {
	store, _ := bank()
	h := idempotent.Handler(store, func(r *http.Request) string { return r.FormValue("user") }, http.HandlerFunc(echo))
	for _, body := range []string{"user=ann", "user=bob"} {
		require.Equal(t, body, send(h, form(body)).Body.String())
	}
}

func TestKeysAreEachCallersAndEachTenantsOwn(t *testing.T) {
	s := newService(echo)
	must(idempotent.Run(ctx, s.store, "k", nil, func(context.Context) (string, error) { return "the service's own", nil }))
	for range 2 {
		for i, who := range [][3]string{{"", "", "k"}, {"", "ann", "k"}, {"", "an", "nk"}, {"", "bob", "k"}, {"acme", "ann", "k"}} {
			r := post(who[2]).WithContext(repository.WithTenant(ctx, who[0]))
			r.Header.Set("User", who[1])
			require.Equal(t, fmt.Sprint(i+1), send(s, r).Header().Get("Effects"), who)
		}
	}
}

func TestItStepsAsideForReadsAndWithoutAKey(t *testing.T) {
	s := newService(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	for i, r := range []*http.Request{post(), post(), request("GET", "/", "", "k"), request("GET", "/", "", "k"), request("HEAD", "/", "", "")} {
		send(s, r)
		require.Equal(t, i+1, s.effects(), "there is no unit of work to roll back")
	}
}

func TestAnErrorResponseOrAPanicRollsBackAndIsNotKept(t *testing.T) {
	var status int
	s := newService(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, fmt.Sprint(1000/status), status) })
	require.Panics(t, func() { send(s, post("k")) })
	for _, status = range []int{400, 409, 500, 201} {
		require.Zero(t, s.effects())
		w := send(s, post("k"))
		require.Equal(t, status, w.Code)
		require.Equal(t, fmt.Sprintln(1000/status), w.Body.String())
	}
	require.Equal(t, 1, s.effects())
}

func TestNothingIsSentBeforeTheCommit(t *testing.T) {
	client, committed := httptest.NewRecorder(), false
	newService(func(w http.ResponseWriter, r *http.Request) {
		echo(w, r)
		require.NoError(t, http.NewResponseController(w).Flush())
		unitofwork.AfterCommit(r.Context(), func(context.Context) {
			committed = true
			require.Equal(t, []any{false, 0, 0}, []any{client.Flushed, client.Body.Len(), len(client.Header())})
		})
	}).ServeHTTP(client, post("k"))
	require.True(t, committed)
	require.Equal(t, "body", client.Body.String())
}

func TestAClientThatGoesAwayMayRepeat(t *testing.T) {
	impatient, leave := context.WithCancel(ctx)
	defer leave()
	var first sync.Once
	s := newService(func(w http.ResponseWriter, r *http.Request) {
		first.Do(func() {
			leave()
			<-r.Context().Done()
			w.WriteHeader(http.StatusAccepted)
		})
	})
	server := serve(t, s)
	_, err := overTheWire(impatient, server)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, http.StatusOK, must(overTheWire(ctx, server)).status)
	require.Equal(t, 1, s.effects())
}

func TestRacingRepeatsGetOneResponse(t *testing.T) {
	s := newService(echo)
	server, replies := serve(t, s), make([]reply, 16)
	var all sync.WaitGroup
	for i := range replies {
		all.Go(func() { replies[i] = must(overTheWire(ctx, server)) })
	}
	all.Wait()
	for _, got := range replies {
		require.Equal(t, reply{http.StatusOK, replies[0].header, "body"}, got)
	}
	require.Equal(t, 1, s.effects())
}

func TestAMissingTableIsNamedInTheLogAndNotInTheResponse(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	w := send(idempotent.Handler(must(dbal.New(testdb.SQLite(t), nil)), user, http.HandlerFunc(echo)), post("k"))
	require.Equal(t, http.StatusInternalServerError, w.Code)
	require.NotContains(t, w.Body.String(), "receipts")
	require.Contains(t, log.String(), "migrations.Receipts")
}

func TestHandlerPanicsWithoutAnArgument(t *testing.T) {
	store, _ := bank()
	require.Panics(t, func() { idempotent.Handler(nil, user, http.NotFoundHandler()) })
	require.Panics(t, func() { idempotent.Handler(store, nil, http.NotFoundHandler()) })
	require.Panics(t, func() { idempotent.Handler(store, user, nil) })
}
