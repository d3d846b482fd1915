package idempotent_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/idempotent"
)

func errorOf[T any](_ T, err error) error { return err }

func returning[R any](result R) func(context.Context) (R, error) {
	return func(context.Context) (R, error) { return result, nil }
}

func TestARepeatGetsAnEqualResult(t *testing.T) {
	type invoice struct {
		ID    domain.ID[Account]
		Cents int64
		Due   *time.Time
		Lines map[string][]byte
	}
	store, _ := bank()
	for i, want := range []*invoice{nil, {"1", math.MaxInt64, new(time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)), map[string][]byte{"<": {0}}}} {
		for _, fresh := range []*invoice{want, {}} {
			require.Equal(t, want, must(idempotent.Run(ctx, store, fmt.Sprint(i), want, returning(fresh))))
		}
	}
}

func TestWhatJSONWouldNotKeepIsRefused(t *testing.T) {
	type private struct{ amount int }
	store, accounts := bank()
	require.ErrorIs(t, errorOf(idempotent.Run(ctx, store, "k", private{1}, returning(1))), domain.ErrInvalidValue)
	for name, err := range map[string]error{
		"a private field": errorOf(idempotent.Run(ctx, store, "k", nil, returning(private{1}))),
		"NaN":             errorOf(idempotent.Run(ctx, store, "k", nil, returning(math.NaN()))),
		"an interface":    errorOf(idempotent.Run(ctx, store, "k", nil, returning[fmt.Stringer](time.Second))),
		"an aggregate":    errorOf(idempotent.Run(ctx, store, "k", nil, returning(must(accounts.FindByID(ctx, "1"))))),
	} {
		require.ErrorContains(t, err, "cannot be kept as JSON", name)
	}
	require.Equal(t, 1, must(idempotent.Run(ctx, store, "k", nil, returning(1))))
}

func TestAKeyIsForOneKindOfCommand(t *testing.T) {
	store, accounts := bank()
	must(idempotent.Run(ctx, store, "run", nil, returning(1)))
	require.ErrorIs(t, errorOf(idempotent.Run(ctx, store, "run", nil, returning("text"))), domain.ErrKeyReused)
	require.ErrorIs(t, errorOf(accounts.UpdateOnce(ctx, "run", "1", func(*Account) error { return nil })), domain.ErrKeyReused)
}

func TestBadArgumentsAreErrors(t *testing.T) {
	store, _ := bank()
	require.ErrorIs(t, errorOf(idempotent.Run(ctx, store, "", nil, returning(1))), domain.ErrInvalidValue)
	require.ErrorIs(t, errorOf(idempotent.Run(repository.WithTenant(ctx, "\x00"), store, "k", nil, returning(1))), domain.ErrInvalidValue)
	require.ErrorContains(t, errorOf(idempotent.Run[int](ctx, store, "k", nil, nil)), "nil")
	require.ErrorContains(t, errorOf(idempotent.Run(ctx, nil, "k", nil, returning(1))), "nil")
	require.ErrorContains(t, errorOf(idempotent.Sweep(ctx, nil, time.Now())), "nil")
}

var accountsSQL = []string{
	"CREATE TABLE accounts (id bigint PRIMARY KEY, lock_version bigint NOT NULL, balance bigint NOT NULL)",
	"INSERT INTO accounts VALUES (1, 1, 1000)",
}

func onSQL(t *testing.T, test func(*testing.T, *sqlx.DB, *dbal.Store)) {
	on := func(t *testing.T, db *sqlx.DB) { test(t, db, must(dbal.New(db, nil))) }
	t.Run("SQLite", func(t *testing.T) { on(t, testdb.SQLite(t)) })
	t.Run("PostgreSQL", func(t *testing.T) { on(t, testdb.Postgres(t, "postgres")) })
}

func TestAMissingTableNamesItsMigrationAndIsFoundOnceItIsThere(t *testing.T) {
	onSQL(t, func(t *testing.T, db *sqlx.DB, store *dbal.Store) {
		testdb.Exec(t, db, accountsSQL...)
		accounts := must(repository.New(store, accountMapping, nil))
		calls := func() []error {
			return []error{
				errorOf(accounts.UpdateOnce(ctx, "once", "1", func(a *Account) error { return a.Withdraw(1) })),
				errorOf(idempotent.Run(ctx, store, "run", nil, returning(1))),
				errorOf(idempotent.Sweep(ctx, store, time.Time{})),
			}
		}
		for _, err := range calls() {
			require.ErrorContains(t, err, "migrations.Receipts")
		}
		testdb.Migrate(t, db, migrations.Receipts, store.Dialect())
		require.NoError(t, errors.Join(calls()...))
		require.EqualValues(t, 999, must(accounts.FindByID(ctx, "1")).Balance)
	})
}

func TestReceiptsAreStoredAsTheManualSays(t *testing.T) {
	digest := func(parts ...string) string {
		var text []byte
		for _, part := range parts {
			text = append(binary.BigEndian.AppendUint64(text, uint64(len(part))), part...)
		}
		return fmt.Sprintf("%x", sha256.Sum256(text))
	}
	onSQL(t, func(t *testing.T, db *sqlx.DB, store *dbal.Store) {
		testdb.Migrate(t, db, migrations.Receipts, store.Dialect())
		testdb.Exec(t, db, accountsSQL...)
		must(must(repository.New(store, accountMapping, nil)).UpdateOnce(ctx, "once", "1", func(*Account) error { return nil }))
		must(idempotent.Run(repository.WithTenant(ctx, "acme"), store, "run", []int{1}, returning("done")))
		send(idempotent.Handler(store, func(*http.Request) string { return "ann" }, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/1")
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
			w.WriteHeader(http.StatusCreated)
			echo(w, r)
		})), request(http.MethodPost, "/a?b", "body", "k"))
		type row struct {
			Tenant, Key, Request string
			Result               []byte
		}
		var rows []row
		require.NoError(t, db.Select(&rows, "SELECT tenant, key_digest AS key, request_digest AS request, result FROM command_receipts"))
		require.ElementsMatch(t, []row{
			{"", digest("", "once"), digest("idempotent_test.Account", "1"), nil},
			{"acme", digest("", "run"), digest("[1]"), []byte(`"done"`)},
			{"", digest("http:ann", "k"), digest("POST", "/a?b", "body", ""), []byte(`{"status":201,"header":{"Location":["LzE="]}}` + "\nbody")},
		}, rows)
	})
}

func TestSweepWithoutATenantRemovesEveryTenants(t *testing.T) {
	test := func(t *testing.T, store repository.Store) {
		for _, sweeper := range []context.Context{ctx, repository.AllTenants(ctx)} {
			for _, tenant := range []string{"", "acme", "zenith"} {
				must(idempotent.Run(repository.WithTenant(ctx, tenant), store, "k", nil, returning(1)))
			}
			require.Equal(t, 3, must(idempotent.Sweep(sweeper, store, time.Now().Add(time.Second))))
		}
	}
	store, _ := bank()
	test(t, store)
	onSQL(t, func(t *testing.T, db *sqlx.DB, store *dbal.Store) {
		testdb.Migrate(t, db, migrations.Receipts, store.Dialect())
		test(t, store)
	})
}

// A spy connects to SQLite, and notes the last statement.
type spy struct {
	path string
	last *atomic.Value
}

// A spiedConn has only the methods by which every statement is prepared.
type spiedConn struct {
	driver.Conn
	last *atomic.Value
}

func (spy) Driver() driver.Driver { return &sqlite.Driver{} }

func (s spy) Connect(context.Context) (driver.Conn, error) {
	conn, err := s.Driver().Open(s.path)
	return spiedConn{conn, s.last}, err
}

func (c spiedConn) Prepare(query string) (driver.Stmt, error) {
	c.last.Store(query)
	return c.Conn.Prepare(query)
}

func TestSweepUsesTheIndexOnSQLite(t *testing.T) {
	var last atomic.Value
	db := sqlx.NewDb(sql.OpenDB(spy{path: filepath.Join(t.TempDir(), "test.db"), last: &last}), "sqlite")
	defer db.Close()
	testdb.Migrate(t, db, migrations.Receipts, dbal.SQLite)
	must(idempotent.Sweep(ctx, must(dbal.New(db, nil)), time.Now()))
	query := last.Load().(string)
	var plan []struct {
		ID, Parent, Notused int
		Detail              string
	}
	require.NoError(t, db.Select(&plan, "EXPLAIN QUERY PLAN "+query, slices.Repeat([]any{1}, strings.Count(query, "?"))...))
	require.Len(t, plan, 1, "%s: %v", query, plan)
	require.Contains(t, plan[0].Detail, "USING INDEX command_receipts_age", query)
}
