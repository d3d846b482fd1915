package storetest

import (
	"context"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// A voyage has children of each kind.
type (
	voyage struct {
		domain.Root[voyage]
		Legs   []leg
		Vessel *vessel
		Pilot  *pilot
		Crew   []*sailor
	}
	// A leg and its tolls have serial keys, and fields for their parents'.
	leg struct {
		ID     int64  `db:"id"`
		Voyage string `db:"voyage_id"`
		Port   string `db:"port"`
		Tolls  []toll
	}
	toll struct {
		ID     int64 `db:"id"`
		Leg    int64 `db:"leg_id"`
		Amount int64 `db:"amount"`
	}
	// A vessel is an only child without a key. Its decks have none either.
	vessel struct {
		Name  string `db:"name"`
		Decks []deck
	}
	deck struct {
		Name  string `db:"name"`
		Notes []note
	}
	// A pilot is an only child with a serial key.
	pilot struct {
		ID   int64  `db:"id"`
		Name string `db:"name"`
	}
	// A sailor has a key that is unique only in its voyage, and no position.
	sailor struct {
		Name  string `db:"name"`
		Notes []note
	}
)

type voyages struct {
	*repository.WriteRepository[voyage]
	f       *fixture
	mapping repository.Mapping[voyage]
	// tables holds the children's, by the name of their type.
	tables map[string]string
}

// voyages returns a repository that never retries. No foreign key cascades.
func (f *fixture) voyages() voyages {
	const ofVoyage, place = "voyage_id {uuid} NOT NULL, ", `"position" integer NOT NULL, `
	refers := func(columns, table, target string) string {
		return ", FOREIGN KEY (" + columns + ") REFERENCES " + table + " (" + target + ")"
	}
	roots, t := f.table("id {uuid} PRIMARY KEY, lock_version bigint NOT NULL"), map[string]string{}
	toRoot := refers("voyage_id", roots, "id")
	t["leg"] = f.table("id {serial} PRIMARY KEY, " + ofVoyage + place + "port {name}" + toRoot)
	t["toll"] = f.table("id {serial} PRIMARY KEY, leg_id bigint NOT NULL, " + place + "amount bigint" + refers("leg_id", t["leg"], "id"))
	t["vessel"] = f.table(ofVoyage + "name {name}, PRIMARY KEY (voyage_id)" + toRoot)
	t["deck"] = f.table(ofVoyage + place + `name {name}, PRIMARY KEY (voyage_id, "position")` + refers("voyage_id", t["vessel"], "voyage_id"))
	t["deck note"] = f.table(ofVoyage + "deck integer NOT NULL, " + place + "body {name}" + refers("voyage_id, deck", t["deck"], `voyage_id, "position"`))
	t["pilot"] = f.table("id {serial} PRIMARY KEY, " + ofVoyage + "name {name}, UNIQUE (voyage_id)" + toRoot)
	t["sailor"] = f.table(ofVoyage + "name {name} NOT NULL, PRIMARY KEY (voyage_id, name)" + toRoot)
	t["sailor note"] = f.table(ofVoyage + "sailor {name} NOT NULL, " + place + "body {name}" + refers("voyage_id, sailor", t["sailor"], "voyage_id, name"))
	m := repository.Mapping[voyage]{Table: roots, Children: []repository.Child{
		{Field: "Legs", Table: t["leg"], ParentColumn: "voyage_id", KeyColumn: "id", SerialKey: true, Unique: [][]string{{"id"}}, Children: []repository.Child{
			{Field: "Tolls", Table: t["toll"], ParentColumn: "leg_id", KeyColumn: "id", SerialKey: true, Unique: [][]string{{"id"}}},
		}},
		{Field: "Vessel", Table: t["vessel"], ParentColumn: "voyage_id", Children: []repository.Child{
			{Field: "Decks", Table: t["deck"], ParentColumn: "voyage_id", Children: []repository.Child{
				{Field: "Notes", Table: t["deck note"], ParentColumns: []string{"voyage_id", "deck"}},
			}},
		}},
		{Field: "Pilot", Table: t["pilot"], ParentColumn: "voyage_id", KeyColumn: "id", SerialKey: true, Unique: [][]string{{"id"}, {"voyage_id"}}},
		{Field: "Crew", Table: t["sailor"], ParentColumn: "voyage_id", KeyColumn: "name", Unordered: true, Children: []repository.Child{
			{Field: "Notes", Table: t["sailor note"], ParentColumns: []string{"voyage_id", "sailor"}},
		}},
	}}
	return voyages{newRepo(f, m, repository.Config{Retry: unitofwork.RetryPolicy{MaxAttempts: 1}}), f, m, t}
}

func newVoyage() *voyage {
	return &voyage{
		Root:   domain.NewRoot(domain.NewID[voyage]()),
		Legs:   []leg{{Port: "Oslo", Tolls: []toll{{Amount: 1}, {Amount: 2}}}, {Port: "Kiel"}, {Port: "Riga", Tolls: []toll{{Amount: 3}}}},
		Vessel: &vessel{"Fram", []deck{{"upper", []note{{"wet"}}}, {"lower", []note{{"dark"}, {"dry"}}}}},
		Pilot:  &pilot{Name: "Ida"},
		Crew:   []*sailor{{"zoe", []note{{"cook"}}}, {"abe", nil}},
	}
}

func (v voyages) saved(n int) []*voyage {
	v.f.t.Helper()
	vs := make([]*voyage, n)
	for i := range vs {
		vs[i] = newVoyage()
	}
	require.NoError(v.f.t, v.BatchInsert(v.f.ctx, vs))
	return vs
}

func (v voyages) requireStored(vs ...*voyage) {
	v.f.t.Helper()
	require.Equal(v.f.t, reloaded(v.f, v.WriteRepository, vs), vs)
}

func (v voyages) load(ctx context.Context, of *voyage) *voyage {
	v.f.t.Helper()
	loaded, err := v.FindByID(ctx, of.ID())
	require.NoError(v.f.t, err)
	return loaded
}

// serialKeys returns those of the pilot, and of each leg and its tolls.
func (v *voyage) serialKeys() []int64 {
	keys := []int64{v.Pilot.ID}
	for _, l := range v.Legs {
		keys = append(keys, l.ID)
		for _, t := range l.Tolls {
			keys = append(keys, t.ID)
		}
	}
	return keys
}
