package mapper_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/internal/mapper"
	"github.com/lockstep/lockstep/repository/storage"
)

type (
	order struct {
		Total int64  `db:"total"`
		Lines []line `db:"-"`
		Tags  []tag  `db:"-"`
		Gift  *tag   `db:"-"`
	}
	line struct {
		ID    int64  `db:"id"`
		SKU   string `db:"sku"`
		Taxes []tax  `db:"-"`
	}
	tax struct {
		Line int64 `db:"line_id"`
		Rate int64 `db:"rate"`
	}
	tag struct {
		Name string `db:"name"`
	}
)

func orderSpec() mapper.Spec {
	return mapper.Spec{Table: "orders", IDKind: storage.TextKind, Children: []mapper.Child{
		{Field: "Lines", Table: "lines", ParentColumn: "order_id", KeyColumn: "id", SerialKey: true, Children: []mapper.Child{
			{Field: "Taxes", Table: "taxes", ParentColumn: "line_id"},
		}},
		{Field: "Tags", Table: "tags", ParentColumn: "order_id", KeyColumn: "name", Unordered: true},
		{Field: "Gift", Table: "gifts", ParentColumn: "order_id"},
	}}
}

func TestNewRefusesAChildThatCannotWorkAndNamesTheRemedy(t *testing.T) {
	type child = mapper.Child
	for remedy, spoil := range map[string]func(lines, tags, gift *child){
		"set Child.Field to one":               func(c, _, _ *child) { c.Field = "Missing" },
		"make it a slice of structs":           func(c, _, _ *child) { c.Field = "Total" },
		"give each collection its own":         func(_, c, _ *child) { c.Table = "lines" },
		`give a name such as "accounts"`:       func(c, _, _ *child) { c.Table = "" },
		"holds its parent's id":                func(c, _, _ *child) { c.ParentColumn = "" },
		"keep one":                             func(c, _, _ *child) { c.ParentColumns = []string{"order_id"} },
		"is (order_id, position): list a":      func(c, _, _ *child) { c.KeyColumn, c.SerialKey = "", false },
		"name one, or leave it empty":          func(c, _, _ *child) { c.KeyColumn = "missing" },
		"make it an int64":                     func(c, _, _ *child) { c.KeyColumn = "sku" },
		"that tells the children apart":        func(_, c, _ *child) { c.KeyColumn = "" },
		"no order to keep: remove that":        func(_, _, c *child) { c.PositionColumn = "place" },
		"or set Child.Unordered to keep it":    func(c, _, _ *child) { c.PositionColumn = "sku" },
		`child "Lines": child "Taxes": in Uni`: func(c, _, _ *child) { c.Children[0].Unique = [][]string{{"missing"}} },
	} {
		spec := orderSpec()
		spoil(&spec.Children[0], &spec.Children[1], &spec.Children[2])
		_, err := mapper.New(reflect.TypeFor[order](), spec)
		require.ErrorContains(t, err, remedy)
	}
}

// loaded returns an order, and a draft on its snapshot. Its lines' positions do not count from 0.
func loaded(t *testing.T) (*mapper.Mapper, *order, *mapper.Draft) {
	t.Helper()
	m, err := mapper.New(reflect.TypeFor[order](), orderSpec())
	require.NoError(t, err)
	type rows = []*storage.Snapshot
	row := func(values storage.Row, children ...rows) *storage.Snapshot {
		for i, value := range values {
			if n, ok := value.(int); ok {
				values[i] = int64(n)
			}
		}
		return &storage.Snapshot{Row: values, Children: children}
	}
	base := row(storage.Row{"o", 1, 10},
		rows{row(storage.Row{"o", 7, 10, "a"}, rows{row(storage.Row{7, 0, 5})}), row(storage.Row{"o", 8, 20, "b"}, nil)},
		rows{row(storage.Row{"o", "m"}), row(storage.Row{"o", "x"})}, nil)
	o := &order{}
	require.NoError(t, m.Decode(reflect.ValueOf(o).Elem(), base))
	require.Equal(t, &order{10, []line{{7, "a", []tax{{7, 5}}}, {8, "b", nil}}, []tag{{"m"}, {"x"}}, nil}, o)
	return m, o, &mapper.Draft{Base: base}
}

func childWrites(plan *storage.Plan) (writes []string) {
	for _, step := range plan.Steps[1:] {
		for _, w := range step.Writes {
			row := w.Subject().Row
			if w.Next != nil {
				row = w.Next.Row
			}
			writes = append(writes, fmt.Sprint([]string{"insert ", "update ", "delete "}[step.Op], step.Schema.Name, " ", row))
		}
	}
	return writes
}

func TestAnEditGivesJustItsWritesAndChanges(t *testing.T) {
	for name, c := range map[string]struct {
		edit          func(*order)
		writes, paths []string
	}{
		"nothing":            {func(*order) {}, nil, nil},
		"the root":           {func(o *order) { o.Total++ }, nil, []string{"total"}},
		"unordered children": {func(o *order) { o.Tags = []tag{{"x"}, {"m"}} }, nil, nil},
		"a parent's column":  {func(o *order) { o.Lines[0].Taxes[0].Line = 99 }, nil, nil},
		"a grandchild": {
			func(o *order) { o.Lines[0].Taxes[0].Rate = 6 },
			[]string{"update taxes [7 0 6]"}, []string{"lines[7].taxes[0].rate"},
		},
		"a swap": {
			func(o *order) { o.Lines[0], o.Lines[1] = o.Lines[1], o.Lines[0] },
			[]string{"update lines [o 8 0 b]", "update lines [o 7 1 a]"}, []string{"lines[8].position", "lines[7].position"},
		},
		"a parent dropped": {
			func(o *order) { o.Lines = o.Lines[1:] },
			[]string{"delete taxes [7 0 5]", "delete lines [o 7 10 a]", "update lines [o 8 0 b]"}, []string{"lines[7]"},
		},
		"parents added": {
			func(o *order) {
				o.Lines = append(o.Lines, line{SKU: "c", Taxes: []tax{{Rate: 1}}}, line{ID: 3, SKU: "d"})
			},
			[]string{"insert lines [o 3 22 d]", "insert lines [o <nil> 21 c]", "insert taxes [<nil> 0 1]"}, []string{"lines[]", "lines[3]"},
		},
		"a key replaced": {
			func(o *order) { o.Tags[0].Name = "z" },
			[]string{"delete tags [o m]", "insert tags [o z]"}, []string{"tags[m]", "tags[z]"},
		},
		"an only child": {func(o *order) { o.Gift = &tag{"bow"} }, []string{"insert gifts [o bow]"}, []string{"gift"}},
	} {
		t.Run(name, func(t *testing.T) {
			m, o, d := loaded(t)
			c.edit(o)
			require.NoError(t, m.Encode(reflect.ValueOf(o).Elem(), d))
			require.Equal(t, c.paths == nil, m.IsUnchanged(d))
			require.Equal(t, c.writes, childWrites(m.Plan(storage.Update, []*mapper.Draft{d})))
			changes, err := m.Changes(d)
			require.NoError(t, err)
			var paths []string
			for _, change := range changes {
				paths = append(paths, change.Path)
			}
			require.Equal(t, c.paths, paths)
		})
	}
}

func TestEncodeRefusesAKeyTwice(t *testing.T) {
	m, o, d := loaded(t)
	o.Lines[1].ID = 7
	require.ErrorContains(t, m.Encode(reflect.ValueOf(o).Elem(), d), "give each child its own id")
}

func TestRefreshGivesWhatALoadWouldAndTheUndoerTakesTheKeysBack(t *testing.T) {
	m, o, d := loaded(t)
	record := reflect.ValueOf(o).Elem()
	o.Lines, o.Tags = append(o.Lines, line{SKU: "c", Taxes: []tax{{Rate: 1}}}), append(o.Tags, tag{"a"})
	require.NoError(t, m.Encode(record, d))
	added := d.Next.Children[0][2]
	added.Row[1], added.Row[3] = int64(9), "C" // as a store with a trigger would
	m.Schema.Children[0].PassKeyOn(added)
	stored := m.Plan(storage.Update, []*mapper.Draft{d}).Roots().Writes[0].Next

	undo := m.Undoer(record, d)
	require.NoError(t, m.Refresh(record, d, stored))
	require.Equal(t, line{9, "C", []tax{{9, 1}}}, o.Lines[2])
	require.Equal(t, []tag{{"a"}, {"m"}, {"x"}}, o.Tags)

	o.Lines = []line{o.Lines[2], o.Lines[0]}
	undo(record)
	require.Equal(t, []line{{0, "C", []tax{{0, 1}}}, {7, "a", []tax{{7, 5}}}}, o.Lines)
}
