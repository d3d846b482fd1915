package dbal

import (
	"context"
	"database/sql"

	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

// The methods in this file make a Store a repository.Store. Repositories and units of
// work call them.

// Database implements repository.Store.
func (s *Store) Database() unitofwork.Database {
	return unitofwork.Database{System: s.engine.System(), Handle: s.db.DB}
}

// Begin implements repository.Store. Use a unit of work instead.
func (s *Store) Begin(ctx context.Context, opts sql.TxOptions) (unitofwork.Tx, error) {
	tx, err := s.engine.Begin(ctx, opts)
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// Open implements repository.Store. Use repository.New instead.
func (s *Store) Open(schema *storage.Schema) error { return s.engine.Open(schema) }

// Connections implements repository.Store.
func (s *Store) Connections() (inUse, limit int) { return s.engine.Connections() }

// Read implements repository.Store.
func (s *Store) Read(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	return s.engine.Read(ctx, schema, q)
}

// Count implements repository.Store.
func (s *Store) Count(ctx context.Context, schema *storage.Schema, q storage.Query) (int64, error) {
	return s.engine.Count(ctx, schema, q)
}

// Apply implements repository.Store.
func (s *Store) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	return s.engine.Apply(ctx, plan)
}

// Inspect implements repository.Store.
func (s *Store) Inspect(ctx context.Context, schema *storage.Schema) (*storage.Live, error) {
	return s.engine.Inspect(ctx, schema)
}
