// Package idempotent makes a command safe to repeat: of any number of calls with one key,
// exactly one takes effect, and the others get its result.
//
// [Run] does that for a function, and [Handler] for HTTP requests. For a change to one
// aggregate, a repository's UpdateOnce is cheaper. All three keep their receipts in the
// table of migrations.Receipts, which package inmemory does not need, until [Sweep] removes
// them. Keys are each tenant's own.
package idempotent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/internal/receipt"
	"github.com/lockstep/lockstep/unitofwork"
)

func open(store repository.Store) (*txn.Store, error) {
	source, err := txn.SourceOf(store)
	if err != nil {
		return nil, err
	}
	return txn.NewStore(source, store), store.Open(receipt.Schema)
}

// Run runs work as RunWithRetry does, unless a call with the key has done so. It then returns
// that call's result, which is stored as JSON with work's own writes. A call waits for one
// that is under way. If work fails, nothing is stored and the key stays free.
//
// The request is whatever tells one command from another, and may be nil. If its JSON is
// not that of the first call, the result is domain.ErrKeyReused.
//
// After a lost reply Run finds out what happened, for as long as ctx lasts. If only the receipt
// shows that it committed, the call is as a repeat, and no unitofwork.AfterCommit function runs.
func Run[R any](ctx context.Context, store repository.Store, key string, request any, work func(context.Context) (R, error)) (result R, err error) {
	var none R
	receipts, err := open(store)
	if err != nil {
		return none, err
	}
	if work == nil {
		return none, errors.New("the work function is nil")
	}
	requestJSON, err := codec.JSON(request)
	if err != nil {
		return none, fmt.Errorf("%w for the request, which is compared as JSON: %w", domain.ErrInvalidValue, err)
	}
	r, err := receipt.New(repository.TenantOf(ctx), "", key, requestJSON)
	if err != nil {
		return none, err
	}
	unit := func(ctx context.Context) error {
		stored, repeated, err := r.Once(ctx, receipts, func() (_ []byte, err error) {
			if result, err = work(ctx); err != nil {
				return nil, receipt.Own{Err: err}
			}
			return encodeResult(result)
		})
		if err == nil && repeated {
			result = none
			if err = json.Unmarshal(stored, &result); err != nil {
				err = fmt.Errorf("%w: its stored result is not a %T", domain.ErrKeyReused, result)
			}
		}
		return err
	}
	err = r.Settle(ctx, func() error { return unitofwork.New(store, nil).RunWithRetry(ctx, unit) })
	if err != nil {
		return none, err
	}
	return result, nil
}

// encodeResult refuses a result that a repeat could not be given.
func encodeResult[R any](result R) ([]byte, error) {
	text, err := codec.JSON(result)
	if err == nil {
		err = json.Unmarshal([]byte(text), new(R))
	}
	if err == nil && len(text) > MaxSize {
		err = fmt.Errorf("it is over %d bytes", MaxSize)
	}
	if err != nil {
		return nil, fmt.Errorf("the command was rolled back, since its result cannot be kept as JSON: %w", err)
	}
	return []byte(text), nil
}
