package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
)

// loggedSaves is about Config.Log.
type loggedSaves struct{ *fixture }

// useLog sends the accounts' events to a log that has no feed.
func (f loggedSaves) useLog(cfg repository.Config) (*eventlog.Log, eventlog.Config) {
	log, tables := f.log()
	cfg.Log = log
	f.configure(cfg)
	return log, tables
}

func accountStream(a *account) string { return "storetest.account-" + a.ID().String() }

// twin returns a Sink that fills a second log, and a check that log has the same streams.
func (f loggedSaves) twin(log *eventlog.Log) (repository.Sink, func(want string, streams ...string)) {
	other, _ := f.log()
	return other.Sink(), func(want string, streams ...string) {
		f.t.Helper()
		for _, stream := range streams {
			require.Equal(f.t, want, f.types(log, stream, 0), stream)
			ours, _ := collect(log.Read(f.ctx, stream, 0))
			theirs, err := collect(other.Read(f.ctx, stream, 0))
			require.NoError(f.t, err)
			for i := range min(len(ours), len(theirs)) {
				theirs[i].Time = ours[i].Time
			}
			require.Equal(f.t, theirs, ours)
		}
	}
}

// writeEveryWay records two events before each kind of write, and returns their types.
func (f loggedSaves) writeEveryWay(ctx context.Context, as []*account) string {
	r := f.accounts
	each := func(write func(context.Context, *account) error) func(context.Context, []*account) error {
		return func(ctx context.Context, as []*account) (err error) {
			for _, a := range as {
				err = errors.Join(err, write(ctx, a))
			}
			return err
		}
	}
	var types []string
	for i, write := range []func(context.Context, []*account) error{
		func(ctx context.Context, as []*account) error {
			return errors.Join(r.Save(ctx, as[0]), r.BatchInsert(ctx, as[1:]))
		},
		each(r.Save), r.BatchUpdate, r.ForceUpsert,
		func(ctx context.Context, as []*account) error { return errorOf(r.BatchUpdateSkipConflicts(ctx, as)) },
		func(ctx context.Context, as []*account) error {
			return errors.Join(r.Delete(ctx, as[0]), r.BatchDelete(ctx, as[1:]))
		},
	} {
		for _, a := range as {
			a.Record(happened(fmt.Sprint(i)))
			a.Record(eventlog.Event{Type: "own", Payload: []byte(`{"n": 1}`), Metadata: map[string]string{"k": awkward}})
		}
		require.NoError(f.t, write(ctx, as), i)
		require.Empty(f.t, as[0].Events())
		types = append(types, fmt.Sprint(i), "own")
	}
	return strings.Join(types, " ")
}

func (f loggedSaves) EveryWriteAppendsThem(t *testing.T) {
	log, _ := f.useLog(repository.Config{})
	// A store may write a small batch in another way than a large one.
	for _, size := range []int{2, 7} {
		as, inUnit := newAccounts(size), newAccounts(size)
		want := f.writeEveryWay(f.ctx, as)
		f.commit(f.ctx, func(ctx context.Context) { f.writeEveryWay(ctx, inUnit) })
		for _, a := range slices.Concat(as, inUnit) {
			require.Equal(t, want, f.types(log, accountStream(a), 0))
		}
	}
}

func (f loggedSaves) TheStreamsAreThoseOfASinkAlsoWithSerialKeys(t *testing.T) {
	log, _ := f.log()
	sink, requireSame := f.twin(log)
	f.configure(repository.Config{Log: log, Sink: sink})
	as := newAccounts(3)
	requireSame(f.writeEveryWay(f.ctx, as), accountStream(as[0]), accountStream(as[2]))

	f.useKey(repository.SerialKey, "{serial}")
	f.configure(repository.Config{Log: log, Sink: sink})
	as = []*account{{}, {}, {}}
	requireSame(f.writeEveryWay(f.ctx, as), accountStream(as[0]), accountStream(as[2]))
}

func (f loggedSaves) EachTenantHasItsOwnStreamsThroughASoftDelete(t *testing.T) {
	log, _ := f.log()
	sink, requireSame := f.twin(log)
	table := f.table("tenant {name}, id {uuid}, lock_version bigint NOT NULL, deleted_at {time}, " + accountColumns + ", PRIMARY KEY (tenant, id)")
	f.mapping = repository.Mapping[account]{Table: table, Tenant: "tenant", SoftDelete: "deleted_at"}
	ids := idsOf(newAccounts(2)...)
	for tenant, cfg := range map[string]repository.Config{"alone": {Log: log}, "twinned": {Log: log, Sink: sink}} {
		f.configure(cfg)
		ctx, as := repository.WithTenant(f.ctx, tenant), []*account{accountNamed(ids[0], 0), accountNamed(ids[1], 0)}
		want, stream := f.writeEveryWay(ctx, as)+" restored updated", tenant+"/"+accountStream(as[1])
		require.NoError(t, errorOf(f.accounts.Restore(ctx, ids[1], func(a *account) error { record("restored", a); return nil })))
		require.NoError(t, errorOf(f.accounts.Update(ctx, ids[1], func(a *account) error { record("updated", a); return nil })))
		if require.Equal(t, want, f.types(log, stream, 0)); cfg.Sink != nil {
			requireSame(want, stream)
		}
	}
}

func (f loggedSaves) TheyGoWithChildrenByEveryPath(*testing.T) {
	log, _ := f.log()
	b := f.basketsWith(repository.Config{Log: log})
	edit := func(i int, a *basket) {
		if editBasket(i, a); i != 1 { // one in the batch has none
			a.Record(happened("edited"))
		}
	}
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		saved := c.save(b.saved(c.size), edit)
		b.requireStored(saved)
		saved[0].Record(happened("imported"))
		require.NoError(t, b.ForceUpsert(f.ctx, saved))
		saved[0].Record(happened("deleted"))
		require.NoError(t, b.Delete(f.ctx, saved[0]))
		for i, a := range saved {
			want := []string{"edited imported deleted", "", "edited"}[min(i, 2)]
			require.Equal(t, want, f.types(log, "storetest.basket-"+a.ID().String(), 0))
		}
	})
}

func (f loggedSaves) AWriteThatFailsAppendsNothing(t *testing.T) {
	log, _ := f.useLog(repository.Config{SkipUnchanged: true})
	as, duplicate := f.savedMany(3), f.duplicate()
	require.NoError(t, f.change(f.ctx, as[1].ID(), add(1)))
	record("mine", append(as, duplicate)...)
	require.ErrorIs(t, f.accounts.Save(f.ctx, as[1]), domain.ErrConflict)
	require.ErrorIs(t, f.accounts.Save(f.ctx, duplicate), domain.ErrDuplicate)
	f.rollBack(f.ctx, func(ctx context.Context) { require.NoError(t, f.accounts.Save(ctx, as[0])) })
	f.swallowing(func(ctx context.Context) {
		require.ErrorIs(t, f.accounts.Delete(ctx, as[1]), domain.ErrConflict)
		requireStale(t, f.accounts.BatchUpdate(ctx, as), as[1])
		bad := newAccount(1)
		bad.Record(eventlog.Event{})
		require.ErrorIs(t, f.accounts.Save(ctx, bad), domain.ErrInvalidValue)
	})
	require.NoError(t, errorOf(f.accounts.BatchUpdateSkipConflicts(f.ctx, as)))
	for a, want := range map[*account]int{as[0]: 1, as[1]: 0, as[2]: 1, duplicate: 0} {
		version, err := log.Version(f.ctx, accountStream(a))
		require.NoError(t, err)
		require.EqualValues(t, want, version)
		require.Len(t, a.Events(), 1-want)
	}
}

func (f loggedSaves) CombinedUpdatesAppendInTheOrderOfTheDecisions(t *testing.T) {
	f.combine = true
	log, _ := f.useLog(repository.Config{})
	a := f.saved(0)
	errs := f.crowded(a.ID(), func(i int) error {
		return errorOf(f.accounts.Update(f.ctx, a.ID(), func(a *account) error {
			record(happened(fmt.Sprint(a.Balance)), a)
			return add([]int64{1, -1000}[i%2])(a)
		}))
	})
	require.EqualValues(t, 1+crowd/2, successes(errs), errs)
	require.Equal(t, "1 2 3 4 5 6", f.types(log, accountStream(a), 0))
}

func (f loggedSaves) SavesAndAppendsShareAStream(t *testing.T) {
	log, _ := f.useLog(repository.Config{})
	a := f.saved(0)
	require.NoError(t, errors.Join(together(8, func(i int) error {
		if i%2 == 0 {
			return errorOf(log.Append(f.ctx, accountStream(a), eventlog.AnyVersion, named("a", "b")...))
		}
		return errorOf(f.accounts.Update(f.ctx, a.ID(), func(a *account) error { record("a", a); record("b", a); return nil }))
	})...))
	require.NoError(t, errorOf(log.Append(f.ctx, accountStream(a), 16, named("end")...)))
	require.Equal(t, strings.Repeat("a b ", 8)+"end", f.types(log, accountStream(a), 0))
}

// A second log with a streams table of its own writes round the row.
func (f loggedSaves) AStreamThatIsAheadOfItsRowIsRefusedUntilThatIsMended(t *testing.T) {
	log, cfg := f.useLog(repository.Config{})
	cfg.StreamsTable = f.table(streamColumns)
	importer, err := eventlog.New(f.store, &cfg)
	require.NoError(t, err)
	a := f.saved(100)
	f.appendTo(f.ctx, importer, accountStream(a), "imported")
	update := func(ctx context.Context) error {
		return errorOf(f.accounts.Update(ctx, a.ID(), func(a *account) error { record("saved", a); return nil }))
	}
	for _, err := range []error{update(f.ctx), f.uow.Run(f.ctx, update)} {
		requireRefused(t, err, "stream_version")
		require.NotErrorIs(t, err, domain.ErrDuplicate, "which would blame the client")
	}
	f.requireStored(1, 100, a)
	f.appendTo(f.ctx, log, accountStream(a), "appended")
	require.NoError(t, update(f.ctx))
	require.Equal(t, "imported appended saved", f.types(log, accountStream(a), 0))
}
