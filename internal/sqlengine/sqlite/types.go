package sqlite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// timeLayout is how times are stored. What the driver would write depends on its settings.
const timeLayout = "2006-01-02 15:04:05.000000-07:00"

// A columnType is a sqlengine.Type.
type columnType struct {
	field storage.Column
	live  storage.LiveColumn
	// isDate says that the column holds days.
	isDate bool
	// hidesType says that the driver would make times of text that the field wants as it is.
	hidesType bool
}

var hasTextAffinity = regexp.MustCompile(`CHAR|CLOB|TEXT`)

func holdsTimes(c storage.Column) bool { return c.Kind == storage.TimeKind && !c.IsArray }

func newType(t *sqlengine.Table, column int, live storage.LiveColumn) sqlengine.Type {
	declared := strings.ToUpper(live.Type)
	c := &columnType{field: t.Columns[column], live: live, isDate: declared == "DATE" || t.Columns[column].IsDate}
	if holdsTimes(c.field) {
		return timeType{c}
	}
	if c.field.Kind == storage.BytesKind && !c.field.IsArray && hasTextAffinity.MatchString(declared) {
		return bytesType{c}
	}
	c.hidesType = c.field.Kind != storage.AnyKind && slices.Contains([]string{"DATE", "DATETIME", "TIMESTAMP"}, declared)
	t.RereadsOwn = t.RereadsOwn || c.hidesType
	return c
}

func (*columnType) Param(*sqlengine.Params) string { return "?" }

func (c *columnType) Arg(value any) any {
	if value == nil && c.field.IsArray && !c.live.Nullable {
		value = storage.Array{}
	}
	switch v := value.(type) {
	case time.Time:
		if c.isDate {
			return v.Format(time.DateOnly)
		}
		return v.UTC().Format(timeLayout)
	case storage.Array:
		return sqlengine.ArrayAsJSON(v)
	}
	return value
}

// Output makes an expression of the column, which has no declared type.
func (c *columnType) Output(column string) string {
	if c.hidesType {
		return "+" + column
	}
	return column
}

func (c *columnType) Value(value any) any {
	switch v, isBlob := value.([]byte); {
	case c.field.IsArray:
		return sqlengine.ArrayFromJSON(value)
	case isBlob && v == nil: // an empty one
		return []byte{}
	}
	return value
}

func (*columnType) Slots(n int) int { return sqlengine.PaddedSlots(n) }

func (c *columnType) In(p *sqlengine.Params, column string, slots int) string {
	return sqlengine.InList(c, p, column, slots)
}

func (c *columnType) InArgs(args, values []any) []any { return sqlengine.ListArgs(args, values, c.Arg) }

func (c *columnType) Exactly(column string, other func() string) string {
	if c.field.Kind == storage.TextKind || c.field.Kind == storage.AnyKind {
		return column + " = " + other() + " COLLATE BINARY"
	}
	return ""
}

// A bytesType keeps bytes in a text column: as text if they are text, as the other
// databases do, and else as a blob.
type bytesType struct{ *columnType }

func (bytesType) Arg(value any) any {
	if b, ok := value.([]byte); ok && utf8.Valid(b) && !slices.Contains(b, 0) {
		return string(b)
	}
	return value
}

// In looks for both forms, since either may be stored and a blob never equals text.
func (bytesType) In(_ *sqlengine.Params, column string, slots int) string {
	return column + " IN (WITH given(v) AS (VALUES (?)" + strings.Repeat(", (?)", slots-1) +
		") SELECT v FROM given UNION ALL SELECT CAST(v AS BLOB) FROM given)"
}

func (c bytesType) InArgs(args, values []any) []any { return sqlengine.ListArgs(args, values, c.Arg) }

func (bytesType) Exactly(column string, other func() string) string {
	return "CAST(" + column + " AS BLOB) = CAST(" + other() + " AS BLOB)"
}

// A timeType compares times as moments, or in a date column as days, however their text spells them.
type timeType struct{ *columnType }

// moment returns the microseconds since 1970 that a column's text stands for.
func (c timeType) moment(column string) string {
	if c.isDate {
		return "unixepoch(" + seconds(column) + ", 'unixepoch', 'start of day') * 1000000"
	}
	return "(" + seconds(column) + " * 1000000 + " + microseconds(column) + ")"
}

// In starts with a range of text, which an index can serve. No zone is a day off UTC.
func (c timeType) In(p *sqlengine.Params, column string, slots int) string {
	return fmt.Sprintf("%[1]s >= ? AND %[1]s < ? AND %[2]s", column, sqlengine.InList(c, p, c.moment(column), slots))
}

func (c timeType) InArgs(args, values []any) []any {
	moments := make([]time.Time, len(values))
	for i, value := range values {
		moments[i], _ = storage.Time(value)
		if at, isTime := value.(time.Time); isTime && c.isDate {
			moments[i], _ = storage.Time(c.Arg(at))
		}
	}
	const day = 24 * time.Hour
	first, last := slices.MinFunc(moments, time.Time.Compare).Add(-day), slices.MaxFunc(moments, time.Time.Compare).Add(day)
	end := last.Format(time.DateOnly) + "~" // after any time on that day
	if last.Year() > 9999 {
		end = "~"
	}
	micros := make([]any, len(moments))
	for i, at := range moments {
		micros[i] = at.UnixMicro()
	}
	return sqlengine.ListArgs(append(args, first.Format(time.DateOnly), end), micros, func(n any) any { return n })
}

// seconds returns the Unix time that a column's text stands for, in any of the layouts
// of storage.Time. SQLite's own functions lack one layout.
func seconds(column string) string {
	zone := "replace(ltrim(substr(" + column + ", 20), '.0123456789 '), ':', '')"
	return fmt.Sprintf("(unixepoch(substr(%[1]s, 1, 19)) - CAST(substr(%[2]s, 1, 3) AS INTEGER) * 3600 "+
		"- CAST(substr(%[2]s, 1, 1) || substr(%[2]s, 4, 2) AS INTEGER) * 60)", column, zone)
}

// microseconds returns the rest. SQLite's own functions stop at milliseconds.
func microseconds(column string) string {
	return "CAST(round(CAST('0' || substr(" + column + ", 20, 7) AS REAL) * 1000000) AS INTEGER)"
}
