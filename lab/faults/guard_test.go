package faults

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
)

// tableKinds change the accounts. On all but the first, xmin is of little or no use.
var tableKinds = map[string]func(*site){
	"plain": func(*site) {},
	"column grants": func(s *site) {
		const columns = "(id, lock_version, owner, balance, savings, moves, entries)"
		s.exec("REVOKE ALL ON accounts FROM current_user",
			fmt.Sprintf("GRANT SELECT %[1]s, INSERT %[1]s, UPDATE %[1]s, DELETE ON accounts TO current_user", columns))
	},
	"hash partitions": func(s *site) { s.partition("id") },
	"postgres_fdw":    (*site).moveBehindForeignTable,
}

// moveBehindForeignTable makes the server reach the accounts by connecting to itself.
func (s *site) moveBehindForeignTable() {
	host, port, _ := net.SplitHostPort(s.pg.Addr())
	s.admin("SELECT pg_advisory_xact_lock(1); CREATE EXTENSION IF NOT EXISTS postgres_fdw", // tests share the server
		fmt.Sprintf(`CREATE SERVER %[1]s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%[2]s', port '%[3]s', dbname 'postgres');
			CREATE USER MAPPING FOR %[1]s SERVER %[1]s OPTIONS (user '%[1]s', password_required 'false');
			GRANT USAGE ON FOREIGN SERVER %[1]s TO %[1]s`, s.role, host, port))
	s.exec("ALTER TABLE accounts RENAME TO remote_accounts",
		fmt.Sprintf("CREATE FOREIGN TABLE accounts (%s) SERVER %s OPTIONS (table_name 'remote_accounts')", accountColumns, s.role))
}

// guardedWrites each write the first of the loaded accounts, and perhaps more.
var guardedWrites = map[string]func(context.Context, *bank, []*account) error{
	"Save": updates["Save"], "few": updates["few"], "many": updates["many"], "unit of work": updates["unit of work"],
	"Delete":      func(ctx context.Context, b *bank, as []*account) error { return b.accounts.Delete(ctx, as[0]) },
	"BatchDelete": func(ctx context.Context, b *bank, as []*account) error { return b.accounts.BatchDelete(ctx, as) },
}

// loadSix loads six accounts that have just been opened, and pays into each.
func (s *site) loadSix(t *testing.T, b *bank) []*account {
	s.exec("DELETE FROM accounts; " + openAccounts(6))
	as, err := b.accounts.FindByIDs(t.Context(), ids(1, 2, 3, 4, 5, 6))
	require.NoError(t, err)
	require.NoError(t, addToEach(as))
	return as
}

// accountRows names the columns, which a role with column grants has to.
func (s *site) accountRows() string {
	return get[string](s, "SELECT coalesce(string_agg((id, lock_version, balance, savings)::text, ' ' ORDER BY id), '') FROM accounts")
}

func TestSQLThatRaisesNoVersionIsAConflictOnEveryKindOfTable(t *testing.T) {
	const typed = "UPDATE accounts SET savings = 500 WHERE id = 1"
	for kind, convert := range tableKinds {
		t.Run(kind, func(t *testing.T) {
			pg := sharedServer(t)
			if kind == "postgres_fdw" { // beside a foreign table, no test could learn that a commit failed
				pg = ownServer(t, serverConfig)
			}
			onEachIn(t, pg, eachStore, func(t *testing.T, s *site, cfg setup) {
				convert(s)
				b := s.open(cfg)
				t.Run("without it", func(t *testing.T) {
					for name, write := range guardedWrites {
						as := s.loadSix(t, b)
						before := s.accountRows()
						require.NoError(t, write(t.Context(), b, as), name)
						require.NotEqual(t, before, s.accountRows(), name)
					}
					if kind == "postgres_fdw" {
						return // it has no unique index for an insert to conflict on
					}
					as := fresh(11)
					for range 3 {
						require.NoError(t, b.save(t.Context(), as))
						as[0].Balance++
					}
					require.Equal(t, 3, get[int](s, "SELECT lock_version FROM accounts WHERE id = 11"))
				})
				t.Run("after a load", func(t *testing.T) {
					for name, write := range guardedWrites {
						as := s.loadSix(t, b)
						s.exec(typed)
						before := s.accountRows()
						require.ErrorIs(t, write(t.Context(), b, as), domain.ErrConflict, name)
						require.Equal(t, before, s.accountRows(), name)
					}
				})
				t.Run("after a save", func(t *testing.T) {
					as := s.loadSix(t, b)
					require.NoError(t, b.save(t.Context(), as))
					s.exec(typed)
					require.ErrorIs(t, b.save(t.Context(), as), domain.ErrConflict)
				})
				t.Run("in the same unit of work", func(t *testing.T) {
					as := s.loadSix(t, b)
					require.ErrorIs(t, b.uow.Run(t.Context(), func(ctx context.Context) error {
						require.NoError(t, b.save(ctx, as))
						require.NoError(t, errorOf(b.store.Querier(ctx).ExecContext(ctx, typed)))
						return b.save(ctx, as)
					}), domain.ErrConflict)
				})
			})
		})
	}
}

func TestMaintenanceBetweenALoadAndItsSaveIsNoConflict(t *testing.T) {
	onEach(t, eachStore, func(t *testing.T, s *site, cfg setup) {
		s.exec("ALTER TABLE accounts ADD COLUMN unmapped integer DEFAULT 0")
		b := s.open(cfg)
		for _, maintenance := range []string{
			"VACUUM FULL accounts",
			"ALTER TABLE accounts ALTER unmapped TYPE integer USING unmapped + 1", // rewrites the table
			"UPDATE accounts SET unmapped = unmapped + 1",
		} {
			for name, write := range guardedWrites {
				as := s.loadSix(t, b)
				before := s.accountRows()
				s.exec(maintenance)
				require.NoError(t, write(t.Context(), b, as), "%s after %s", name, maintenance)
				require.NotEqual(t, before, s.accountRows(), name)
			}
		}
	})
}
