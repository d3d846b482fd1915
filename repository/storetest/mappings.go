package storetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type mappings struct{ *fixture }

func refusal[T any, P domain.Aggregate[T]](f mappings) error {
	return errorOf(repository.New[T, P](f.store, repository.Mapping[T]{Table: "unused"}, nil))
}

func (f mappings) AStructThatWouldLoseDataIsRefused(t *testing.T) {
	type untagged struct {
		domain.Root[untagged]
		Forgotten string
	}
	requireRefused(t, refusal[untagged](f), "Forgotten", `db:"-"`)

	type private struct {
		domain.Root[private]
		secret string `db:"secret"` //nolint:unused // the mapping has to notice it
	}
	requireRefused(t, refusal[private](f), "secret", "Via")

	type unsupported struct {
		domain.Root[unsupported]
		Labels map[string]string `db:"labels"`
	}
	requireRefused(t, refusal[unsupported](f), "Labels", "json")

	type Inner struct {
		First string `db:"name"`
	}
	type twice struct {
		domain.Root[twice]
		Inner
		Second string `db:"name"`
	}
	requireRefused(t, refusal[twice](f), "Second", "name")

	type ownVersion struct {
		domain.Root[ownVersion]
		Counter string `db:"lock_version"`
	}
	requireRefused(t, refusal[ownVersion](f), "Counter", "int64")

	type misspelt struct {
		domain.Root[misspelt]
		Name string `db:"name,readnoly"`
	}
	requireRefused(t, refusal[misspelt](f), "Name", "readnoly")

	type undeclared struct {
		domain.Root[undeclared]
		Lines []line
	}
	requireRefused(t, refusal[undeclared](f), "Lines")
}

func (f mappings) AWrongMappingIsRefused(t *testing.T) {
	type mapping = repository.Mapping[account]
	for cause, m := range map[string]mapping{
		"Table":   {},
		"mail":    {Table: "unused", Unique: [][]string{{"mail"}}},
		"same":    {Table: "unused", IDColumn: "same", VersionColumn: "same"},
		"Key":     {Table: "unused", Key: 99},
		"Missing": {Table: "unused", Children: []repository.Child{{Field: "Missing", Table: "lines", ParentColumn: "parent"}}},
	} {
		requireRefused(t, errorOf(repository.New(f.store, m, nil)), cause)
	}
	requireRefused(t, errorOf(repository.New(nil, f.mapping, nil)), "store")
}

func (f mappings) ADecisionThatReplacesTheRootIsRefused(t *testing.T) {
	as := f.savedMany(2)
	for _, root := range []domain.Root[account]{{}, domain.NewRoot(as[0].ID()), domain.RestoreRoot(as[0].ID(), 2), as[1].Root} {
		replace := func(a *account) error {
			*a = account{Root: root}
			return nil
		}
		requireRefused(t, errorOf(f.accounts.Update(f.ctx, as[0].ID(), replace)), "Root")
		requireRefused(t, errorOf(f.accounts.UpdateAt(f.ctx, as[0].ID(), 1, replace)), "Root")
		requireRefused(t, f.accounts.DeleteAt(f.ctx, as[0].ID(), 1, replace), "Root")
		requireRefused(t, errorOf(f.accounts.UpdateMany(f.ctx, idsOf(as[0]), func(as []*account) error { return replace(as[0]) })), "Root")
	}
	f.requireStored(1, 100, as...)
	f.requireCount(2)
}

func (f mappings) PrivateFieldsGoThroughARow(t *testing.T) {
	type wallet struct {
		domain.Root[wallet]
		cents  int64
		opened time.Time
		visits []stamps
	}
	type row struct {
		Cents  int64     `db:"cents"`
		Opened time.Time `db:"opened"`
		Visits []stamps
	}
	table, corrupt := f.rootTable("{uuid}", "cents bigint, opened {time}"), false
	wallets := newRepo(f.fixture, repository.Mapping[wallet]{
		Table: table,
		State: repository.Via(func(w *wallet) row { return row{w.cents, w.opened, slices.Clone(w.visits)} }, func(r row) (*wallet, error) {
			if corrupt {
				return nil, errAbort
			}
			return &wallet{cents: r.Cents, opened: r.Opened, visits: r.Visits}, nil
		}),
		Children: []repository.Child{{
			Field: "Visits", Table: f.table("wallet {uuid}, place integer, at {time}, until {time}"), ParentColumn: "wallet", PositionColumn: "place",
		}},
	}, repository.Config{})
	w := &wallet{Root: domain.NewRoot(domain.NewID[wallet]()), cents: 5}
	for _, change := range []func(){
		func() { w.opened = time.Now() },
		func() { w.visits = append(w.visits, stamps{At: time.Now()}) },
	} {
		change()
		require.NoError(t, wallets.Save(f.ctx, w))
		loaded, err := wallets.FindByID(f.ctx, w.ID())
		require.NoError(t, err)
		require.Equal(t, w, loaded)
	}
	corrupt = true
	require.ErrorIs(t, errorOf(wallets.FindByID(f.ctx, w.ID())), errAbort)
}

func (f mappings) BeforeSaveRunsOnceForEachWrite(t *testing.T) {
	f.mapping.BeforeSave = func(a *account) { a.Balance++ }
	f.configure(repository.Config{})
	as := f.savedMany(2)
	require.NoError(t, f.accounts.BatchUpdate(f.ctx, as))
	require.NoError(t, f.accounts.Save(f.ctx, as[0]))
	require.NoError(t, errorOf(f.accounts.Update(f.ctx, as[1].ID(), add(0))))
	f.requireStored(3, 103, as...)
	require.Equal(t, as[0], f.load(f.ctx, as[0].ID()))
}

func (f mappings) AnAggregateNeedsNoColumnsOfItsOwn(t *testing.T) {
	type token struct{ domain.Root[token] }
	tokens := newRepo(f.fixture, repository.Mapping[token]{Table: f.rootTable("{uuid}", "unmapped bigint")}, repository.Config{})
	ts := []*token{{domain.NewRoot(domain.NewID[token]())}, {domain.NewRoot(domain.NewID[token]())}}
	require.NoError(t, errors.Join(tokens.BatchInsert(f.ctx, ts), tokens.BatchUpdate(f.ctx, ts),
		tokens.ForceUpsert(f.ctx, ts), tokens.Save(f.ctx, ts[0])))
	stored, err := tokens.FindAll(f.ctx)
	require.NoError(t, err)
	require.Equal(t, ts, stored)
	require.EqualValues(t, 4, stored[0].Version())
}

func (f mappings) IdentifiersAreQuotedAndValuesAreParameters(t *testing.T) {
	type odd struct {
		domain.Root[odd]
		Keyword string `db:"select"`
		Spaced  string `db:"Two Words?"`
	}
	table := strings.ToUpper(f.mapping.Table) + " order"
	f.createTable(`"`+table+`"`, `"from" {name} PRIMARY KEY, "Group" bigint NOT NULL, "select" {text}, "Two Words?" {text}`)
	odds := newRepo(f.fixture, repository.Mapping[odd]{
		Table: table, IDColumn: "from", VersionColumn: "Group", Key: repository.TextKey,
	}, repository.Config{})
	const text = `'); DROP TABLE x; -- ? $1 \' "%s`
	all := []*odd{{domain.NewRoot[odd](text), text, text}, {domain.NewRoot[odd]("plain"), "", ""}}
	require.NoError(t, errors.Join(odds.BatchInsert(f.ctx, all), odds.BatchUpdate(f.ctx, all),
		odds.ForceUpsert(f.ctx, all), odds.Save(f.ctx, all[0]), odds.Check(f.ctx)))
	found, err := odds.FindOne(f.ctx, repository.Eq("Two Words?", text), repository.In("select", text, "other"))
	require.NoError(t, err)
	require.Equal(t, all[0], found)
	require.NoError(t, odds.BatchDelete(f.ctx, all))
}

func (f mappings) ATableMayBeQualifiedByItsSchema(t *testing.T) {
	f.needSQL()
	var schema string
	require.NoError(t, f.sql.Querier(f.ctx).GetContext(f.ctx, &schema, map[dbal.Dialect]string{
		dbal.PostgreSQL: "SELECT current_schema()", dbal.SQLite: "SELECT 'main'", dbal.MariaDB: "SELECT database()",
	}[f.dialect]))
	f.mapping.Table = schema + "." + f.mapping.Table
	f.configure(repository.Config{})
	as := f.savedMany(2)
	require.NoError(t, errors.Join(f.accounts.BatchUpdate(f.ctx, as), f.accounts.ForceUpsert(f.ctx, as), f.accounts.Check(f.ctx)))
	f.requireStored(3, 100, as...)
	require.NoError(t, f.accounts.BatchDelete(f.ctx, as))
}

func (f mappings) InsertOnlyAndReadOnlyColumnsAreNotWritten(t *testing.T) {
	type post struct {
		domain.Root[post]
		Words   int64  `db:"words"`
		Author  string `db:"author,insertonly"`
		Status  string `db:"status,readonly"`
		Doubled int64  `db:"doubled,readonly"`
	}
	posts := newRepo(f.fixture, repository.Mapping[post]{Table: f.rootTable("{uuid}",
		"words bigint, author {text}, status {name} DEFAULT 'draft', doubled bigint GENERATED ALWAYS AS (words * 2) STORED"),
	}, repository.Config{})
	ps := make([]*post, 3)
	for i := range ps {
		ps[i] = &post{Root: domain.NewRoot(domain.NewID[post]()), Author: "first"}
	}
	each := func(ctx context.Context, ps []*post) error {
		return errors.Join(posts.Save(ctx, ps[0]), posts.Save(ctx, ps[1]), posts.Save(ctx, ps[2]))
	}
	insert := func(ctx context.Context, ps []*post) error {
		return errors.Join(posts.Save(ctx, ps[0]), posts.BatchInsert(ctx, []*post{ps[2], ps[1]}))
	}
	for step, write := range []func(context.Context, []*post) error{insert, each, posts.BatchUpdate, posts.ForceUpsert} {
		for i, p := range ps {
			p.Words, p.Status, p.Doubled = int64(10*step+i+1), "mine", -1
		}
		require.NoError(t, write(f.ctx, ps))
		stored, err := posts.FindAll(f.ctx)
		require.NoError(t, err)
		for i, p := range ps {
			want := post{Root: p.Root, Words: p.Words, Author: "first"}
			if f.db != nil {
				want.Status, want.Doubled = "draft", 2*p.Words
			}
			require.Equal(t, &want, stored[i], "step %d", step)
			require.Equal(t, []any{want.Status, want.Doubled}, []any{p.Status, p.Doubled}, "step %d reads them back", step)
			p.Author = "second"
		}
	}
}
