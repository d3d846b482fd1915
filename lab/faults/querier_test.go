package faults

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/relay"
)

const (
	createPay = "CREATE FUNCTION pay(n int) RETURNS int LANGUAGE sql AS 'UPDATE accounts SET balance = balance + n WHERE id = 1 RETURNING balance'"
	payOne    = "UPDATE accounts SET balance = balance + 1 WHERE id = 1"
	payAmount = "UPDATE accounts SET balance = balance + $1 WHERE id = 1"
	andReturn = " RETURNING balance"
)

// ownWrites each pay 1 into account 1, and have no guard against a second run.
var ownWrites = map[string]func(context.Context, dbal.Querier) error{
	"Exec":                func(ctx context.Context, q dbal.Querier) error { return errorOf(q.ExecContext(ctx, payOne)) },
	"Exec with arguments": func(ctx context.Context, q dbal.Querier) error { return errorOf(q.ExecContext(ctx, payAmount, 1)) },
	"NamedExec": func(ctx context.Context, q dbal.Querier) error {
		return errorOf(q.NamedExecContext(ctx, "UPDATE accounts SET balance = balance + :n WHERE id = 1", map[string]any{"n": 1}))
	},
	"Query": func(ctx context.Context, q dbal.Querier) error {
		rows, err := q.QueryContext(ctx, payOne+andReturn)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
		}
		return rows.Err()
	},
	"QueryRow with arguments": func(ctx context.Context, q dbal.Querier) error {
		return q.QueryRowContext(ctx, payAmount+andReturn, 1).Scan(new(int))
	},
	"QueryRowx of a function": func(ctx context.Context, q dbal.Querier) error {
		return q.QueryRowxContext(ctx, "SELECT pay(1)").Scan(new(int))
	},
	"Get of a function with arguments": func(ctx context.Context, q dbal.Querier) error {
		return q.GetContext(ctx, new(int), "SELECT pay($1)", 1)
	},
	"Select with arguments": func(ctx context.Context, q dbal.Querier) error {
		return q.SelectContext(ctx, new([]int), payAmount+andReturn, 1)
	},
}

func (s *site) balance() int { return get[int](s, "SELECT balance FROM accounts WHERE id = 1") }

func querierSetups() []setup {
	return sized([]setup{setups[0], {Driver: "pq-binary", Store: "postgresbatch"}, setups[5]}, storesOn("pq", "pq-binary", "pq-wrapped", "pgx", "pgx-exec"))
}

func TestAWriteThroughQuerierRunsAtMostOnceWhenAMessageIsLost(t *testing.T) {
	onEach(t, querierSetups(), func(t *testing.T, s *site, cfg setup) {
		s.exec(createPay)
		r, dsn := s.relayed()
		q := openBank(t, cfg, dsn).store.Querier(t.Context())
		for name, write := range ownWrites {
			t.Run(name, func(t *testing.T) {
				// A clean close is what lib/pq takes for a connection that was dead before.
				atEachTrip(t, r, func() []relay.Fault { return sized(losses[:1], losses) }, func(arm func(), where string) {
					require.NoError(t, write(t.Context(), q), "after a fault")
					before := s.balance()
					arm()
					err := write(t.Context(), q)
					s.awaitIdle()
					requireTruth(t, err, s.balance()-before, where)
				})
			})
		}
	})
}

func TestAPoolOfDeadConnectionsCostsNoQuerierStatement(t *testing.T) {
	const dead = 5 // more than database/sql would try
	// On pgx the statement goes to the pool, as it would without the store.
	onEach(t, slices.DeleteFunc(querierSetups(), func(s setup) bool { return strings.HasPrefix(s.Driver, "pgx") }), func(t *testing.T, s *site, cfg setup) {
		s.exec(createPay)
		r, dsn := s.relayed()
		b := openBank(t, cfg, dsn)
		q := b.store.Querier(t.Context())
		for death, kill := range map[string]func(){"close": func() { r.Cut(false) }, "reset": func() { r.Cut(true) }, "termination": s.terminate} {
			t.Run(death, func(t *testing.T) {
				for _, name := range some(dice(t), 2, slices.Sorted(maps.Keys(ownWrites))) {
					b.db.SetMaxIdleConns(0) // drops those that are still dead
					b.db.SetMaxIdleConns(dead)
					require.NoError(t, ownWrites[name](t.Context(), q))
					holdAll(t, b.db, dead, func(*sqlx.Conn) {})
					before := s.balance()
					kill()
					s.await("NOT EXISTS (SELECT FROM " + clients + ")")
					require.Equal(t, dead, b.db.Stats().Idle)
					require.NoError(t, ownWrites[name](t.Context(), q), name)
					require.Equal(t, before+1, s.balance(), name)
				}
			})
		}
	})
}
