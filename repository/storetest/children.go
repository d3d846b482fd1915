package storetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type children struct{ *fixture }

type (
	order struct {
		domain.Root[order]
		Total int64 `db:"total"`
		Lines []line
		Notes []*note
	}
	line struct {
		SKU      string  `db:"sku"`
		Quantity int64   `db:"quantity"`
		Serial   *string `db:"serial_number"`
	}
	note struct {
		Text string `db:"body"`
	}
)

// shop holds orders, whose lines have a key and whose notes have none.
type shop struct {
	*repository.WriteRepository[order]
	f                    *fixture
	orders, lines, notes string
}

func (f *fixture) shop(kind repository.KeyKind) shop {
	idType, parentType := "{uuid}", "{uuid}"
	if kind == repository.SerialKey {
		idType, parentType = "{serial}", "bigint"
	}
	orders := f.rootTable(idType, "total bigint NOT NULL")
	parent := "order_id " + parentType + " NOT NULL, "
	// No cascade: removing the children is the repository's job.
	reference := ", FOREIGN KEY (order_id) REFERENCES " + orders + " (id)"
	s := shop{
		f: f, orders: orders,
		lines: f.table(parent + `"position" integer NOT NULL, sku {name} NOT NULL, quantity bigint NOT NULL,
			serial_number {name} UNIQUE, unmapped bigint, PRIMARY KEY (order_id, sku)` + reference),
		notes: f.table(parent + "place integer NOT NULL, body {text} NOT NULL, PRIMARY KEY (order_id, place)" + reference),
	}
	s.WriteRepository = newRepo(f, repository.Mapping[order]{Table: orders, Key: kind, Children: []repository.Child{
		{Field: "Lines", Table: s.lines, ParentColumn: "order_id", KeyColumn: "sku", Unique: [][]string{{"serial_number"}}},
		{Field: "Notes", Table: s.notes, ParentColumn: "order_id", PositionColumn: "place"},
	}}, repository.Config{})
	return s
}

func newOrder() *order {
	return &order{
		Root:  domain.NewRoot(domain.NewID[order]()),
		Lines: []line{{SKU: "c", Quantity: 1}, {SKU: "a", Quantity: 2}, {SKU: "b", Quantity: 3}},
		Notes: []*note{{"same"}, {"other"}, {"same"}},
	}
}

func (s shop) saved() *order {
	s.f.t.Helper()
	o := newOrder()
	require.NoError(s.f.t, s.Save(s.f.ctx, o))
	return o
}

func (s shop) load(ctx context.Context, o *order) *order {
	s.f.t.Helper()
	loaded, err := s.FindByID(ctx, o.ID())
	require.NoError(s.f.t, err)
	return loaded
}

func (s shop) requireStored(os ...*order) {
	s.f.t.Helper()
	for _, o := range os {
		require.Equal(s.f.t, o, s.load(s.f.ctx, o))
	}
}

func (f children) EveryFinderLoadsThemInOrder(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	o, bare := s.saved(), &order{Root: domain.NewRoot(domain.NewID[order]())}
	require.NoError(t, s.Save(f.ctx, bare))
	f.commit(f.ctx, func(ctx context.Context) {
		for _, want := range []*order{o, bare} {
			for name, find := range findersOf(ctx, s.WriteRepository, want.ID()) {
				found, err := find()
				require.NoError(t, err, name)
				require.Equal(t, want, found, name)
			}
		}
	})
	page, err := s.FindPage(f.ctx, "", 2)
	require.NoError(t, err)
	require.Equal(t, []*order{o, bare}, page, "a limit counts orders, not lines")
	require.NoError(t, s.Check(f.ctx))
}

// shuffle changes, adds, removes and reorders children at random.
func shuffle(random *rand.Rand, o *order) {
	o.Lines, o.Notes = nil, nil
	for _, sku := range random.Perm(6)[:random.IntN(6)] {
		o.Lines = append(o.Lines, line{SKU: fmt.Sprint(sku), Quantity: random.Int64N(2)})
	}
	for range random.IntN(4) {
		o.Notes = append(o.Notes, &note{fmt.Sprint(random.IntN(2))})
	}
}

func (f children) AnyEditIsStoredByEveryPath(t *testing.T) {
	s, random := f.shop(repository.UUIDKey), rand.New(rand.NewPCG(1, 2))
	os := []*order{newOrder(), newOrder(), newOrder()}
	require.NoError(t, s.BatchInsert(f.ctx, os))
	each := func(write func(o *order) error) error { return errors.Join(write(os[0]), write(os[1]), write(os[2])) }
	writes := []func() error{
		func() error { return each(func(o *order) error { return s.Save(f.ctx, o) }) },
		func() error { return s.BatchUpdate(f.ctx, os) },
		func() error { return errorOf(s.BatchUpdateSkipConflicts(f.ctx, os)) },
		func() error { return s.ForceUpsert(f.ctx, os) },
		func() error { // The repository never saw these objects' children.
			return each(func(o *order) error {
				o.Root = domain.RestoreRoot(o.ID(), o.Version())
				return s.Save(f.ctx, o)
			})
		},
		func() error { // What the rollback took away has to be written again.
			f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, s.BatchUpdate(ctx, os)) })
			return s.BatchUpdate(f.ctx, os)
		},
		func() error {
			return each(func(o *order) error {
				updated, err := s.Update(f.ctx, o.ID(), func(stored *order) error {
					stored.Lines, stored.Notes = o.Lines, o.Notes
					return nil
				})
				if err == nil {
					*o = *updated
				}
				return err
			})
		},
	}
	for step := range 3 * len(writes) {
		for _, o := range os {
			shuffle(random, o)
		}
		require.NoError(t, writes[step%len(writes)](), "step %d", step)
		require.EqualValues(t, step+2, os[0].Version())
		s.requireStored(os...)
	}
}

func (f children) WritersOnDifferentLinesConflictAndTheLoserTouchesNone(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	winner, bystander := s.saved(), s.saved()
	loser, changed := s.load(f.ctx, winner), s.load(f.ctx, bystander)
	winner.Lines[0].Quantity++
	winner.Notes[0].Text = "edited in place"
	require.NoError(t, s.Save(f.ctx, winner))
	require.EqualValues(t, 2, winner.Version())

	loser.Lines, loser.Notes, changed.Lines = append(loser.Lines[1:], line{SKU: "d"}), nil, nil
	loser.Lines[0].Quantity++
	twin := newOrder()
	twin.Root = domain.NewRoot(winner.ID())
	f.swallowing(func(ctx context.Context) {
		for _, err := range []error{
			s.Save(ctx, loser), s.Delete(ctx, loser), s.Save(ctx, twin), s.BatchInsert(ctx, []*order{newOrder(), twin}),
			s.BatchUpdate(ctx, []*order{changed, loser}), s.BatchDelete(ctx, []*order{changed, loser}),
		} {
			require.ErrorAs(t, err, new(*domain.OptimisticLockError))
		}
	})
	s.requireStored(winner, bystander)

	skipped, err := s.BatchUpdateSkipConflicts(f.ctx, []*order{loser, changed})
	require.NoError(t, err)
	require.Equal(t, []*order{loser}, skipped)
	s.requireStored(winner, changed)
	explained, err := s.Explain(f.ctx, loser)
	require.NoError(t, err)
	require.Equal(t, []string{s.lines, s.notes}, explained.Columns)
}

func (f children) AnOrderLoadedFromAnUndoneWriteCannotBeSaved(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	o := s.saved()
	var seen *order
	f.rollBack(f.ctx, func(ctx context.Context) {
		changed := s.load(ctx, o)
		changed.Lines[0].Quantity++
		require.NoError(t, s.Save(ctx, changed))
		seen = s.load(ctx, o)
	})
	require.NoError(t, s.Save(f.ctx, o)) // the same root at the same version, with other children
	require.ErrorIs(t, s.Save(f.ctx, seen), domain.ErrConflict)
	s.requireStored(o)
}

func (f children) AnEmptiedCollectionEqualsItsFreshLoad(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	o := s.saved()
	o.Lines, o.Notes = o.Lines[:0], []*note{}
	require.NoError(t, s.Save(f.ctx, o))
	s.requireStored(o)
}

func (f children) ADeleteTakesThemAlong(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	os := []*order{s.saved(), s.saved(), s.saved(), s.saved(), s.saved()}
	require.NoError(t, errors.Join(s.Delete(f.ctx, os[0]), s.BatchDelete(f.ctx, os[1:3]),
		errorOf(s.ForceDelete(f.ctx, []domain.ID[order]{os[3].ID()}))))
	for _, o := range os[:4] {
		*o = order{Root: domain.NewRoot(o.ID())}
		require.NoError(t, s.Save(f.ctx, o))
	}
	s.requireStored(os...)
}

func (f children) ABadChildLeavesTheWholeOrderUnwritten(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	o := s.saved()
	for name, spoil := range map[string]func(*order){
		"a key twice":  func(o *order) { o.Lines[2].SKU = o.Lines[0].SKU },
		"a nil child":  func(o *order) { o.Notes[1] = nil },
		"a bad value":  func(o *order) { o.Notes[1].Text = "\x00" },
		"a unique key": func(o *order) { o.Lines[0].Serial, o.Lines[1].Serial = new("1"), new("1") },
	} {
		for _, bad := range []*order{s.load(f.ctx, o), newOrder()} {
			before := bad.Root
			bad.Total++
			spoil(bad)
			err := s.Save(f.ctx, bad)
			requireRefused(t, err)
			if name == "a unique key" {
				require.ErrorIs(t, err, domain.ErrDuplicate)
			}
			ctx, end := f.begin(f.ctx)
			requireRefused(t, s.Save(ctx, bad))
			_ = end(nil)
			require.Equal(t, before, bad.Root, name)
		}
	}
	all, err := s.FindAll(f.ctx)
	require.NoError(t, err)
	require.Equal(t, []*order{o}, all)
}

func (f children) AUniqueValueMayMoveFromARemovedChild(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	o := s.saved()
	for _, lines := range [][]line{{{SKU: "z", Serial: new("1")}, {SKU: "a"}}, {{SKU: "a", Serial: new("1")}}, {{SKU: "b", Serial: new("1")}, {SKU: "a"}}} {
		o.Lines = lines
		require.NoError(t, s.Save(f.ctx, o))
		s.requireStored(o)
	}
}

func (f children) AChildWithAKeyKeepsItsRow(t *testing.T) {
	f.needSQL()
	s := f.shop(repository.UUIDKey)
	o := s.saved()
	f.exec("UPDATE " + s.lines + " SET unmapped = 1")
	for _, write := range []func(context.Context, []*order) error{s.BatchUpdate, s.ForceUpsert, s.BatchUpdate} {
		slices.Reverse(o.Lines)
		o.Lines[0].Quantity++
		require.NoError(t, write(f.ctx, []*order{o}))
		require.EqualValues(t, 3, f.number("SELECT count(unmapped) FROM "+s.lines))
		o.Root = domain.RestoreRoot(o.ID(), o.Version())
	}
	s.requireStored(o)
}

func (f children) TheyFollowASerialID(t *testing.T) {
	s := f.shop(repository.SerialKey)
	os := []*order{newOrder(), newOrder(), newOrder()}
	for i, o := range os {
		o.Root, o.Lines = domain.Root[order]{}, o.Lines[i:]
	}
	require.NoError(t, errors.Join(s.Save(f.ctx, os[0]), s.BatchInsert(f.ctx, os[1:])))
	s.requireStored(os...)
}

func (f children) ALoadIsWhollyOldOrWhollyNew(t *testing.T) {
	s := f.shop(repository.UUIDKey)
	o := &order{Root: domain.NewRoot(domain.NewID[order]())}
	require.NoError(t, s.Save(f.ctx, o))
	id := o.ID()
	whole := func(ctx context.Context) error {
		o, err := s.FindByID(ctx, id)
		if err == nil && (len(o.Lines) != int(o.Total) || len(o.Notes) != int(o.Total)) {
			err = fmt.Errorf("a torn load: total %d, %d lines, %d notes", o.Total, len(o.Lines), len(o.Notes))
		}
		return err
	}
	require.NoError(t, errors.Join(together(3, func(i int) (err error) {
		for n := 0; n < 30 && err == nil; n++ {
			switch i {
			case 0:
				o.Total, o.Lines, o.Notes = o.Total+1, append(o.Lines, line{SKU: fmt.Sprint(n)}), append(o.Notes, &note{})
				err = s.Save(f.ctx, o)
			case 1:
				err = errors.Join(whole(f.ctx), whole(f.ctx))
			default:
				err = f.uow.Run(f.ctx, whole)
			}
		}
		return err
	})...))
}
