package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type softDelete struct{ *fixture }

type subscriber struct {
	domain.Root[subscriber]
	Email     string     `db:"email"`
	Handle    *string    `db:"handle"`
	DeletedAt *time.Time `db:"deleted_at"`
}

func newSubscriber(id domain.ID[subscriber], email string) *subscriber {
	return &subscriber{Root: domain.NewRoot(id), Email: email}
}

// subscribers have an email that is unique among the living, and a handle that is for good.
func (f softDelete) subscribers(cfg repository.Config) *repository.WriteRepository[subscriber] {
	columns := "email {name} NOT NULL, handle {name}, deleted_at {time}"
	if f.dialect == dbal.MariaDB {
		columns += `, live_email varchar(191) AS (IF(deleted_at IS NULL, lower(email), NULL)) VIRTUAL UNIQUE,
			lower_handle varchar(191) AS (lower(handle)) VIRTUAL UNIQUE`
	}
	table := f.rootTable("{name}", columns)
	if f.db != nil && f.dialect != dbal.MariaDB {
		f.exec("CREATE UNIQUE INDEX " + table + "_email ON " + table + " (lower(email)) WHERE deleted_at IS NULL")
		f.exec("CREATE UNIQUE INDEX " + table + "_handle ON " + table + " (lower(handle))")
	}
	return newRepo(f.fixture, repository.Mapping[subscriber]{
		Table: table, Key: repository.TextKey, SoftDelete: "deleted_at",
		Unique: [][]string{{"lower(handle)"}}, UniqueLive: [][]string{{"LOWER( email )"}},
	}, cfg)
}

func (f softDelete) EveryDeleteKeepsTheRowAndItsChildren(t *testing.T) {
	r := f.billing("{name}", "deleted_at", repository.Config{})
	bs := []*bill{newBill("1", 1, "x"), newBill("2", 1, "x"), newBill("3", 1, "x"), newBill("4", 1, "x"), newBill("5", 1, "x")}
	r.insert(r.acme, bs...)
	bs[0].Total, bs[0].Items = 99, nil // a delete saves no change
	require.NoError(t, errors.Join(r.Delete(r.acme, bs[0]), r.DeleteAt(r.acme, "4", 1, nil),
		r.BatchDelete(r.acme, []*bill{bs[1], {Root: domain.RestoreRoot[bill]("3", 1)}}), r.Delete(r.all, bs[4])))
	require.EqualValues(t, 2, bs[0].Version())
	require.Empty(t, r.list(r.acme))
	require.Equal(t, "1 v2 1 [{x 1}]; 2 v2 1 [{x 1}]; 3 v2 1 [{x 1}]; 4 v2 1 [{x 1}]; 5 v2 1 [{x 1}]",
		r.list(r.acme, repository.WithDeleted(), repository.Not(repository.IsNull("deleted_at"))))
}

func (f softDelete) ADeletedAggregateIsNotFoundAndItsIDStaysTaken(t *testing.T) {
	r := f.billing("{name}", "deleted_at", repository.Config{})
	b := newBill("1", 1, "x")
	r.insert(r.acme, b)
	before := r.get(r.acme, "1")
	require.NoError(t, r.Delete(r.acme, b))
	for name, call := range r.callsOnID("1") {
		require.ErrorIs(t, call(r.acme), domain.ErrNotFound, name)
	}
	for name, call := range r.callsOnMany("1") {
		n, err := call(r.acme)
		require.NoError(t, err, name)
		require.Zero(t, n, name)
	}
	for _, stale := range []*bill{b, before, {Root: domain.RestoreRoot[bill]("1", 1)}, {Root: domain.RestoreRoot[bill]("1", 2)}} {
		for name, call := range r.callsOnObject(stale) {
			require.ErrorIs(t, call(r.acme), domain.ErrConflict, name)
		}
		explained, err := r.Explain(r.acme, stale)
		require.NoError(t, err)
		require.True(t, explained.Gone)
	}
	require.ErrorIs(t, r.Save(r.acme, newBill("1", 0)), domain.ErrConflict)
	require.ErrorIs(t, errorOf(r.UpdateOrCreate(r.acme, "1", blank, raiseBill)), domain.ErrNotFound)
	require.Equal(t, "1 v2 1 [{x 1}]", r.list(r.acme, repository.WithDeleted()))

	deleted, err := r.ForceDelete(r.acme, []billID{"1"})
	require.NoError(t, err)
	require.Equal(t, 1, deleted)
	r.insert(r.acme, newBill("1", 5))
	require.Equal(t, "1 v1 5 []", r.list(r.acme))
}

func (f softDelete) AnObjectWithoutASnapshotCannotReviveARow(t *testing.T) {
	r := f.subscribers(repository.Config{})
	require.NoError(t, r.Save(f.ctx, newSubscriber("1", "a")))
	require.ErrorIs(t, r.Delete(f.ctx, &subscriber{Root: domain.RestoreRoot[subscriber]("1", 7)}), domain.ErrConflict)
	require.NoError(t, r.Delete(f.ctx, &subscriber{Root: domain.RestoreRoot[subscriber]("1", 1)}))
	require.ErrorIs(t, r.Save(f.ctx, &subscriber{Root: domain.RestoreRoot[subscriber]("1", 2)}), domain.ErrConflict)
	s, err := r.FindOne(f.ctx, repository.WithDeleted())
	require.NoError(t, err)
	require.Equal(t, "a", s.Email)
	require.WithinDuration(t, time.Now(), *s.DeletedAt, time.Minute)

	require.NoError(t, r.ForceUpsert(f.ctx, []*subscriber{newSubscriber("1", "b")}))
	s, err = r.FindByID(f.ctx, "1")
	require.NoError(t, err)
	require.EqualValues(t, 3, s.Version())
}

func (f softDelete) RestoreBringsItBackAndTheVersionGoesOn(t *testing.T) {
	var versions []int64
	r := f.subscribers(repository.Config{SkipUnchanged: true, Sink: func(_ context.Context, events []repository.Event) error {
		versions = append(versions, events[0].Version)
		return nil
	}})
	s := newSubscriber("1", "a")
	require.NoError(t, r.Save(f.ctx, s))
	s.Record("left")
	require.NoError(t, r.Delete(f.ctx, s))
	require.NotNil(t, s.DeletedAt)
	require.Equal(t, errAbort, errorOf(r.Restore(f.ctx, "1", func(deleted *subscriber) error {
		require.Equal(t, s.DeletedAt, deleted.DeletedAt)
		return errAbort
	})))
	require.ErrorIs(t, errorOf(r.FindByID(f.ctx, "1")), domain.ErrNotFound)

	restored, err := r.Restore(f.ctx, "1", nil)
	require.NoError(t, err)
	loaded, err := r.FindByID(f.ctx, "1")
	require.NoError(t, err)
	require.Equal(t, loaded, restored)
	require.Nil(t, restored.DeletedAt)
	require.ErrorIs(t, r.Save(f.ctx, s), domain.ErrConflict)
	restored.Record("came back")
	require.NoError(t, r.Save(f.ctx, restored))
	require.Equal(t, []int64{2, 4}, versions)

	require.ErrorIs(t, errorOf(r.Restore(f.ctx, "2", nil)), domain.ErrNotFound)
	requireRefused(t, errorOf(f.accounts.Restore(f.ctx, f.saved(1).ID(), nil)), "SoftDelete")
}

func (f softDelete) OneThatWasFoundDeletedStaysSoWhenItIsSaved(t *testing.T) {
	r := f.billing("{name}", "deleted_at", repository.Config{})
	r.insert(r.acme, newBill("1", 1, "x"))
	require.NoError(t, r.DeleteAt(r.acme, "1", 1, nil))
	require.NoError(t, errorOf(r.UpdateEach(r.acme, raiseBill, repository.WithDeleted())))
	require.Empty(t, r.list(r.acme))
	require.Equal(t, "1 v3 2 [{x 2}]", r.list(r.acme, repository.WithDeleted()))
}

func (f softDelete) ARollbackTakesTheDeleteBack(t *testing.T) {
	r, s := f.subscribers(repository.Config{}), newSubscriber("1", "a")
	require.NoError(t, r.Save(f.ctx, s))
	f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, r.Delete(ctx, s)) })
	require.Nil(t, s.DeletedAt)
	require.NoError(t, r.Save(f.ctx, s))
	require.EqualValues(t, 2, s.Version())
}

func (f softDelete) OfRacingDeletesOneWins(t *testing.T) {
	r := f.subscribers(repository.Config{})
	require.NoError(t, r.Save(f.ctx, newSubscriber("1", "a")))
	loaded := f.barrier(6)
	errs := together(6, func(int) error {
		return r.DeleteAt(f.ctx, "1", 1, func(*subscriber) error {
			loaded()
			return nil
		})
	})
	require.EqualValues(t, 1, successes(errs), "%v", errs)
}

func (f softDelete) ALiveKeyIsFreeAfterADeleteAndAnyOtherIsNot(t *testing.T) {
	r, first := f.subscribers(repository.Config{}), newSubscriber("1", "Ann@example.com")
	first.Handle = new("Ann")
	second := newSubscriber("2", "ann@EXAMPLE.com")
	require.NoError(t, r.Save(f.ctx, first))
	require.ErrorIs(t, r.Save(f.ctx, second), domain.ErrDuplicate)
	require.NoError(t, errors.Join(r.Delete(f.ctx, first), r.Save(f.ctx, second)))
	second.Handle = new("ANN")
	require.ErrorIs(t, r.Save(f.ctx, second), domain.ErrDuplicate)
	require.ErrorIs(t, errorOf(r.Restore(f.ctx, "1", nil)), domain.ErrDuplicate)
	require.NoError(t, errorOf(r.Restore(f.ctx, "1", func(s *subscriber) error {
		s.Email = "ann@example.org"
		return nil
	})))
}

func (f softDelete) ACommandThatDeletesCanBeRepeated(t *testing.T) {
	f.useReceipts()
	subscribers, key := f.subscribers(repository.Config{}), rand.Text()
	require.NoError(t, subscribers.Save(f.ctx, newSubscriber("ann", "ann@example.com")))
	for range 2 {
		s, err := subscribers.UpdateOnce(f.ctx, key, "ann", func(s *subscriber) error {
			s.DeletedAt = new(time.Now())
			return nil
		})
		require.NoError(t, err)
		require.NotNil(t, s.DeletedAt)
		require.EqualValues(t, 2, s.Version())
	}
}
