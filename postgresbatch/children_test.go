package postgresbatch_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
)

type (
	bill struct {
		domain.Root[bill]
		Lines []billLine
	}
	billLine struct {
		ID    int64 `db:"id"`
		Slot  int64 `db:"slot"`
		Taxes []billTax
	}
	billTax struct {
		Code   string `db:"code"`
		Amount int64  `db:"amount"`
	}
)

// bills returns their repository. The mode ends the definition of each unique key of the lines.
func (f *fixture) bills(mode string) *repository.WriteRepository[bill] {
	testdb.Exec(f.t, f.direct, "CREATE TABLE bills (id uuid PRIMARY KEY, lock_version bigint NOT NULL)",
		`CREATE TABLE lines (id bigserial PRIMARY KEY, bill_id uuid NOT NULL REFERENCES bills ON DELETE CASCADE,
			position int NOT NULL CHECK (position >= 0), slot int NOT NULL, UNIQUE (bill_id, position) `+mode+`, UNIQUE (bill_id, slot) `+mode+`)`,
		"CREATE TABLE taxes (line_id bigint REFERENCES lines ON DELETE CASCADE, code text, amount bigint, PRIMARY KEY (line_id, code))")
	return newRepo(f, repository.Mapping[bill]{Table: "bills", Children: []repository.Child{{
		Field: "Lines", Table: "lines", ParentColumn: "bill_id", KeyColumn: "id", SerialKey: true,
		Children: []repository.Child{{Field: "Taxes", Table: "taxes", ParentColumn: "line_id", KeyColumn: "code", Unordered: true}},
	}}})
}

func (f *fixture) savedBill(bills *repository.WriteRepository[bill], lines int) *bill {
	b := &bill{Root: domain.NewRoot(domain.NewID[bill]())}
	for i := range int64(lines) {
		b.Lines = append(b.Lines, billLine{Slot: i, Taxes: []billTax{{"city", 1}, {"state", 2}}})
	}
	require.NoError(f.t, bills.Save(f.ctx, b))
	return b
}

func TestALoadIsOneRoundTripHoweverManyRowsItHas(t *testing.T) {
	t.Parallel()
	f := newFixture(t, batching)
	bills := f.bills("")
	ids := []domain.ID[bill]{f.savedBill(bills, 0).ID(), f.savedBill(bills, 1).ID(), f.savedBill(bills, 300).ID()}
	for _, id := range ids {
		require.Equal(t, 1, f.trips(func() error { return errorOf(bills.FindByID(f.ctx, id)) }))
	}
	require.Equal(t, 1, f.trips(func() error { return errorOf(bills.FindByIDs(f.ctx, ids)) }))
}

func TestAnUpdateOfNestedChildrenIsTwoRoundTrips(t *testing.T) {
	t.Parallel()
	f := newFixture(t, batching)
	bills := f.bills("")
	for name, edit := range map[string]func(*bill){
		"one tax":                 func(b *bill) { b.Lines[7].Taxes[1].Amount++ },
		"two lines to free slots": func(b *bill) { b.Lines[0].Slot, b.Lines[1].Slot = b.Lines[0].Slot-100, b.Lines[1].Slot-100 },
		"the last line dropped":   func(b *bill) { b.Lines = b.Lines[:len(b.Lines)-1] },
		"the last line replaced":  func(b *bill) { b.Lines[19] = billLine{Slot: 19} },
	} {
		id := f.savedBill(bills, 20).ID()
		require.Equal(t, 2, f.trips(func() error {
			return errorOf(bills.Update(f.ctx, id, func(b *bill) error { edit(b); return nil }))
		}), name)
	}
}

func TestRenumberingAThousandLinesTakesFewRoundTrips(t *testing.T) {
	t.Parallel()
	for mode, most := range map[string]int{"": 15, "DEFERRABLE": 1} {
		f := newFixture(t, batching)
		bills := f.bills(mode)
		b := f.savedBill(bills, 1000)
		for name, edit := range map[string]func(){
			"the first dropped": func() { b.Lines = b.Lines[1:] },
			"reversed":          func() { slices.Reverse(b.Lines) },
			"each slot raised": func() {
				for i := range b.Lines {
					b.Lines[i].Slot++
				}
			},
		} {
			trips := f.trips(func() error { edit(); return bills.Save(f.ctx, b) })
			require.LessOrEqual(t, trips, most, "%s %s", name, mode)
			loaded, err := bills.FindByID(f.ctx, b.ID())
			require.NoError(t, err)
			require.Equal(t, b, loaded)
		}
	}
}
