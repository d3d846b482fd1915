package format_test

import (
	"database/sql"
	"encoding/json"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/eventlog"
)

// This file says what the files of format 1 hold.

const (
	fullID  domain.ID[Customer] = "0190b2f0-7c3e-7a11-8f00-000000000001"
	blankID domain.ID[Customer] = "0190b2f0-7c3e-7a11-8f00-000000000002"
)

var (
	birthday = time.Date(1990, 9, 18, 0, 0, 0, 0, time.UTC)
	newYear  = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	second   = time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)
	milli    = second.Add(120 * time.Millisecond)
	micro    = second.Add(123456 * time.Microsecond)
	token    = uuid.MustParse("f47ac10b-58cc-4372-a567-0e02b2c3d479")
)

func fullCustomer() Customer {
	return Customer{
		Name:      `Zoë "Z" O'Neil 🙂`,
		Nickname:  new(""),
		Active:    true,
		Visits:    math.MaxInt64,
		Score:     1.0 / 3,
		Ratio:     0.1,
		Timeout:   90 * time.Second,
		Avatar:    []byte{0, 0xff, '\\', '\''},
		Token:     token,
		Referrer:  sql.NullString{String: "007", Valid: true},
		Credit:    Money{1050},
		Labels:    Labels{"vip", "é"},
		Settings:  &Settings{Theme: "<dark>", Since: micro},
		Extras:    map[string]any{"id": json.Number("9007199254740993"), "list": []any{1.5, nil, true}},
		Document:  json.RawMessage(`{"a": [1, 2.50]}`),
		Tags:      []string{`a,"b"\`, "", "NULL"},
		Counts:    []*int64{new(int64(math.MinInt64)), nil},
		Digests:   [][]byte{{0, 0xff}, {}, nil},
		Devices:   []uuid.UUID{token},
		Logins:    []time.Time{second, micro},
		JoinedAt:  micro,
		SeenAt:    new(milli),
		RenewedAt: sql.NullTime{Time: second, Valid: true},
		Born:      birthday,
		Source:    "import",
		CreatedAt: newYear,
	}
}

// blankCustomer was saved with every field zero. Its tags are NOT NULL.
func blankCustomer() Customer { return Customer{Tags: []string{}, CreatedAt: newYear} }

// paidOrder's lines were moved after their insert, so they are in neither key nor row order.
func paidOrder() Order {
	return Order{
		Status: "paid",
		Lines: []Line{
			{SKU: "pen", Quantity: 2, Options: []string{"blue"}, AddedAt: micro},
			{SKU: "ink", Quantity: 1, AddedAt: second},
			{SKU: "pad", Quantity: 5, Options: []string{}, AddedAt: milli},
		},
		Remarks: []Remark{{"ring twice"}, {"fragile"}, {"fragile"}},
	}
}

func emptyOrder() Order { return Order{Status: "draft"} }

func streams() map[string][]eventlog.Event {
	return map[string][]eventlog.Event{
		"format_test.Order-1": {
			{Version: 1, Type: "Placed", Payload: json.RawMessage(`{"Lines": 3}`)},
			{Version: 2, Type: "order.paid", Payload: json.RawMessage(`{"Cents": 1050}`)},
		},
		"format_test.Customer-" + fullID.String(): {
			{Version: 1, Type: "Imported", Payload: json.RawMessage(`["é", 1.5]`), Time: micro, Metadata: map[string]string{"request": "r-1"}},
		},
		"Audit trail": {
			{Version: 1, Type: "Opened", Payload: json.RawMessage("null"), Time: milli},
		},
	}
}
