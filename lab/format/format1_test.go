package format_test

import (
	"database/sql"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
)

func TestFormat1OpensWhole(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		ctx, before := t.Context(), db.cells(t)
		db.requireCustomer(t, fullID, 2, fullCustomer())
		db.requireCustomer(t, blankID, 1, blankCustomer())
		db.requireOrder(t, "1", 2, paidOrder())
		db.requireOrder(t, "2", 1, emptyOrder())
		db.requireAccount(t, "Ann", 3, 150)
		db.requireAccount(t, "bob", 1, 0)
		for name, events := range streams() {
			db.requireStream(t, name, events)
		}
		require.NoError(t, db.customers.Check(ctx))
		require.NoError(t, db.orders.Check(ctx))
		require.NoError(t, db.accounts.Check(ctx))

		for _, c := range []struct {
			column string
			value  any
			want   domain.ID[Customer]
		}{
			{"joined_at", micro, fullID},
			{"joined_at", micro.In(time.FixedZone("", 2*60*60)), fullID},
			{"joined_at", time.Time{}, blankID},
			{"seen_at", milli, fullID},
			{"seen_at", nil, blankID},
			{"renewed_at", sql.NullTime{Time: second, Valid: true}, fullID},
			{"born", birthday, fullID},
			{"born", time.Time{}, blankID},
			{"token", token, fullID},
			{"avatar", fullCustomer().Avatar, fullID},
			{"credit", Money{1050}, fullID},
			{"labels", fullCustomer().Labels, fullID},
		} {
			for _, cond := range []repository.Cond{repository.Eq(c.column, c.value), repository.In(c.column, c.value)} {
				found, err := db.customers.FindOne(ctx, cond)
				if assert.NoError(t, err, "%s = %v", c.column, c.value) {
					assert.Equal(t, c.want, found.ID(), "%s = %v", c.column, c.value)
				}
			}
		}
		assert.Empty(t, db.changedSince(t, before), "reading changes nothing")
	})
}

func TestFormat1TakesChangesAndKeepsTheRestByteForByte(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		t.Run("columns", func(t *testing.T) { changeCustomers(t, db) })
		t.Run("children", func(t *testing.T) { changeOrders(t, db) })
		t.Run("adopted table", func(t *testing.T) { changeAccounts(t, db) })
		t.Run("stream", func(t *testing.T) { appendToStream(t, db) })
	})
}

func changeCustomers(t *testing.T, db database) {
	ctx, before := t.Context(), db.cells(t)
	full, blank := fullCustomer(), blankCustomer()
	full.Name, blank.Name = "Zoe", "Nobody"
	stream := "format_test.Customer-" + fullID.String()
	renamed := eventlog.Event{Version: 2, Type: "Renamed", Payload: json.RawMessage(`"Zoe"`), Time: micro}

	all, err := db.customers.FindAll(ctx)
	require.NoError(t, err)
	require.Len(t, all, 2)
	all[0].Name, all[1].Name = full.Name, blank.Name
	all[0].Record(renamed)
	require.NoError(t, db.customers.BatchUpdate(ctx, all))
	db.requireCustomer(t, fullID, 3, full)
	db.requireCustomer(t, blankID, 2, blank)
	db.requireStream(t, stream, append(streams()[stream], renamed))
	fullRow, blankRow := "customers["+fullID.String()+"].", "customers["+blankID.String()+"]."
	assert.ElementsMatch(t, []string{
		fullRow + "name", fullRow + "lock_version", blankRow + "name", blankRow + "lock_version",
		"event_streams[" + stream + "].stream_version",
	}, db.changedSince(t, before))

	// Trading their values changes every writable column, to NULL and from it.
	full.Source, blank.Source = blank.Source, full.Source
	for id, values := range map[domain.ID[Customer]]Customer{fullID: blank, blankID: full} {
		saved, err := db.customers.Update(ctx, id, func(c *Customer) error {
			root := c.Root
			*c = values
			c.Root = root
			return nil
		})
		require.NoError(t, err)
		db.requireCustomer(t, id, saved.Version(), values)
	}
}

func changeOrders(t *testing.T, db database) {
	ctx, before, want := t.Context(), db.cells(t), paidOrder()
	edit := func(o *Order) {
		o.Lines[1].Quantity = 4
		o.Lines = append(o.Lines, Line{SKU: "cap", Quantity: 1, AddedAt: second})
		o.Remarks[1].Body = "sturdy"
	}
	order, err := db.orders.FindByID(ctx, "1")
	require.NoError(t, err)
	edit(order)
	edit(&want)
	order.Record(Paid{Cents: 300})
	require.NoError(t, db.orders.Save(ctx, order))
	db.requireOrder(t, "1", 3, want)
	const stream = "format_test.Order-1"
	db.requireStream(t, stream, append(streams()[stream], eventlog.Event{Version: 3, Type: "order.paid", Payload: json.RawMessage(`{"Cents": 300}`)}))
	assert.ElementsMatch(t, []string{
		"orders[1].lock_version", "order_lines[1 ink].quantity", "order_remarks[1 1].body", "event_streams[" + stream + "].stream_version",
	}, db.changedSince(t, before))

	_, err = db.orders.Update(ctx, "2", func(o *Order) error { o.Lines = paidOrder().Lines; return nil })
	require.NoError(t, err)
	db.requireOrder(t, "2", 2, Order{Status: "draft", Lines: paidOrder().Lines})

	next := new(emptyOrder())
	require.NoError(t, db.orders.Save(ctx, next))
	assert.EqualValues(t, "3", next.ID())

	require.NoError(t, db.orders.Delete(ctx, order))
	_, left := db.rows(t, "SELECT order_id FROM order_lines WHERE order_id = 1 UNION ALL SELECT order_id FROM order_remarks")
	assert.Empty(t, left, "the children go with their root")
}

func changeAccounts(t *testing.T, db database) {
	ctx, before := t.Context(), db.cells(t)
	ann, err := db.accounts.Update(ctx, "Ann", func(a *Account) error { a.Balance += 50; return nil })
	require.NoError(t, err)
	assert.EqualValues(t, 4, ann.Version(), "the trigger leaves a save alone")
	db.requireAccount(t, "Ann", 4, 200)
	assert.ElementsMatch(t, []string{"accounts[Ann].balance", "accounts[Ann].lock_version"}, db.changedSince(t, before))

	testdb.Exec(t, db.DB, "UPDATE accounts SET balance = balance + 1 WHERE id = 'Ann'")
	ann.Balance = 0
	require.ErrorIs(t, db.accounts.Save(ctx, ann), domain.ErrConflict)
	db.requireAccount(t, "Ann", 5, 201)
}

func appendToStream(t *testing.T, db database) {
	const stream = "Audit trail"
	ctx, before := t.Context(), db.cells(t)
	closed := eventlog.Event{Version: 2, Type: "Closed", Payload: json.RawMessage("{}"), Time: micro}
	_, err := db.log.Append(ctx, stream, 0, closed)
	require.ErrorIs(t, err, domain.ErrConflict)
	version, err := db.log.Append(ctx, stream, 1, closed)
	require.NoError(t, err)
	assert.EqualValues(t, 2, version)
	db.requireStream(t, stream, append(streams()[stream], closed))
	assert.Equal(t, []string{"event_streams[" + stream + "].stream_version"}, db.changedSince(t, before))
}

func (db database) requireCustomer(t *testing.T, id domain.ID[Customer], version int64, want Customer) {
	t.Helper()
	got, err := db.customers.FindByID(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, version, got.Version())
	want.Root = got.Root
	require.Equal(t, want, *got)
}

func (db database) requireOrder(t *testing.T, id domain.ID[Order], version int64, want Order) {
	t.Helper()
	got, err := db.orders.FindByID(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, version, got.Version())
	want.Root = got.Root
	require.Equal(t, want, *got)
}

func (db database) requireAccount(t *testing.T, id domain.ID[Account], version, balance int64) {
	t.Helper()
	got, err := db.accounts.FindByID(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, version, got.Version())
	require.Equal(t, balance, got.Balance)
}

// requireStream accepts any time for an event that has none, since the sink reads the clock.
func (db database) requireStream(t *testing.T, name string, want []eventlog.Event) {
	t.Helper()
	var got []eventlog.Event
	for e, err := range db.log.Read(t.Context(), name, 0) {
		require.NoError(t, err)
		got = append(got, e)
	}
	require.Len(t, got, len(want), name)
	for i, e := range want {
		assert.Equal(t, e.Version, got[i].Version, name)
		assert.Equal(t, e.Type, got[i].Type, name)
		assert.JSONEq(t, string(e.Payload), string(got[i].Payload), name)
		assert.Equal(t, e.Metadata, got[i].Metadata, name)
		if e.Time.IsZero() {
			assert.True(t, got[i].Time.After(newYear), name)
		} else {
			assert.Equal(t, e.Time, got[i].Time, name)
		}
	}
	version, err := db.log.Version(t.Context(), name)
	require.NoError(t, err)
	assert.EqualValues(t, len(want), version, name)
}
