package storetest

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
)

// tags is about the entity tags of package httpconflict.
type tags struct{ *fixture }

func (f tags) ifMatch(tag string) *http.Request {
	return (&http.Request{Header: http.Header{"If-Match": {tag}}}).WithContext(f.ctx)
}

func (f tags) put(b baskets, id domain.ID[basket], tag string) error {
	return errorOf(httpconflict.Update(f.ifMatch(tag), b.WriteRepository, id, nil, func(a *basket) error {
		a.Total++
		return nil
	}))
}

func requirePreconditionFailed(t *testing.T, err error, why ...any) {
	t.Helper()
	var failed *httpconflict.Error
	require.ErrorAs(t, err, &failed, why...)
	require.Equal(t, http.StatusPreconditionFailed, failed.Status, why...)
}

// Clients keep tags, so neither the process, the store nor the release may change one.
func (f tags) OneStateHasOneTagEverywhere(t *testing.T) {
	a := accountNamed("0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b", 100)
	require.NoError(t, f.accounts.Save(f.ctx, a))
	require.Equal(t, `"1-8c8580ca8153d7aa"`, httpconflict.ETag(a))
}

func (f tags) EveryKindOfValueHasTheSameAfterAReload(t *testing.T) {
	repo := values(f).repo()
	zoned := func() sample {
		at := time.Date(2024, 5, 6, 0, 30, 0, 123456789, time.FixedZone("", 7200))
		return sample{stamps: stamps{At: at}, Times: []time.Time{at}, Raw: []byte(`{ "b": 1.0, "a": 2 }`)}
	}
	for name, value := range map[string]func() sample{"zero": samples["zero"], "low": samples["low"], "high": samples["high"], "zoned": zoned} {
		values(f).paths(repo, value, func(path string, saved *sample, err error) {
			require.NoError(t, err, name, path)
			require.Equal(t, httpconflict.ETag(reloaded(f.fixture, repo, []*sample{saved})[0]), httpconflict.ETag(saved), "%s by %s", name, path)
		})
	}
}

func (f tags) EverySaveLeavesTheTagThatALoadGives(*testing.T) {
	b := f.baskets()
	eachSave(f.fixture, b.WriteRepository, func(t *testing.T, c pathTrial[basket]) {
		saved := c.save(b.saved(c.size), func(i int, a *basket) {
			a.Amount, a.Items[1].Amount = 10.005, 0.1
			editBasket(i, a)
		})
		for i, loaded := range reloaded(f.fixture, b.WriteRepository, saved) {
			require.Equal(t, httpconflict.ETag(loaded), httpconflict.ETag(saved[i]))
		}
	})
}

func (f tags) SelectGivesTheTagThatALoadGives(t *testing.T) {
	f.needSQL()
	table := f.rootTable("{uuid}", sampleColumns)
	repo := newRepo(f.fixture, repository.Mapping[sample]{Table: table}, repository.Config{})
	for name, value := range samples {
		a := new(value())
		a.Root = domain.NewRoot(domain.NewID[sample]())
		require.NoError(t, repo.Save(f.ctx, a), name)
		found, err := repo.Select(f.ctx, sq.Select("*").From(table).Where(sq.Eq{"id": a.ID()}))
		require.NoError(t, err, name)
		require.Equal(t, httpconflict.ETag(a), httpconflict.ETag(found[0]), name)
	}
}

// requireOutdated checks that each intrusion, which leaves the version, fails the old tag.
func (f tags) requireOutdated(b baskets, intrusions []intrusion) {
	for _, intrusion := range intrusions {
		a := b.saved(1)[0]
		old := httpconflict.ETag(a)
		intrusion.do(f.ctx, a.ID())
		requirePreconditionFailed(f.t, f.put(b, a.ID(), old), intrusion.name)
		requirePreconditionFailed(f.t, httpconflict.Delete(f.ifMatch(old), b.WriteRepository, a.ID(), nil, nil), intrusion.name)
		now := reloaded(f.fixture, b.WriteRepository, []*basket{a})[0]
		require.EqualValues(f.t, 1, now.Version(), intrusion.name)
		require.NoError(f.t, f.put(b, a.ID(), httpconflict.ETag(now)), intrusion.name)
	}
}

func (f tags) AnOldOneFailsOnceTheIDIsDeletedAndCreatedAgain(t *testing.T) {
	b := f.baskets()
	again := func(name string, differ func(*basket)) intrusion {
		return intrusion{name, func(ctx context.Context, id domain.ID[basket]) {
			successor := newBasket(id)
			differ(successor)
			require.NoError(t, errors.Join(errorOf(b.ForceDelete(ctx, []domain.ID[basket]{id})), b.Save(ctx, successor)))
		}}
	}
	f.requireOutdated(b, []intrusion{
		again("another total", func(a *basket) { a.Total = 50 }),
		again("a letter in the next column", func(a *basket) { a.Label, a.Remark = "dueg", new("ift") }),
		again("another item", func(a *basket) { a.Items[1].Quantity++ }),
		again("no notes", func(a *basket) { a.Notes = nil }),
	})
}

func (f tags) AnOldOneFailsAfterSQLThatRaisesNoVersion(*testing.T) {
	b := f.baskets()
	f.requireOutdated(b, b.bySQL(
		"UPDATE {roots} SET label = 'DUE' WHERE id = {id}",
		"UPDATE {roots} SET remark = NULL WHERE id = {id}",
		"UPDATE {items} SET price = 1 WHERE basket_id = {id} AND sku = 'b'"))
}

func (f tags) AReadOnlyOrUnmappedColumnIsNoPartOfOne(t *testing.T) {
	b := f.baskets()
	for _, intrusion := range b.bySQL("UPDATE {roots} SET seen = 7, unmapped = 7", "UPDATE {items} SET seen = 7, unmapped = 7") {
		a := b.saved(1)[0]
		intrusion.do(f.ctx, a.ID())
		require.NoError(t, f.put(b, a.ID(), httpconflict.ETag(a)), intrusion.name)
	}
}

func (f tags) ABareNumberIsStillAVersion(t *testing.T) {
	b := f.baskets()
	id := b.saved(1)[0].ID()
	require.NoError(t, errors.Join(f.put(b, id, `"1"`), f.put(b, id, `"2"`)))
	requirePreconditionFailed(t, f.put(b, id, `"2"`))
	requirePreconditionFailed(t, f.put(b, id, `"4"`))
	require.NoError(t, f.put(b, id, httpconflict.ETag(&basket{Root: domain.RestoreRoot(id, 3)})))
}
