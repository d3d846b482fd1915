package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
)

type tenants struct{ *fixture }

func (f tenants) EveryCallNeedsATenant(t *testing.T) {
	r := f.billing("{name}", "deleted_at", repository.Config{})
	b := newBill("1", 10, "x")
	r.insert(r.acme, b)
	for _, ctx := range []context.Context{f.ctx, f.as(""), repository.WithTenant(r.acme, ""), repository.WithTenant(r.all, "")} {
		for _, calls := range []map[string]func(context.Context) error{r.callsOnID("1"), r.callsOnID(""), r.callsOnObject(b)} {
			for name, call := range calls {
				require.ErrorIs(t, call(ctx), domain.ErrNoTenant, name)
			}
		}
		for name, call := range r.callsOnMany() {
			require.ErrorIs(t, errorOf(call(ctx)), domain.ErrNoTenant, name)
		}
		for i, err := range []error{
			r.Save(ctx, newBill("2", 0)), r.BatchInsert(ctx, nil), r.BatchUpdate(ctx, nil), r.BatchDelete(ctx, nil),
			errorOf(r.BatchUpdateSkipConflicts(ctx, nil)), errorOf(r.UpdateMany(ctx, nil, raiseBills)),
			r.ForceUpsert(ctx, nil), r.ForceUpsert(ctx, []*bill{b}), errorOf(r.ForceDelete(ctx, nil)), errorOf(r.ForceDelete(ctx, []billID{"1"})),
			errorOf(r.Explain(ctx, b)), errorOf(r.Restore(ctx, "1", nil)), errorOf(r.UpdateOrCreate(ctx, "2", blank[bill], raiseBill)),
			errorOf(r.Select(ctx, sq.Select("*").From(r.mapping.Table))),
		} {
			require.ErrorIs(t, err, domain.ErrNoTenant, "call %d", i)
		}
	}
	require.Equal(t, "1 v1 10 [{x 10}]", r.list(r.all, repository.WithDeleted()))
}

func (f tenants) AnotherTenantsAggregateIsNotFound(t *testing.T) {
	r := f.billing("{name}", "deleted_at", repository.Config{})
	r.insert(r.acme, newBill("1", 10, "x"))
	for name, call := range r.callsOnID("1") {
		require.ErrorIs(t, call(r.zeta), domain.ErrNotFound, name)
	}
	for name, call := range r.callsOnMany("1") {
		n, err := call(r.zeta)
		require.NoError(t, err, name)
		require.Zero(t, n, name)
	}
	restored := &bill{Root: domain.RestoreRoot[bill]("1", 1)}
	for name, call := range r.callsOnObject(restored) {
		require.ErrorIs(t, call(r.zeta), domain.ErrConflict, name)
	}
	explained, err := r.Explain(r.zeta, restored)
	require.NoError(t, err)
	require.True(t, explained.Gone)
	require.ErrorIs(t, errorOf(r.Restore(r.zeta, "1", nil)), domain.ErrNotFound)
	deleted, err := r.ForceDelete(r.zeta, []billID{"1"})
	require.NoError(t, err)
	require.Zero(t, deleted)
	require.Equal(t, "1 v1 10 [{x 10}]", r.list(r.all, repository.WithDeleted()))
}

func (f tenants) OneThatWasLoadedForATenantIsRefusedForAnother(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	saved := newBill("1", 10, "x")
	r.insert(r.acme, saved)
	r.insert(r.zeta, newBill("1", 10, "x"))
	for _, b := range []*bill{saved, r.get(r.acme, "1")} {
		for name, call := range r.callsOnObject(b) {
			require.ErrorIs(t, call(r.zeta), domain.ErrNotFound, name)
		}
		require.ErrorIs(t, r.ForceUpsert(r.zeta, []*bill{b}), domain.ErrNotFound)
		require.ErrorIs(t, errorOf(r.BatchUpdateSkipConflicts(r.zeta, []*bill{b})), domain.ErrNotFound)
		require.ErrorIs(t, errorOf(r.Explain(r.zeta, b)), domain.ErrNotFound)
	}
	require.Equal(t, "1 v1 10 [{x 10}]; 1 v1 10 [{x 10}]", r.list(r.all))
}

func (f tenants) IDsAndUniqueKeysAreEachTenantsOwn(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	for _, ctx := range []context.Context{r.acme, r.zeta} {
		first, second := newBill("1", 1), newBill("2", 1)
		first.Number, second.Number = new("A"), new("A")
		require.NoError(t, r.Save(ctx, first))
		require.ErrorIs(t, r.Save(ctx, second), domain.ErrDuplicate)
		var conflict *domain.OptimisticLockError
		require.ErrorAs(t, r.Save(ctx, newBill("1", 2)), &conflict)
		require.Equal(t, []string{"Bill", "1"}, []string{conflict.Aggregate, conflict.ID})
	}
}

func (f tenants) BatchesOfAnySizeLeaveTheOtherTenantAlone(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	for _, n := range sizes {
		ours, theirs := make([]*bill, n), make([]*bill, n)
		for i := range n {
			id := billID(fmt.Sprintf("%02d-%02d", n, i))
			ours[i], theirs[i] = newBill(id, 1, "x", "y"), newBill(id, 1, "x", "y")
		}
		r.insert(r.acme, ours...)
		r.insert(r.zeta, theirs...)
		before := r.list(r.zeta)
		for _, b := range ours {
			b.Items = []billItem{{"y", 2}, {"z", 3}}
		}
		require.NoError(t, r.BatchUpdate(r.acme, ours))
		require.Equal(t, listBills(ours), r.list(r.acme))
		require.NoError(t, r.BatchDelete(r.acme, ours))
		require.Equal(t, before, r.list(r.all))
	}
}

func (f tenants) ForceUpsertLeavesTheOtherTenantAlone(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	r.insert(r.acme, newBill("1", 1, "x"), newBill("2", 1, "x"))
	r.insert(r.zeta, newBill("1", 1, "x"))
	require.NoError(t, r.ForceUpsert(r.zeta, []*bill{newBill("1", 2, "y"), newBill("2", 2, "y")}))
	require.Equal(t, "1 v1 1 [{x 1}]; 2 v1 1 [{x 1}]; 1 v2 2 [{y 2}]; 2 v1 2 [{y 2}]", r.list(r.all))
}

func (f tenants) ALockHoldsOnlyItsTenantsRow(t *testing.T) {
	f.needRowLocks()
	r := f.billing("{name}", "", repository.Config{})
	r.insert(r.acme, newBill("1", 1, "x"))
	r.insert(r.zeta, newBill("1", 1, "x"))
	f.commit(r.acme, func(ctx context.Context) {
		require.NoError(t, errorOf(r.FindByIDForUpdate(ctx, "1")))
		require.NoError(t, r.callsOnID("1")["NoWait"](r.zeta))
		require.NoError(t, errorOf(r.Update(r.zeta, "1", raiseBill)))
	})
}

func (f tenants) AllTenantsSeesAllAndSavesEachToItsOwn(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	r.insert(r.acme, newBill("1", 10, "x"), newBill("2", 20, "x"))
	r.insert(r.zeta, newBill("1", 30, "y"))
	for name, call := range r.callsOnMany("1", "2", "3") {
		n, err := call(r.all)
		require.NoError(t, err, name)
		require.Equal(t, 3, n, name)
	}
	var walked []*bill
	for q := (repository.Query{Limit: 1}); len(walked) < 3; {
		page, err := r.Find(r.all, q)
		require.NoError(t, err)
		walked, q.After = append(walked, page.Items[0]), page.Next
	}
	walked[2].Items = append(walked[2].Items, billItem{"z", 0})
	require.NoError(t, errors.Join(raiseBills(walked), r.BatchUpdate(r.all, walked), r.Delete(r.all, walked[1])))
	require.Equal(t, "1 v3 12 [{x 12}]", r.list(r.acme))
	require.Equal(t, "1 v3 32 [{y 32} {z 1}]", r.list(r.zeta))
}

func (f tenants) AllTenantsRefusesToGuessATenant(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	r.insert(r.acme, newBill("1", 10), newBill("2", 20))
	r.insert(r.zeta, newBill("1", 30))
	for name, call := range r.callsOnID("1") {
		if name != "FindOne" {
			require.ErrorIs(t, call(r.all), domain.ErrNoTenant, name)
		}
	}
	require.ErrorIs(t, errorOf(r.ForceDelete(r.all, []billID{"2", "1"})), domain.ErrNoTenant)
	require.ErrorIs(t, r.Save(r.all, newBill("3", 0)), domain.ErrNoTenant)
	require.ErrorIs(t, r.Save(r.all, &bill{Root: domain.RestoreRoot[bill]("2", 1)}), domain.ErrNoTenant)
	require.ErrorIs(t, errorOf(r.UpdateOrCreate(r.all, "3", blank[bill], raiseBill)), domain.ErrNoTenant)
	require.ErrorIs(t, errorOf(r.FindByID(r.all, "3")), domain.ErrNotFound)
	require.NoError(t, errorOf(r.Update(r.all, "2", raiseBill)))
	require.Equal(t, "1 v1 10 []; 2 v2 21 []; 1 v1 30 []", r.list(r.all))
}

func (f tenants) EventsSayWhoseTheyAreAndHaveStreamsOfTheirOwn(t *testing.T) {
	log, _ := f.log()
	var streams []string
	r := f.billing("{name}", "", repository.Config{Sink: func(ctx context.Context, events []repository.Event) error {
		for _, e := range events {
			streams = append(streams, eventlog.StreamOf(e))
		}
		return log.Sink()(ctx, events)
	}})
	for _, tenant := range []string{"acme", "acme/Bill-1"} {
		b := newBill("1", 0)
		b.Record(named("opened")[0])
		r.insert(f.as(tenant), b)
	}
	require.NoError(t, errorOf(r.UpdateEach(r.all, func(b *bill) error {
		b.Record(named("checked")[0])
		return nil
	})))
	want := []string{"acme/Bill-1", "acme~2FBill-1/Bill-1"}
	require.Equal(t, slices.Concat(want, want), streams)
	for _, stream := range want {
		require.Equal(t, "opened checked", f.types(log, stream, 0))
	}
}

func (f tenants) ConcurrentCallsOnOneIDStayWithTheirTenants(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{Combine: true})
	type flatBill struct {
		domain.Root[flatBill]
		Total int64 `db:"total"`
	}
	// Only an aggregate of one row can share a statement.
	shared := newRepo(f.fixture, repository.Mapping[flatBill]{Table: r.mapping.Table, Key: repository.TextKey, Tenant: "tenant_id"}, repository.Config{})
	ctxs := []context.Context{r.acme, r.zeta}
	for i, ctx := range ctxs {
		r.insert(ctx, newBill("hot", int64(1000*i), "x"))
	}
	require.NoError(t, errors.Join(together(24, func(i int) error {
		ctx, id, base := ctxs[i%2], domain.ID[flatBill](fmt.Sprint(i/2)), int64(1000*(i%2))
		ours := func(total int64) error {
			if total/1000 != base/1000 {
				return fmt.Errorf("%s saw the total %d", repository.TenantOf(ctx), total)
			}
			return nil
		}
		return errors.Join(
			errorOf(r.Update(ctx, "hot", func(b *bill) error { return errors.Join(ours(b.Total), raiseBill(b)) })),
			shared.Save(ctx, &flatBill{domain.NewRoot(id), base}),
			errorOf(shared.Update(ctx, id, func(b *flatBill) error { return ours(b.Total) })))
	})...))
	require.Equal(t, "hot v13 12 [{x 12}]; hot v13 1012 [{x 1012}]", r.list(r.all, repository.Eq("id", "hot")))
}

// The tenant may then pick a schema or a row policy, by way of the driver or a sink.
func (f tenants) WithoutTheColumnTenantsStillShareNoState(t *testing.T) {
	f.configure(repository.Config{Combine: true})
	a := f.saved(0)
	deciding, release := make(chan struct{}, 2), make(chan struct{})
	first := start(func() error {
		return errorOf(f.accounts.Update(f.as("acme"), a.ID(), func(a *account) error {
			deciding <- struct{}{}
			<-release
			return add(1)(a)
		}))
	})
	<-deciding
	// It would wait for good if it had to decide on the state that the first leaves.
	second, err := f.accounts.Update(f.as("zeta"), a.ID(), add(10))
	close(release)
	require.NoError(t, errors.Join(err, <-first))
	require.EqualValues(t, 10, second.Balance)
	f.requireStored(3, 11, a)
}

// On SQLite a unit of work that has read cannot wait for the write lock.
func (f tenants) ARepositorysFirstCallMayWaitForAWriter(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	r.insert(r.zeta, newBill("1", 1), newBill("2", 1))
	for name, call := range map[string]func(context.Context, *billing) error{
		"Save":        func(ctx context.Context, r *billing) error { return r.Save(ctx, newBill("3", 1)) },
		"ForceDelete": func(ctx context.Context, r *billing) error { return errorOf(r.ForceDelete(ctx, []billID{"2"})) },
		"ForUpdate":   func(ctx context.Context, r *billing) error { return errorOf(r.FindByIDForUpdate(ctx, "1")) },
	} {
		fresh := f.billingOn(r.mapping, repository.Config{})
		ctx, end := f.begin(r.acme)
		r.insert(ctx, newBill(billID(name), 1))
		done := start(func() error { return f.uow.Run(r.zeta, func(ctx context.Context) error { return call(ctx, fresh) }) })
		time.Sleep(pause)
		require.NoError(t, errors.Join(end(nil), <-done), name)
	}
}
