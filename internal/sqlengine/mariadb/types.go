package mariadb

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// timeLayout is how times are sent. What the driver would send depends on its settings.
const timeLayout = "2006-01-02 15:04:05.000000"

// catalogType is what the catalog says of a column's type.
type catalogType struct {
	storage.LiveColumn
	// definition has the length or the labels too: "binary(16)".
	definition   string
	hasCollation bool
}

// A columnType is a sqlengine.Type.
type columnType struct {
	catalogType
	field storage.Column
	isKey bool
}

var families = map[string]sqlengine.Family{
	"tinyint": sqlengine.Numbers, "smallint": sqlengine.Numbers, "mediumint": sqlengine.Numbers, "int": sqlengine.Numbers,
	"bigint": sqlengine.Numbers, "decimal": sqlengine.Numbers, "float": sqlengine.Numbers, "double": sqlengine.Numbers,
	"bit": sqlengine.Numbers, "year": sqlengine.StrictNumbers,
	"date": sqlengine.Moments, "datetime": sqlengine.Moments, "timestamp": sqlengine.Moments, "time": sqlengine.TimesOfDay,
	"uuid": sqlengine.FormattedTexts, "inet4": sqlengine.FormattedTexts, "inet6": sqlengine.FormattedTexts,
}

func newType(t *sqlengine.Table, column int, found catalogType) *columnType {
	c := &columnType{catalogType: found, field: t.Columns[column], isKey: column < t.KeyLen}
	t.CheckFamily(column, c.Type, families[c.Type])
	t.RereadsOwn = t.RereadsOwn || c.Output("") != ""
	return c
}

// holdsTimes reports whether it has dates or timestamps that its field may take for times.
func (c *columnType) holdsTimes() bool {
	return families[c.Type] == sqlengine.Moments && (c.field.Kind == storage.TimeKind || c.field.Kind == storage.AnyKind)
}

// holdsInstants reports whether its times have to be converted: the server takes and
// gives a TIMESTAMP in the session's zone.
func (c *columnType) holdsInstants() bool { return c.Type == "timestamp" && c.holdsTimes() }

func (c *columnType) packsUUIDs() bool {
	return c.field.IsUUID && strings.HasSuffix(c.definition, "binary(16)")
}

func (c *columnType) Param(*sqlengine.Params) string {
	if c.holdsInstants() {
		return "CONVERT_TZ(?, '+00:00', @@time_zone)"
	}
	return "?"
}

// Arg gives a value the column's own type, since the server compares values of two
// types as numbers.
func (c *columnType) Arg(value any) any {
	if value == nil && c.field.IsArray && !c.Nullable {
		value = storage.Array{}
	}
	switch v := value.(type) {
	case nil:
		return nil
	case time.Time:
		if c.Type == "date" || c.field.IsDate {
			return v.Format(time.DateOnly)
		}
		return v.UTC().Format(timeLayout)
	case storage.Array:
		return sqlengine.ArrayAsJSON(v)
	case bool:
		if value = int64(0); v {
			value = int64(1)
		}
	}
	switch _, isInt := value.(int64); {
	case c.Type == "enum" || c.Type == "set":
		return c.label(storage.Text(value))
	case c.hasCollation && isInt:
		return storage.Text(value)
	case c.Type == "float":
		if f, err := strconv.ParseFloat(storage.Text(value), 32); err == nil {
			return f
		}
	case c.Type == "bit" && !isInt && c.field.Kind != storage.FloatKind:
		if bits := storage.Text(value); len(bits) <= 8 {
			return bitsAsNumber(bits)
		}
	case c.packsUUIDs():
		if id, err := uuid.Parse(storage.Text(value)); err == nil {
			return id[:]
		}
	}
	return value
}

// label spoils a number that is no label, so that it is refused. The server would
// take it for a label's place in the list.
func (c *columnType) label(text string) string {
	if _, isNumber := storage.Int(strings.TrimSpace(text)); isNumber && !strings.Contains(c.definition, "'"+text+"'") {
		return text + " is no label"
	}
	return text
}

func bitsAsNumber(bits string) (n uint64) {
	for _, b := range []byte(bits) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (c *columnType) Output(column string) string {
	switch {
	case c.Type == "float": // whose text has only six digits
		return "CAST(" + column + " AS DOUBLE)"
	case c.holdsInstants(): // a clock's reading may stand for two instants, and the count of seconds for one
		seconds := "UNIX_TIMESTAMP(" + column + ")"
		return "IF(" + seconds + " > 0, TIMESTAMP '1970-01-01 00:00:00' + INTERVAL " + seconds + " SECOND, " + column + ")"
	case families[c.Type] == sqlengine.Moments && !c.holdsTimes(): // which parseTime would make a time of
		return "CAST(" + column + " AS CHAR)"
	}
	return column
}

// Value evens out what the driver gives under its various settings.
func (c *columnType) Value(value any) any {
	if c.field.IsArray {
		return sqlengine.ArrayFromJSON(value)
	}
	switch v := value.(type) {
	case float32:
		return c.Value(float64(v))
	case float64:
		if c.Type == "float" {
			shortest, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', -1, 32), 64)
			return shortest
		}
	case uint64:
		if v > math.MaxInt64 {
			return strconv.FormatUint(v, 10)
		}
		return int64(v)
	case []byte:
		switch kind := c.field.Kind; {
		case c.Type == "bit" && (kind == storage.IntKind || kind == storage.FloatKind || kind == storage.BoolKind):
			return c.Value(bitsAsNumber(string(v)))
		case kind == storage.TimeKind && strings.HasPrefix(string(v), "0000-00-00"):
			return time.Time{} // as under parseTime
		case c.packsUUIDs() && len(v) == len(uuid.Nil):
			return uuid.UUID(v).String()
		}
	}
	return value
}

func (*columnType) Slots(n int) int { return sqlengine.PaddedSlots(n) }

// In lets the zero time find the zero date, which loads as it. For any other time the
// server drops that branch before it plans.
func (c *columnType) In(p *sqlengine.Params, column string, slots int) string {
	in := sqlengine.InList(c, p, column, slots)
	if c.Type == "decimal" && slots > 1 { // text in a list would be compared as floats
		var precision, scale int
		_, _ = fmt.Sscanf(c.definition, "decimal(%d,%d)", &precision, &scale)
		widest := fmt.Sprintf("CAST(? AS DECIMAL(65, %d))", max(scale, min(30, 65-precision+scale)))
		return column + strings.ReplaceAll(in[len(column):], "?", widest)
	}
	if c.holdsTimes() {
		return "(" + in + " OR ? AND " + column + " < '0001-01-01')"
	}
	return in
}

func (c *columnType) InArgs(args, values []any) []any {
	if args = sqlengine.ListArgs(args, values, c.Arg); c.holdsTimes() {
		return append(args, slices.ContainsFunc(values, func(v any) bool { return storage.Equal(v, time.Time{}) }))
	}
	return args
}

// Exactly is needed since the default collation takes "a", "A", "á" and "a " for the
// same. It cannot use an index.
func (c *columnType) Exactly(column string, other func() string) string {
	if !c.hasCollation {
		return ""
	}
	return "CONVERT(" + column + " USING utf8mb4) COLLATE utf8mb4_nopad_bin = " + other()
}
