package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
)

// linkTables is about tables whose key is two foreign keys, as schemas that predate the library have them.
type linkTables struct{ *fixture }

func (f linkTables) adopt(table migrations.Table, key ...string) {
	if f.db == nil {
		return
	}
	script, err := migrations.Adopt(f.dialect, table, key...)
	require.NoError(f.t, err)
	for _, statement := range script.Up {
		f.exec(statement)
	}
	f.t.Cleanup(func() {
		for _, statement := range script.Down {
			f.exec(statement)
		}
	})
}

func (f linkTables) ALinkIsAnAggregateOnceItIsAdopted(t *testing.T) {
	type casting struct {
		domain.Root[casting]
		Actor   int16     `db:"actor_id"`
		Film    int16     `db:"film_id"`
		Updated time.Time `db:"last_update,readonly"`
	}
	table := f.table("actor_id smallint NOT NULL, film_id smallint NOT NULL, last_update {time} NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (actor_id, film_id)")
	f.adopt(migrations.Table{Name: table}, "actor_id", "film_id")
	castings := newRepo(f.fixture, repository.Mapping[casting]{Table: table, KeyColumns: []string{"actor_id", "film_id"}}, repository.Config{})
	require.NoError(t, castings.Check(f.ctx))
	all := []*casting{{Actor: 1, Film: 1}, {Actor: 1, Film: 2}, {Actor: 2, Film: 1}}
	require.NoError(t, castings.BatchInsert(f.ctx, all))
	require.ErrorIs(t, castings.Save(f.ctx, &casting{Actor: 1, Film: 2}), domain.ErrConflict)
	if f.db != nil {
		f.exec("UPDATE " + table + " SET last_update = '2020-01-01 00:00:00' WHERE actor_id = 1 AND film_id = 1")
		require.ErrorIs(t, castings.Delete(f.ctx, all[0]), domain.ErrConflict)
	}
	require.NoError(t, castings.BatchDelete(f.ctx, all[1:]), "the trigger raised the version of one row")
}

func (f linkTables) LinksAreTheUnorderedChildrenOfOneSide(t *testing.T) {
	type track struct {
		ID int32 `db:"TrackId"`
	}
	type playlist struct {
		domain.Root[playlist]
		Tracks []track
	}
	lists := f.table(`"PlaylistId" integer NOT NULL PRIMARY KEY, "Revision" integer NOT NULL DEFAULT 0`)
	links := f.table(`"PlaylistId" integer NOT NULL, "TrackId" integer NOT NULL, PRIMARY KEY ("PlaylistId", "TrackId"), ` +
		`FOREIGN KEY ("PlaylistId") REFERENCES ` + lists + ` ("PlaylistId")`)
	f.adopt(migrations.Table{Name: lists, IDColumn: "PlaylistId", VersionColumn: "Revision", HasVersion: true})
	playlists := newRepo(f.fixture, repository.Mapping[playlist]{
		Table: lists, IDColumn: "PlaylistId", VersionColumn: "Revision", Key: repository.IntegerKey,
		Children: []repository.Child{{Field: "Tracks", Table: links, ParentColumn: "PlaylistId", KeyColumn: "TrackId", Unordered: true}},
	}, repository.Config{})
	require.NoError(t, playlists.Check(f.ctx))
	require.NoError(t, playlists.Save(f.ctx, &playlist{Root: domain.NewRoot[playlist]("1"), Tracks: []track{{10}, {9}}}))
	require.NoError(t, errorOf(playlists.Update(f.ctx, "1", func(p *playlist) error {
		p.Tracks[0].ID = 11
		return nil
	})))
	version := int64(2)
	if f.db != nil {
		f.exec("UPDATE " + lists + ` SET "Revision" = 0`)
		version++
	}
	p, err := playlists.FindByID(f.ctx, "1")
	require.NoError(t, err)
	require.Equal(t, []track{{10}, {11}}, p.Tracks)
	require.Equal(t, version, p.Version())
	require.NoError(t, playlists.Delete(f.ctx, p))
}
