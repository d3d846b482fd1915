package columns_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math/big"
	"time"

	"github.com/google/uuid"
)

var (
	plusTwo = time.FixedZone("", 2*60*60)
	// In UTC the first is still the 17th, and the second already the 19th.
	midnightEast = time.Date(2024, 9, 18, 0, 0, 0, 0, plusTwo)
	eveningWest  = time.Date(2024, 9, 18, 23, 30, 0, 0, time.FixedZone("", -7*60*60))
	sept18       = time.Date(2024, 9, 18, 0, 0, 0, 0, time.UTC)
	may6         = time.Date(2024, 5, 6, 0, 0, 0, 0, time.UTC)

	second      = time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)
	microsecond = second.Add(123456 * time.Microsecond)
	nanosecond  = microsecond.Add(789).In(plusTwo)

	uuidA = uuid.MustParse("0190b2f0-7c3e-7a11-8f00-5c0de5a1ad01")
	uuidB = uuid.MustParse("ffffffff-0000-4000-8000-000000000000")
)

// clock is a time of day on the date that time.Parse gives one.
func clock(hour, minute int) time.Time { return time.Date(0, 1, 1, hour, minute, 0, 0, time.UTC) }

func valid[V any](v V) sql.Null[V] { return sql.Null[V]{V: v, Valid: true} }

type status string

type settings struct {
	Theme string
	Sizes []int
}

// money is a decimal of two places. Like the usual decimal packages it gives
// text, and takes text or a number.
type money struct{ cents int64 }

func (m money) Value() (driver.Value, error) { return big.NewRat(m.cents, 100).FloatString(2), nil }

func (m *money) Scan(src any) error {
	if b, ok := src.([]byte); ok {
		src = string(b)
	}
	r, ok := new(big.Rat).SetString(fmt.Sprint(src))
	if !ok || !r.Mul(r, big.NewRat(100, 1)).IsInt() {
		return fmt.Errorf("%v is not an amount of money", src)
	}
	m.cents = r.Num().Int64()
	return nil
}

// labels gives its JSON as bytes, as hand-written Valuers mostly do.
type labels map[string]string

func (l labels) Value() (driver.Value, error) { return json.Marshal(map[string]string(l)) }

func (l *labels) Scan(src any) error {
	b, ok := src.([]byte)
	if !ok {
		return fmt.Errorf("labels cannot be read from %T", src)
	}
	return json.Unmarshal(b, (*map[string]string)(l))
}
