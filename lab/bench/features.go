package main

import (
	"context"
	"errors"
	"slices"

	"github.com/Masterminds/squirrel"
	"github.com/jackc/pgx/v5"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

const pageSize = 50

// features are child tables, generated keys, finders, locks and event streams. The feed's section follows them.
func features() []workload {
	return append(inSection("features", slices.Concat(aggregates(), finders(), locks(), streams())...), feed()...)
}

type doubled struct {
	domain.Root[doubled]
	Balance int64 `db:"balance"`
	Twice   int64 `db:"twice,readonly"`
}

var doubling = shape[doubled]{
	mapping: repository.Mapping[doubled]{Table: "doubles"},
	columns: "balance bigint NOT NULL, twice bigint GENERATED ALWAYS AS (balance * 2) STORED",
	fresh:   func(int) *doubled { return &doubled{Root: newRoot[doubled]()} },
	balance: func(d *doubled) *int64 { return &d.Balance },
}

func aggregates() []workload {
	return []workload{
		{
			name: "an order of 20 lines, one changed", effect: deposited,
			cast: func(e *env) []contender {
				cast := on(e, e.everyStore(), orders, (*subject[order]).update)
				return append(cast,
					contender{"GORM associations", cast[0].table, e.gorm().changeOrder(true)},
					contender{"GORM one line", cast[0].table, e.gorm().changeOrder(false)})
			},
			goals: []goal{{subject: "lockstep", against: named("GORM associations"), ratio: 2}, {subject: "lockstep", against: named("GORM one line")}},
		},
		{
			name: "Save with a serial key", effect: inserted,
			cast: func(e *env) []contender {
				cast, p := on(e, e.everyStore(), counters(repository.SerialKey), func(s *subject[counter], ctx context.Context, _ *call) error {
					return s.repo.Save(ctx, new(counter))
				}), e.pgx()
				return append(cast, contender{"pgx", cast[0].table, func(ctx context.Context, _ *call) error {
					return p.db.QueryRow(ctx, "INSERT INTO counters (lock_version, balance) VALUES (1, $1) RETURNING id", 0).Scan(new(int64))
				}})
			},
		},
		{
			name: "Update with a readonly column", effect: deposited,
			cast: func(e *env) []contender {
				cast, p := on(e, e.everyStore(), doubling, (*subject[doubled]).update), e.pgx()
				return append(cast, contender{"pgx", cast[0].table, func(ctx context.Context, c *call) error {
					var version, balance, twice int64
					err := p.db.QueryRow(ctx, "SELECT lock_version, balance, twice FROM doubles WHERE id = $1", c.ids[0]).Scan(&version, &balance, &twice)
					if err != nil {
						return err
					}
					return p.db.QueryRow(ctx, "UPDATE doubles SET lock_version = lock_version + 1, balance = $3 "+
						"WHERE id = $1 AND lock_version = $2 RETURNING twice", c.ids[0], version, balance+1).Scan(&twice)
				}})
			},
		},
		{name: "Check, beside reading the columns and indexes", cast: func(e *env) []contender {
			cast, g := on(e, e.sqlStores(), accounts, func(s *teller, ctx context.Context, _ *call) error { return s.repo.Check(ctx) }), e.gorm()
			return append(cast, contender{"GORM", cast[0].table, func(ctx context.Context, _ *call) error {
				migrator := g.db.WithContext(ctx).Migrator()
				return errors.Join(errOf(migrator.ColumnTypes(&record{})), errOf(migrator.GetIndexes(&record{})))
			}})
		}},
	}
}

func finders() []workload {
	return []workload{
		{name: "FindOne by a unique column", cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return errOf(s.repo.FindOne(ctx, repository.Eq("email", emailOf(c.ids[0]))))
			},
			func(ctx context.Context, p peer, c *call) error {
				return errOf(scanRecord(p.(pgxPeer).db.QueryRow(ctx, selectAccounts+"WHERE email = $1", emailOf(c.ids[0]))))
			})},

		ofRows("FindAll with an IN", 10, nil, besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				as, err := s.repo.FindAll(ctx, repository.In("email", emails(c)...))
				return expect(len(as), len(c.ids), err)
			},
			func(ctx context.Context, p peer, c *call) error {
				rs, err := p.(pgxPeer).query(ctx, selectAccounts+"WHERE email = ANY($1) ORDER BY id", emails(c))
				return expect(len(rs), len(c.ids), err)
			})),

		{name: "Count of a whole table", cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				n, err := s.repo.Count(ctx, repository.Eq("currency", "EUR"))
				return expect(int(n), len(c.table.ids), err)
			},
			func(ctx context.Context, p peer, c *call) error {
				var n int
				err := p.(pgxPeer).db.QueryRow(ctx, "SELECT count(*) FROM accounts WHERE currency = $1", "EUR").Scan(&n)
				return expect(n, len(c.table.ids), err)
			})},

		{name: "FindPage of 50", cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				as, err := s.repo.FindPage(ctx, s.id(c), pageSize)
				return expect(len(as), c.table.pageAfter(c.ids[0]), err)
			},
			func(ctx context.Context, p peer, c *call) error {
				rs, err := p.(pgxPeer).query(ctx, selectAccounts+"WHERE id > $1 ORDER BY id LIMIT 50", c.ids[0])
				return expect(len(rs), c.table.pageAfter(c.ids[0]), err)
			})},

		ofRows("All", 10_000, nil, besidePgx((*teller).walk, func(ctx context.Context, p peer, c *call) error {
			rows, _ := p.(pgxPeer).db.Query(ctx, selectAccounts+"ORDER BY id") // Err reports the error
			defer rows.Close()
			n := 0
			for ; rows.Next(); n++ {
				if _, err := scanRecord(rows); err != nil {
					return err
				}
			}
			return expect(n, len(c.ids), rows.Err())
		})),

		{name: "Select of 50", cast: func(e *env) []contender {
			cast, p := on(e, e.sqlStores(), accounts, func(s *teller, ctx context.Context, c *call) error {
				as, err := s.repo.Select(ctx, squirrel.Select("a.*").From("accounts a").
					Where("a.email > ?", emailOf(c.ids[0])).OrderBy("a.email").Limit(pageSize))
				return expect(len(as), c.table.pageAfter(c.ids[0]), err)
			}), e.pgx()
			return append(cast, contender{"pgx", cast[0].table, func(ctx context.Context, c *call) error {
				rs, err := p.query(ctx, selectAccounts+"WHERE email > $1 ORDER BY email LIMIT 50", emailOf(c.ids[0]))
				return expect(len(rs), c.table.pageAfter(c.ids[0]), err)
			}})
		}},
	}
}

func emails(c *call) []string {
	emails := make([]string, len(c.ids))
	for i, id := range c.ids {
		emails[i] = emailOf(id)
	}
	return emails
}

func locks() []workload {
	return []workload{
		{name: "FindByIDForUpdate and Save", effect: deposited, cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.uow.Run(ctx, s.loadAndSave(c, s.repo.FindByIDForUpdate))
			},
			inTx(pgxLockedDeposit))},

		{name: "FindByIDForUpdateNoWait and Save", effect: deposited, cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.uow.Run(ctx, s.loadAndSave(c, s.repo.FindByIDForUpdateNoWait))
			},
			inTx(pgxLockedDeposit))},

		{name: "Verify", cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.withChanged(ctx, c, func(as []*account) error {
					return s.uow.Run(ctx, func(ctx context.Context) error { return s.repo.Verify(ctx, as[0]) })
				})
			},
			writeChanged(func(ctx context.Context, p peer, rs []*record) error {
				return pgx.BeginFunc(ctx, p.(pgxPeer).db, func(tx pgx.Tx) error {
					return pgxPeer{tx}.exec(ctx, 1, "SELECT FROM accounts WHERE id = $1 AND lock_version = $2 FOR SHARE", rs[0].ID, rs[0].LockVersion)
				})
			}))},

		{name: "Explain", cast: besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.withChanged(ctx, c, func(as []*account) error {
					why, err := s.repo.Explain(ctx, as[0])
					return sawDifference(err == nil && slices.Contains(why.Columns, "balance"), err)
				})
			},
			writeChanged(func(ctx context.Context, p peer, rs []*record) error {
				stored, err := p.find(ctx, rs[0].ID)
				return sawDifference(stored.Balance != rs[0].Balance, err)
			}))},
	}
}

func sawDifference(saw bool, err error) error {
	if err == nil && !saw {
		return errors.New("the changed balance went unnoticed")
	}
	return err
}
