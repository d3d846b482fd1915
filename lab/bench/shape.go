package main

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// A shape is a kind of aggregate, with its table.
type shape[T any] struct {
	mapping repository.Mapping[T]
	columns string // after lock_version, in PostgreSQL's words
	key     string // the primary key's columns, if not id alone
	more    string // statements that follow CREATE TABLE
	tally   string // selects id, version and balance, if the table has no balance column
	rows    int    // if not the workload's
	fresh   func(n int) *T
	balance func(*T) *int64 // the number that commands change
}

var keyTypes = map[repository.KeyKind]string{
	repository.UUIDKey:    "uuid",
	repository.TextKey:    "text",
	repository.IntegerKey: "bigint",
	repository.SerialKey:  "bigint GENERATED ALWAYS AS IDENTITY",
}

func (s shape[T]) ddl() string {
	idType := keyTypes[s.mapping.Key]
	if s.mapping.KeyColumns != nil {
		idType = "bigint"
	}
	return fmt.Sprintf("CREATE TABLE %s (id %s NOT NULL, lock_version bigint NOT NULL, %s, PRIMARY KEY (%s)); %s",
		s.mapping.Table, idType, s.columns, cmp.Or(s.key, "id"), s.more)
}

// sized is the shape in a table of its own with so many rows.
func (s shape[T]) sized(rows int) shape[T] {
	s.mapping.Table += strconv.Itoa(rows)
	s.rows = rows
	return s
}

func newRoot[T any]() domain.Root[T] { return domain.NewRoot(domain.NewID[T]()) }

type account struct {
	domain.Root[account]
	Owner     string    `db:"owner"`
	Email     string    `db:"email"`
	Currency  string    `db:"currency"`
	Balance   int64     `db:"balance"`
	ChangedAt time.Time `db:"changed_at"`
}

func emailOf(id string) string { return id + "@example.com" }

// accounts is the table of 7 columns that all peers know.
var accounts = shape[account]{
	mapping: repository.Mapping[account]{
		Table:      "accounts",
		Unique:     [][]string{{"email"}},
		BeforeSave: func(a *account) { a.ChangedAt = time.Now() },
	},
	columns: "owner text NOT NULL, email text NOT NULL UNIQUE, currency text NOT NULL, balance bigint NOT NULL, changed_at timestamptz NOT NULL",
	fresh: func(n int) *account {
		root := newRoot[account]()
		return &account{Root: root, Owner: "Owner " + strconv.Itoa(n), Email: emailOf(string(root.ID())), Currency: "EUR"}
	},
	balance: func(a *account) *int64 { return &a.Balance },
}

type counter struct {
	domain.Root[counter]
	Balance int64 `db:"balance"`
}

// counters is a table of 3 columns.
func counters(key repository.KeyKind) shape[counter] {
	return shape[counter]{
		mapping: repository.Mapping[counter]{Table: "counters", Key: key},
		columns: "balance bigint NOT NULL",
		fresh: func(n int) *counter {
			switch key {
			case repository.TextKey:
				return &counter{Root: domain.NewRoot(domain.ID[counter]("counter-" + strconv.Itoa(n)))}
			case repository.IntegerKey:
				return &counter{Root: domain.NewRoot(domain.IDFromInt64[counter](int64(n + 1)))}
			case repository.SerialKey:
				return &counter{}
			}
			return &counter{Root: newRoot[counter]()}
		},
		balance: func(c *counter) *int64 { return &c.Balance },
	}
}

type profile struct {
	domain.Root[profile]
	Balance int64   `db:"balance"`
	N01     int64   `db:"n01"`
	N02     int64   `db:"n02"`
	N03     int64   `db:"n03"`
	N04     int64   `db:"n04"`
	N05     int64   `db:"n05"`
	N06     int64   `db:"n06"`
	N07     int64   `db:"n07"`
	N08     int64   `db:"n08"`
	N09     int64   `db:"n09"`
	N10     int64   `db:"n10"`
	N11     int64   `db:"n11"`
	N12     int64   `db:"n12"`
	N13     int64   `db:"n13"`
	N14     int64   `db:"n14"`
	N15     int64   `db:"n15"`
	S01     string  `db:"s01"`
	S02     string  `db:"s02"`
	S03     string  `db:"s03"`
	S04     string  `db:"s04"`
	S05     string  `db:"s05"`
	S06     string  `db:"s06"`
	S07     string  `db:"s07"`
	S08     string  `db:"s08"`
	S09     string  `db:"s09"`
	S10     string  `db:"s10"`
	S11     string  `db:"s11"`
	S12     string  `db:"s12"`
	S13     string  `db:"s13"`
	S14     string  `db:"s14"`
	S15     string  `db:"s15"`
	F01     float64 `db:"f01"`
	F02     float64 `db:"f02"`
	F03     float64 `db:"f03"`
	F04     float64 `db:"f04"`
	F05     float64 `db:"f05"`
	F06     float64 `db:"f06"`
	F07     float64 `db:"f07"`
}

// profiles is a table of 40 columns.
func profiles() shape[profile] {
	var sample profile
	var columns []string
	for field, value := range reflect.ValueOf(&sample).Elem().Fields() {
		switch name := field.Tag.Get("db"); value.Kind() {
		case reflect.Int64:
			value.SetInt(1_234_567)
			columns = append(columns, name+" bigint NOT NULL")
		case reflect.String:
			value.SetString("a few words of text")
			columns = append(columns, name+" text NOT NULL")
		case reflect.Float64:
			value.SetFloat(1234.5678)
			columns = append(columns, name+" float8 NOT NULL")
		}
	}
	return shape[profile]{
		mapping: repository.Mapping[profile]{Table: "profiles"},
		columns: strings.Join(columns, ", "),
		fresh: func(int) *profile {
			p := sample
			p.Root, p.Balance = newRoot[profile](), 0
			return &p
		},
		balance: func(p *profile) *int64 { return &p.Balance },
	}
}

type document struct {
	domain.Root[document]
	Balance    int64       `db:"balance"`
	Paragraphs []paragraph `db:"paragraphs,json"`
}

type paragraph struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
}

// documents is a table with 100 kB of JSON in each row.
var documents = shape[document]{
	mapping: repository.Mapping[document]{Table: "documents"},
	columns: "balance bigint NOT NULL, paragraphs jsonb NOT NULL",
	rows:    100,
	fresh: func(int) *document {
		d := &document{Root: newRoot[document]()}
		for i := range 500 {
			d.Paragraphs = append(d.Paragraphs, paragraph{i, strings.Repeat(`a "quoted" word, `, 9) + "the end"})
		}
		return d
	},
	balance: func(d *document) *int64 { return &d.Balance },
}

type order struct {
	domain.Root[order]
	Customer string `db:"customer"`
	Lines    []line
}

type line struct {
	SKU      string `db:"sku"`
	Quantity int64  `db:"quantity"`
	Price    int64  `db:"price"`
}

const orderLines, changedLine = 20, 7

// orders is a table with a child table.
var orders = shape[order]{
	mapping: repository.Mapping[order]{
		Table:    "orders",
		Children: []repository.Child{{Field: "Lines", Table: "order_lines", ParentColumn: "order_id", KeyColumn: "sku"}},
	},
	columns: "customer text NOT NULL",
	more: `CREATE TABLE order_lines (order_id uuid NOT NULL REFERENCES orders, sku text NOT NULL,
		position bigint NOT NULL, quantity bigint NOT NULL, price bigint NOT NULL, PRIMARY KEY (order_id, sku))`,
	tally: "SELECT id, lock_version, (SELECT sum(quantity) FROM order_lines WHERE order_id = id) FROM orders",
	rows:  2_000,
	fresh: func(n int) *order {
		o := &order{Root: newRoot[order](), Customer: "Customer " + strconv.Itoa(n)}
		for i := range orderLines {
			o.Lines = append(o.Lines, line{SKU: "SKU-" + strconv.Itoa(i), Price: 1999})
		}
		return o
	},
	balance: func(o *order) *int64 { return &o.Lines[changedLine].Quantity },
}
