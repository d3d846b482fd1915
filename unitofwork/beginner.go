package unitofwork

import (
	"context"
	"database/sql"

	"github.com/lockstep/lockstep/repository/storage"
)

// The types in this file matter only to those who write or wrap a store.

// Beginner starts transactions. Every store is one.
type Beginner interface {
	Begin(ctx context.Context, opts sql.TxOptions) (Tx, error)
	Database() Database
}

// Database says where a store keeps its rows. Stores with equal values can
// share a transaction.
type Database struct {
	// System is for monitoring, such as "postgresql".
	System string
	// Handle is comparable, such as the *sql.DB.
	Handle any
}

// Tx is a store's open transaction. Every read and write of a unit of work goes
// through it, so a wrapper that embeds one stays in the transaction.
type Tx interface {
	storage.Tx
}
