package sqlengine

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/storage"
)

// maxAge is how long a description is trusted. A new trigger gives no error by which
// it could be noticed sooner.
const maxAge = time.Minute

// A slot holds the current description of a schema's table, and of its children.
type slot struct {
	quoted string
	table  atomic.Pointer[Table]
	due    atomic.Pointer[time.Time]
}

func (e *Engine) slot(schema *storage.Schema) *slot {
	return e.slots.Of(schema, func() *slot {
		parts := strings.SplitN(schema.Name, ".", 2)
		for i, part := range parts {
			parts[i] = e.dialect.Quote(part)
		}
		return &slot{quoted: strings.Join(parts, ".")}
	})
}

// table returns the description of a table that can be used.
func (x *executor) table(ctx context.Context, schema *storage.Schema) (*Table, error) {
	s := x.engine.slot(schema)
	old, due := s.table.Load(), s.due.Load()
	// One caller renews it, and the others go on with the old one.
	if old != nil && (time.Now().Before(*due) || !s.due.CompareAndSwap(due, new(time.Now().Add(maxAge)))) {
		return old, nil
	}
	t, err := x.describeAll(ctx, schema)
	if err == nil && len(t.tree) > 1 {
		err = x.describeConstraints(ctx, t.tree)
	}
	if err != nil {
		return nil, err
	}
	for i, below := range t.tree[1:] {
		below.start = t.tree[i].start + t.tree[i].width()
	}
	s.due.Store(new(time.Now().Add(maxAge)))
	if !s.table.CompareAndSwap(old, t) {
		t.close()
		return x.table(ctx, schema)
	}
	if old != nil {
		old.close()
	}
	return t, nil
}

func (x *executor) describeAll(ctx context.Context, schema *storage.Schema) (*Table, error) {
	t, err := x.describe(ctx, schema)
	if err != nil {
		return nil, err
	}
	if err := t.unusable(); err != nil {
		return nil, err
	}
	t.tree, t.live = []*Table{t}, make([]storage.LiveColumn, len(t.Columns))
	for _, live := range t.Live.Columns {
		if column := t.Mapped(live.Name); column >= 0 {
			t.live[column] = live
		}
	}
	for column := range t.Columns {
		t.fromDriver = append(t.fromDriver, t.converter(column))
	}
	for _, schema := range schema.Children {
		child, err := x.describeAll(ctx, schema)
		if err != nil {
			return nil, err
		}
		child.Parent, t.ChildTables, t.tree = t, append(t.ChildTables, child), append(t.tree, child.tree...)
	}
	return t, nil
}

var tableIDs atomic.Int64

func (x *executor) describe(ctx context.Context, schema *storage.Schema) (*Table, error) {
	e := x.engine
	t := &Table{Schema: schema, ID: tableIDs.Add(1), QuotedName: e.slot(schema).quoted}
	t.Types, t.InsertVerb, t.UpdateVerb = make([]Type, len(schema.Columns)), "INSERT", "UPDATE"
	t.open(e.pool)
	for _, c := range schema.Columns {
		t.Quoted = append(t.Quoted, e.dialect.Quote(c.Name))
	}
	err := e.dialect.Describe(ctx, x.session, t)
	t.checkLinks()
	return t, err
}

// Inspect implements storage.Executor.
func (x *executor) Inspect(ctx context.Context, schema *storage.Schema) (*storage.Live, error) {
	x.engine.forget(schema) // so that later calls agree with the answer
	t, err := x.describe(ctx, schema)
	return &t.Live, x.translate(err)
}

// forget has the next call describe a table again.
func (e *Engine) forget(schema *storage.Schema) {
	if t := e.slot(schema).table.Swap(nil); t != nil {
		t.close()
	}
}

// altered reports whether a call should be made once more, because err may mean that
// one of its tables was altered. In a transaction that is left to a retry of the whole.
func (x *executor) altered(err error, schemas ...*storage.Schema) bool {
	if err == nil {
		return false
	}
	if kind := x.engine.dialect.Classify(err).Kind; kind != Outdated && kind != Suspect {
		return false
	}
	for _, schema := range schemas {
		x.engine.forget(schema)
	}
	return x.place.survivesErrors() && !errors.Is(err, domain.ErrOutcomeUnknown)
}
