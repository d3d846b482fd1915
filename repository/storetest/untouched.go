package storetest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// untouched is about what a save leaves alone.
type untouched struct{ *fixture }

// watch returns a function that counts the times that each of the triggers has
// fired, in all, since it was last called.
func (f untouched) watch(table string, whens ...string) func() int64 {
	log := f.table("n bigint")
	for _, when := range whens {
		f.rowTrigger(when, table, "INSERT INTO "+log+" VALUES (1)")
	}
	var before int64
	return func() int64 {
		now := f.number("SELECT count(*) FROM " + log)
		defer func() { before = now }()
		return now - before
	}
}

func (f untouched) EachRowOfABatchGetsItsOwnChanges(*testing.T) {
	b := f.baskets()
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		stored := b.saved(c.size)
		want := b.contents(f.ctx, stored)
		c.save(stored, func(i int, a *basket) {
			editBasket(i, a)
			*want[i] = *a
			want[i].Root = domain.RestoreRoot(a.ID(), 2)
		})
		require.Equal(t, want, b.contents(f.ctx, stored))
	})
}

func (f untouched) AColumnThatNobodyChangedFiresNoTrigger(*testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "a trigger cannot name a column")
	b := f.baskets()
	roots, items := f.watch(b.roots, "AFTER UPDATE OF amount"), f.watch(b.items, "AFTER UPDATE OF amount")
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		saved := c.save(b.saved(c.size), editBasket)
		saved = c.save(saved, func(_ int, a *basket) { a.Items[0].Quantity++ })
		require.Equal(t, []int64{0, 0}, []int64{roots(), items()})
		c.save(saved, func(_ int, a *basket) { a.Amount, a.Items[0].Amount = 1, 1 })
		require.Equal(t, []int64{int64(c.size), int64(c.size)}, []int64{roots(), items()})
	})
}

func (f untouched) AColumnThatOnlyAnotherRowChangedFiresNoTrigger(*testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "a trigger cannot name a column")
	b := f.baskets()
	roots, items := f.watch(b.roots, "AFTER UPDATE OF amount"), f.watch(b.items, "AFTER UPDATE OF amount")
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		c.save(b.saved(c.size), func(i int, a *basket) {
			if i == 0 {
				a.Amount, a.Items[0].Amount = 1, 1
			} else {
				a.Total, a.Items[0].Quantity = 9, 9
			}
		})
		require.Equal(t, []int64{1, 1}, []int64{roots(), items()})
	})
}

func (f untouched) OnlyTheChildrenThatChangedAreWritten(*testing.T) {
	f.needSQL()
	b := f.baskets()
	whens := []string{"AFTER INSERT", "AFTER UPDATE", "AFTER DELETE"}
	items, notes := f.watch(b.items, whens...), f.watch(b.notes, whens...)
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		stored := b.saved(c.size)
		items()
		notes()
		c.save(stored, func(i int, a *basket) {
			switch i % 3 {
			case 0:
				a.Items[1].Quantity++
			case 1:
				a.Items = append(a.Items, basketItem{SKU: "c"})
			default:
				a.Items = a.Items[:1]
			}
		})
		require.Equal(t, []int64{int64(c.size), 0}, []int64{items(), notes()})
	})
}

func (f untouched) AValueKeepsItsSpelling(*testing.T) {
	f.needSQL()
	type (
		Spelt struct {
			N     int64                  `db:"n"`
			Doc   struct{ Theme string } `db:"doc,json"`
			Dated time.Time              `db:"dated"`
		}
		sheet struct {
			domain.Root[sheet]
			Spelt
			Rows []Spelt
		}
	)
	const columns = "n bigint, doc {text}, dated {time}"
	roots, rows := f.rootTable("{uuid}", columns), f.table("id {uuid}, place integer, "+columns+", PRIMARY KEY (id, place)")
	sheets := newRepo(f.fixture, repository.Mapping[sheet]{
		Table: roots, Children: []repository.Child{{Field: "Rows", Table: rows, ParentColumn: "id", PositionColumn: "place"}},
	}, repository.Config{})
	const doc = `{ "z":1.50,  "theme" : "d\u0061rk" }`
	dates := []string{"2024-05-06 00:00:00"}
	if f.dialect == dbal.SQLite {
		dates = append(dates, "2024-05-06T00:00:00Z", "2024-05-06", "2024-05-06 02:00:00.123456789+02:00")
	}
	made := 0
	eachSave(f.fixture, sheets, func(t *testing.T, c pathTrial[sheet]) {
		stored, dated := make([]*sheet, c.size), make([]string, c.size)
		for i := range stored {
			made++
			stored[i], dated[i] = &sheet{Root: domain.RestoreRoot(domain.NewID[sheet](), 1)}, dates[made%len(dates)]
			values := fmt.Sprintf("'%s', 0, ?, '%s'", stored[i].ID(), dated[i])
			f.execIn(f.ctx, "INSERT INTO "+roots+" (lock_version, id, n, doc, dated) VALUES (1, "+values+")", doc)
			f.execIn(f.ctx, "INSERT INTO "+rows+" (place, id, n, doc, dated) VALUES (0, "+values+")", doc)
		}
		// The others in a batch change the very columns that these keep.
		changesDoc, changesDate := func(i int) bool { return i%3 == 1 }, func(i int) bool { return i%3 == 2 }
		c.save(stored, func(i int, s *sheet) {
			for _, part := range []*Spelt{&s.Spelt, &s.Rows[0]} {
				switch {
				case changesDoc(i):
					part.Doc.Theme = "light"
				case changesDate(i):
					part.Dated = part.Dated.Add(time.Hour)
				default:
					part.N++
				}
			}
		})
		for i, s := range stored {
			for _, table := range []string{roots, rows} {
				var gotDoc string
				var sameDate bool
				query := fmt.Sprintf("SELECT doc, dated = '%s' FROM %s WHERE id = '%s'", dated[i], table, s.ID())
				require.NoError(t, f.sql.Querier(f.ctx).QueryRowContext(f.ctx, query).Scan(&gotDoc, &sameDate))
				require.Equal(t, !changesDoc(i), gotDoc == doc, "row %d holds %s", i, gotDoc)
				require.Equal(t, !changesDate(i), sameDate, "row %d was dated %s", i, dated[i])
			}
		}
	})
}

// Neither knows what is stored, so even a zero or an unchanged field has to be written.
func (f untouched) ARestoredRootAndForceUpsertWriteEverything(t *testing.T) {
	b := f.baskets()
	for _, size := range []int{1, 2, 9} {
		f.swallowing(func(ctx context.Context) {
			loaded, restored := newBaskets(size), make([]*basket, size)
			require.NoError(t, b.BatchInsert(ctx, loaded))
			original, want := b.contents(ctx, loaded), make([]*basket, size)
			for i, a := range loaded {
				restored[i] = &basket{Root: domain.RestoreRoot(a.ID(), 1), Origin: "web", Items: []basketItem{{SKU: "b", Price: 100}}}
				want[i] = &basket{Root: domain.RestoreRoot(a.ID(), 2), Origin: "web", Items: []basketItem{{SKU: "b", Price: 100}}}
				original[i].Root = domain.RestoreRoot(a.ID(), 3)
			}
			if size == 1 {
				require.NoError(t, b.Save(ctx, restored[0]))
			} else {
				require.NoError(t, b.BatchUpdate(ctx, restored))
			}
			require.Equal(t, want, b.contents(ctx, loaded))

			require.NoError(t, b.ForceUpsert(ctx, loaded))
			require.Equal(t, original, b.contents(ctx, loaded))
		})
	}
}
