package dbal_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/unitofwork"
)

type panickyValue struct{}

func (panickyValue) Value() (driver.Value, error) { panic("boom") }

func requireReturns(t *testing.T, what string, call func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
	case <-time.After(20 * time.Second):
		t.Fatal(what, "hangs")
	}
}

func TestAPanicInAnArgumentGoesOnAndFreesItsConnection(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *sqlx.DB{
		"SQLite":     testdb.SQLite,
		"PostgreSQL": func(tb testing.TB) *sqlx.DB { return testdb.Postgres(tb, "postgres") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			store, _ := newCounters(t, db)
			q, query := store.Querier(t.Context()), "SELECT CAST($1 AS text)"
			for name, call := range map[string]func(context.Context) error{
				"Exec":     func(ctx context.Context) error { _, err := q.ExecContext(ctx, query, panickyValue{}); return err },
				"Get":      func(ctx context.Context) error { return q.GetContext(ctx, new(string), query, panickyValue{}) },
				"Select":   func(ctx context.Context) error { return q.SelectContext(ctx, new([]string), query, panickyValue{}) },
				"QueryRow": func(ctx context.Context) error { return q.QueryRowContext(ctx, query, panickyValue{}).Scan() },
				"with name": func(ctx context.Context) error {
					return q.GetContext(ctx, new(string), query, sql.Named("", panickyValue{}))
				},
			} {
				requireReturns(t, name, func() {
					assert.PanicsWithValue(t, "boom", func() { _ = unitofwork.New(store, nil).Run(t.Context(), call) }, name)
					assert.PanicsWithValue(t, "boom", func() { _ = call(t.Context()) }, name)
				})
				require.Zero(t, db.Stats().InUse, name)
			}
		})
	}
}

// A secretiveStore wraps its transactions, and gives a handle of its own for them.
type (
	secretiveStore struct{ *dbal.Store }
	secretiveTx    struct{ unitofwork.Tx }
)

func (s secretiveStore) Begin(ctx context.Context, opts sql.TxOptions) (unitofwork.Tx, error) {
	tx, err := s.Store.Begin(ctx, opts)
	return secretiveTx{tx}, err
}

func (t secretiveTx) Handle() any { return t }

func TestOwnSQLInATransactionThatHidesItsHandleIsAnError(t *testing.T) {
	store, _ := newCounters(t, testdb.SQLite(t))
	requireReturns(t, "the unit of work", func() {
		assert.ErrorContains(t, unitofwork.New(secretiveStore{store}, nil).Run(t.Context(), func(ctx context.Context) error {
			return store.Querier(ctx).GetContext(ctx, new(int), "SELECT 1")
		}), "Handle")
	})
}
