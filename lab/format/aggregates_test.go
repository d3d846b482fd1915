package format_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// Customer has a column of each encoding.
type Customer struct {
	domain.Root[Customer]
	Name      string          `db:"name"`
	Nickname  *string         `db:"nickname"`
	Active    bool            `db:"active"`
	Visits    int64           `db:"visits"`
	Score     float64         `db:"score"`
	Ratio     float32         `db:"ratio"`
	Timeout   time.Duration   `db:"timeout"`
	Avatar    []byte          `db:"avatar"`
	Token     uuid.UUID       `db:"token"`
	Referrer  sql.NullString  `db:"referrer"`
	Credit    Money           `db:"credit"`
	Labels    Labels          `db:"labels"`
	Settings  *Settings       `db:"settings,json"`
	Extras    map[string]any  `db:"extras,json"`
	Document  json.RawMessage `db:"document,json"`
	Tags      []string        `db:"tags,array"`
	Counts    []*int64        `db:"counts,array"`
	Digests   [][]byte        `db:"digests,array"`
	Devices   []uuid.UUID     `db:"devices,array"`
	Logins    []time.Time     `db:"logins,array"`
	JoinedAt  time.Time       `db:"joined_at"`
	SeenAt    *time.Time      `db:"seen_at"`
	RenewedAt sql.NullTime    `db:"renewed_at"`
	Born      time.Time       `db:"born"`
	Source    string          `db:"source,insertonly"`
	CreatedAt time.Time       `db:"created_at,readonly"`
}

type Settings struct {
	Theme string `json:"theme"`
	Since time.Time
}

// Money is a Valuer that gives text.
type Money struct{ Cents int64 }

func (m Money) Value() (driver.Value, error) {
	return fmt.Sprintf("%d.%02d", m.Cents/100, m.Cents%100), nil
}

func (m *Money) Scan(src any) error {
	var amount sql.NullFloat64
	err := amount.Scan(src)
	m.Cents = int64(math.Round(amount.Float64 * 100))
	return err
}

// Labels is a Valuer that gives bytes.
type Labels []string

func (l Labels) Value() (driver.Value, error) { return json.Marshal([]string(l)) }

func (l *Labels) Scan(src any) error {
	b, ok := src.([]byte)
	if !ok {
		return fmt.Errorf("labels cannot be read from %T", src)
	}
	return json.Unmarshal(b, (*[]string)(l))
}

// Order has children with a key and without, and records events. The names of this
// type and of its package are in the stored names of its streams.
type Order struct {
	domain.Root[Order]
	Status  string `db:"status"`
	Lines   []Line
	Remarks []Remark
}

type Line struct {
	SKU      string    `db:"sku"`
	Quantity int       `db:"quantity"`
	Options  []string  `db:"options,array"`
	AddedAt  time.Time `db:"added_at"`
}

type Remark struct {
	Body string `db:"body"`
}

type Placed struct{ Lines int }

type Paid struct{ Cents int64 }

func (Paid) EventType() string { return "order.paid" }

// Account is in a table that migrations.Adopt gave its version column and trigger.
type Account struct {
	domain.Root[Account]
	Balance int64 `db:"balance"`
}

var (
	customerMapping = repository.Mapping[Customer]{Table: "customers"}
	accountMapping  = repository.Mapping[Account]{Table: "accounts", Key: repository.TextKey}
	orderMapping    = repository.Mapping[Order]{Table: "orders", Key: repository.SerialKey, Children: []repository.Child{
		{Field: "Lines", Table: "order_lines", ParentColumn: "order_id", KeyColumn: "sku"},
		{Field: "Remarks", Table: "order_remarks", ParentColumn: "order_id"},
	}}
)
