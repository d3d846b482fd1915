package storetest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

type account struct {
	domain.Root[account]
	Owner   string  `db:"owner"`
	Email   *string `db:"email"`
	Balance int64   `db:"balance"`
}

type (
	accountID   = domain.ID[account]
	accountRepo = repository.WriteRepository[account]
)

const accountColumns = "owner {text} NOT NULL, email {name} UNIQUE, balance bigint NOT NULL"

var (
	errFunds = errors.New("insufficient funds")
	errAbort = errors.New("the test rolls back")
)

func newAccount(balance int64) *account { return accountNamed(domain.NewID[account](), balance) }

func accountNamed(id accountID, balance int64) *account {
	return &account{Root: domain.NewRoot(id), Owner: "owner", Balance: balance}
}

func newAccounts(n int) []*account {
	as := make([]*account, n)
	for i := range as {
		as[i] = newAccount(100)
	}
	return as
}

// add returns a decision that changes the balance, and refuses an overdraft.
func add(amount int64) func(*account) error {
	return func(a *account) error {
		if a.Balance+amount < 0 {
			return errFunds
		}
		a.Balance += amount
		return nil
	}
}

func addToEach(as []*account) error {
	for _, a := range as {
		a.Balance++
	}
	return nil
}

func idsOf(as ...*account) []accountID {
	ids := make([]accountID, len(as))
	for i, a := range as {
		ids[i] = a.ID()
	}
	return ids
}

// A fixture is one test's store, with a table of accounts in it.
type fixture struct {
	t   *testing.T
	ctx context.Context // ends, so that a hang becomes a failure

	store   repository.Store
	sql     sqlStore // nil, like db, if the store has no SQL
	db      *sqlx.DB
	dialect dbal.Dialect
	combine bool

	createTenantTable func(t *testing.T, name, columns string)

	uow      *unitofwork.UnitOfWork
	mapping  repository.Mapping[account]
	accounts *accountRepo
}

func newFixture(t *testing.T, cfg Config) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	f := &fixture{t: t, ctx: ctx, combine: cfg.Combine, createTenantTable: cfg.CreateTenantTable}
	if f.store, f.db = cfg.Open(t); f.db != nil {
		require.Implements(t, (*sqlStore)(nil), f.store, "a store with a pool")
		f.sql, _ = f.store.(sqlStore)
		f.dialect = f.sql.Dialect()
		f.db.SetMaxOpenConns(8)
		f.db.SetMaxIdleConns(8)
		t.Cleanup(func() { require.NoError(t, f.sql.Close()) })
	}
	f.uow = unitofwork.New(f.store, nil)
	f.useKey(repository.UUIDKey, "{uuid}")
	return f
}

// useKey replaces the accounts by an empty table with another kind of id.
func (f *fixture) useKey(kind repository.KeyKind, columnType string) {
	f.mapping = repository.Mapping[account]{
		Table: f.rootTable(columnType, accountColumns), Key: kind, Unique: [][]string{{"email"}},
	}
	f.configure(repository.Config{})
}

// configure replaces the accounts by another repository on the same table.
func (f *fixture) configure(cfg repository.Config) { f.accounts = newRepo(f, f.mapping, cfg) }

func newRepo[T any, P domain.Aggregate[T]](f *fixture, m repository.Mapping[T], cfg repository.Config) *repository.WriteRepository[T] {
	f.t.Helper()
	cfg.Combine = cfg.Combine || f.combine
	repo, err := repository.New[T, P](f.store, m, &cfg)
	require.NoError(f.t, err)
	return repo
}

// saved returns a stored account, at version 1.
func (f *fixture) saved(balance int64) *account {
	f.t.Helper()
	a := newAccount(balance)
	require.NoError(f.t, f.accounts.Save(f.ctx, a))
	return a
}

// savedMany returns stored accounts that hold 100 each, in id order.
func (f *fixture) savedMany(n int) []*account {
	f.t.Helper()
	as := newAccounts(n)
	require.NoError(f.t, f.accounts.BatchInsert(f.ctx, as))
	return as
}

func (f *fixture) load(ctx context.Context, id accountID) *account {
	f.t.Helper()
	a, err := f.accounts.FindByID(ctx, id)
	require.NoError(f.t, err)
	return a
}

// change loads, decides and saves, once.
func (f *fixture) change(ctx context.Context, id accountID, decide func(*account) error) error {
	a, err := f.accounts.FindByID(ctx, id)
	if err != nil {
		return err
	}
	if err := decide(a); err != nil {
		return err
	}
	return f.accounts.Save(ctx, a)
}

// overtake makes each account stale: a rival adds 1000 to it.
func (f *fixture) overtake(as ...*account) {
	f.t.Helper()
	for _, a := range as {
		require.NoError(f.t, f.change(f.ctx, a.ID(), add(1000)))
	}
}

// requireStored checks what is committed for each account.
func (f *fixture) requireStored(version, balance int64, as ...*account) {
	f.t.Helper()
	stored, err := f.accounts.FindByIDs(f.ctx, idsOf(as...))
	require.NoError(f.t, err)
	require.Len(f.t, stored, len(as))
	for _, a := range stored {
		require.Equal(f.t, fmt.Sprintf("version %d, balance %d", version, balance),
			fmt.Sprintf("version %d, balance %d", a.Version(), a.Balance), "stored account %s", a.ID())
	}
}

func (f *fixture) requireCount(want int) {
	f.t.Helper()
	n, err := f.accounts.Count(f.ctx)
	require.NoError(f.t, err)
	require.EqualValues(f.t, want, n, "stored accounts")
}

func requireVersion(t *testing.T, version int64, as ...*account) {
	t.Helper()
	for _, a := range as {
		require.Equal(t, version, a.Version(), "version of the object %s", a.ID())
	}
}

func requireConflict(t *testing.T, err error, id accountID, expected, actual int64) {
	t.Helper()
	var conflict *domain.OptimisticLockError
	require.ErrorAs(t, err, &conflict)
	require.ErrorIs(t, err, domain.ErrConflict)
	require.Equal(t, domain.OptimisticLockError{
		Aggregate: "storetest.account", ID: id.String(), Expected: expected, Actual: actual,
	}, *conflict)
}

// requireStale checks that a batch failed for exactly these, in this order.
func requireStale(t *testing.T, err error, stale ...*account) {
	t.Helper()
	var batch *domain.BatchError
	require.ErrorAs(t, err, &batch)
	require.ErrorIs(t, err, domain.ErrConflict)
	require.Len(t, batch.Conflicts, len(stale))
	for i, a := range stale {
		requireConflict(t, batch.Conflicts[i], a.ID(), a.Version(), domain.UnknownVersion)
	}
}

// requireRefused checks for an error that no retry would cure, and that has
// each of the words in it.
func requireRefused(t *testing.T, err error, words ...string) {
	t.Helper()
	require.Error(t, err)
	require.NotErrorIs(t, err, domain.ErrConflict)
	require.NotErrorIs(t, err, domain.ErrOutcomeUnknown)
	for _, word := range words {
		require.ErrorContains(t, err, word)
	}
}

// errorOf keeps the error of a call with two results.
func errorOf[T any](_ T, err error) error { return err }
