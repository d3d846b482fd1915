package faults

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/relay"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/lab/server"
)

var (
	full = os.Getenv("LOCKSTEP_FAULTS") == "full"
	seed = uint64(number("LOCKSTEP_FAULTS_SEED", 1))
)

// patience is how long anything may take before it counts as a hang.
const patience = time.Minute

// stall takes its place where a test waits out a lock or a silence that would never end.
const stall = 10 * time.Second

func number(variable string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(otherwise)))
	if err != nil {
		panic(variable + " is not a number")
	}
	return n
}

// sized chooses by the size of the run.
func sized[T any](slice, whole T) T {
	if full {
		return whole
	}
	return slice
}

// dice gives a test the same numbers on each run with one seed.
func dice(t *testing.T) *mathrand.Rand {
	return mathrand.New(mathrand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(t.Name())))))
}

// some returns n of all, or in a full run all of them.
func some[T any](r *mathrand.Rand, n int, all []T) (chosen []T) {
	for _, i := range r.Perm(len(all))[:sized(n, len(all))] {
		chosen = append(chosen, all[i])
	}
	return chosen
}

// Only processes crash here and the kernel keeps what they wrote, so a commit is
// durable without fsync.
var serverConfig = server.PostgresConfig{Settings: map[string]string{
	"synchronous_commit": "on", "deadlock_timeout": "50ms", "wal_writer_delay": "10s", "log_min_messages": "fatal",
}}

var stopShared = func() error { return nil }

var startShared = sync.OnceValues(func() (*server.Postgres, error) {
	pg, err := server.StartPostgres(context.Background(), serverConfig)
	if err == nil {
		stopShared = pg.Stop
	}
	return pg, err
})

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a handler logs each request that a test cuts off
	m.Run()
	if err := stopShared(); err != nil {
		panic(err)
	}
}

func need(t *testing.T, missing error, required bool) {
	t.Helper()
	if missing != nil && !required && os.Getenv("CI") != "true" {
		t.Skip("a server is not installed: ", missing)
	}
	require.NoError(t, missing)
}

func needPostgres(t *testing.T) {
	need(t, server.FindPostgres(), os.Getenv("LOCKSTEP_REQUIRE_DB") == "1")
}

// sharedServer is for the tests that leave it running.
func sharedServer(t *testing.T) *server.Postgres {
	needPostgres(t)
	pg, err := startShared()
	require.NoError(t, err)
	return pg
}

func ownServer(t *testing.T, cfg server.PostgresConfig) *server.Postgres {
	needPostgres(t)
	pg, err := server.StartPostgres(t.Context(), cfg)
	return stopLater(t, pg, err)
}

func stopLater[S interface{ Stop() error }](t *testing.T, s S, err error) S {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	return s
}

// A site is a role with no privileges, and a schema of its own that holds a bank.
type site struct {
	t    *testing.T
	pg   *server.Postgres
	role string
	// direct reaches the server past any relay or pooler.
	direct *sqlx.DB
}

func newSite(t *testing.T, pg *server.Postgres) *site {
	s := &site{t: t, role: "bank_" + strings.ToLower(rand.Text())}
	s.moveTo(pg)
	s.admin("CREATE ROLE "+s.role+" LOGIN", "CREATE SCHEMA AUTHORIZATION "+s.role)
	createBank(s)
	return s
}

func (s *site) moveTo(pg *server.Postgres) {
	s.pg, s.direct = pg, testdb.Open(s.t, "postgres", s.dsn(pg.Addr())+" application_name=direct")
}

// dsn leads to the first of the addresses that takes writes.
func (s *site) dsn(addrs ...string) string {
	hosts, ports := make([]string, len(addrs)), make([]string, len(addrs))
	for i, addr := range addrs {
		hosts[i], ports[i], _ = net.SplitHostPort(addr)
	}
	dsn := fmt.Sprintf("host=%s port=%s user=%s dbname=postgres sslmode=disable", strings.Join(hosts, ","), strings.Join(ports, ","), s.role)
	if len(addrs) > 1 {
		dsn += " target_session_attrs=read-write"
	}
	return dsn
}

func (s *site) open(cfg setup) *bank { return openBank(s.t, cfg, s.dsn(s.pg.Addr())) }

// relayed returns a relay in front of the server, and the DSN that leads through it.
func (s *site) relayed() (*relay.Relay, string) {
	r, _ := testdb.Relayed(s.t, s.pg.DSN())
	return r, s.dsn(r.Addr())
}

func (s *site) exec(statements ...string) {
	s.t.Helper()
	testdb.Exec(s.t, s.direct, statements...)
}

func (s *site) admin(statements ...string) {
	s.t.Helper()
	db := sqlx.MustOpen("postgres", s.pg.DSN())
	defer db.Close()
	testdb.Exec(s.t, db, statements...)
}

func get[T any](s *site, query string, args ...any) (value T) {
	s.t.Helper()
	require.NoError(s.t, s.direct.Get(&value, query, args...), query)
	return value
}

// clients is the server's view of the role's connections, apart from the direct ones.
const clients = "pg_stat_activity WHERE usename = current_user AND application_name <> 'direct'"

// await waits until a condition holds on the server.
func (s *site) await(condition string) {
	s.t.Helper()
	eventually(s.t, condition, func() bool { return get[bool](s, "SELECT "+condition) })
}

// awaitIdle waits for the server to finish what the role's clients may have abandoned.
func (s *site) awaitIdle() {
	s.t.Helper()
	s.await("NOT EXISTS (SELECT FROM " + clients + " AND state <> 'idle')")
}

// terminate ends the role's connections from the server's side.
func (s *site) terminate() { s.exec("SELECT pg_terminate_backend(pid) FROM " + clients) }

// eventually polls for what another process does. It stays on the test's
// goroutine, so holds may fail the test.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		require.Less(t, time.Since(start), patience, "waiting for %s", what)
	}
}

// onEach runs a test with each setup, on a site of its own.
func onEach(t *testing.T, setups []setup, test func(*testing.T, *site, setup)) {
	onEachIn(t, sharedServer(t), setups, test)
}

func onEachIn(t *testing.T, pg *server.Postgres, setups []setup, test func(*testing.T, *site, setup)) {
	for _, cfg := range setups {
		t.Run(cfg.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, pg), cfg)
		})
	}
}

// holdAll takes n of the pool's connections at once, and then leaves them idle.
func holdAll(t *testing.T, db *sqlx.DB, n int, each func(*sqlx.Conn)) {
	for range n {
		conn, err := db.Connx(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		each(conn)
	}
}

// childVariable is set in a process that a test started, to what it should do.
const childVariable = "LOCKSTEP_FAULTS_CHILD"

// child runs the same test in another process, which ends with it.
func child(t *testing.T, task string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"="+task)
	return cmd
}

func errorOf[T any](_ T, err error) error { return err }
