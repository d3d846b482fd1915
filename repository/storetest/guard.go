package storetest

import (
	"context"
	"errors"
	"slices"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// guard is about changes that leave the version as it was loaded.
type guard struct{ *fixture }

var everyPlacement = []placement{noUnit, oneUnit, afterASave, writeInUnit, rivalBeside}

// An intrusion changes what is stored for a basket, behind the back of whoever loaded it.
type intrusion struct {
	name string
	do   func(context.Context, domain.ID[basket])
}

func (b baskets) bySQL(statements ...string) (all []intrusion) {
	b.f.needSQL()
	for _, statement := range statements {
		all = append(all, intrusion{statement, func(ctx context.Context, id domain.ID[basket]) { b.f.execIn(ctx, b.spell(statement, id)) }})
	}
	return all
}

// contents leaves out what a Root remembers beside the id and the version.
func (b baskets) contents(ctx context.Context, bs []*basket) []*basket {
	b.f.t.Helper()
	found, err := b.FindByIDs(ctx, rootIDs(bs))
	require.NoError(b.f.t, err)
	for _, a := range found {
		a.Root = domain.RestoreRoot(a.ID(), a.Version())
	}
	return found
}

// requireNamed checks that err names exactly the stale baskets, in their order.
func (b baskets) requireNamed(c pathTrial[basket], err error, stale []*basket, why ...any) {
	t := b.f.t
	t.Helper()
	require.ErrorIs(t, err, domain.ErrConflict, why...)
	conflicts := make([]*domain.OptimisticLockError, 1)
	require.ErrorAs(t, err, &conflicts[0], why...)
	if c.size > 1 {
		var batch *domain.BatchError
		require.ErrorAs(t, err, &batch, why...)
		conflicts = batch.Conflicts
	}
	require.Len(t, conflicts, len(stale), why...)
	for i, conflict := range conflicts {
		require.Equal(t, stale[i].ID().String(), conflict.ID, why...)
		require.Equal(t, stale[i].Version(), conflict.Expected, why...)
		if c.effect != verifiesIt {
			require.EqualValues(t, domain.UnknownVersion, conflict.Actual, why...)
		}
	}
}

// requireCaught checks that each intrusion is a conflict which writes nothing. A
// batch meets as many at once as it can, and has at least one fresh basket.
func (b baskets) requireCaught(c pathTrial[basket], intrusions []intrusion) {
	t := b.f.t
	for some := range slices.Chunk(intrusions, max(1, c.size-1)) {
		stored, fresh := b.saved(c.size), c.size-len(some)
		var names []string
		var stale, want []*basket
		_, err := c.run(stored, func(other context.Context, bs []*basket) {
			for i, intrusion := range some {
				a := bs[fresh+i]
				intrusion.do(other, a.ID())
				names, stale = append(names, intrusion.name), append(stale, &basket{Root: domain.RestoreRoot(a.ID(), a.Version())})
			}
			for i, a := range bs {
				editBasket(i, a)
			}
			want = b.contents(other, bs)
		})
		b.requireNamed(c, err, stale, "after %q", names)
		got := b.contents(b.f.ctx, stored)
		if c.partial {
			for i := range fresh {
				require.Equal(t, want[i].Version()+1, got[i].Version(), "a fresh one is written")
			}
			want, got = want[fresh:], got[fresh:]
		}
		require.Equal(t, want, got, "after %q", names)
	}
}

func (f guard) SQLThatChangesTheRootIsAConflict(*testing.T) {
	b := f.baskets()
	intrusions := b.bySQL(
		"UPDATE {roots} SET total = 500 WHERE id = {id}",
		"UPDATE {roots} SET label = 'DUE' WHERE id = {id}",
		"UPDATE {roots} SET remark = 'gift ' WHERE id = {id}",
		"UPDATE {roots} SET remark = NULL WHERE id = {id}",
		"UPDATE {roots} SET origin = 'shop' WHERE id = {id}")
	eachPath(f.fixture, b.WriteRepository, everyPlacement, func(_ *testing.T, c pathTrial[basket]) { b.requireCaught(c, intrusions) })
}

func (f guard) SQLThatChangesAChildIsAConflict(*testing.T) {
	b := f.baskets()
	intrusions := b.bySQL(
		"UPDATE {items} SET quantity = 500 WHERE basket_id = {id} AND sku = 'a'",
		"UPDATE {items} SET label = 'BREAD' WHERE basket_id = {id} AND sku = 'b'",
		"INSERT INTO {items} (basket_id, place, sku, label, quantity, amount, price) VALUES ({id}, 2, 'c', '', 1, 0, 0)",
		"DELETE FROM {items} WHERE basket_id = {id} AND sku = 'b'",
		"UPDATE {notes} SET body = 'ring ' WHERE basket_id = {id}")
	eachPath(f.fixture, b.WriteRepository, everyPlacement, func(_ *testing.T, c pathTrial[basket]) { b.requireCaught(c, intrusions) })
}

func (f guard) AnIDThatWasDeletedAndCreatedAgainIsAConflict(*testing.T) {
	b := f.baskets()
	again := func(name string, differ func(*basket)) intrusion {
		return intrusion{name, func(ctx context.Context, id domain.ID[basket]) {
			successor := newBasket(id)
			differ(successor)
			require.NoError(f.t, errors.Join(errorOf(b.ForceDelete(ctx, []domain.ID[basket]{id})), b.Save(ctx, successor)))
		}}
	}
	intrusions := []intrusion{
		again("another total", func(a *basket) { a.Total = 50 }),
		again("another item", func(a *basket) { a.Items[1].SKU = "z" }),
		again("no children", func(a *basket) { a.Items, a.Notes = nil, nil }),
	}
	places := []placement{noUnit, oneUnit, writeInUnit, rivalBeside}
	eachPath(f.fixture, b.WriteRepository, places, func(_ *testing.T, c pathTrial[basket]) { b.requireCaught(c, intrusions) })
}

func (f guard) WhatSelectFoundIsGuardedTheSame(*testing.T) {
	b := f.baskets()
	intrusions := b.bySQL("UPDATE {roots} SET total = 500 WHERE id = {id}", "DELETE FROM {notes} WHERE basket_id = {id}")
	given := slices.DeleteFunc(writePaths(b.WriteRepository), func(p writePath[basket]) bool { return p.write == nil })
	tryPaths(f.fixture, b.WriteRepository, given, []placement{noUnit, oneUnit}, func(t *testing.T, c pathTrial[basket]) {
		c.load = func(ctx context.Context, ids []domain.ID[basket]) ([]*basket, error) {
			return b.Select(ctx, sq.Select("*").From(b.roots).Where(sq.Eq{"id": ids}).OrderBy("id"))
		}
		c.save(b.saved(c.size), editBasket)
		b.requireCaught(c, intrusions)
	})
}

func (f guard) AChangeToAnUnmappedOrReadOnlyColumnIsNoConflict(*testing.T) {
	b := f.baskets()
	intrusions := b.bySQL(
		"UPDATE {roots} SET unmapped = 7, seen = 7 WHERE id = {id}",
		"UPDATE {items} SET unmapped = 7, seen = 7 WHERE basket_id = {id}",
		"UPDATE {notes} SET unmapped = 7 WHERE basket_id = {id}")
	eachPath(f.fixture, b.WriteRepository, everyPlacement, func(t *testing.T, c pathTrial[basket]) {
		stored := b.saved(c.size)
		written, err := c.run(stored, func(other context.Context, bs []*basket) {
			for i, a := range bs {
				// In a batch, some have every change and some only the root's.
				for _, intrusion := range intrusions[:len(intrusions)-i%3] {
					intrusion.do(other, a.ID())
				}
				editBasket(i, a)
			}
		})
		require.NoError(t, err)
		found := reloaded(f.fixture, b.WriteRepository, stored)
		if c.effect == deletesIt {
			require.Empty(t, found)
			return
		}
		for i, a := range found {
			require.Equal(t, written[i].Version(), a.Version())
			require.EqualValues(t, 14, f.number(b.spell("SELECT unmapped + seen FROM {roots} WHERE id = {id}", a.ID())))
		}
	})
}

func (f guard) ALoadFromAWriteThatWasRolledBackIsAConflict(*testing.T) {
	b := f.baskets()
	// Each is followed by a rival's save, which commits the very version that was seen.
	writes := map[string]func(*basket){
		"the root": func(a *basket) { a.Total = 500 },
		"a child":  func(a *basket) { a.Items[1].Quantity = 500 },
	}
	given := slices.DeleteFunc(writePaths(b.WriteRepository), func(p writePath[basket]) bool { return p.write == nil })
	tryPaths(f.fixture, b.WriteRepository, given, []placement{noUnit, writeInUnit}, func(t *testing.T, c pathTrial[basket]) {
		requireConflicts := func(seen []*basket, version int64, why string) {
			want := b.contents(f.ctx, seen)
			c.load = func(context.Context, []domain.ID[basket]) ([]*basket, error) { return seen, nil }
			_, err := c.run(seen, func(context.Context, []*basket) {})
			b.requireNamed(c, err, seen, why)
			require.Equal(t, want, b.contents(f.ctx, seen), why)
			require.Equal(t, version, seen[0].Version(), why)
		}
		seenAfter := func(write func(context.Context, []*basket) error, bs []*basket) (seen []*basket) {
			f.rollBack(f.ctx, func(ctx context.Context) {
				var err error
				require.NoError(t, write(ctx, bs))
				seen, err = b.FindByIDs(ctx, rootIDs(bs))
				require.NoError(t, err)
			})
			return seen
		}
		requireConflicts(seenAfter(b.BatchInsert, newBaskets(c.size)), 1, "an insert")
		for name, edit := range writes {
			stored := b.saved(c.size)
			for _, a := range stored {
				edit(a)
			}
			seen := seenAfter(b.BatchUpdate, stored)
			requireConflicts(seen, 2, name)
			require.NoError(t, b.BatchUpdate(f.ctx, reloaded(f.fixture, b.WriteRepository, stored)))
			requireConflicts(seen, 2, name+", at a version that a rival then committed")
		}
	})
}

func (f guard) UpdateDecidesAgainOnWhatSQLWrote(t *testing.T) {
	f.needSQL()
	for name, update := range map[string]func(*account, func(*account) error) error{
		"Update": func(a *account, decide func(*account) error) error {
			return errorOf(f.accounts.Update(f.ctx, a.ID(), decide))
		},
		"UpdateMany": func(a *account, decide func(*account) error) error {
			return errorOf(f.accounts.UpdateMany(f.ctx, idsOf(a), func(as []*account) error { return decide(as[0]) }))
		},
	} {
		a, calls := f.saved(100), 0
		require.NoError(t, update(a, func(a *account) error {
			if calls++; calls == 1 {
				f.execIn(f.ctx, "UPDATE "+f.mapping.Table+" SET balance = 500 WHERE id = ?", a.ID().String())
			}
			return add(1)(a)
		}), name)
		f.requireStored(2, 501, a)
	}
}

func (f guard) AnArrayThatOtherCodeSpeltInATextColumnIsNoConflict(t *testing.T) {
	f.needSQL()
	type post struct {
		domain.Root[post]
		Tags []string `db:"tags,array"`
	}
	table := f.rootTable("bigint", "tags {text}")
	posts := newRepo(f.fixture, repository.Mapping[post]{Table: table, Key: repository.IntegerKey}, repository.Config{})
	f.exec("INSERT INTO " + table + " VALUES (1, 1, '[ ]')")
	require.NoError(t, f.uow.Run(f.ctx, func(ctx context.Context) error {
		return errorOf(posts.Update(ctx, "1", func(*post) error { return nil }))
	}))
}
