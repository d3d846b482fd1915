package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type prefixes struct{ *fixture }

type (
	// A postal starts with a field that can be NULL, so that the first column does not tell whether there is one.
	postal struct {
		Floor *int64    `db:"floor"`
		City  string    `db:"city"`
		Pin   *latitude `db:"pin_,prefix"`
	}
	latitude struct {
		Degrees float64 `db:"degrees"`
	}
	remarks struct {
		First  *string `db:"first_remark"`
		Second *string `db:"second_remark"`
	}
	parcel struct {
		domain.Root[parcel]
		From    postal   `db:"from_,prefix"`
		To      *postal  `db:"to_,prefix"`
		Remarks *remarks `db:",prefix"`
		Stops   []parcelStop
	}
	parcelStop struct {
		Pin *latitude `db:"pin_,prefix"`
	}
)

func (f prefixes) repo() (parcels *repository.WriteRepository[parcel], table string) {
	table = f.rootTable("{uuid}", `from_floor bigint, from_city {text} NOT NULL, from_pin_degrees double precision,
		to_floor bigint, to_city {text}, to_pin_degrees double precision, first_remark {text}, second_remark {text}`)
	stops := f.table("parcel_id {uuid}, position integer, pin_degrees double precision, PRIMARY KEY (parcel_id, position)")
	parcels = newRepo(f.fixture, repository.Mapping[parcel]{
		Table: table, Children: []repository.Child{{Field: "Stops", Table: stops, ParentColumn: "parcel_id"}},
	}, repository.Config{})
	require.NoError(f.t, parcels.Check(f.ctx))
	return parcels, table
}

func (f prefixes) save(parcels *repository.WriteRepository[parcel], p parcel) *parcel {
	if p.IsNew() {
		p.Root = domain.NewRoot(domain.NewID[parcel]())
	}
	require.NoError(f.t, parcels.Save(f.ctx, &p))
	loaded, err := parcels.FindByID(f.ctx, p.ID())
	require.NoError(f.t, err)
	require.Equal(f.t, loaded, &p, "the saved object equals a load")
	return &p
}

func (f prefixes) AnyStateCanFollowAnyOther(t *testing.T) {
	parcels, _ := f.repo()
	states := func() []parcel {
		return []parcel{
			{},
			{To: &postal{}, Stops: []parcelStop{{}, {&latitude{}}}},
			{From: postal{Pin: &latitude{}}, To: &postal{Pin: &latitude{}}, Remarks: &remarks{Second: new("")}},
			{
				From: postal{new(int64(1)), "Cork", &latitude{51.9}}, To: &postal{new(int64(2)), "Oslo", &latitude{59.9}},
				Remarks: &remarks{First: new("fragile")}, Stops: []parcelStop{{&latitude{55.7}}, {}},
			},
		}
	}
	for first := range states() {
		for second := range states() {
			var root domain.Root[parcel]
			for _, i := range []int{first, second} {
				given, want := states()[i], states()[i]
				given.Root = root
				saved := f.save(parcels, given)
				root, want.Root = saved.Root, saved.Root
				require.Equal(t, &want, saved, "state %d, then %d", first, second)
			}
		}
	}
}

func (f prefixes) AStructOfNothingButNullsBecomesNil(t *testing.T) {
	parcels, _ := f.repo()
	p := f.save(parcels, parcel{Remarks: &remarks{}})
	require.Nil(t, p.Remarks, "after an insert")
	p.Remarks = &remarks{}
	require.Nil(t, f.save(parcels, *p).Remarks, "after an update")
}

func (f prefixes) FindersAndChangesGoByTheWholeName(t *testing.T) {
	parcels, _ := f.repo()
	f.save(parcels, parcel{From: postal{City: "Oslo"}})
	sent := f.save(parcels, parcel{To: &postal{City: "Oslo"}})
	p, err := parcels.FindOne(f.ctx, repository.Eq("to_city", "Oslo"), repository.IsNull("to_pin_degrees"))
	require.NoError(t, err)
	require.Equal(t, sent, p)

	requireChanges := func(want ...repository.Change) {
		changes, err := parcels.Changes(p)
		require.NoError(t, err)
		require.Equal(t, want, changes)
	}
	requireChanges()
	p.To.Pin = &latitude{}
	requireChanges(repository.Change{Path: "to_pin_degrees", New: 0.0})
	p.To = nil
	requireChanges(repository.Change{Path: "to_city", Old: "Oslo"})
}

func (f prefixes) ANullBesideAValueNeedsAFieldThatCanHoldIt(t *testing.T) {
	f.needSQL()
	parcels, table := f.repo()
	for _, column := range []string{"to_floor", "to_pin_degrees"} { // before the city, and after it
		p := f.save(parcels, parcel{})
		f.exec("UPDATE " + table + " SET " + column + " = 1")
		requireRefused(t, errorOf(parcels.FindByID(f.ctx, p.ID())), "to_city", "parcel.To.City", "NULL")
	}
}

func (f prefixes) AnInsertOnlyStructGoesBackToWhatIsStored(t *testing.T) {
	type label struct {
		domain.Root[label]
		To *postal `db:"to_,prefix,insertonly"`
	}
	labels := newRepo(f.fixture, repository.Mapping[label]{
		Table: f.rootTable("{uuid}", "to_floor bigint, to_city {text}, to_pin_degrees double precision"),
	}, repository.Config{})
	states := func() []*postal { return []*postal{nil, {City: "Cork"}, {new(int64(2)), "Oslo", &latitude{59.9}}} }
	for stored := range states() {
		l := &label{domain.NewRoot(domain.NewID[label]()), states()[stored]}
		require.NoError(t, labels.Save(f.ctx, l))
		for _, l.To = range states() {
			require.NoError(t, labels.Save(f.ctx, l))
			require.Equal(t, states()[stored], l.To)
		}
	}
}
