package storetest

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// A basket has a column of each kind, in its root and in its children.
type (
	basket struct {
		domain.Root[basket]
		Label   string     `db:"label"`
		Remark  *string    `db:"remark"`
		Total   int64      `db:"total"`
		Amount  float64    `db:"amount"`
		Origin  string     `db:"origin,insertonly"`
		Seen    int64      `db:"seen,readonly"`
		Touched *time.Time `db:"updated_at,readonly"`
		Items   []basketItem
		Notes   []note
	}
	basketItem struct {
		SKU      string  `db:"sku"`
		Label    string  `db:"label"`
		Quantity int64   `db:"quantity"`
		Amount   float64 `db:"amount"`
		Price    int64   `db:"price,insertonly"`
		Seen     int64   `db:"seen,readonly"`
	}
)

type baskets struct {
	*repository.WriteRepository[basket]
	f                   *fixture
	roots, items, notes string
}

// baskets returns a repository that never retries, so that each conflict shows.
func (f *fixture) baskets() baskets {
	return f.basketsWith(repository.Config{Retry: unitofwork.RetryPolicy{MaxAttempts: 1}})
}

func (f *fixture) basketsWith(cfg repository.Config) baskets {
	// These ignore letter case and trailing space, as MariaDB does by default.
	label, remark := "label varchar(50)", "remark varchar(50)"
	if f.dialect == dbal.SQLite {
		label, remark = label+" COLLATE NOCASE", remark+" COLLATE RTRIM"
	}
	shared := label + ", amount numeric(10,2), seen bigint NOT NULL DEFAULT 0, unmapped bigint, "
	b := baskets{f: f, roots: f.rootTable("{uuid}", shared+remark+", total bigint, origin {name}, updated_at {time}")}
	b.items = f.table("basket_id {uuid}, place integer, sku {name}, " + shared + "quantity bigint, price bigint, PRIMARY KEY (basket_id, sku)")
	b.notes = f.table("basket_id {uuid}, place integer, body {text}, unmapped bigint, PRIMARY KEY (basket_id, place)")
	b.WriteRepository = newRepo(f, repository.Mapping[basket]{Table: b.roots, Children: []repository.Child{
		{Field: "Items", Table: b.items, ParentColumn: "basket_id", PositionColumn: "place", KeyColumn: "sku"},
		{Field: "Notes", Table: b.notes, ParentColumn: "basket_id", PositionColumn: "place"},
	}}, cfg)
	return b
}

func newBasket(id domain.ID[basket]) *basket {
	return &basket{
		Root: domain.NewRoot(id), Label: "due", Remark: new("gift"), Origin: "web",
		Items: []basketItem{{SKU: "a", Label: "apple", Quantity: 1, Price: 100}, {SKU: "b", Label: "bread", Quantity: 2, Price: 100}},
		Notes: []note{{"ring"}},
	}
}

func newBaskets(n int) []*basket {
	bs := make([]*basket, n)
	for i := range bs {
		bs[i] = newBasket(domain.NewID[basket]())
	}
	return bs
}

func (b baskets) saved(n int) []*basket {
	b.f.t.Helper()
	bs := newBaskets(n)
	require.NoError(b.f.t, b.BatchInsert(b.f.ctx, bs))
	return bs
}

// requireStored checks that each basket equals its fresh load.
func (b baskets) requireStored(bs []*basket) {
	b.f.t.Helper()
	require.Equal(b.f.t, reloaded(b.f, b.WriteRepository, bs), bs)
}

// spell fills in the tables' names, and a basket's id, in a statement.
func (b baskets) spell(statement string, id domain.ID[basket]) string {
	return strings.NewReplacer("{roots}", b.roots, "{items}", b.items, "{notes}", b.notes, "{id}", "'"+id.String()+"'").Replace(statement)
}

// editBasket changes another part of each basket in a batch.
func editBasket(i int, b *basket) {
	switch i % 4 {
	case 0:
		b.Total++
	case 1:
		b.Items[0].Quantity++
	case 2:
		b.Label, b.Remark = b.Label+"!", nil
	default:
		b.Items = append(b.Items[1:], basketItem{SKU: rand.Text(), Label: "new"})
	}
}

// execIn runs a statement, with ? for its parameters, in the context's unit of work if it has one.
func (f *fixture) execIn(ctx context.Context, statement string, args ...any) {
	f.t.Helper()
	if txn.From(ctx) == nil { // behind a pooler, lib/pq needs a transaction for parameters
		f.commit(ctx, func(ctx context.Context) { f.execIn(ctx, statement, args...) })
		return
	}
	q := f.sql.Querier(ctx)
	require.NoError(f.t, errorOf(q.ExecContext(ctx, q.Rebind(statement), args...)), statement)
}

// rowTrigger has the statements of body run for each row, at a time such as
// "AFTER UPDATE". On PostgreSQL the write goes ahead unless body returns first.
func (f *fixture) rowTrigger(when, table, body string) {
	f.t.Helper()
	name := "st_" + strings.ToLower(rand.Text()[:12])
	create := "CREATE TRIGGER " + name + " " + when + " ON " + table + " FOR EACH ROW "
	if f.dialect != dbal.PostgreSQL {
		f.exec(create + "BEGIN " + body + "; END")
		return
	}
	f.exec("CREATE FUNCTION " + name + "() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " + body +
		"; IF TG_OP = 'DELETE' THEN RETURN OLD; END IF; RETURN NEW; END$$")
	f.t.Cleanup(func() { f.exec("DROP FUNCTION " + name + " CASCADE") })
	f.exec(create + "EXECUTE FUNCTION " + name + "()")
}
