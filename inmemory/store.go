// Package inmemory is the store for unit tests. It needs no set-up, and the same
// rules hold on it as on a database.
//
//	store := inmemory.New()
//	accounts, err := repository.New(store, repository.Mapping[Account]{Table: "accounts"}, nil)
//	uow := unitofwork.New(store, nil)
//
// It keeps encoded rows, so it shares no memory with its callers and forgets what
// the mapping would forget. Its transactions are real, at PostgreSQL's read
// committed level: others do not see uncommitted writes, a writer waits for the
// one ahead of it, and a deadlock is a conflict.
//
// It knows only what the mapping says. So it has no column lengths, defaults,
// CHECK constraints, foreign keys, triggers or collations, a read-only column
// holds its zero value, and it cannot run SQL.
package inmemory

import (
	"context"
	"database/sql"
	"sync"

	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

// Store is a database in memory. It is safe for concurrent use.
type Store struct {
	mu     sync.Mutex // guards every table and transaction
	tables map[string]*table
	views  storage.Attachments[view]
}

// New returns an empty store. A table comes to be with its first repository.
func New() *Store { return &Store{} }

// Database implements unitofwork.Beginner.
func (s *Store) Database() unitofwork.Database {
	return unitofwork.Database{System: "inmemory", Handle: s}
}

// Begin implements unitofwork.Beginner. Use a unit of work instead.
func (s *Store) Begin(ctx context.Context, _ sql.TxOptions) (unitofwork.Tx, error) {
	t := &tx{store: s}
	if ctx.Done() != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		// As with database/sql, the end of the context frees the locks.
		t.unwatch = context.AfterFunc(ctx, func() { _ = t.Rollback() })
	}
	return t, nil
}

// Connections implements repository.Store. There is no pool.
func (s *Store) Connections() (inUse, limit int) { return 0, 0 }

// Open implements repository.Store. Use repository.New instead.
func (s *Store) Open(schema *storage.Schema) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.view(schema)
	return err
}

// Read implements repository.Store.
func (s *Store) Read(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	return s.autocommit().Read(ctx, schema, q)
}

// Count implements repository.Store.
func (s *Store) Count(ctx context.Context, schema *storage.Schema, q storage.Query) (int64, error) {
	return s.autocommit().Count(ctx, schema, q)
}

// Apply implements repository.Store.
func (s *Store) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	return s.autocommit().Apply(ctx, plan)
}

// Inspect implements repository.Store. Every mapping fits.
func (s *Store) Inspect(context.Context, *storage.Schema) (*storage.Live, error) { return nil, nil }

// autocommit returns a transaction that ends with its first statement.
func (s *Store) autocommit() *tx { return &tx{store: s, autocommits: true} }
