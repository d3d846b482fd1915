package repository

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/internal/receipt"
	"github.com/lockstep/lockstep/repository/storage"
)

// UpdateOnce is [WriteRepository.Update] for a command that may be sent more than once. Of
// any number of calls with one key, at once or later, exactly one takes effect. The others
// return the aggregate as it is now, even where decide would now refuse. A call that is refused
// leaves the key free, and the same key for another aggregate is domain.ErrKeyReused.
//
// The key's receipt is written by the aggregate's own statement, so a repeat runs decide too
// before it is known for one. Package migrations has the table. After a lost reply the call
// finds out what happened, for as long as ctx lasts. Inside a unit of work it writes in a
// savepoint. It shares no write under Config.Combine.
func (r *WriteRepository[T]) UpdateOnce(ctx context.Context, key string, id domain.ID[T], decide func(*T) error) (a *T, err error) {
	ctx, call := r.start(ctx, "UpdateOnce", 1)
	defer call.End(ctx, &err)
	if decide == nil {
		return nil, errNoDecide
	}
	row, err := r.keyOf(ctx, id)
	if err != nil {
		return nil, err
	}
	tenant := TenantOf(ctx)
	if r.schema.HasTenant {
		tenant = storage.Text(row.Parts()[0])
	}
	command, err := receipt.New(tenant, "", key, r.name, r.idOf(row))
	if err != nil {
		return nil, err
	}
	unit := txn.From(ctx)
	save := func(ctx context.Context) error {
		return r.writeOne(ctx, call, writing{op: storage.Update, receipt: command}, a)
	}
	u := update{keys: []storage.Key{row}, try: func(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) (err error) {
		if a, err = r.find(ctx, row, lock); err != nil {
			return err
		}
		if err := r.decide(a, decide); err != nil {
			return receipt.Own{Err: final(ctx, attempt, err)}
		}
		if unit != nil { // which has to outlast a receipt that is there already
			return r.store.Run(ctx, sql.TxOptions{}, save)
		}
		return save(ctx)
	}}
	// It takes the command for a new one, and looks for its receipt only if it then fails.
	err = command.Settle(ctx, func() (err error) {
		failure := r.retryInTurn(ctx, call, u)
		_, refused := errors.AsType[receipt.Own](failure)
		if failure == nil || !refused && (ctx.Err() != nil || txn.IsTransient(failure)) || unit != nil && unit.Err() != nil {
			return failure
		}
		a, err = r.asRepeat(ctx, command, row, failure)
		return err
	})
	if err != nil {
		return nil, err
	}
	return a, nil
}

// asRepeat returns the aggregate if a command that failed has taken effect before, and else
// its failure.
func (r *WriteRepository[T]) asRepeat(ctx context.Context, command *receipt.Receipt, row storage.Key, failure error) (*T, error) {
	if command.IsInDoubt() {
		// The write whose reply was lost may still be under way. It would hold the row's lock.
		err := r.store.Atomic(ctx, func(ctx context.Context) error {
			_, err := r.store.Read(ctx, r.schema, storage.Query{Keys: []storage.Key{row}, Lock: storage.Exclusive, VersionsOnly: true})
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	lock := storage.NoLock
	if txn.From(ctx).IsJoined() {
		lock = storage.Exclusive // which reads past the transaction's snapshot
	}
	switch _, repeated, err := command.Find(ctx, r.store, lock); {
	case err != nil:
		return nil, err
	case repeated: // the command itself may have soft-deleted it
		stored, err := r.load(ctx, row, lock)
		if err != nil {
			return nil, err
		}
		return r.build(stored)
	case receipt.IsTaken(failure):
		return nil, fmt.Errorf("%w: the key's receipt was swept just now, or is newer than the transaction's snapshot", domain.ErrConflict)
	}
	return nil, failure
}
