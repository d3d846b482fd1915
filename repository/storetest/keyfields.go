package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
)

type keyFields struct{ *fixture }

// A memo is a usual model, whose fields hide the methods of its Root.
type memo[K any] struct {
	domain.Root[memo[K]]
	ID      K      `db:"id" json:"id"`
	Version int32  `db:"lock_version" json:"version"`
	Body    string `db:"body" json:"body"`
}

func memos[K any](f keyFields, key repository.KeyKind, columnType string) *repository.WriteRepository[memo[K]] {
	return newRepo(f.fixture, repository.Mapping[memo[K]]{Table: f.rootTable(columnType, "body {text} NOT NULL"), Key: key}, repository.Config{})
}

func throughJSON[T any](t *testing.T, a *T) *T {
	t.Helper()
	text, err := json.Marshal(a)
	require.NoError(t, err)
	var back T
	require.NoError(t, json.Unmarshal(text, &back))
	return &back
}

func requireRoundTrip[K any](f keyFields, key repository.KeyKind, columnType string, id K) {
	t, r, m := f.t, memos[K](f, key, columnType), &memo[K]{ID: id, Body: "first"}
	t.Helper()
	require.NoError(t, r.Save(f.ctx, m))
	require.NotZero(t, m.ID)
	require.EqualValues(t, 1, m.Version)
	cached, stale := throughJSON(t, m), throughJSON(t, m)
	cached.Body = "second"
	require.NoError(t, r.Save(f.ctx, cached))
	require.EqualValues(t, 2, cached.Version)
	require.ErrorIs(t, r.Save(f.ctx, stale), domain.ErrConflict)
	require.ErrorIs(t, r.Delete(f.ctx, stale), domain.ErrConflict)
	require.EqualValues(t, 1, stale.Version)
	found, err := r.FindAll(f.ctx, repository.Eq("id", m.ID), repository.Eq("lock_version", cached.Version))
	require.NoError(t, err)
	require.Equal(t, []*memo[K]{cached}, found)
	require.Equal(t, httpconflict.ETag(found[0]), httpconflict.ETag(cached))
	require.NoError(t, r.BatchUpdate(f.ctx, []*memo[K]{throughJSON(t, cached)}))
	require.NoError(t, r.Delete(f.ctx, &memo[K]{ID: m.ID, Version: 3}))
	require.ErrorIs(t, errorOf(r.FindOne(f.ctx)), domain.ErrNotFound)
}

func (f keyFields) AnAggregateThatWentThroughJSONIsUpdated(*testing.T) {
	requireRoundTrip(f, repository.SerialKey, "{serial}", int64(0))
	requireRoundTrip(f, repository.SerialKey, "{serial}", "")
	requireRoundTrip(f, repository.SerialKey, "{serial}", (*int64)(nil))
	requireRoundTrip(f, repository.IntegerKey, "integer", uint16(7))
	requireRoundTrip(f, repository.TextKey, "{name}", awkward)
	requireRoundTrip(f, repository.UUIDKey, "{uuid}", uuid.MustParse(someUUID))
	requireRoundTrip(f, repository.UUIDKey, "{uuid}", strings.ToUpper(someUUID))
	requireRoundTrip(f, repository.UUIDKey, "{uuid}", domain.NewID[account]())
}

func (f keyFields) FieldsThatDisagreeWithTheRootAreRefused(t *testing.T) {
	r := memos[string](f, repository.TextKey, "{name}")
	m := &memo[string]{Root: domain.NewRoot[memo[string]]("a")}
	require.NoError(t, errors.Join(r.Save(f.ctx, m), r.Save(f.ctx, &memo[string]{ID: "b"})))
	require.Equal(t, "a", m.ID)
	for _, change := range []func(*memo[string]){
		func(m *memo[string]) { m.ID = "b" }, func(m *memo[string]) { m.ID = "" },
		func(m *memo[string]) { m.Version++ }, func(m *memo[string]) { m.Version = 0 },
	} {
		changed := *m
		change(&changed)
		requireRefused(t, r.Save(f.ctx, &changed), "disagrees")
		requireRefused(t, r.Delete(f.ctx, &changed), "disagrees")
	}
	requireRefused(t, r.Save(f.ctx, &memo[string]{Root: domain.NewRoot[memo[string]]("c"), ID: "d"}), "disagrees")
	requireRefused(t, r.Save(f.ctx, &memo[string]{Root: domain.NewRoot[memo[string]]("c"), Version: 3}), "disagrees")
	require.ErrorIs(t, r.Save(f.ctx, &memo[string]{}), domain.ErrInvalidID)
	require.ErrorIs(t, r.Save(f.ctx, &memo[string]{Version: 1}), domain.ErrInvalidID)
	n, err := r.Count(f.ctx, repository.Eq("lock_version", 1))
	require.NoError(t, err)
	require.EqualValues(t, 2, n)
}

func (f keyFields) ARollbackTakesTheFieldsBack(t *testing.T) {
	r, stored := memos[int64](f, repository.SerialKey, "{serial}"), &memo[int64]{}
	require.NoError(t, r.Save(f.ctx, stored))
	fresh, cached := &memo[int64]{}, throughJSON(t, stored)
	for _, m := range []*memo[int64]{fresh, cached, stored} {
		before := *m
		f.rollBack(f.ctx, func(ctx context.Context) {
			require.NoError(t, errors.Join(r.Save(ctx, m), r.Save(ctx, m)))
			require.Equal(t, before.Version+2, m.Version)
		})
		require.Equal(t, &before, m)
	}
	require.NoError(t, errors.Join(r.Save(f.ctx, fresh), r.Save(f.ctx, cached)))
}

func (f keyFields) ARollbackTakesBackAVersionBehindAPointer(t *testing.T) {
	type optional struct {
		domain.Root[optional]
		Version *int64 `db:"lock_version"`
	}
	r := newRepo(f.fixture, repository.Mapping[optional]{Table: f.rootTable("{serial}", "unmapped bigint"), Key: repository.SerialKey}, repository.Config{})
	o := &optional{}
	require.NoError(t, r.Save(f.ctx, o))
	f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, r.Save(ctx, o)) })
	require.EqualValues(t, 1, *o.Version)
	require.NoError(t, r.Save(f.ctx, o))
}

func (f keyFields) ARetryAppliesAChangeOnce(t *testing.T) {
	r, stored := memos[int64](f, repository.SerialKey, "{serial}"), &memo[int64]{}
	require.NoError(t, r.Save(f.ctx, stored))
	failingOnce := func(work func(context.Context) error) error {
		failure := domain.ErrConflict
		return f.uow.RunWithRetry(f.ctx, func(ctx context.Context) (err error) {
			if err = work(ctx); err == nil {
				err, failure = failure, nil
			}
			return err
		})
	}
	fresh, cached := &memo[int64]{Body: "new"}, throughJSON(t, stored)
	cached.Body = "x"
	require.NoError(t, failingOnce(func(ctx context.Context) error { return errors.Join(r.Save(ctx, fresh), r.Save(ctx, cached)) }))
	cached = throughJSON(t, cached)
	require.ErrorIs(t, failingOnce(func(ctx context.Context) error {
		cached.Body += "y"
		return r.Save(ctx, cached)
	}), domain.ErrConflict)
	found, err := r.FindAll(f.ctx)
	require.NoError(t, err)
	require.Len(t, found, 2)
	require.Equal(t, []any{"x", int32(2), fresh}, []any{found[0].Body, found[0].Version, found[1]})
}

func (f keyFields) ViaKeepsPrivateFieldsInStep(t *testing.T) {
	type hidden struct {
		domain.Root[hidden]
		id, version int64
	}
	type row struct {
		ID      int64 `db:"id"`
		Version int64 `db:"lock_version"`
	}
	r := newRepo(f.fixture, repository.Mapping[hidden]{
		Table: f.rootTable("{serial}", "unmapped bigint"), Key: repository.SerialKey,
		State: repository.Via(func(h *hidden) row { return row{h.id, h.version} }, func(r row) (*hidden, error) { return &hidden{id: r.ID, version: r.Version}, nil }),
	}, repository.Config{})
	h := &hidden{}
	f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, r.Save(ctx, h)) })
	require.Equal(t, &hidden{}, h)
	require.NoError(t, r.Save(f.ctx, h))
	copied := &hidden{id: h.id, version: h.version}
	require.NoError(t, r.Save(f.ctx, copied))
	require.Equal(t, &hidden{domain.RestoreRoot(h.ID(), 2), h.id, 2}, copied)
}

func (f keyFields) ConditionalRequestsTakeAModelWithAVersionField(t *testing.T) {
	r, m := memos[string](f, repository.TextKey, "{name}"), &memo[string]{ID: "a"}
	require.NoError(t, r.Save(f.ctx, m))
	request := httptest.NewRequestWithContext(f.ctx, http.MethodPut, "/", nil)
	request.Header.Set("If-Match", httpconflict.ETag(m))
	require.NoError(t, errorOf(httpconflict.Update(request, r, "a", nil, func(*memo[string]) error { return nil })))
	require.Equal(t, http.StatusPreconditionFailed, httpconflict.Status(httpconflict.Delete(request, r, "a", nil, nil)))
	request.Header.Set("If-Match", "*")
	require.NoError(t, httpconflict.Delete(request, r, "a", nil, nil))
}

func (f keyFields) ANameStandsForTheTypeInErrorsAndEvents(t *testing.T) {
	var names []string
	f.mapping.Name = "bank.Account"
	f.configure(repository.Config{Sink: func(_ context.Context, events []repository.Event) error {
		names = append(names, events[0].Aggregate)
		return nil
	}})
	a := newAccount(1)
	a.Record("opened")
	require.NoError(t, f.accounts.Save(f.ctx, a))
	var conflict *domain.OptimisticLockError
	require.ErrorAs(t, f.accounts.Save(f.ctx, accountNamed(a.ID(), 1)), &conflict)
	require.Equal(t, []string{"bank.Account", "bank.Account"}, append(names, conflict.Aggregate))
}
