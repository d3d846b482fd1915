package mariadb

import (
	"strconv"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// timeLayout is how times are sent. What the driver would send depends on its settings.
const timeLayout = "2006-01-02 15:04:05.000000"

// A columnType is a sqlengine.Type.
type columnType struct {
	field        storage.Column
	live         storage.LiveColumn
	hasCollation bool
}

func newType(t *sqlengine.Table, column int, live storage.LiveColumn, hasCollation bool) *columnType {
	c := &columnType{field: t.Columns[column], live: live, hasCollation: hasCollation}
	if c.field.Kind == storage.TimeKind && live.Type == "time" {
		t.RefuseType(column, live.Type, `map it to a string, such as "09:30:00"`)
	}
	return c
}

func (*columnType) Param(*sqlengine.Params) string { return "?" }

func (c *columnType) Arg(value any) any {
	if value == nil && c.field.IsArray && !c.live.Nullable {
		value = storage.Array{}
	}
	switch v := value.(type) {
	case time.Time:
		if c.live.Type == "date" {
			return v.Format(time.DateOnly)
		}
		return v.UTC().Format(timeLayout)
	case storage.Array:
		return sqlengine.ArrayAsJSON(v)
	}
	return value
}

func (*columnType) Output(column string) string { return column }

// Value evens out what the driver gives under its various settings.
func (c *columnType) Value(value any) any {
	if c.field.IsArray {
		return sqlengine.ArrayFromJSON(value)
	}
	switch v := value.(type) {
	case float32:
		shortest, _ := strconv.ParseFloat(strconv.FormatFloat(float64(v), 'g', -1, 32), 64)
		return shortest
	case uint64:
		if int64(v) < 0 {
			return strconv.FormatUint(v, 10)
		}
		return int64(v)
	}
	return value
}

func (*columnType) Slots(n int) int { return sqlengine.PaddedSlots(n) }

func (c *columnType) In(p *sqlengine.Params, column string, slots int) string {
	return sqlengine.InList(c, p, column, slots)
}

func (c *columnType) InArgs(args, values []any) []any { return sqlengine.ListArgs(args, values, c.Arg) }

// Exactly is needed since the default collation takes "a", "A", "á" and "a " for the
// same. It cannot use an index.
func (c *columnType) Exactly(column string, other func() string) string {
	if !c.hasCollation {
		return ""
	}
	return "CONVERT(" + column + " USING utf8mb4) COLLATE utf8mb4_nopad_bin = " + other()
}
