package main

import (
	"context"
	"slices"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// ofRows is a workload whose commands take size rows.
func ofRows(name string, size int, effect effect, cast func(*env) []contender) workload {
	w := workload{name: name + " of " + grouped(float64(size)), size: size, effect: effect, cast: cast}
	if size >= 100_000 {
		w.rows, w.once = size, true
	}
	return w
}

var sizes = []int{1, 10, 1000, 100_000}

// batches are the operations on many aggregates, on every store.
func batches() (ws []workload) {
	for _, size := range sizes {
		ws = append(ws, ofRows("BatchUpdate", size, deposited, func(e *env) []contender {
			cast := on(e, e.everyStore(), accounts, (*teller).batchUpdate)
			return append(cast, e.bulkUpdaters(cast[0].table)...)
		}))
	}
	for _, size := range sizes {
		ws = append(ws, ofRows("BatchInsert", size, inserted, func(e *env) []contender {
			cast := besidePgx((*teller).batchInsert, writeNew(nil, pgxInsert))(e)
			return append(cast, contender{"pgx COPY", cast[0].table, writeNew(nil, pgxCopy).on(e.pgx())})
		}))
	}
	for _, size := range sizes {
		ws = append(ws,
			ofRows("FindByIDs", size, nil, besidePgx(
				func(s *teller, ctx context.Context, c *call) error {
					as, err := s.repo.FindByIDs(ctx, s.ids(c))
					return expect(len(as), len(c.ids), err)
				},
				func(ctx context.Context, p peer, c *call) error {
					rs, err := p.findMany(ctx, c.ids)
					return expect(len(rs), len(c.ids), err)
				})),
			ofRows("BatchDelete", size, nil, besidePgx(
				func(s *teller, ctx context.Context, c *call) error {
					return s.withNew(ctx, c, true, func(as []*account) error { return s.repo.BatchDelete(ctx, as) })
				},
				writeNew(pgxInsert, atomically(pgxDelete)))),
			ofRows("BatchUpdateSkipConflicts", size, deposited, besidePgx(
				func(s *teller, ctx context.Context, c *call) error {
					return s.withChanged(ctx, c, func(as []*account) error { return errOf(s.repo.BatchUpdateSkipConflicts(ctx, as)) })
				},
				writeChanged(pgxArrays(updateAccounts)))))
		ws = append(ws, imports(size)...)
	}
	return inSection("batches", ws...)
}

func imports(size int) []workload {
	return []workload{
		ofRows("ForceUpsert", size, deposited, besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.withChanged(ctx, c, func(as []*account) error { return s.repo.ForceUpsert(ctx, as) })
			},
			writeChanged(pgxArrays(upsertAccounts)))),

		ofRows("ForceDelete", size, nil, besidePgx(
			func(s *teller, ctx context.Context, c *call) error {
				return s.withNew(ctx, c, true, func(as []*account) error {
					ids := make([]domain.ID[account], len(as))
					for i, a := range as {
						ids[i] = a.ID()
					}
					return errOf(s.repo.ForceDelete(ctx, ids))
				})
			},
			writeNew(pgxInsert, func(ctx context.Context, p peer, rs []*record) error {
				return p.(pgxPeer).exec(ctx, len(rs), "DELETE FROM accounts WHERE id = ANY($1)", binaryIDs(rs))
			}))),
	}
}

// shapes are other tables than accounts.
func shapes() []workload {
	return inSection("shapes", slices.Concat(
		ofShape("3 columns", counters(repository.UUIDKey), 1000),
		ofShape("40 columns", profiles(), 1000),
		ofShape("100 kB of JSON", documents, 10),
		ofShape("text key", counters(repository.TextKey), 1000),
		ofShape("integer key", counters(repository.IntegerKey), 1000),
	)...)
}

func ofShape[T any, P aggregate[T]](name string, sh shape[T], size int) []workload {
	return []workload{
		{name: name + ", Update", effect: deposited, cast: func(e *env) []contender {
			s := open[T, P](e, e.postgresBatch(nil), sh, nil)
			return []contender{s.as("lockstep", (*subject[T]).update), {"pgx", s.table, newPgxShape(e.pgx(), sh).update}}
		}},
		ofRows(name+", BatchUpdate", size, deposited, func(e *env) []contender {
			s := open[T, P](e, e.postgresBatch(nil), sh, nil)
			return []contender{s.as("lockstep", (*subject[T]).batchUpdate), {"pgx pipeline", s.table, newPgxShape(e.pgx(), sh).batchUpdate}}
		}),
	}
}

// connections repeats headline workloads on another driver and over a slower network.
func connections() (ws []workload) {
	for _, v := range []workload{{name: "pgx driver", driver: "pgx"}, {name: "1 ms away", latency: time.Millisecond}} {
		for _, w := range []workload{oneCaller, manyCallers, transfers, thousandRows} {
			w.name, w.driver, w.latency, w.rows = v.name+": "+w.name, v.driver, v.latency, 0
			w.goals = slices.Clone(w.goals)
			for i := range w.goals {
				w.goals[i].ratio = 0
			}
			ws = append(ws, w)
		}
	}
	return inSection("connections", ws...)
}

// scale asks whether the cost of a row grows with the number of rows.
func scale() []workload {
	type op = operation[counter]
	bySize := func(w workload, b func(*env) backend, small int, op op) workload {
		large, little := "lockstep at 1,000,000", "lockstep at "+grouped(float64(small))
		w.cast = func(e *env) []contender {
			sh := counters(repository.UUIDKey)
			return []contender{
				open(e, b(e), sh.sized(1_000_000), nil).as(large, op),
				open(e, b(e), sh.sized(small), nil).as(little, op),
			}
		}
		w.goals = []goal{{subject: large, against: named(little), ratio: 1 / 1.5}, {subject: large, against: named(little), by: byBytes, ratio: 1 / 1.5}}
		return w
	}
	wholeTable := func(name string, effect effect, op op) workload {
		w := workload{name: name, size: 1_000_000, once: true, effect: effect}
		return bySize(w, func(e *env) backend { return e.postgresBatch(nil) }, 100_000, op)
	}
	// Both stores are asked for the same number of rows, so that the processor's cache is not what is measured.
	inMemory := func(name string, op op) workload {
		w := bySize(workload{name: name, span: 1000, effect: deposited}, func(*env) backend { return memory() }, 1000, op)
		w.goals[0].ratio, w.goals[1].ratio = 0.9, 0.9
		return w
	}
	return inSection("scale",
		wholeTable("BatchInsert", inserted, (*subject[counter]).batchInsert),
		wholeTable("BatchUpdate", deposited, (*subject[counter]).batchUpdate),
		wholeTable("All", nil, (*subject[counter]).walk),
		inMemory("inmemory Update", (*subject[counter]).update),
		inMemory("inmemory Run", (*subject[counter]).run),
	)
}
