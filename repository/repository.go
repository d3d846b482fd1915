package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository/internal/hotkey"
	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
	"github.com/lockstep/lockstep/unitofwork"
)

const (
	// MaxBatch is the most aggregates, or ids, that one call takes.
	MaxBatch = 10_000_000
	// MaxIn is the most values that the conditions of one finder take.
	MaxIn = storage.MaxValues
)

// Store is where rows are kept: see packages postgresbatch, dbal and inmemory.
type Store interface {
	unitofwork.Beginner
	storage.Store
}

// Config tunes a repository. Its zero value is the default.
type Config struct {
	// Retry applies to Update and UpdateMany.
	Retry unitofwork.RetryPolicy
	// Combine lets Update calls that queue on one aggregate share a write. They
	// decide in turn, each on the state that the last one left, and none returns
	// before the write is durable. The version rises by their number, and
	// constraints and triggers see only the last state. So a read-only field is as
	// it was before the first of them: decide on none that follows from the others.
	Combine bool
	// SkipUnchanged has a save of an aggregate with no change and no events check
	// the guard and leave the version. BeforeSave is then not called. By default such
	// a save raises the version, which is how callers take turns on an aggregate.
	SkipUnchanged bool
	// Log is an *eventlog.Log on the same database. It gets the events that aggregates
	// record, each aggregate's in a stream of its own, by the very statement that saves it.
	Log EventLog
	// Sink receives those events too, in the save's transaction. With neither, saving
	// an aggregate that has events is an error.
	Sink Sink
	// Hooks are told of operations, conflicts and retries.
	Hooks monitor.Hooks
}

// WriteRepository loads and saves aggregates of type T, each write guarded by
// the aggregate's version. Every method joins the unit of work in its context,
// if there is one. It is safe for concurrent use: make one for each type.
type WriteRepository[T any] struct {
	name       string
	store      *txn.Store
	system     string
	mapper     *mapper.Mapper
	schema     *storage.Schema
	root       []int
	keys       *keyLayout
	via        State[T]
	beforeSave func(*T)

	policy                 txn.Policy
	combine, skipUnchanged bool
	log                    EventLog
	sink                   Sink
	hooks                  monitor.Hooks
	liveKeys               atomic.Pointer[keyLayout] // see keyspace
	queues                 hotkey.Queues[*decision[T]]
}

// New returns the repository of T in store. A nil cfg means the defaults.
//
// It refuses a mapping that would lose data, and names the field and the remedy.
// It does not ask the database anything; [WriteRepository.Check] does.
func New[T any, P domain.Aggregate[T]](store Store, m Mapping[T], cfg *Config) (*WriteRepository[T], error) {
	if cfg == nil {
		cfg = &Config{}
	}
	r := &WriteRepository[T]{combine: cfg.Combine, skipUnchanged: cfg.SkipUnchanged, log: cfg.Log, sink: cfg.Sink, hooks: cfg.Hooks}
	r.name = cmp.Or(strings.TrimSpace(m.Name), reflect.TypeFor[T]().String())
	source, err := txn.SourceOf(store)
	if err == nil {
		r.store, r.system = txn.NewStore(source, store), store.Database().System
		r.policy, err = txn.Policy(cfg.Retry).Resolve()
	}
	if err == nil && r.log != nil && r.log.Database() != store.Database() {
		err = errors.New("its Log is nil or on another database, so events would not commit with their aggregate: build both on one store")
	}
	if err == nil {
		err = r.bind(store, m)
	}
	if err != nil {
		return nil, fmt.Errorf("repository of %s: %w", r.name, err)
	}
	return r, nil
}

// Schema describes the mapping's tables, for package migrations. It must not be changed.
func (r *WriteRepository[T]) Schema() *storage.Schema { return r.schema }

// start begins a public call on size aggregates.
func (r *WriteRepository[T]) start(ctx context.Context, name string, size int) (context.Context, observe.Call) {
	return observe.Start(ctx, &r.hooks, monitor.Operation{Name: name, Aggregate: r.name, Table: r.schema.Name, System: r.system, Size: size})
}

func checkSize(n int) error {
	if n > MaxBatch {
		return fmt.Errorf("a batch of %d is over the limit of %d: split it, in one unit of work if it must be atomic", n, MaxBatch)
	}
	return nil
}

// describe says which aggregate an error is about.
func (r *WriteRepository[T]) describe(verb, id string, err error) error {
	return fmt.Errorf("%s %s %.200q: %w", verb, r.name, id, err)
}
