package storetest

import (
	"context"
	"crypto/rand"
	"io/fs"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/idempotent"
)

var creatingReceipts sync.Mutex

// useReceipts makes sure of the table of receipts, which tests share with each other and perhaps
// with the server's owner. It gives the fixture's context a tenant that is the test's own.
func (f *fixture) useReceipts() {
	f.t.Helper()
	f.ctx = f.newTenant()
	if f.db == nil {
		return
	}
	creatingReceipts.Lock()
	defer creatingReceipts.Unlock()
	look := func() error { return errorOf(f.db.ExecContext(f.ctx, "SELECT 1 FROM command_receipts WHERE 1 = 0")) }
	if look() == nil {
		return
	}
	files, err := migrations.Receipts(f.dialect)
	require.NoError(f.t, err)
	names, err := fs.Glob(files, "*.up.sql")
	require.NoError(f.t, err)
	for _, name := range names {
		statement, err := fs.ReadFile(files, name)
		require.NoError(f.t, err)
		if _, err := f.db.ExecContext(f.ctx, string(statement)); err != nil {
			require.NoError(f.t, look(), "unless another process was first: %v", err)
			return
		}
	}
}

// newTenant returns a context with a tenant whose receipts are removed when the test ends.
func (f *fixture) newTenant() context.Context {
	ctx, store := repository.WithTenant(f.ctx, "st_"+rand.Text()), f.store
	f.t.Cleanup(func() {
		require.NoError(f.t, errorOf(idempotent.Sweep(context.WithoutCancel(ctx), store, time.Now().Add(time.Hour))))
	})
	return ctx
}

// A setting is a way to make a call: alone, or in some kind of transaction that then commits.
type setting func(ctx context.Context, call func(context.Context) error) error

func (f *fixture) settings() map[string]setting {
	all := map[string]setting{
		"alone": func(ctx context.Context, call func(context.Context) error) error { return call(ctx) },
		"Run":   f.uow.Run, "RunWithRetry": f.uow.RunWithRetry,
	}
	if f.db != nil {
		all["Join"] = func(ctx context.Context, call func(context.Context) error) error {
			tx, err := f.db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			ctx, done := f.sql.Join(ctx, tx)
			if err = call(ctx); err == nil {
				err = tx.Commit()
			} else {
				_ = tx.Rollback()
			}
			done(err == nil)
			return err
		}
	}
	return all
}
