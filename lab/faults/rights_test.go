package faults

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type ticket struct {
	domain.Root[ticket]
	Status string   `db:"status"`
	Past   []string `db:"past,array"`
}

// Such a role can use the column, but no statement of its own can name the type.
func TestAnEnumWorksWithoutTheRightToUseItsSchema(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		s.admin(fmt.Sprintf(`CREATE SCHEMA %[1]s_types;
			CREATE TYPE %[1]s_types.status AS ENUM ('new', 'open', 'held', 'late', 'done', 'void');
			CREATE TABLE %[1]s.tickets (id bigint PRIMARY KEY, lock_version bigint NOT NULL, status %[1]s_types.status, past %[1]s_types.status[]);
			GRANT ALL ON %[1]s.tickets TO %[1]s`, s.role))
		tickets := repositoryOf[ticket](t, s.open(cfg), cfg, "tickets")
		require.NoError(t, tickets.Check(t.Context()))

		save := func(ctx context.Context, ts []*ticket) error { return tickets.Save(ctx, ts[0]) }
		for name, c := range map[string]struct {
			size           int
			insert, update func(context.Context, []*ticket) error
		}{
			"Save":        {1, save, save},
			"few":         {2, tickets.BatchInsert, tickets.BatchUpdate},
			"many":        {40, tickets.BatchInsert, tickets.BatchUpdate},
			"ForceUpsert": {40, tickets.ForceUpsert, tickets.ForceUpsert},
		} {
			t.Run(name, func(t *testing.T) {
				s.exec("DELETE FROM tickets")
				ts := make([]*ticket, c.size)
				for i := range ts {
					ts[i] = &ticket{Root: domain.NewRoot(domain.IDFromInt64[ticket](int64(i + 1))), Status: "new"}
				}
				require.NoError(t, c.insert(t.Context(), ts))
				for _, each := range ts {
					each.Status, each.Past = "open", []string{"new"}
				}
				require.NoError(t, c.update(t.Context(), ts))
				require.Equal(t, c.size, get[int](s, "SELECT count(*) FROM tickets WHERE status = 'open' AND past = '{new}'"))
				require.NoError(t, tickets.BatchDelete(t.Context(), ts))
			})
		}
		t.Run("finders", func(t *testing.T) {
			s.exec("DELETE FROM tickets", "INSERT INTO tickets VALUES (1, 1, 'open'), (2, 1, 'void')")
			for _, cond := range []repository.Cond{
				repository.Eq("status", "open"), repository.In("status", "new", "open"), repository.In("status", "new", "open", "held", "late", "done"),
			} {
				found, err := tickets.FindOne(t.Context(), cond)
				require.NoError(t, err)
				require.Equal(t, "open", found.Status)
			}
		})
	})
}

func TestALockWithoutTheRightToUpdateSaysThatItNeedsIt(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		s.exec("REVOKE UPDATE ON accounts FROM current_user")
		b := s.open(cfg)
		a, err := b.accounts.FindByID(t.Context(), id(1))
		require.NoError(t, err)
		for name, lock := range map[string]func(context.Context) error{
			"Verify":            func(ctx context.Context) error { return b.accounts.Verify(ctx, a) },
			"FindByIDForUpdate": func(ctx context.Context) error { return errorOf(b.accounts.FindByIDForUpdate(ctx, id(1))) },
		} {
			err := b.uow.Run(t.Context(), lock)
			require.ErrorContains(t, err, "permission denied", name)
			require.Regexp(t, "(?i)lock.*(right to update|update privilege)", err.Error(), name)
		}
	})
}
