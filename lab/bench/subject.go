package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// A subject is lockstep on one store and one table. Its methods are commands, or make them.
type subject[T any] struct {
	shape[T]
	repo  *repository.WriteRepository[T]
	uow   *unitofwork.UnitOfWork
	table *ledger
}

type aggregate[T any] interface {
	domain.Aggregate[T]
	ID() domain.ID[T]
	Version() int64
}

// open makes a repository, and the shape's table if the backend's place lacks it.
func open[T any, P aggregate[T]](e *env, b backend, sh shape[T], cfg *repository.Config) *subject[T] {
	s := &subject[T]{shape: sh, repo: must(repository.New[T, P](b.store, sh.mapping, cfg)), uow: unitofwork.New(b.store, nil)}
	seed := func() (ids []string) {
		as := s.many(e.capped(cmp.Or(sh.rows, e.rows)))
		check(s.repo.BatchInsert(e.ctx, as))
		for _, a := range as {
			ids = append(ids, string(P(a).ID()))
		}
		return ids
	}
	scan := func(ctx context.Context, row func(string, int64, int64)) error {
		for a, err := range s.repo.All(ctx) {
			if err != nil {
				return err
			}
			row(string(P(a).ID()), P(a).Version(), *s.balance(a))
		}
		return nil
	}
	tally := cmp.Or(sh.tally, "SELECT id, lock_version, balance FROM "+sh.mapping.Table)
	s.table = e.table(b, sh.mapping.Table, sh.ddl(), tally, seed, scan)
	return s
}

// An operation is a command that waits for its subject, such as (*subject[T]).update.
type operation[T any] func(*subject[T], context.Context, *call) error

func (s *subject[T]) as(name string, op operation[T]) contender {
	return contender{name, s.table, func(ctx context.Context, c *call) error { return op(s, ctx, c) }}
}

// on makes a contender for each backend.
func on[T any, P aggregate[T]](e *env, backends []backend, sh shape[T], op operation[T]) (cast []contender) {
	for _, b := range backends {
		cast = append(cast, open[T, P](e, b, sh, nil).as(b.name, op))
	}
	return cast
}

func (s *subject[T]) many(n int) []*T {
	as := make([]*T, n)
	for i := range as {
		as[i] = s.fresh(i)
	}
	return as
}

func (s *subject[T]) id(c *call) domain.ID[T] { return domain.ID[T](c.ids[0]) }

func (s *subject[T]) ids(c *call) []domain.ID[T] {
	ids := make([]domain.ID[T], len(c.ids))
	for i, id := range c.ids {
		ids[i] = domain.ID[T](id)
	}
	return ids
}

func (s *subject[T]) deposit(a *T) error {
	*s.balance(a)++
	return nil
}

func (s *subject[T]) update(ctx context.Context, c *call) error {
	return errOf(s.repo.Update(ctx, s.id(c), s.deposit))
}

func (s *subject[T]) loadAndSave(c *call, find func(context.Context, domain.ID[T]) (*T, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		a, err := find(ctx, s.id(c))
		if err != nil {
			return err
		}
		*s.balance(a)++
		return s.repo.Save(ctx, a)
	}
}

func (s *subject[T]) run(ctx context.Context, c *call) error {
	return s.uow.Run(ctx, s.loadAndSave(c, s.repo.FindByID))
}

func (s *subject[T]) runWithRetry(ctx context.Context, c *call) error {
	return s.uow.RunWithRetry(ctx, s.loadAndSave(c, s.repo.FindByID))
}

func (s *subject[T]) transfer(ctx context.Context, c *call) error {
	return errOf(s.repo.UpdateMany(ctx, s.ids(c), func(as []*T) error {
		*s.balance(as[0])--
		*s.balance(as[1])++
		return nil
	}))
}

// withChanged times only f, which gets the call's aggregates, loaded and changed.
func (s *subject[T]) withChanged(ctx context.Context, c *call, f func([]*T) error) error {
	var as []*T
	if err := c.untimed(func() (err error) {
		as, err = s.repo.FindByIDs(ctx, s.ids(c))
		for _, a := range as {
			*s.balance(a)++
		}
		return err
	}); err != nil {
		return err
	}
	return f(as)
}

// withNew times only f, which gets as many new aggregates as the call has ids, saved or not.
func (s *subject[T]) withNew(ctx context.Context, c *call, saved bool, f func([]*T) error) error {
	var as []*T
	if err := c.untimed(func() error {
		if as = s.many(len(c.ids)); saved {
			return s.repo.BatchInsert(ctx, as)
		}
		return nil
	}); err != nil {
		return err
	}
	return f(as)
}

func (s *subject[T]) batchUpdate(ctx context.Context, c *call) error {
	return s.withChanged(ctx, c, func(as []*T) error { return s.repo.BatchUpdate(ctx, as) })
}

func (s *subject[T]) batchInsert(ctx context.Context, c *call) error {
	return s.withNew(ctx, c, false, func(as []*T) error { return s.repo.BatchInsert(ctx, as) })
}

func (s *subject[T]) insert(ctx context.Context, c *call) error {
	return s.withNew(ctx, c, false, func(as []*T) error { return s.repo.Save(ctx, as[0]) })
}

func (s *subject[T]) walk(ctx context.Context, c *call) error {
	n := 0
	for _, err := range s.repo.All(ctx) {
		if err != nil {
			return err
		}
		n++
	}
	return expect(n, len(c.ids), nil)
}

func errOf[T any](_ T, err error) error { return err }

// expect keeps a contender from winning by finding too little.
func expect(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %d rows, not %d", got, want)
	}
	return err
}
