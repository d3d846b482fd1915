package storetest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// rightRow is about a call reaching the rows that it means, and no others.
type rightRow struct{ *fixture }

func (f rightRow) WorkersThatSelectWhatIsDueChargeEachOnce(t *testing.T) {
	f.needSQL()
	b := f.baskets()
	stored := b.saved(40)
	due := sq.Select("*").From(b.roots).Where(sq.Eq{"label": "due"}).OrderBy("id").Limit(3)
	require.NoError(t, errors.Join(together(4, func(int) error {
		for {
			found, err := b.Select(f.ctx, due)
			if err != nil || len(found) == 0 {
				return err
			}
			for _, a := range found {
				a.Label, a.Notes = "charged", append(a.Notes, note{"fee"})
				if err := b.Save(f.ctx, a); err != nil && !errors.Is(err, domain.ErrConflict) {
					return err
				}
			}
		}
	})...))
	for _, a := range reloaded(f.fixture, b.WriteRepository, stored) {
		require.Equal(t, []note{{"ring"}, {"fee"}}, a.Notes)
	}
}

func (f rightRow) SelectGivesWholeARowThatChangesAndStillMatches(t *testing.T) {
	f.needSQL()
	b := f.baskets()
	a := b.saved(1)[0]
	writer := start(func() (err error) {
		for n := 0; n < 60 && err == nil; n++ {
			a.Total, a.Items[0].Quantity = a.Total+1, a.Items[0].Quantity+1
			err = b.Save(f.ctx, a)
		}
		return err
	})
	defer func() { require.NoError(t, <-writer) }()
	for range 60 {
		found, err := b.Select(f.ctx, sq.Select("*").From(b.roots).Where(sq.Eq{"label": "due"}))
		require.NoError(t, err)
		require.Len(t, found, 1)
		version := found[0].Version()
		require.Equal(t, []int64{version, version}, []int64{found[0].Total + 1, found[0].Items[0].Quantity})
	}
}

func (f rightRow) AnIDThatMatchesTwoRowsIsAnErrorAndChangesNothing(*testing.T) {
	f.needSQL()
	table := f.table("tenant_id bigint NOT NULL DEFAULT 1, id {uuid}, lock_version bigint NOT NULL, " + accountColumns + ", PRIMARY KEY (tenant_id, id)")
	r := newRepo(f.fixture, repository.Mapping[account]{Table: table}, repository.Config{})
	// restored returns accounts of the first tenant, the last of which has a twin in the second.
	restored := func(n int) []*account {
		f.exec("DELETE FROM " + table)
		as := newAccounts(n)
		const insert = "INSERT INTO %s (tenant_id, id, lock_version, owner, balance) VALUES (%d, '%s', 1, 'owner', 100)"
		for _, a := range as {
			f.exec(fmt.Sprintf(insert, table, 1, a.ID()))
			a.Root, a.Balance = domain.RestoreRoot(a.ID(), 1), 5
		}
		f.exec(fmt.Sprintf(insert, table, 2, as[n-1].ID()))
		return as
	}
	calls := append(writePaths(r), []writePath[account]{
		{name: "ForceUpsert", size: 2, write: r.ForceUpsert},
		{name: "ForceDelete", size: 2, write: func(ctx context.Context, as []*account) error { return errorOf(r.ForceDelete(ctx, idsOf(as...))) }},
	}...)
	for name := range findersOf(f.ctx, r, "") {
		calls = append(calls, writePath[account]{name: name, size: 1, write: func(ctx context.Context, as []*account) error {
			if _, err := findersOf(ctx, r, as[0].ID())[name](); !errors.Is(err, errNotOne) {
				return err
			}
			return nil // it gave both rows
		}})
	}
	tryPaths(f.fixture, r, calls, []placement{noUnit, oneUnit}, func(t *testing.T, c pathTrial[account]) {
		as, ctx, end := restored(c.size), f.ctx, func(error) error { return nil }
		if c.where == oneUnit {
			ctx, end = f.begin(f.ctx)
		}
		var err error
		if c.write != nil {
			err = c.write(ctx, as)
		} else {
			_, err = c.loadAndWrite(ctx, as, addToEach)
		}
		_ = end(nil) // whether the unit commits or not, the rows must be as they were
		requireRefused(t, err)
		require.NotErrorIs(t, err, domain.ErrNotFound)
		require.EqualValues(t, c.size+1, f.number("SELECT count(*) FROM "+table+" WHERE lock_version = 1 AND balance = 100"))
	})
}

// looseText returns the type of a text column that ignores letter case.
func (f rightRow) looseText() string {
	f.needSQL()
	switch f.dialect {
	case dbal.SQLite:
		return "text COLLATE NOCASE"
	case dbal.MariaDB:
		return "varchar(50) COLLATE utf8mb4_general_ci"
	}
	if f.number("SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'") == 0 {
		f.t.Skip("the server has no ICU collations")
	}
	name := f.mapping.Table + "_loose"
	f.exec("CREATE COLLATION " + name + " (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
	f.t.Cleanup(func() { f.exec("DROP COLLATION " + name) })
	return "text COLLATE " + name
}

type (
	wordList struct {
		domain.Root[wordList]
		Words []listedWord
	}
	listedWord struct {
		Word string `db:"word"`
		Uses int64  `db:"uses"`
	}
)

// wordLists has children with no unique key, and returns their table too.
func (f rightRow) wordLists(idType, wordType string) (*repository.WriteRepository[wordList], string) {
	roots := f.rootTable(idType, "unmapped bigint")
	words := f.table("list_id " + idType + " NOT NULL, place integer, word " + wordType + ", uses bigint")
	return newRepo(f.fixture, repository.Mapping[wordList]{Table: roots, Key: repository.TextKey, Children: []repository.Child{
		{Field: "Words", Table: words, ParentColumn: "list_id", PositionColumn: "place", KeyColumn: "word"},
	}}, repository.Config{}), words
}

func (f rightRow) ChildrenWhoseKeysOnlyTheDatabaseTakesForEqualStayApart(*testing.T) {
	lists, _ := f.wordLists("{name}", f.looseText())
	eachSave(f.fixture, lists, func(t *testing.T, c pathTrial[wordList]) {
		stored := make([]*wordList, c.size)
		for i := range stored {
			stored[i] = &wordList{domain.NewRoot(domain.NewID[wordList]()), []listedWord{{"resume", 1}, {"Résumé", 2}, {"RESUME", 3}}}
		}
		require.NoError(t, lists.BatchInsert(f.ctx, stored))
		for _, words := range [][]listedWord{
			{{"resume", 9}, {"Résumé", 2}, {"RESUME", 3}},
			{{"Résumé", 2}, {"RESUME", 3}},
			{{"Résumé", 2}, {"Resume", 3}},
		} {
			stored = c.save(stored, func(_ int, l *wordList) { l.Words = append([]listedWord(nil), words...) })
			for _, l := range reloaded(f.fixture, lists, stored) {
				require.Equal(t, words, l.Words)
			}
		}
	})
}

func (f rightRow) AChildWhoseForeignKeyIsInAnotherCaseBelongsToItsRoot(*testing.T) {
	lists, words := f.wordLists(f.looseText(), "{name}")
	made := 0
	eachPath(f.fixture, lists, []placement{noUnit, oneUnit}, func(t *testing.T, c pathTrial[wordList]) {
		f.exec("DELETE FROM " + words)
		stored := make([]*wordList, c.size)
		for i := range stored {
			made++
			stored[i] = &wordList{domain.NewRoot(domain.ID[wordList](fmt.Sprint("Ann", made))), []listedWord{{"a", 1}, {"b", 2}}}
		}
		require.NoError(t, lists.BatchInsert(f.ctx, stored))
		f.exec("UPDATE " + words + " SET list_id = lower(list_id)")
		_, err := c.run(stored, func(_ context.Context, ls []*wordList) {
			for _, l := range ls {
				require.Equal(t, []listedWord{{"a", 1}, {"b", 2}}, l.Words)
				l.Words = []listedWord{{"b", 9}}
			}
		})
		require.NoError(t, err)
		want := map[writeEffect][]listedWord{savesIt: {{"b", 9}}, verifiesIt: {{"a", 1}, {"b", 2}}}[c.effect]
		require.EqualValues(t, c.size*len(want), f.number("SELECT count(*) FROM "+words))
		for _, l := range reloaded(f.fixture, lists, stored) {
			require.Equal(t, want, l.Words)
		}
	})
}

func (f rightRow) ForceUpsertKeepsAnIDThatTheDatabaseWouldGenerate(t *testing.T) {
	f.useKey(repository.SerialKey, "{serial}")
	next := int64(1000)
	for _, size := range []int{1, 2, 9} {
		f.swallowing(func(ctx context.Context) {
			existing, imported := make([]*account, size), make([]*account, size)
			for i := range size {
				next += 1000 // clear of the ids that the database gives meanwhile
				existing[i], imported[i] = &account{}, accountNamed(domain.IDFromInt64[account](next), 7)
			}
			require.NoError(t, f.accounts.BatchInsert(ctx, existing))
			require.NoError(t, addToEach(existing))
			for _, as := range [][]*account{existing, imported} {
				require.NoError(t, f.accounts.ForceUpsert(ctx, as))
				found, err := f.accounts.FindByIDs(ctx, idsOf(as...))
				require.NoError(t, err)
				require.Equal(t, as, found)
			}
			requireVersion(t, 2, existing...)
			require.Equal(t, domain.IDFromInt64[account](next), imported[size-1].ID())
		})
	}
}
