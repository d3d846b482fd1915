package dbal_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

type (
	member struct {
		domain.Root[member]
		Email string `db:"email"`
		Cards []memberCard
	}
	memberCard struct {
		Number string `db:"number"`
	}
	memberRepo = repository.WriteRepository[member]
)

// newMembers puts the clause, such as "ON CONFLICT IGNORE", on every unique key.
func newMembers(t *testing.T, clause string) (*unitofwork.UnitOfWork, *memberRepo) {
	t.Helper()
	db := testdb.SQLite(t)
	testdb.Exec(t, db,
		"CREATE TABLE members (id integer PRIMARY KEY "+clause+", lock_version integer NOT NULL, email text UNIQUE "+clause+")",
		"CREATE TABLE cards (member_id integer, position integer, number text UNIQUE "+clause+")")
	store, err := dbal.New(db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	members, err := repository.New(store, repository.Mapping[member]{
		Table: "members", Key: repository.SerialKey, Unique: [][]string{{"email"}},
		Children: []repository.Child{{Field: "Cards", Table: "cards", ParentColumn: "member_id", Unique: [][]string{{"number"}}}},
	}, nil)
	require.NoError(t, err)
	return unitofwork.New(store, nil), members
}

func memberNamed(name string) *member { return &member{Email: name, Cards: []memberCard{{name}}} }

func TestSQLitesOnConflictClausesGiveADuplicateAndDeleteNothing(t *testing.T) {
	type write func(ctx context.Context, r *memberRepo, ms []*member) error
	save := func(ctx context.Context, r *memberRepo, ms []*member) error { return r.Save(ctx, ms[1]) }
	upsert := func(ctx context.Context, r *memberRepo, ms []*member) error { return r.ForceUpsert(ctx, ms) }
	for _, c := range []struct {
		name    string
		inserts bool
		write   write
	}{
		{"Save of new", true, save},
		{"BatchInsert", true, func(ctx context.Context, r *memberRepo, ms []*member) error { return r.BatchInsert(ctx, ms) }},
		{"Save", false, save},
		{"ForceUpsert", false, upsert},
		{"BatchUpdate", false, func(ctx context.Context, r *memberRepo, ms []*member) error { return r.BatchUpdate(ctx, ms) }},
		{"BatchUpdateSkipConflicts", false, func(ctx context.Context, r *memberRepo, ms []*member) error {
			_, err := r.BatchUpdateSkipConflicts(ctx, ms)
			return err
		}},
		{"Update", false, func(ctx context.Context, r *memberRepo, ms []*member) error {
			_, err := r.Update(ctx, ms[1].ID(), func(m *member) error { m.Email, m.Cards = ms[1].Email, ms[1].Cards; return nil })
			return err
		}},
	} {
		for _, clause := range []string{"ON CONFLICT REPLACE", "ON CONFLICT IGNORE"} {
			for part, take := range map[string]func(*member){
				"root":  func(m *member) { m.Email = "ann" },
				"child": func(m *member) { m.Cards[0].Number = "ann" },
			} {
				t.Run(fmt.Sprint(c.name, ", ", clause, ", ", part), func(t *testing.T) {
					uow, members := newMembers(t, clause)
					require.NoError(t, members.Save(t.Context(), memberNamed("ann")))
					ms := []*member{memberNamed("bob"), memberNamed("cy")}
					if !c.inserts {
						require.NoError(t, members.BatchInsert(t.Context(), ms))
					}
					before, err := members.FindAll(t.Context())
					require.NoError(t, err)
					take(ms[1])
					require.ErrorIs(t, c.write(t.Context(), members, ms), domain.ErrDuplicate)
					// Whether the unit commits or not, the rows must be as they were.
					_ = uow.Run(t.Context(), func(ctx context.Context) error {
						require.ErrorIs(t, c.write(ctx, members, ms), domain.ErrDuplicate)
						return nil
					})
					after, err := members.FindAll(t.Context())
					require.NoError(t, err)
					require.Equal(t, before, after)
				})
			}
		}
	}
}

func TestSQLitesOnConflictClausesLeaveATakenIDAConflict(t *testing.T) {
	for _, clause := range []string{"ON CONFLICT REPLACE", "ON CONFLICT IGNORE"} {
		db := testdb.SQLite(t)
		testdb.Exec(t, db, "CREATE TABLE counters (id text PRIMARY KEY "+clause+", lock_version bigint NOT NULL, n bigint NOT NULL)")
		_, counters := newCounters(t, db)
		c := newCounter()
		require.NoError(t, counters.Save(t.Context(), c))
		require.ErrorIs(t, counters.Save(t.Context(), &counter{Root: domain.NewRoot(c.ID()), N: 9}), domain.ErrConflict, clause)
		stored, err := counters.FindByID(t.Context(), c.ID())
		require.NoError(t, err)
		require.Equal(t, c, stored, clause)
	}
}

func TestSQLiteDeletesWithoutAutoincrementAndTheSuccessorIsSafe(t *testing.T) {
	ctx := t.Context()
	for name, remove := range map[string]func(*memberRepo, *member) error{
		"Delete":      func(r *memberRepo, m *member) error { return r.Delete(ctx, m) },
		"DeleteAt":    func(r *memberRepo, m *member) error { return r.DeleteAt(ctx, m.ID(), 1, nil) },
		"BatchDelete": func(r *memberRepo, m *member) error { return r.BatchDelete(ctx, []*member{m}) },
		"ForceDelete": func(r *memberRepo, m *member) error {
			_, err := r.ForceDelete(ctx, []domain.ID[member]{m.ID()})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, members := newMembers(t, "")
			first, successor := memberNamed("ann"), memberNamed("bob")
			require.NoError(t, members.Save(ctx, first))
			stale, err := members.FindByID(ctx, first.ID())
			require.NoError(t, err)
			require.NoError(t, remove(members, first))
			require.NoError(t, members.Save(ctx, successor))
			require.Equal(t, stale.ID(), successor.ID(), "SQLite gives the id again")

			stale.Email = "changed"
			require.ErrorIs(t, members.Save(ctx, stale), domain.ErrConflict)
			require.ErrorIs(t, members.Delete(ctx, stale), domain.ErrConflict)
			all, err := members.FindAll(ctx)
			require.NoError(t, err)
			require.Equal(t, []*member{successor}, all)
			require.NoError(t, members.Check(ctx))
		})
	}
}
