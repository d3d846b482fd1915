package faults

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

func TestTransfersGoOnWhileTheTableIsAltered(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		s.requireSoundUnderLoad(s.open(cfg),
			"ALTER TABLE accounts ADD COLUMN extra text DEFAULT 'x'",
			"ALTER TABLE accounts ALTER balance TYPE bigint",
			"ALTER TABLE accounts ALTER owner TYPE varchar(100)",
			"ALTER TABLE accounts ALTER lock_version TYPE bigint",
			"ALTER TABLE accounts ALTER savings TYPE numeric",
			"ALTER TABLE accounts DROP COLUMN extra",
			"VACUUM FULL accounts")
	})
}

// updates holds the ways to update account 1 with statements of their own.
var updates = map[string]func(context.Context, *bank, []*account) error{
	"Save":        func(ctx context.Context, b *bank, as []*account) error { return b.save(ctx, as) },
	"few":         func(ctx context.Context, b *bank, as []*account) error { return b.accounts.BatchUpdate(ctx, as[:2]) },
	"many":        func(ctx context.Context, b *bank, as []*account) error { return b.accounts.BatchUpdate(ctx, as) },
	"ForceUpsert": func(ctx context.Context, b *bank, as []*account) error { return b.accounts.ForceUpsert(ctx, as) },
	"unit of work": func(ctx context.Context, b *bank, as []*account) error {
		return b.uow.Run(ctx, func(ctx context.Context) error { return b.save(ctx, as) })
	},
}

func six() []*account { return changed(1, 2, 3, 4, 5, 6) }

func TestAWidenedColumnTakesWideValuesAtOnce(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		for name, update := range updates {
			s.reset()
			s.exec("ALTER TABLE accounts ALTER balance TYPE integer, ALTER owner TYPE varchar(10)")
			b := s.open(cfg)
			for range 2 { // a transaction has its statements prepared by the next
				require.NoError(t, update(t.Context(), b, six()), name)
				require.NoError(t, errorOf(b.accounts.FindByID(t.Context(), id(1))), name)
				s.reset()
			}
			s.exec("ALTER TABLE accounts ALTER balance TYPE bigint, ALTER owner TYPE varchar(100)")
			as := six()
			as[0].Balance, as[0].Owner = 1<<40, strings.Repeat("x", 100)
			require.NoError(t, update(t.Context(), b, as), name)
			stored, err := b.accounts.FindByID(t.Context(), id(1))
			require.NoError(t, err, name)
			require.Equal(t, as[0], stored, name)
		}
	})
}

// partition makes the accounts anew, in partitions by the hash of the first key column.
func (s *site) partition(key ...string) {
	s.exec("DROP TABLE accounts", fmt.Sprintf("CREATE TABLE accounts (%s, PRIMARY KEY (%s)) PARTITION BY HASH (%s)", accountColumns, strings.Join(key, ", "), key[0]))
	for i := range 4 {
		s.exec(fmt.Sprintf("CREATE TABLE accounts_%d PARTITION OF accounts FOR VALUES WITH (MODULUS 4, REMAINDER %[1]d)", i))
	}
	s.exec(journalTrigger, openAccounts(accountCount))
}

func TestEveryPathWorksOnHashPartitions(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		plain := s.open(cfg)
		want := map[string]string{}
		for _, p := range paths {
			_, want[p.name] = s.states(p, plain)
		}
		s.partition("id")
		b := s.open(cfg)
		s.requireSoundUnderLoad(b)
		for _, p := range paths {
			_, got := s.states(p, b)
			require.Equal(t, want[p.name], got, p.name)
		}
	})
}

// PostgreSQL answers the loser of a race for a row that has moved with a
// serialization failure, even at read committed.
func TestRowsThatMoveBetweenPartitionsLoseNoUpdate(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		s.partition("moves", "id") // each transfer changes it
		s.requireSoundUnderLoad(s.open(cfg))
		require.Equal(t, 4, get[int](s, "SELECT count(DISTINCT tableoid) FROM accounts"))
	})
}

func TestTheGuardHoldsAtEachIsolationLevel(t *testing.T) {
	var all []setup
	dice := dice(t)
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		for _, cfg := range some(dice, 2, setups) {
			cfg.Isolation = level
			all = append(all, cfg)
		}
	}
	onEach(t, all, func(t *testing.T, s *site, cfg setup) {
		// As the role's default it reaches the statements outside a unit of work too.
		s.exec(fmt.Sprintf("ALTER ROLE current_user SET default_transaction_isolation = '%v'", cfg.Isolation))
		s.requireSoundUnderLoad(s.open(cfg))
	})
}

func TestRowSecurityNeverTurnsARefusedWriteIntoSuccess(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		b, ctx := s.open(cfg), t.Context()
		s.exec("ALTER TABLE accounts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
			"CREATE POLICY direct ON accounts USING (current_setting('application_name') = 'direct')",
			"CREATE POLICY tenant ON accounts USING (current_setting('bank.tenant', true) = owner)",
			"CREATE POLICY reading ON accounts FOR SELECT USING (owner <> 'hidden')",
			"CREATE POLICY writing ON accounts USING (owner LIKE 'owner%')")
		for _, owner := range []string{"read only", "hidden"} {
			s.reset()
			s.exec("UPDATE accounts SET owner = '" + owner + "' WHERE id = 1")
			before := s.dump()
			for name, update := range updates {
				if err := update(ctx, b, six()); name == "ForceUpsert" {
					require.ErrorContains(t, err, "row-level security", owner)
				} else {
					require.ErrorIs(t, err, domain.ErrConflict, "%s, %s", name, owner)
				}
			}
			require.ErrorIs(t, b.accounts.Delete(ctx, changed(1)[0]), domain.ErrConflict, owner)
			require.ErrorIs(t, b.accounts.BatchDelete(ctx, six()), domain.ErrConflict, owner)
			require.ErrorIs(t, b.save(ctx, fresh(1)), domain.ErrConflict, owner)
			require.Equal(t, before, s.dump(), owner)

			why, err := b.accounts.Explain(ctx, changed(1)[0])
			require.NoError(t, err)
			require.Equal(t, []bool{owner == "hidden", owner == "read only"}, []bool{why.Gone, why.Suppressed})
		}

		require.NoError(t, b.uow.Run(ctx, func(ctx context.Context) error {
			require.NoError(t, errorOf(b.store.Querier(ctx).ExecContext(ctx, "SET LOCAL bank.tenant = 'hidden'")))
			return errorOf(b.accounts.Update(ctx, id(1), add(1)))
		}), "as its tenant")
		require.ErrorIs(t, errorOf(b.accounts.FindByID(ctx, id(1))), domain.ErrNotFound)

		s.reset()
		before := s.dump()
		for name, update := range updates {
			as := six()
			as[0].Owner = "another"
			err := update(ctx, b, as)
			require.ErrorContains(t, err, "row-level security", name)
			require.Equal(t, failed, outcomeOf(err), name)
		}
		require.Equal(t, before, s.dump())
	})
}

func TestADeferredConstraintRefusesAtTheCommit(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		b, ctx := s.open(cfg), t.Context()
		s.exec("ALTER TABLE accounts ADD CONSTRAINT one_each UNIQUE (owner) DEFERRABLE INITIALLY DEFERRED")
		before := s.dump()
		for name, update := range updates {
			as := six()
			as[0].Owner = "owner 9"
			err := update(ctx, b, as)
			var duplicate *domain.DuplicateError
			require.ErrorAs(t, err, &duplicate, name)
			require.Equal(t, "one_each", duplicate.Constraint, name)
			require.Equal(t, failed, outcomeOf(err), name)
			require.EqualValues(t, 1, as[0].Version(), name)
		}
		// With a read-only column the statement returns its row, and only then the error.
		type returning struct {
			domain.Root[returning]
			Owner string `db:"owner"`
			Moves int64  `db:"moves,readonly"`
		}
		r, err := repository.New(b.store, repository.Mapping[returning]{Table: "accounts", Key: repository.IntegerKey}, nil)
		require.NoError(t, err)
		require.ErrorIs(t, r.Save(ctx, &returning{Root: domain.RestoreRoot[returning]("1", 1), Owner: "owner 9"}), domain.ErrDuplicate)
		require.Equal(t, before, s.dump())

		// Only the second, a swap, has mended the key by the time it commits.
		for _, other := range []string{"owner 2", "owner 1"} {
			as, announced := changed(1, 2), false
			as[0].Owner, as[1].Owner = "owner 2", other
			err := b.uow.Run(ctx, func(ctx context.Context) error {
				unitofwork.AfterCommit(ctx, func(context.Context) { announced = true })
				require.NoError(t, b.save(ctx, as))
				return b.save(ctx, as[1:])
			})
			swap := other == "owner 1"
			require.Equal(t, []bool{swap, swap, swap}, []bool{err == nil, announced, s.timesSaved() == 1}, "%v", err)
		}
	})
}
