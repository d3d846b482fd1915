package main

import (
	"context"
	"time"

	"entgo.io/ent/dialect/sql"

	entaccount "github.com/lockstep/lockstep/lab/bench/ent/account"
	"github.com/lockstep/lockstep/repository"
)

// queries are list screens, work queues and backfills, on a large table with a fitting index.
func queries() []workload {
	const rows = 1_000_000
	return inSection("queries",
		workload{
			name: "a page of 50, the newest first", rows: rows, cast: (*env).pagers,
			goals: []goal{
				{subject: "lockstep page 10,000", against: named("lockstep page 1"), ratio: 1 / 1.2},
				{subject: "lockstep page 1", against: anyORM, ratio: 1},
				{subject: "lockstep page 1", against: named("pgx")},
			},
		},
		workload{
			name: "8 workers claim and save", rows: rows, callers: 8, cast: (*env).claimers,
			goals: []goal{{subject: "lockstep Claim", against: named("pgx tx"), ratio: 0.9}},
		},
		workload{
			name: "change 1,000 that match", rows: rows, size: 1000, effect: deposited,
			cast: func(e *env) []contender {
				s := e.teller()
				return []contender{s.as("lockstep UpdateEach", (*teller).updateEach), s.as("lockstep loop of Update", (*teller).updateInLoop)}
			},
			goals: []goal{{subject: "lockstep UpdateEach", against: named("lockstep loop of Update"), ratio: 5}},
		})
}

func (e *env) tellerWithIndex(columns string) *teller {
	indexed := accounts
	indexed.more = "CREATE INDEX ON accounts (" + columns + ")"
	return open(e, e.postgresBatch(nil), indexed, nil)
}

// pagers has the peers read the first page, which needs no cursor.
func (e *env) pagers() []contender {
	const order = "changed_at DESC, id"
	s, g, en, b, x, p := e.tellerWithIndex(order), e.gorm(), e.ent(), e.bun(), e.xorm(), e.pgx()
	first := repository.Query{
		Where: []repository.Cond{repository.Eq("currency", "EUR")}, OrderBy: []repository.Order{repository.Desc("changed_at")}, Limit: pageSize,
	}
	before, deep := first, first
	before.Offset = max(0, min(9_998*pageSize, len(s.table.ids)-2*pageSize))
	before.Limit = min(pageSize, len(s.table.ids)-pageSize)
	deep.After = must(s.repo.Find(e.ctx, before)).Next

	pager := func(name string, read func(context.Context) (int, error)) contender {
		return contender{name, s.table, func(ctx context.Context, _ *call) error {
			n, err := read(ctx)
			return expect(n, pageSize, err)
		}}
	}
	find := func(q repository.Query) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) {
			page, err := s.repo.Find(ctx, q)
			return len(page.Items), err
		}
	}
	return []contender{
		pager("lockstep page 1", find(first)),
		pager("lockstep page 10,000", find(deep)),
		pager("GORM", func(ctx context.Context) (int, error) {
			var rs []*record
			err := g.with(ctx).Order(order).Limit(pageSize).Find(&rs, "currency = ?", "EUR").Error
			return len(rs), err
		}),
		pager("ent", func(ctx context.Context) (int, error) {
			return sizeOf(en.accounts.Query().Where(entaccount.Currency("EUR")).
				Order(entaccount.ByChangedAt(sql.OrderDesc()), entaccount.ByID()).Limit(pageSize).All(ctx))
		}),
		pager("bun", func(ctx context.Context) (int, error) {
			var rs []*record
			err := b.db.NewSelect().Model(&rs).Where("currency = ?", "EUR").OrderExpr(order).Limit(pageSize).Scan(ctx)
			return len(rs), err
		}),
		pager("xorm", func(ctx context.Context) (int, error) {
			var rs []*record
			err := x.session(ctx).Where("currency = ?", "EUR").OrderBy(order).Limit(pageSize).Find(&rs)
			return len(rs), err
		}),
		pager("pgx", func(ctx context.Context) (int, error) {
			return sizeOf(p.query(ctx, selectAccounts+"WHERE currency = $1 ORDER BY "+order+" LIMIT 50", "EUR"))
		}),
	}
}

func sizeOf[T any](all []T, err error) (int, error) { return len(all), err }

// claimers each take the account that was changed longest ago, which a save sends to the back.
func (e *env) claimers() []contender {
	s, p := e.tellerWithIndex("changed_at, id"), e.pgx()
	place := make(map[string]int, len(s.table.ids))
	for i, id := range s.table.ids {
		place[id] = i
	}
	// The database chooses the row, so the command has to enter it in the ledger.
	claimer := func(name string, work func(context.Context) (id string, err error)) contender {
		return contender{name, s.table, func(ctx context.Context, _ *call) error {
			id, err := work(ctx)
			if err == nil {
				s.table.enter(place[id], 1)
			}
			return err
		}}
	}
	return []contender{
		claimer("lockstep Claim", func(ctx context.Context) (id string, err error) {
			err = s.uow.Run(ctx, func(ctx context.Context) error {
				as, err := s.repo.Claim(ctx, repository.Query{
					Where: []repository.Cond{repository.Le("changed_at", time.Now())}, OrderBy: []repository.Order{repository.Asc("changed_at")}, Limit: 1,
				})
				if err := expect(len(as), 1, err); err != nil {
					return err
				}
				id = string(as[0].ID())
				as[0].Balance++
				return s.repo.Save(ctx, as[0])
			})
			return id, err
		}),
		claimer("pgx tx", func(ctx context.Context) (id string, err error) {
			err = p.transact(ctx, func(tx peer) error {
				r, err := scanRecord(tx.(pgxPeer).db.QueryRow(ctx,
					selectAccounts+"WHERE changed_at <= $1 ORDER BY changed_at, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED", time.Now()))
				if err != nil {
					return err
				}
				id = r.ID
				return tx.(pgxPeer).exec(ctx, 1, "UPDATE accounts SET lock_version = lock_version + 1, balance = $2, changed_at = $3 WHERE id = $1",
					r.ID, r.Balance+1, time.Now())
			})
			return id, err
		}),
	}
}

func (s *subject[T]) updateEach(ctx context.Context, c *call) error {
	n, err := s.repo.UpdateEach(ctx, s.deposit, repository.In("id", c.ids...))
	return expect(n, len(c.ids), err)
}

func (s *subject[T]) updateInLoop(ctx context.Context, c *call) error {
	for _, id := range s.ids(c) {
		if _, err := s.repo.Update(ctx, id, s.deposit); err != nil {
			return err
		}
	}
	return nil
}
