package repository

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/internal/receipt"
	"github.com/lockstep/lockstep/repository/storage"
)

// UpdateOnce is [WriteRepository.Update] for a command that may be sent more than once. Of
// any number of calls with one key, at once or later, exactly one takes effect. The others
// return the aggregate as it is now, even where decide would now refuse. A call that is refused
// leaves the key free, and the same key for another aggregate is domain.ErrKeyReused.
//
// The key's receipt is written with the aggregate, and costs no round trip outside a unit
// of work. Package migrations has its table. After a lost reply the call finds out what
// happened, for as long as ctx lasts. It shares no write under Config.Combine.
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
	o := once[T]{WriteRepository: r, call: call, key: row, decideOn: decide}
	if o.receipt, err = receipt.New(tenant, "", key, r.name, r.idOf(row)); err != nil {
		return nil, err
	}
	err = receipt.Settle(ctx, func(inDoubt bool) error {
		o.inDoubt = inDoubt
		return r.retryInTurn(ctx, call, update{keys: []storage.Key{row}, try: o.try})
	})
	if err != nil {
		return nil, err
	}
	return o.result, nil
}

// A once is one call of UpdateOnce.
type once[T any] struct {
	*WriteRepository[T]
	call     observe.Call
	key      storage.Key
	receipt  *receipt.Receipt
	decideOn func(*T) error

	inDoubt bool
	result  *T
}

// try takes the command for a new one, and looks for its receipt only if it then fails.
func (o *once[T]) try(ctx context.Context, attempt *txn.Attempt, lock storage.Lock) error {
	scope := txn.From(ctx)
	var failure error
	if o.result, failure = o.find(ctx, o.key, lock); failure == nil {
		// A transaction would not outlast a receipt that is there twice. One that comes
		// after this look makes the aggregate stale, and so is never reached.
		if scope != nil {
			if repeated, err := o.isRepeat(ctx); repeated || err != nil {
				return err
			}
		}
		failure = o.decideAndSave(ctx, attempt)
	}
	_, refused := errors.AsType[receipt.Own](failure)
	if failure == nil || !refused && txn.IsTransient(failure) || scope != nil && scope.Err() != nil {
		return failure
	}
	if o.inDoubt && scope == nil {
		// The write whose reply was lost may still be under way. It would hold the row's lock.
		err := o.store.Atomic(ctx, func(ctx context.Context) error {
			_, err := o.store.Read(ctx, o.schema, storage.Query{Keys: []storage.Key{o.key}, Lock: storage.Exclusive, VersionsOnly: true})
			return err
		})
		if err != nil {
			return err
		}
	}
	if repeated, err := o.isRepeat(ctx); repeated || err != nil {
		return err
	}
	return failure
}

func (o *once[T]) decideAndSave(ctx context.Context, attempt *txn.Attempt) error {
	if err := o.decide(o.result, o.decideOn); err != nil {
		return receipt.Own{Err: final(ctx, attempt, err)}
	}
	return o.writeOne(ctx, o.call, writing{op: storage.Update, receipt: o.receipt}, o.result)
}

// isRepeat reports whether the command has taken effect, and if so loads the result.
func (o *once[T]) isRepeat(ctx context.Context) (repeated bool, err error) {
	if _, repeated, err = o.receipt.Find(ctx, o.store, storage.NoLock); repeated {
		o.result, err = o.find(ctx, o.key, storage.NoLock)
	}
	return repeated, err
}
