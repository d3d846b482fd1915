// Package postgresbatch is the store for PostgreSQL. It is package dbal, with the
// same results and errors, and can also have concurrent calls share statements.
//
//	import _ "github.com/lib/pq"
//
//	db, err := sqlx.Open("postgres", dsn)
//	store, err := postgresbatch.New(db, nil)
//
// It works over lib/pq and over pgx's database/sql driver, and imports neither.
//
// A batch update is an UPDATE … FROM (VALUES …), or FROM unnest(…) past a few rows,
// behind a step that locks the rows in id order and puts them to the guard. So it is
// all or nothing without a transaction.
package postgresbatch

import (
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/repository/storage"
)

// Config tunes a [Store]. Its zero value is the default.
type Config struct {
	dbal.Config
	// GroupCommit lets concurrent loads and saves outside a unit of work share
	// statements, and so round trips and disk flushes. A lone call goes straight
	// through, and each caller gets its own result. A shared statement carries no
	// caller's context values, so leave this off if a driver hook needs them, as
	// for tracing or for choosing a tenant.
	GroupCommit bool
}

// Store keeps aggregates in PostgreSQL. It is safe for concurrent use.
type Store struct {
	*dbal.Store
	runners *runners // nil without GroupCommit
	tables  storage.Attachments[tableLanes]
}

// New returns a store on db, without a round trip. A nil cfg means the defaults.
func New(db *sqlx.DB, cfg *Config) (*Store, error) {
	if cfg == nil {
		cfg = &Config{}
	}
	portable, err := dbal.New(db, &cfg.Config)
	if err != nil {
		return nil, err
	}
	if portable.Dialect() != dbal.PostgreSQL {
		return nil, fmt.Errorf("postgresbatch needs PostgreSQL, not %s: use dbal.New", portable.Dialect())
	}
	s := &Store{Store: portable}
	if cfg.GroupCommit {
		s.runners = &runners{}
	}
	return s, nil
}

// Close waits for the shared statements that are under way, and frees the prepared
// ones. It leaves the pool open. Later calls on the store fail.
func (s *Store) Close() error {
	if s.runners != nil {
		s.runners.stop()
	}
	return s.Store.Close()
}
