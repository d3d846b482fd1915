package sqlengine

import "github.com/lockstep/lockstep/repository/storage"

// A Family is a group of column types that fit the same kinds of field.
type Family uint8

// The families. The zero one, which text is in, is tried with any field.
const (
	Numbers        Family = iota + 1 // they take a bool for 0 or 1
	StrictNumbers                    // they do not
	Booleans                         // they take no number
	Moments                          // dates and timestamps
	TimesOfDay                       // with or without a zone
	Intervals                        // which have months, and so are no count of nanoseconds
	Arrays                           // for a field without the array option
	FormattedTexts                   // such as uuid and money
)

// CheckFamily refuses a column that would not give its field's values back. A field
// that is only read can change nothing, so its load is left to tell.
func (t *Table) CheckFamily(column int, typeName string, family Family) {
	c := t.Columns[column]
	isIntegerKey := column < t.KeyLen && c.Kind == storage.IntKind // Check has a better remedy for that
	if c.Access != storage.ReadOnly && !isIntegerKey && !family.fits(c.Kind) {
		t.RefuseType(column, typeName, family.remedy(c.Kind))
	}
}

func (f Family) fits(kind storage.Kind) bool {
	switch kind {
	case storage.IntKind, storage.FloatKind:
		return f == 0 || f == Numbers || f == StrictNumbers
	case storage.BoolKind:
		return f == 0 || f == Numbers || f == Booleans
	case storage.TimeKind:
		return f == 0 || f == Moments
	case storage.JSONKind:
		return f == 0
	}
	return true
}

func (f Family) remedy(kind storage.Kind) string {
	switch {
	case f == Arrays:
		return "map it to a slice with the array option"
	case kind == storage.JSONKind:
		return "drop the json option, or make it a JSON or text column"
	case kind == storage.IntKind && (f == Intervals || f == TimesOfDay):
		return "store a time.Duration in a bigint, or map the column to a string"
	}
	return "map it to " + map[Family]string{
		Numbers: "a number", StrictNumbers: "a number", Booleans: "a bool", Moments: "a time.Time",
		TimesOfDay: `a string, such as "09:30:00"`, Intervals: "a string", FormattedTexts: "a string",
	}[f]
}
