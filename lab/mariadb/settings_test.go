package mariadb

import (
	"context"
	"strings"
	"testing"
	_ "time/tzdata" // for loc

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository/eventlog"
)

func TestALaxServerCutsNoValue(t *testing.T) {
	t.Parallel()
	b, ctx := newBank(t, DSN(t, "sql_mode=''")), t.Context()
	long := strings.Repeat("x", 41)
	require.ErrorContains(t, b.accounts.Save(ctx, named(accountID(long), "")), "too long")
	require.ErrorContains(t, b.accounts.ForceUpsert(ctx, []*account{named(accountID(long), "")}), "too long")
	require.ErrorContains(t, b.orders.Save(ctx, &order{Notes: long}), "too long")
	require.ErrorContains(t, errorOf(b.log.Append(ctx, long, 0, eventlog.Event{Type: "cut"})), "too long")

	o := &order{Root: domain.NewRoot[order]("0")}
	require.NoError(t, b.orders.Save(ctx, o))
	require.NoError(t, errorOf(b.orders.FindByID(ctx, "0")), "an id of 0 is kept")
	o.Notes = long
	require.ErrorContains(t, b.orders.Save(ctx, o), "too long")
	require.Empty(t, b.words(t))

	var mode string
	require.NoError(t, b.db.Get(&mode, "SELECT @@sql_mode"))
	require.Empty(t, mode, "the caller's own SQL keeps its mode")
}

func TestAnIDThatTheCollationFoldsNeverReachesAnothersRow(t *testing.T) {
	t.Parallel()
	for _, column := range []string{"varchar(40)", "varchar(40) COLLATE latin1_swedish_ci", "char(40)"} {
		b := newBank(t, DSN(t))
		testdb.Exec(t, b.db, "ALTER TABLE accounts MODIFY id "+column)
		require.NoError(t, b.accounts.Save(t.Context(), named("ß", "")))
		require.NoError(t, b.note(t.Context(), "ß", ""))
		outside := func(ctx context.Context, work func(context.Context) error) error { return work(ctx) }
		for _, id := range []accountID{"A", "á", "a "} {
			for _, run := range []func(context.Context, func(context.Context) error) error{outside, b.uow.Run} {
				fails := func(want error, write func(context.Context, *account) error, a *account) {
					t.Helper()
					require.ErrorIs(t, run(t.Context(), func(ctx context.Context) error { return write(ctx, a) }), want, "%q in %s", id, column)
				}
				upsert := func(ctx context.Context, a *account) error { return b.accounts.ForceUpsert(ctx, []*account{a}) }
				fails(domain.ErrDuplicate, upsert, named(id, "stray"))
				fails(domain.ErrDuplicate, b.accounts.Save, named(id, "stray"))
				fails(domain.ErrConflict, b.accounts.Save, &account{domain.RestoreRoot(id, 1), "stray"})
				fails(domain.ErrConflict, b.accounts.Delete, &account{Root: domain.RestoreRoot(id, 1)})
			}
			require.ErrorIs(t, b.note(t.Context(), id, "stray"), domain.ErrNotFound)
			require.NoError(t, errorOf(b.accounts.ForceDelete(t.Context(), []accountID{id})))
		}
		require.EqualValues(t, 1, b.load(t, "a").Version())

		require.NoError(t, errorOf(b.log.Append(t.Context(), "s", 0, eventlog.Event{Type: "first"})))
		for _, expected := range []int64{0, 1, eventlog.AnyVersion} {
			require.Error(t, errorOf(b.log.Append(t.Context(), "S", expected, eventlog.Event{Type: "stray"})))
		}
		require.Equal(t, map[string]int{"first": 1}, b.words(t))
	}
}

func TestTheUUIDTypeHoldsIDs(t *testing.T) {
	t.Parallel()
	b, id := newBank(t, DSN(t)), domain.NewID[account]()
	testdb.Exec(t, b.db, "TRUNCATE accounts", "ALTER TABLE accounts MODIFY id uuid")
	require.NoError(t, b.accounts.Save(t.Context(), named(id, "")))
	require.ErrorIs(t, b.accounts.Save(t.Context(), named(id, "")), domain.ErrConflict)
	require.NoError(t, b.note(t.Context(), id, "kept"))
	require.NoError(t, b.accounts.Delete(t.Context(), b.load(t, id)))
}

func TestASettingThatWouldLoseDataIsRefusedWithItsRemedy(t *testing.T) {
	t.Parallel()
	for setting, remedy := range map[string]string{
		"autocommit=0": "autocommit=1", "completion_type=CHAIN": "NO_CHAIN", "parseTime=true&loc=America%2FNew_York": "loc",
	} {
		dsn := DSN(t)
		direct := newBank(t, dsn)
		require.ErrorContains(t, openBank(t, dsn+"&"+setting).accounts.Save(t.Context(), named("new", "lost")), remedy)
		require.Empty(t, direct.words(t))
	}
	for _, engine := range []string{"MyISAM", "Aria"} {
		b := newBank(t, DSN(t))
		testdb.Exec(t, b.db, "ALTER TABLE accounts ENGINE = "+engine)
		require.ErrorContains(t, b.accounts.Check(t.Context()), engine)
		require.ErrorContains(t, b.note(t.Context(), "a", "lost"), engine)
	}
	b := newBank(t, DSN(t, "autocommit=1&completion_type=NO_CHAIN&parseTime=true&loc=Etc%2FUTC"))
	require.NoError(t, b.note(t.Context(), "a", "kept"))
}

func TestAnInsertThatLosesFiresNoUpdateTrigger(t *testing.T) {
	t.Parallel()
	b := newBank(t, DSN(t))
	testdb.Exec(t, b.db, "CREATE TRIGGER never BEFORE UPDATE ON accounts FOR EACH ROW SIGNAL SQLSTATE '45000'")
	require.NoError(t, b.uow.Run(t.Context(), func(ctx context.Context) error {
		require.ErrorIs(t, b.accounts.Save(ctx, named("a", "second")), domain.ErrConflict)
		return b.accounts.Save(ctx, named("new", "first"))
	}))
	require.Equal(t, map[string]int{"first": 1}, b.words(t))
}
