package postgres

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/internal/sqlengine/postgres/pgarray"
	"github.com/lockstep/lockstep/repository/storage"
)

const (
	// maxValues is the most rows that go in a prepared VALUES list, which is the
	// faster for a few. More go in one array for each column, where the types allow.
	maxValues = 4
	// maxArrayRow is the size of row above which quoting it for an array costs more
	// than planning a list.
	maxArrayRow = 8 << 10
	// maxPrepared is the most rows for which a kept plan is used. It may date from
	// when the table was small, and planning afresh costs little beside that many.
	maxPrepared = 4096
	maxParams   = 65535 // the protocol's limit
	// maxBytes keeps a statement far below the protocol's limit of 1 GB, and the
	// memory for its arguments small.
	maxBytes = 32 << 20
)

// A step is a storage.Step as a part of a statement. Its rows are the input, a table v.
type step struct {
	storage.Step
	table   *sqlengine.Table
	guard   guard
	assigns bool
	// fields are the columns of the input, whose last is n, the row's number from 1.
	fields   []field
	returned []int
	// isMixed says that not every row sets the same columns.
	isMixed bool
	arrays  bool
	bytes   int
	// tenant, unless nil, is that of all its rows. It is then no field but a parameter of its
	// own, by which the server finds the one partition.
	tenant      any
	tenantParam string
	// counters is the step before one that is Relative.
	counters *step
}

type field struct {
	role   role
	column int
}

type role uint8

const (
	oldValue role = iota // of the key or for the guard
	newValue
	isSet // whether this row sets the column
	oldStamp
)

// newStep takes as many of the rows as one statement can.
func newStep(t *sqlengine.Table, from storage.Step, g guard, assigns bool) *step {
	s := &step{Step: from, table: t, guard: g, assigns: assigns, fields: make([]field, 0, 8)}
	if g == stampGuard {
		s.fields = append(s.fields, field{role: oldStamp})
	}
	if t.HasTenant {
		s.tenant = s.Writes[0].Subject().Row[0]
		if slices.ContainsFunc(s.Writes, func(w storage.Write) bool { return !storage.Equal(w.Subject().Row[0], s.tenant) }) {
			s.tenant = nil
		}
	}
	for column := range t.Columns {
		if (column != t.Version || t.Version == 0) && (column > 0 || s.tenant == nil) {
			s.addColumn(column)
		}
	}
	if t.Version > 0 {
		s.addColumn(t.Version) // last, as the argument whose sends are counted
	}
	s.arrays = len(s.Writes) > maxValues && s.size(&s.Writes[0]) <= maxArrayRow &&
		!slices.ContainsFunc(s.fields, func(f field) bool { return !s.typeOf(f).scalar })
	for i := range s.Writes {
		if s.bytes > maxBytes || !s.arrays && (i+1)*len(s.fields) >= maxParams {
			s.Writes = s.Writes[:i]
			break
		}
		s.bytes += s.size(&s.Writes[i])
	}
	return s
}

func (s *step) inserts() bool { return s.Op == storage.Insert || s.Op == storage.Upsert }

// addColumn decides what is sent and what is returned for a column.
func (s *step) addColumn(column int) {
	t, access := s.table, s.table.Columns[column].Access
	guarded := s.guard == valueGuard && access != storage.ReadOnly || s.guard != noGuard && t.Version > 0 && column == t.Version
	if !s.inserts() && (column < t.KeyLen || guarded) {
		s.fields = append(s.fields, field{oldValue, column})
	}
	setBy, blind := 0, false
	for i := range s.Writes {
		if s.Sets(&s.Writes[i], column) {
			setBy++
		}
		blind = blind || s.Writes[i].Blind
	}
	if 0 < setBy && setBy < len(s.Writes) {
		s.fields, s.isMixed = append(s.fields, field{isSet, column}), true
	}
	if setBy > 0 {
		s.fields = append(s.fields, field{newValue, column})
	}

	unseen := column >= t.KeyLen && (blind && access == storage.InsertOnly || s.Op == storage.Upsert && (access == storage.InsertOnly || column == t.Version))
	mayDiffer := access == storage.ReadOnly || t.Before.Has(s.Op) || setBy > 0 && !typeOf(t, column).keeps()
	if s.Op != storage.Delete && !s.NoReadBack && (unseen || mayDiffer) && column >= s.naming() || s.assigns && column == t.KeyLen-1 && s.naming() == 0 {
		s.returned = append(s.returned, column)
	}
}

func (s *step) typeOf(f field) *columnType {
	switch f.role {
	case isSet:
		return booleanType
	case oldStamp:
		return bigintType
	}
	return typeOf(s.table, f.column)
}

func (s *step) value(w *storage.Write, f field) any {
	switch f.role {
	case oldValue:
		return w.Base.Row[f.column]
	case isSet:
		return s.Sets(w, f.column)
	case oldStamp:
		if s.table.Parent != nil {
			return w.Base.Stamp
		}
		sum, _ := sumOfStamps(w.Base)
		return sum
	}
	if s.isMixed && !s.Sets(w, f.column) {
		return nil
	}
	return w.Next.Row[f.column]
}

func (s *step) size(w *storage.Write) (bytes int) {
	for _, f := range s.fields {
		if f.role == oldValue || f.role == newValue {
			bytes += size(s.value(w, f))
		}
	}
	return bytes
}

func size(value any) int {
	bytes := 16
	switch v := value.(type) {
	case string:
		bytes += len(v)
	case []byte:
		bytes += 2 * len(v)
	case storage.Array:
		for _, elem := range v {
			bytes += size(elem)
		}
	}
	return bytes
}

// params returns its number of parameters, at most.
func (s *step) params() int {
	if s.arrays {
		return len(s.fields) + 1
	}
	return len(s.fields)*len(s.Writes) + 1
}

func (s *step) keepsPlan() bool {
	return len(s.Writes) <= maxValues || s.arrays && len(s.Writes) <= maxPrepared
}

func (s *step) shape(shape sqlengine.Shape) sqlengine.Shape {
	rows := len(s.Writes)
	if s.arrays {
		rows = 0
	}
	shape = shape.With(int(s.table.ID), int(s.Op), int(s.guard), rows, len(s.fields)).WithFlags(s.NoReadBack, s.Relative, s.tenant != nil)
	for _, f := range s.fields {
		shape = shape.With(int(f.role), f.column)
	}
	return shape.With(len(s.returned)).With(s.returned...)
}

func (s *step) appendArgs(args []any) []any {
	if s.tenant != nil {
		args = append(args, s.table.Types[0].Arg(s.tenant))
	}
	if !s.arrays {
		for i := range s.Writes {
			for _, f := range s.fields {
				args = append(args, s.typeOf(f).Arg(s.value(&s.Writes[i], f)))
			}
		}
		return args
	}
	var array pgarray.Builder
	for _, f := range s.fields {
		typ := s.typeOf(f)
		for i := range s.Writes {
			array.Add(typ.Arg(s.value(&s.Writes[i], f)))
		}
		args = append(args, array.Take())
	}
	return args
}

// input returns the table v, and an expression for its number of rows.
func (s *step) input(p *sqlengine.Params) (table, count string) {
	if s.tenant != nil {
		s.tenantParam = s.table.Types[0].Param(p)
	}
	names, params := make([]string, len(s.fields)), make([]string, len(s.fields))
	for i := range s.fields {
		names[i] = "f" + strconv.Itoa(i)
	}
	alias := " AS v(" + strings.Join(names, ", ") + ", n)"
	if s.arrays {
		for i, f := range s.fields {
			params[i] = s.typeOf(f).arrayParam(p)
		}
		return "unnest(" + strings.Join(params, ", ") + ") WITH ORDINALITY" + alias, "cardinality(" + params[len(params)-1] + ")"
	}
	rows := make([]string, len(s.Writes))
	for n := range rows {
		for i, f := range s.fields {
			params[i] = s.typeOf(f).Param(p)
		}
		rows[n] = "(" + strings.Join(params, ", ") + ", " + strconv.Itoa(n+1) + ")"
	}
	return "(VALUES " + strings.Join(rows, ", ") + ")" + alias, strconv.Itoa(len(s.Writes))
}

// ref returns the name of a field of the input, or "" if there is no such field.
func (s *step) ref(r role, column int) string {
	if s.tenant != nil && column == 0 && r == oldValue {
		return s.tenantParam
	}
	if i := slices.Index(s.fields, field{r, column}); i >= 0 {
		return "v.f" + strconv.Itoa(i)
	}
	return ""
}

func (s *step) returnsStamp() bool {
	return s.table.Stamp != nil && s.Op != storage.Delete && !s.NoReadBack && (!s.inserts() || !details(s.table).partitioned)
}

// naming is the number of key columns that name a row in the outputs. An insert of roots
// needs them, since it may pass over some, and cannot return the number of a row.
func (s *step) naming() int {
	if s.inserts() && s.table.Version > 0 {
		return s.table.KeyLen
	}
	return 0
}

// width is the number of outputs. The first is a row's number, unless its key names it.
func (s *step) width() int {
	width := max(s.naming(), 1) + len(s.returned)
	if s.returnsStamp() {
		width++
	}
	return width
}

// complete puts the outputs into the rows that were written, and returns the places
// of the others.
func (s *step) complete(outputs []storage.Row) (missed []int) {
	written, at, naming := make([]bool, len(s.Writes)), 0, s.naming()
	for i, row := range outputs {
		key := row[:naming]
		for column, value := range key {
			key[column] = s.table.FromDriver(column, value)
		}
		if !s.inserts() {
			n, _ := storage.Int(row[0])
			at = int(n) - 1
		}
		// An insert's come in the order of the input.
		for len(s.Writes)-at > len(outputs)-i && naming > 0 && !slices.EqualFunc(s.Writes[at].Next.Row[:naming], key, storage.Equal) {
			at++
		}
		if next := s.Writes[at].Next; next != nil {
			copy(next.Row, key)
			for j, column := range s.returned {
				next.Row[column] = s.table.FromDriver(column, row[max(naming, 1)+j])
			}
			if next.Stamp = 0; s.returnsStamp() {
				next.Stamp, _ = row[len(row)-1].(int64)
			}
		}
		written[at] = true
		at++
	}
	for i, done := range written {
		if !done {
			missed = append(missed, i)
		}
	}
	return missed
}
