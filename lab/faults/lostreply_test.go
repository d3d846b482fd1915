package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/relay"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

var losses = []relay.Fault{{}, {Reset: true}, {DropRequest: true}, {DropRequest: true, Reset: true}}

// A path is one way to write. It starts from the state that [site.reset] leaves.
type path struct {
	name string
	// settles says that it commits a transaction on every store, so that one lost
	// message leaves no doubt.
	settles bool
	run     func(context.Context, *bank) error
}

var errMisled = errors.New("the caller was misled")

// moving checks that an aggregate's version moves if, and only if, the write succeeds.
func moving(a interface{ Version() int64 }, write func() error) error {
	before := a.Version()
	err := write()
	if (err == nil) != (a.Version() != before) {
		return fmt.Errorf("%w: version %d became %d after %w", errMisled, before, a.Version(), err)
	}
	return err
}

func saving(ctx context.Context, as []*account, write func(context.Context, []*account) error) error {
	return moving(as[0], func() error { return write(ctx, as) })
}

func (b *bank) save(ctx context.Context, as []*account) error { return b.accounts.Save(ctx, as[0]) }

func addToEach(as []*account) error {
	for _, a := range as {
		a.Balance++
	}
	return nil
}

var (
	noted   = eventlog.Event{Type: "noted"}
	orderID = domain.ID[order]("1")
)

var paths = []path{
	{"insert", false, func(ctx context.Context, b *bank) error { return saving(ctx, fresh(11), b.save) }},
	{"update", false, func(ctx context.Context, b *bank) error { return saving(ctx, changed(1), b.save) }},
	{"Delete", false, func(ctx context.Context, b *bank) error { return b.accounts.Delete(ctx, changed(1)[0]) }},
	{"Update", false, func(ctx context.Context, b *bank) error { return errorOf(b.accounts.Update(ctx, id(1), add(1))) }},
	{"UpdateAt", false, func(ctx context.Context, b *bank) error { return errorOf(b.accounts.UpdateAt(ctx, id(1), 1, add(1))) }},
	{"UpdateMany", false, func(ctx context.Context, b *bank) error {
		return errorOf(b.accounts.UpdateMany(ctx, ids(2, 1), addToEach))
	}},
	{"BatchInsert", false, func(ctx context.Context, b *bank) error { return saving(ctx, fresh(11, 12), b.accounts.BatchInsert) }},
	{"BatchUpdate", false, func(ctx context.Context, b *bank) error {
		return saving(ctx, changed(1, 2, 3, 4, 5), b.accounts.BatchUpdate)
	}},
	{"BatchDelete", false, func(ctx context.Context, b *bank) error { return b.accounts.BatchDelete(ctx, changed(1, 2)) }},
	{"BatchUpdateSkipConflicts", false, func(ctx context.Context, b *bank) error {
		skipped, err := b.accounts.BatchUpdateSkipConflicts(ctx, changed(1, 2, 99))
		if err == nil && len(skipped) != 1 {
			return fmt.Errorf("%w: %d were skipped", errMisled, len(skipped))
		}
		return err
	}},
	{"ForceUpsert", true, func(ctx context.Context, b *bank) error { return saving(ctx, fresh(1), b.accounts.ForceUpsert) }},
	{"ForceUpsert of several", true, func(ctx context.Context, b *bank) error { return saving(ctx, fresh(1, 11), b.accounts.ForceUpsert) }},
	{"ForceDelete", true, func(ctx context.Context, b *bank) error { return errorOf(b.accounts.ForceDelete(ctx, ids(1, 2))) }},
	{"unit of work", true, func(ctx context.Context, b *bank) error { return b.inUnit(ctx, ids(1, 2), addToEach) }},
	{"savepoint and AfterCommit", true, func(ctx context.Context, b *bank) error {
		as, ran := changed(1), false
		err := saving(ctx, as, func(ctx context.Context, as []*account) error {
			return b.uow.Run(ctx, func(ctx context.Context) error {
				unitofwork.AfterCommit(ctx, func(context.Context) { ran = true })
				return b.uow.Run(ctx, func(ctx context.Context) error { return b.save(ctx, as) })
			})
		})
		if ran != (err == nil) {
			return fmt.Errorf("%w: AfterCommit ran is %v after %w", errMisled, ran, err)
		}
		return err
	}},
	{"own SQL", false, func(ctx context.Context, b *bank) error {
		return b.uow.RunWithRetry(ctx, func(ctx context.Context) error {
			_, err := b.store.Querier(ctx).ExecContext(ctx, "UPDATE accounts SET balance = balance + $1", 1)
			return errors.Join(err, ctx.Err()) // lib/pq's own error does not match the context's
		})
	}},
	{"generated key", true, func(ctx context.Context, b *bank) error {
		o := &order{Note: "new"}
		return moving(o, func() error { return b.orders.Save(ctx, o) })
	}},
	{"generated keys with children", true, func(ctx context.Context, b *bank) error {
		return b.orders.BatchInsert(ctx, []*order{{Note: "a", Lines: []line{{3}}}, {Note: "b", Lines: []line{{4}}}})
	}},
	{"children", false, func(ctx context.Context, b *bank) error {
		return errorOf(b.orders.Update(ctx, orderID, func(o *order) error {
			o.Lines[0].Quantity++
			o.Lines = append(o.Lines, line{3})
			return nil
		}))
	}},
	{"delete with children", false, func(ctx context.Context, b *bank) error { return b.orders.DeleteAt(ctx, orderID, 1, nil) }},
	{"first Append", false, func(ctx context.Context, b *bank) error { return errorOf(b.log.Append(ctx, "new", 0, noted)) }},
	{"Append", false, func(ctx context.Context, b *bank) error { return errorOf(b.log.Append(ctx, "old", 1, noted, noted)) }},
	{"Append at any version", true, func(ctx context.Context, b *bank) error {
		return errorOf(b.log.Append(ctx, "old", eventlog.AnyVersion, noted))
	}},
	{"recorded event", true, func(ctx context.Context, b *bank) error {
		as := changed(1)
		as[0].Record(noted)
		return saving(ctx, as, b.save)
	}},
}

func (s *site) reset() {
	s.exec(`DELETE FROM accounts; DELETE FROM lines; DELETE FROM orders; DELETE FROM events; DELETE FROM event_streams; DELETE FROM command_receipts;
		INSERT INTO orders VALUES (1, 1, 'old'); INSERT INTO lines VALUES (1, 0, 1), (1, 1, 2);
		INSERT INTO event_streams VALUES ('old', 1); INSERT INTO events VALUES ('old', 1, 'noted', 'null', '{}', now());` + openAccounts(8))
}

// dump returns every row, without generated keys and times.
func (s *site) dump() string {
	return get[string](s, `SELECT string_agg(r, ' ' ORDER BY r) FROM (SELECT a::text FROM accounts a
		UNION ALL SELECT (lock_version, note, position, quantity)::text FROM orders LEFT JOIN lines ON order_id = id
		UNION ALL SELECT e::text FROM event_streams e UNION ALL SELECT (stream_name, event_version)::text FROM events
		UNION ALL SELECT key_digest FROM command_receipts) x(r)`)
}

// states returns the database before the path and after it has run once.
func (s *site) states(p path, b *bank) (before, after string) {
	s.reset()
	before = s.dump()
	require.NoError(s.t, p.run(s.t.Context(), b), p.name)
	after = s.dump()
	require.NotEqual(s.t, before, after, p.name)
	return before, after
}

// requireTruth checks what a caller with no rival was told.
func requireTruth(t *testing.T, err error, times int, where string) {
	t.Helper()
	for _, lie := range []error{errMisled, domain.ErrConflict, domain.ErrDuplicate, domain.ErrNotFound} {
		require.NotErrorIs(t, err, lie, where)
	}
	require.True(t, outcomeOf(err).allows(times), "%s: took effect %d times, and the result is %v", where, times, err)
}

// atEachTrip calls try with a loss for each round trip in turn, until there is no
// such trip. try calls arm when the trips start to count.
func atEachTrip(t *testing.T, r *relay.Relay, losses func() []relay.Fault, try func(arm func(), where string)) (struck int) {
	for trip := 1; ; trip++ {
		for _, loss := range losses() {
			var strikes <-chan struct{}
			try(func() { strikes = r.Inject(trip, loss) }, fmt.Sprintf("round trip %d, %+v", trip, loss))
			r.Disarm()
			select {
			case <-strikes:
				struck++
			default:
				require.Positive(t, struck)
				return struck
			}
		}
	}
}

func TestALostMessageGivesTheTruthOrAnUnknownOutcome(t *testing.T) {
	onEach(t, sized(setups, storesOn("pq", "pq-binary", "pgx", "pgx-exec")), func(t *testing.T, s *site, cfg setup) {
		r, dsn := s.relayed()
		warm, dice, struck, unknowns := openBank(t, cfg, dsn), dice(t), 0, 0
		sweep := func(p path, ready func() *bank) {
			before, after := s.states(p, warm)
			struck += atEachTrip(t, r, func() []relay.Fault { return some(dice, 1, losses) }, func(arm func(), where string) {
				b := ready()
				if b != warm {
					defer b.close()
				}
				s.reset()
				arm()
				err := p.run(t.Context(), b)
				where = p.name + ", " + where
				state := s.dump()
				require.Contains(t, []string{before, after}, state, "%s: neither all nor nothing after %v", where, err)
				requireTruth(t, err, map[string]int{after: 1}[state], where)
				if outcomeOf(err) == unknown {
					require.False(t, p.settles, "%s: not settled: %v", where, err)
					unknowns++
				}
			})
		}
		for _, p := range paths {
			sweep(p, func() *bank {
				for range 2 { // a transaction has its statements prepared by the next
					s.reset()
					require.NoError(t, p.run(t.Context(), warm), "%s after a fault", p.name)
				}
				return warm
			})
		}
		// A new store also has to connect, probe, describe and prepare.
		for _, p := range some(dice, 3, paths) {
			sweep(p, func() *bank { return openBank(t, cfg, dsn) })
		}
		t.Logf("%d messages lost, %d outcomes unknown", struck, unknowns)
	})
}

func TestALostMessageTellsEachCallerOfASharedWriteTheTruth(t *testing.T) {
	const callers = 6
	cases := []struct {
		name  string
		alone int // round trips for each caller, if nothing were shared
		run   func(ctx context.Context, b *bank, caller int) error
		times string
	}{
		{"GroupCommit insert", 1, func(ctx context.Context, b *bank, caller int) error { return saving(ctx, fresh(10+caller), b.save) },
			"SELECT count(*) FROM accounts WHERE id = 10 + $1"},
		{"GroupCommit update", 2, func(ctx context.Context, b *bank, caller int) error {
			return errorOf(b.accounts.Update(ctx, id(caller), add(1)))
		}, "SELECT balance - 1000 FROM accounts WHERE id = $1"},
		{"Combine", 2, func(ctx context.Context, b *bank, caller int) error {
			return errorOf(b.accounts.Update(ctx, id(1), add(1<<(4*caller))))
		}, "SELECT (balance - 1000) >> 4 * $1 & 15 FROM accounts WHERE id = 1"},
	}
	onEach(t, []setup{setups[2], setups[5]}, func(t *testing.T, s *site, cfg setup) {
		r, dsn := s.relayed()
		r.SetLatency(time.Millisecond) // so that callers meet
		b := openBank(t, cfg, dsn)
		for _, c := range cases {
			fewest := callers * c.alone
			together := func(arm func(), where string) {
				s.reset()
				arm()
				start := r.RoundTrips()
				var errs [callers]error
				var all sync.WaitGroup
				for i := range errs {
					all.Go(func() { errs[i] = c.run(t.Context(), b, i+1) })
				}
				all.Wait()
				fewest = min(fewest, r.RoundTrips()-start)
				for i, err := range errs {
					requireTruth(t, err, get[int](s, c.times, i+1), c.name+", "+where)
				}
			}
			for range sized(1, 10) {
				atEachTrip(t, r, func() []relay.Fault { return losses }, func(arm func(), where string) {
					together(func() {}, "no fault")
					together(arm, where)
				})
			}
			require.Less(t, fewest, callers*c.alone, "%s shared nothing", c.name)
		}
	})
}

func TestAPoolOfDeadConnectionsCostsNoCommand(t *testing.T) {
	const dead = 5 // more than database/sql would try
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		r, dsn := s.relayed()
		b, dice := openBank(t, cfg, dsn), dice(t)
		for _, death := range []struct {
			name string
			kill func()
		}{
			{"close", func() { r.Cut(false) }}, {"reset", func() { r.Cut(true) }}, {"termination", s.terminate},
		} {
			for _, p := range some(dice, 3, paths) {
				b.db.SetMaxIdleConns(0) // drops those that are still dead
				b.db.SetMaxIdleConns(dead)
				// Each has the path's statements, and was in use too lately for pgx to ping it.
				var after string
				var held [dead]*sqlx.Conn
				for i := range held {
					_, after = s.states(p, b)
					conn, err := b.db.Connx(t.Context())
					require.NoError(t, err)
					held[i] = conn
				}
				for _, conn := range held {
					require.NoError(t, conn.Close())
				}
				s.reset()
				death.kill()
				s.await("NOT EXISTS (SELECT FROM " + clients + ")")
				require.Equal(t, dead, b.db.Stats().Idle)
				require.NoError(t, p.run(t.Context(), b), "%s after a %s", p.name, death.name)
				require.Equal(t, after, s.dump(), "%s after a %s", p.name, death.name)
			}
		}
	})
}

func TestALostCommitLeavesNoStatementPreparedAfterClose(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		r, dsn := s.relayed()
		b := openBank(t, cfg, dsn)
		atEachTrip(t, r, func() []relay.Fault { return losses[:1] }, func(arm func(), where string) {
			require.NoError(t, b.inUnit(t.Context(), ids(1, 2), addToEach), where)
			require.NoError(t, b.inUnit(t.Context(), ids(1, 2), addToEach), where)
			arm()
			_ = b.inUnit(t.Context(), ids(1, 2), addToEach)
		})
		require.NotEmpty(t, b.prepared(t))
		require.NoError(t, b.store.Close())
		require.Empty(t, b.prepared(t))
	})
}
