package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// A ledger holds what a table must contain, given the commands acknowledged so far.
// Every row starts at version 1 with a balance of 0.
type ledger struct {
	name  string
	ids   []string // of the seeded rows, shuffled, so that neighbours here are far apart in the table
	last  []string // the greatest ids, in order
	rows  []struct{ version, balance atomic.Int64 }
	added atomic.Int64
	scan  scanner
}

// A scanner reports every row of a table.
type scanner func(ctx context.Context, row func(id string, version, balance int64)) error

func newLedger(name string, ids []string, scan scanner) *ledger {
	slices.Sort(ids)
	last := slices.Clone(ids[max(0, len(ids)-pageSize):])
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	l := &ledger{name: name, ids: ids, last: last, scan: scan}
	l.rows = make([]struct{ version, balance atomic.Int64 }, len(ids))
	for i := range l.rows {
		l.rows[i].version.Store(1)
	}
	return l
}

// pageAfter is the number of rows on the page that follows a seeded row.
func (l *ledger) pageAfter(id string) int {
	if i, near := slices.BinarySearch(l.last, id); near {
		return len(l.last) - 1 - i
	}
	return pageSize
}

// An effect enters an acknowledged command in the ledger.
type effect func(*call)

// deposited: each row gained 1.
func deposited(c *call) {
	for i := range c.ids {
		c.table.enter(c.at+i, 1)
	}
}

// transferred: the first row gave 1 to the second.
func transferred(c *call) {
	c.table.enter(c.at, -1)
	c.table.enter(c.at+1, 1)
}

// inserted: the table has as many new rows as the call has ids.
func inserted(c *call) { c.table.added.Add(int64(len(c.ids))) }

func (l *ledger) enter(row int, amount int64) {
	l.rows[row].version.Add(1)
	l.rows[row].balance.Add(amount)
}

// check compares the table with the ledger, row by row.
func (l *ledger) check(ctx context.Context) error {
	unseen := make(map[string]int, len(l.ids))
	for i, id := range l.ids {
		unseen[id] = i
	}
	var added int64
	var wrong error
	err := l.scan(ctx, func(id string, version, balance int64) {
		wantVersion, wantBalance := int64(1), int64(0)
		if i, seeded := unseen[id]; seeded {
			wantVersion, wantBalance = l.rows[i].version.Load(), l.rows[i].balance.Load()
			delete(unseen, id)
		} else {
			added++
		}
		if version != wantVersion || balance != wantBalance {
			wrong = fmt.Errorf("%s: row %s has version %d and balance %d, but the acknowledged commands make %d and %d",
				l.name, id, version, balance, wantVersion, wantBalance)
		}
	})
	switch {
	case err != nil:
		return err
	case len(unseen) > 0:
		return fmt.Errorf("%s: %d rows are gone", l.name, len(unseen))
	case added != l.added.Load():
		return fmt.Errorf("%s: %d rows are new, but %d were acknowledged", l.name, added, l.added.Load())
	}
	return wrong
}

// scanSQL reads a table with plain SQL, so that the check does not depend on a contender.
func scanSQL(db *sql.DB, query string) scanner {
	return func(ctx context.Context, row func(string, int64, int64)) error {
		rows, err := db.QueryContext(ctx, query)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var id string
			var version, balance int64
			if err := rows.Scan(&id, &version, &balance); err != nil {
				return err
			}
			row(id, version, balance)
		}
		return rows.Err()
	}
}
