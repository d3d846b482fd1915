package main

import (
	"context"
	"slices"
)

// besidePgx casts an operation on every store beside its hand-written equal.
func besidePgx(op operation[account], r routine) func(*env) []contender {
	return func(e *env) []contender {
		cast := on(e, e.everyStore(), accounts, op)
		return append(cast, contender{"pgx", cast[0].table, r.on(e.pgx())})
	}
}

// besideAll is like besidePgx, with the ORMs as well.
func besideAll(op operation[account], r routine) func(*env) []contender {
	return func(e *env) []contender {
		cast := on(e, e.everyStore(), accounts, op)
		return append(cast, castOf(e.peers(), "", cast[0].table, r)...)
	}
}

var halfTheAllocations = slices.Concat(besideBest, []goal{
	{subject: "lockstep", against: anyORM, by: byAllocs, ratio: 2},
	{subject: "lockstep", against: anyORM, by: byBytes, ratio: 2},
})

// calls are the operations on one or two aggregates, on every store.
func calls() []workload {
	return inSection("calls",
		workload{name: "FindByID", goals: halfTheAllocations, cast: besideAll(
			func(s *teller, ctx context.Context, c *call) error { return errOf(s.repo.FindByID(ctx, s.id(c))) },
			func(ctx context.Context, p peer, c *call) error { return errOf(p.find(ctx, c.ids[0])) })},

		workload{name: "Save", effect: deposited, goals: halfTheAllocations, cast: besideAll(
			func(s *teller, ctx context.Context, c *call) error {
				return s.withChanged(ctx, c, func(as []*account) error { return s.repo.Save(ctx, as[0]) })
			},
			writeChanged(saveEach))},

		workload{name: "Save of a new aggregate", effect: inserted, cast: besidePgx((*teller).insert, writeNew(nil, pgxInsert))},

		workload{name: "Delete", cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.withNew(ctx, c, true, func(as []*account) error { return s.repo.Delete(ctx, as[0]) })
			},
			writeNew(pgxInsert, pgxDelete))},

		workload{name: "DeleteAt", cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.withNew(ctx, c, true, func(as []*account) error { return s.repo.DeleteAt(ctx, as[0].ID(), 1, nil) })
			},
			writeNew(pgxInsert, pgxDelete))},

		workload{name: "Update; pgx touches only the columns it needs", effect: deposited, cast: besidePgx((*teller).update, pgxLeanDeposit)},

		workload{name: "UpdateAt", effect: deposited, cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return errOf(s.repo.UpdateAt(ctx, s.id(c), c.version(), s.deposit))
			},
			deposit)},

		workload{name: "Run", effect: deposited, cast: besidePgx((*teller).run, inTx(deposit))},

		workload{name: "UpdateMany of two", size: 2, effect: transferred, cast: besidePgx((*teller).transfer, transfer(pgxPipeline))},
	)
}
