package storetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type compositeKeys struct{ *fixture }

type stockLevel struct {
	domain.Root[stockLevel]
	Site  string    `db:"site"`
	Shelf int32     `db:"shelf"`
	Part  uuid.UUID `db:"part"`
	Count int64     `db:"amount"`
}

type stockID = domain.ID[stockLevel]

func (f compositeKeys) stock() *repository.WriteRepository[stockLevel] {
	return newRepo(f.fixture, repository.Mapping[stockLevel]{
		Table: f.table(`site {name} NOT NULL, shelf integer NOT NULL, part {uuid} NOT NULL, lock_version bigint NOT NULL,
			amount bigint NOT NULL, PRIMARY KEY (site, shelf, part)`),
		KeyColumns: []string{"site", "shelf", "part"},
	}, repository.Config{})
}

func restock(s *stockLevel) error {
	s.Count++
	return nil
}

func (f compositeKeys) EveryCallTakesAnyCharacterInAPart(t *testing.T) {
	r, part := f.stock(), uuid.MustParse(someUUID)
	for i, site := range []string{"", "a", "A", "a ", "a,1", "~2C", "~", "..", "a/b", "NULL", awkward} {
		s, id := &stockLevel{Site: site, Shelf: int32(i - 2), Part: part}, domain.CompositeID[stockLevel](site, i-2, part)
		require.NoError(t, r.Save(f.ctx, s), "%q", site)
		require.Equal(t, id, s.ID())
		var conflict *domain.OptimisticLockError
		require.ErrorAs(t, r.Save(f.ctx, &stockLevel{Root: domain.NewRoot(id)}), &conflict)
		require.Equal(t, id.String(), conflict.ID)
		require.NoError(t, errors.Join(r.Save(f.ctx, s), errorOf(r.Update(f.ctx, id, restock)), errorOf(r.UpdateAt(f.ctx, id, 3, restock)),
			errorOf(r.UpdateOrCreate(f.ctx, id, blank, restock)), r.ForceUpsert(f.ctx, []*stockLevel{s}),
			r.Save(f.ctx, &stockLevel{Root: domain.RestoreRoot(id, 6), Count: 7})), "%q", site)
		explained, err := r.Explain(f.ctx, s)
		require.NoError(t, err)
		require.Equal(t, []string{"amount"}, explained.Columns)
		f.commit(f.ctx, func(ctx context.Context) {
			locked, err := r.FindByIDForUpdate(ctx, id)
			require.NoError(t, errors.Join(err, r.Verify(ctx, locked)))
			require.Equal(t, &stockLevel{domain.RestoreRoot(id, 7), site, s.Shelf, part, 7}, locked)
		})
		require.NoError(t, r.DeleteAt(f.ctx, id, 7, nil))
		created, err := r.UpdateOrCreate(f.ctx, id, blank, restock)
		require.NoError(t, err)
		require.Equal(t, &stockLevel{domain.RestoreRoot(id, 1), site, s.Shelf, part, 1}, created)
	}
}

func (f compositeKeys) SpellingsOfThePartsAreOneID(t *testing.T) {
	r := f.stock()
	s := &stockLevel{Root: domain.NewRoot(stockID("~61,007," + strings.ToUpper(someUUID)))}
	require.NoError(t, r.Save(f.ctx, s))
	require.Equal(t, stockID("a,7,"+someUUID), s.ID())
	for _, id := range []stockID{"", "a", "a,7", "a,7," + someUUID + ",", "a,7x," + someUUID, "a,7,x", "~00,7," + someUUID, "~FF,7," + someUUID} {
		require.ErrorIs(t, errorOf(r.FindByID(f.ctx, id)), domain.ErrNotFound, id)
		require.ErrorIs(t, errorOf(r.UpdateOrCreate(f.ctx, id, blank, restock)), domain.ErrInvalidID, id)
	}
	found, err := r.FindByIDs(f.ctx, []stockID{"a,4294967303," + someUUID, "A,7," + someUUID, "a,+7," + someUUID, s.ID(), "a"})
	require.NoError(t, err)
	require.Equal(t, []*stockLevel{s}, found)
	s.Shelf++
	require.ErrorIs(t, r.Save(f.ctx, s), domain.ErrInvalidID)
}

func (f compositeKeys) BatchesMatchWholeKeys(t *testing.T) {
	for _, n := range []int{2, 9, 70, 1100} {
		r := f.stock()
		// Each part of a bystander's key is also a part of one in the batch.
		var batch, bystanders []*stockLevel
		var ids []stockID
		for i := range n {
			site, part := fmt.Sprint(awkward, i%2), uuid.MustParse(someUUID)
			batch, ids = append(batch, &stockLevel{Site: site, Shelf: int32(i), Part: part}), append(ids, domain.CompositeID[stockLevel](site, i, part))
			if i < 9 {
				bystanders = append(bystanders, &stockLevel{Site: fmt.Sprint(awkward, 1-i%2), Shelf: int32(i), Part: part})
			}
		}
		require.NoError(t, errors.Join(r.BatchInsert(f.ctx, bystanders), r.BatchInsert(f.ctx, batch), r.BatchUpdate(f.ctx, batch)))
		found, err := r.FindByIDs(f.ctx, ids)
		require.NoError(t, err)
		require.Equal(t, batch, found)
		require.NoError(t, r.Save(f.ctx, found[1]))
		skipped, err := r.BatchUpdateSkipConflicts(f.ctx, batch)
		require.NoError(t, err)
		require.Equal(t, batch[1:2], skipped)
		batch[1] = found[1]
		require.NoError(t, r.BatchDelete(f.ctx, batch[:n/2]))
		deleted, err := r.ForceDelete(f.ctx, ids)
		require.NoError(t, err)
		require.Equal(t, n-n/2, deleted)
		found, err = r.FindAll(f.ctx)
		require.NoError(t, err)
		require.ElementsMatch(t, bystanders, found)
	}
}

func (f compositeKeys) PagesGoInTheOrderOfTheParts(t *testing.T) {
	r := f.stock()
	var all, walked []*stockLevel
	for _, site := range []string{"a", "a,", "b"} {
		for _, shelf := range []int32{-1, 2, 10} {
			all = append(all, &stockLevel{Site: site, Shelf: shelf, Part: uuid.MustParse(someUUID)})
		}
	}
	require.NoError(t, r.BatchInsert(f.ctx, all))
	for after := stockID(""); len(walked) < len(all); after = walked[len(walked)-1].ID() {
		page, err := r.FindPage(f.ctx, after, 2)
		require.NoError(t, err)
		require.NotEmpty(t, page)
		walked = append(walked, page...)
	}
	require.Equal(t, all, walked)
}

func (f compositeKeys) ALinkTableWorksUnderATenant(t *testing.T) {
	type casting struct {
		domain.Root[casting]
		Film  int64 `db:"film_id"`
		Actor int64 `db:"actor_id"`
	}
	table := f.table(`tenant_id {name} NOT NULL, film_id bigint NOT NULL, actor_id bigint NOT NULL, lock_version bigint NOT NULL,
		PRIMARY KEY (tenant_id, film_id, actor_id)`)
	r := newRepo(f.fixture, repository.Mapping[casting]{Table: table, Tenant: "tenant_id", KeyColumns: []string{"film_id", "actor_id"}}, repository.Config{})
	acme, all := f.as("acme"), repository.AllTenants(f.ctx)
	ours := []*casting{{Film: 0, Actor: 0}, {Film: 1, Actor: 2}, {Film: 2, Actor: 1}}
	require.NoError(t, errors.Join(r.BatchInsert(acme, ours), r.BatchInsert(f.as("zeta"), []*casting{{Film: 1, Actor: 2}, {Film: 1, Actor: 1}}), r.BatchUpdate(acme, ours)))
	found, err := r.FindByIDs(all, []domain.ID[casting]{"1,2", "2,1"})
	require.NoError(t, err)
	require.Len(t, found, 3)
	require.NoError(t, r.BatchDelete(all, found))
	if f.db != nil {
		found, err = r.Select(acme, sq.Select("c.*").From(table+" c"))
		require.NoError(t, err)
		require.Equal(t, ours[:1], found)
	}
	n, err := r.Count(all)
	require.NoError(t, err)
	require.EqualValues(t, 2, n)
}
