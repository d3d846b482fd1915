package mariadb

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

func (t *tx) Write(ctx context.Context, table *sqlengine.Table, step storage.Step) ([]int, error) {
	return sqlengine.RowWriter{Conn: t, Table: table, InsertRoot: t.insertRoot, RecountLock: shareMode}.Write(ctx, step)
}

// insertRoot makes up for the lack of a way to say which key an insert may pass over.
func (t *tx) insertRoot(ctx context.Context, w sqlengine.RowWriter, columns []int, row storage.Row) (bool, error) {
	if w.Table.Live.IsView && !w.Table.KeyIsUnique { // its table may not have a key to break
		if taken, err := w.Exists(ctx, row); taken || err != nil {
			return false, err
		}
	}
	// A plain insert leaves a shared lock on the row in its way, so two losers who go on
	// to update it deadlock. This takes an exclusive one, and then fails before any
	// trigger sees an update.
	const twoRows = 1242
	inserted, err := w.Insert(ctx, columns, row, " ON DUPLICATE KEY UPDATE "+w.Table.Quoted[w.Table.Version]+" = (SELECT 1 UNION SELECT 2)")
	if number(err) != twoRows {
		return inserted, err
	}
	if taken, err := w.Exists(ctx, row); taken || err != nil {
		return false, err
	}
	return w.Insert(ctx, columns, row, "") // for the name of the key that is in the way
}

// Lock takes a key at a time. InnoDB locks rows as it scans them, whatever ORDER BY
// says, so for a list the collation and the plan would choose the order.
func (t *tx) Lock(_ context.Context, table *sqlengine.Table, q storage.Query, read sqlengine.Reader) (all []*storage.Snapshot, err error) {
	if table.Private.(*tableDetails).onGalera {
		q.Lock = max(q.Lock, storage.Exclusive) // Protect needs it, and raising a lock can deadlock
	}
	if q.Limit > 0 && q.After == nil && q.Offset == 0 && table.MayBeNull(q.Order[0].Column, q.Where) {
		return readNullsLast(q, read)
	}
	if len(q.Keys) < 2 {
		return read(q)
	}
	for _, key := range q.Keys {
		q.Keys = []storage.Key{key}
		found, err := read(q)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// readNullsLast asks apart for the rows whose first sort column is NULL. No index has those
// last, and a claim that had to sort would lock every row, and leave other workers none.
func readNullsLast(q storage.Query, read sqlengine.Reader) ([]*storage.Snapshot, error) {
	isNull, where := storage.Cond{Test: storage.IsNull, Column: q.Order[0].Column}, slices.Clip(q.Where)
	q.Where = append(where, storage.Cond{Test: storage.Not, Conds: []storage.Cond{isNull}})
	found, err := read(q)
	if err != nil || len(found) == q.Limit {
		return found, err
	}
	q.Where, q.Order, q.Limit = append(where, isNull), q.Order[1:], q.Limit-len(found)
	nulls, err := read(q)
	return append(found, nulls...), err
}

// Protect is for Galera, where a lock holds on one node only and a commit is checked
// just for the rows that it wrote. A write that is rolled back to a savepoint still
// counts in that check, and changes nothing.
func (t *tx) Protect(ctx context.Context, table *sqlengine.Table, locked []*storage.Snapshot) error {
	if !table.Private.(*tableDetails).onGalera || table.Version == 0 {
		return nil
	}
	touch := table.Statement(sqlengine.Shape("t"), func() *sqlengine.Statement {
		version := table.Quoted[table.Version]
		return &sqlengine.Statement{Text: "UPDATE " + table.QuotedName + " SET " + version + " = " + version + " + 1 WHERE " + table.HasKey(&sqlengine.Params{})}
	})
	return sqlengine.InSavepoint(ctx, t, func() (keep bool, err error) {
		for _, s := range locked {
			if _, failed := t.Run(ctx, touch, table.KeyArgs(nil, s.Row)); failed != nil {
				return false, failed
			}
		}
		return false, nil
	})
}
