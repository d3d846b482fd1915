package postgres

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/internal/sqlengine/postgres/pgarray"
	"github.com/lockstep/lockstep/repository/storage"
)

// catalogType is what the catalog says of a column's type, or of its domain's base type.
type catalogType struct {
	// name has no length, since a cast to one cuts text short where an assignment refuses it.
	name, element string
	modifier      int64 // the length or precision, or -1
	// scalar says that an array of it can carry one value for each row.
	scalar bool
	// nameable says that the role may use the type's schema.
	nameable                       bool
	isText, isEnum, looseCollation bool
	nullable, identityAlways       bool
}

// A columnType is a sqlengine.Type.
type columnType struct {
	catalogType
	field storage.Column
	// cast is the type of its parameters.
	cast string
	// noRows selects the column, to give a parameter a type that cannot be named.
	noRows string
	isID   bool // or a child's copy of it
}

const (
	timestamptz = "timestamp with time zone"
	timeOfDay   = "time without time zone"
	timeOfDayTZ = "time with time zone"
)

// widest holds the type to cast to instead, so that a column may be widened while
// statements are prepared.
var widest = map[string]string{"smallint": "bigint", "integer": "bigint", "real": "double precision", "character varying": "text"}

var families = map[string]sqlengine.Family{
	"smallint": sqlengine.StrictNumbers, "integer": sqlengine.StrictNumbers, "bigint": sqlengine.StrictNumbers,
	"numeric": sqlengine.StrictNumbers, "real": sqlengine.StrictNumbers, "double precision": sqlengine.StrictNumbers,
	"boolean": sqlengine.Booleans, "interval": sqlengine.Intervals, timeOfDay: sqlengine.TimesOfDay, timeOfDayTZ: sqlengine.TimesOfDay,
	"date": sqlengine.Moments, "timestamp without time zone": sqlengine.Moments, timestamptz: sqlengine.Moments,
	"uuid": sqlengine.FormattedTexts, "money": sqlengine.FormattedTexts, "inet": sqlengine.FormattedTexts, "cidr": sqlengine.FormattedTexts,
}

// These are for the values that a statement has beside the columns'.
var (
	bigintType  = &columnType{catalogType: catalogType{name: "bigint", scalar: true, nameable: true}, cast: "bigint"}
	booleanType = &columnType{catalogType: catalogType{name: "boolean", scalar: true, nameable: true}, cast: "boolean"}
)

func newType(t *sqlengine.Table, column int, found catalogType) *columnType {
	c := &columnType{catalogType: found, field: t.Columns[column], cast: cmp.Or(widest[found.name], found.name), isID: t.IsID(column)}
	c.noRows = "SELECT " + t.Quoted[column] + " FROM " + t.QuotedName + " WHERE false"
	switch isArray := strings.HasSuffix(c.name, "[]"); {
	case isArray && c.field.IsArray:
		t.CheckFamily(column, c.name, families[c.element])
	case isArray:
		t.CheckFamily(column, c.name, sqlengine.Arrays)
	case c.field.IsArray && families[c.name] != 0:
		t.RefuseType(column, c.name, "drop the array option, or make it an array column")
	default:
		t.CheckFamily(column, c.name, families[c.name])
	}
	return c
}

func typeOf(t *sqlengine.Table, column int) *columnType { return t.Types[column].(*columnType) }

// keeps reports whether the column is known to hold just what the field gives.
func (c *columnType) keeps() bool {
	if c.field.IsArray {
		return false
	}
	switch c.field.Kind {
	case storage.IntKind:
		return c.cast == "bigint"
	case storage.FloatKind:
		return c.name == "double precision"
	case storage.BoolKind:
		return c.name == "boolean"
	case storage.TextKind:
		return c.cast == "text" && c.modifier < 0
	case storage.BytesKind:
		return c.name == "bytea"
	case storage.TimeKind:
		return c.name == timestamptz && (c.modifier < 0 || c.modifier == 6)
	}
	return false
}

func (c *columnType) Param(p *sqlengine.Params) string {
	param := "$" + strconv.Itoa(p.Next())
	if !c.nameable {
		return "COALESCE(" + param + ", (" + c.noRows + "))"
	}
	return param + "::" + c.cast
}

func (c *columnType) arrayParam(p *sqlengine.Params) string {
	param := "$" + strconv.Itoa(p.Next())
	if !c.nameable {
		return "COALESCE(" + param + ", ARRAY(" + c.noRows + "))"
	}
	return param + "::" + c.cast + "[]"
}

// Arg sends a value as text unless it is of the column's own type. The drivers agree
// on nothing else: in some modes []byte("1234") is the integer 825373492, or a float
// loses its fraction.
func (c *columnType) Arg(value any) any {
	if value == nil && c.field.IsArray && !c.nullable {
		value = storage.Array{}
	}
	natural := false
	switch v := value.(type) {
	case nil:
		return nil
	case string:
		natural = c.cast != "bytea"
	case []byte:
		natural = c.cast == "bytea"
	case int64:
		if natural = c.cast == "bigint"; c.cast == "interval" {
			// A bare number would be taken for seconds. This is refused, and says why.
			return storage.Text(v) + " nanoseconds: store a time.Duration in a bigint"
		}
	case float64:
		natural = c.cast == "double precision"
	case bool:
		natural = c.cast == "boolean"
	case time.Time:
		if c.cast == timestamptz {
			return v.UTC()
		}
		if value = formatTime(v, c.name); c.field.IsDate {
			value = v.Format(time.DateOnly)
		}
	case storage.Array:
		value = c.formatArray(v)
	}
	switch {
	case natural:
		return value
	case c.cast == "bytea":
		return []byte(storage.Text(value))
	}
	return storage.Text(value)
}

// formatTime gives a type that holds only a part of a time the part that the time shows.
func formatTime(at time.Time, typeName string) string {
	switch typeName {
	case "date":
		return at.Format(time.DateOnly)
	case timeOfDay:
		return at.Format("15:04:05.999999")
	case timeOfDayTZ:
		if _, offset := at.Zone(); offset%3600 == 0 {
			return at.Format("15:04:05.999999-07")
		}
		return at.Format("15:04:05.999999-07:00")
	}
	return storage.Text(at)
}

func (c *columnType) formatArray(array storage.Array) string {
	if c.name == "json" || c.name == "jsonb" {
		return sqlengine.ArrayAsJSON(array)
	}
	var literal pgarray.Builder
	for _, elem := range array {
		if at, isTime := elem.(time.Time); isTime {
			elem = formatTime(at, c.element)
		}
		literal.Add(elem)
	}
	return literal.Take()
}

func (*columnType) Output(column string) string { return column }

// Value evens out what the drivers give.
func (c *columnType) Value(value any) any {
	if c.field.IsArray {
		if text := storage.Text(value); strings.HasPrefix(text, "{") {
			if array, err := pgarray.Parse(text); err == nil {
				return array
			}
		}
		return sqlengine.ArrayFromJSON(value)
	}
	switch v := value.(type) {
	case string:
		if c.isID && c.name == "bpchar" { // char(n) fills up with spaces
			return strings.TrimRight(v, " ")
		}
	case float64:
		if c.name == "real" { // pgx widens it, digits and all
			shortest, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', -1, 32), 64)
			return shortest
		}
	case time.Time:
		if c.field.Kind == storage.TimeKind || c.field.Kind == storage.AnyKind {
			return value
		}
		if text := formatTime(v, c.name); v.Year() > 0 || v.Day() == 1 {
			return text
		} else if c.name == timeOfDay || c.name == timeOfDayTZ { // lib/pq has 24:00:00 on the next day
			return "24" + text[2:]
		}
	}
	return value
}

// Slots is -1 for one array, which is slower than a short list.
func (c *columnType) Slots(n int) int {
	if n > sqlengine.MaxListed && c.scalar {
		return -1
	}
	return sqlengine.PaddedSlots(n)
}

func (c *columnType) In(p *sqlengine.Params, column string, slots int) string {
	if c.name == "real" { // which is not the double that its digits spell
		narrow := *c
		narrow.cast, c = c.name, &narrow
	}
	if slots < 0 {
		return column + " = ANY(" + c.arrayParam(p) + ")"
	}
	return sqlengine.InList(c, p, column, slots)
}

func (c *columnType) InArgs(args, values []any) []any {
	if c.Slots(len(values)) >= 0 {
		return sqlengine.ListArgs(args, values, c.Arg)
	}
	var array pgarray.Builder
	for _, v := range values {
		array.Add(c.Arg(v))
	}
	return append(args, array.Take())
}

func (c *columnType) Exactly(column string, other func() string) string {
	if c.isText && c.cast != "text" || c.looseCollation {
		return column + "::text = " + other() + `::text COLLATE "C"`
	}
	return ""
}

// same returns the condition that two expressions have the very same value. Some types
// have no equality, and that of others is loose.
func (c *columnType) same(a, b string) string {
	if slices.Contains([]string{"bigint", "boolean", "uuid", "bytea", "date", timestamptz}, c.cast) {
		return a + " IS NOT DISTINCT FROM " + b
	}
	if c.name == "real" {
		return a + " IS NOT DISTINCT FROM " + b + "::real"
	}
	return a + "::text IS NOT DISTINCT FROM " + b + `::text COLLATE "C"`
}
