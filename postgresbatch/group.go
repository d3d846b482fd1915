package postgresbatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/internal/tenancy"
	"github.com/lockstep/lockstep/repository/storage"
)

// lanes share statements between one table's single loads, inserts and updates that
// are made outside transactions. Whatever a shared statement does not settle for a
// caller, that caller then does alone, and so gets an error of its own.
// Each tenant has its own, while it has calls.
type lanes struct {
	reads  lane[storage.Key, []*storage.Snapshot]
	writes [2]lane[storage.Write, written] // by Op: Insert and Update

	tenant tenancy.Tenant
	table  *tableLanes
	users  int
}

type tableLanes struct {
	mu sync.Mutex
	of map[tenancy.Tenant]*lanes
}

type (
	readCall  = call[storage.Key, []*storage.Snapshot]
	writeCall = call[storage.Write, written]
)

// written is what a shared statement did for one caller.
type written struct {
	stored *storage.Snapshot
	unsure bool // it may have written the row, unseen
}

// lanes returns those of the context's tenant. [lanes.release] must follow.
func (s *Store) lanes(ctx context.Context, schema *storage.Schema) *lanes {
	table := s.tables.Of(schema, func() *tableLanes { return &tableLanes{of: map[tenancy.Tenant]*lanes{}} })
	tenant := tenancy.From(ctx)
	table.mu.Lock()
	defer table.mu.Unlock()
	l := table.of[tenant]
	if l == nil {
		l = &lanes{tenant: tenant, table: table}
		l.reads.init(s.runners, func(ctx context.Context, calls []*readCall) { s.readShared(tenancy.With(ctx, tenant), schema, calls) })
		for op := range l.writes {
			l.writes[op].init(s.runners, func(ctx context.Context, calls []*writeCall) {
				s.writeShared(tenancy.With(ctx, tenant), schema, storage.Op(op), calls)
			})
		}
		table.of[tenant] = l
	}
	l.users++
	return l
}

func (l *lanes) release() {
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	if l.users--; l.users == 0 && l.tenant.Name != "" {
		delete(l.table.of, l.tenant)
	}
}

// Read implements repository.Store.
func (s *Store) Read(ctx context.Context, schema *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	if s.runners == nil || !q.IsLoad() {
		return s.Store.Read(ctx, schema, q)
	}
	lanes := s.lanes(ctx, schema)
	defer lanes.release()
	lane := &lanes.reads
	c := lane.join(q.Keys[0])
	if c == nil {
		defer lane.leave()
	} else if answered, _ := lane.wait(ctx, c); !answered {
		return nil, ctx.Err()
	} else if c.settled {
		return c.result, nil
	}
	return s.Store.Read(ctx, schema, q)
}

func (s *Store) readShared(ctx context.Context, schema *storage.Schema, calls []*readCall) {
	keys := make([]storage.Key, len(calls))
	for i, c := range calls {
		keys[i] = c.request
	}
	slices.Sort(keys)
	found, err := s.Store.Read(ctx, schema, storage.Query{Keys: slices.Compact(keys)})
	if err != nil {
		return
	}
	byKey := schema.ByKey(found)
	for _, c := range calls {
		if c.settled = true; byKey[c.request] != nil {
			c.result = []*storage.Snapshot{byKey[c.request]}
		}
	}
}

// isShareable reports whether the plan is one insert or update of a root, in the usual way.
func isShareable(plan *storage.Plan) bool {
	roots := plan.Roots()
	return len(plan.Steps) == 1 && len(roots.Writes) == 1 && roots.Op <= storage.Update &&
		!roots.Writes[0].Blind && !roots.Assigns() && !plan.ChecksOnly()
}

// Apply implements repository.Store.
func (s *Store) Apply(ctx context.Context, plan *storage.Plan) (storage.Result, error) {
	if s.runners == nil || !isShareable(plan) {
		return s.Store.Apply(ctx, plan)
	}
	roots := plan.Roots()
	lanes := s.lanes(ctx, roots.Schema)
	defer lanes.release()
	lane := &lanes.writes[roots.Op]
	c := lane.join(roots.Writes[0])
	if c == nil {
		defer lane.leave()
		return s.Store.Apply(ctx, plan)
	}
	switch answered, taken := lane.wait(ctx, c); {
	case !answered && taken:
		return storage.Result{}, fmt.Errorf("%w: %w", domain.ErrOutcomeUnknown, ctx.Err())
	case !answered:
		return storage.Result{}, ctx.Err()
	case c.settled:
		return storage.Result{Stored: []*storage.Snapshot{c.result.stored}}, nil
	}
	// The row may have been skipped for a lock, which is no conflict yet.
	result, err := s.Store.Apply(ctx, plan)
	if c.result.unsure {
		return sqlengine.AfterLostReply(result, err)
	}
	return result, err
}

func (s *Store) writeShared(ctx context.Context, schema *storage.Schema, op storage.Op, calls []*writeCall) {
	type keyed struct {
		key storage.Key
		*writeCall
	}
	rows := make([]keyed, len(calls))
	for i, c := range calls {
		rows[i] = keyed{schema.Key(c.request.Subject()), c}
	}
	slices.SortStableFunc(rows, func(a, b keyed) int { return cmp.Compare(a.key, b.key) })
	rows = slices.CompactFunc(rows, func(a, b keyed) bool { return a.key == b.key })
	roots := storage.Step{Schema: schema, Op: op, Writes: make([]storage.Write, len(rows))}
	for i, row := range rows {
		roots.Writes[i] = row.request
		roots.Writes[i].Root = i
	}
	result, err := s.Store.Apply(ctx, &storage.Plan{Steps: []storage.Step{roots}, Shared: true})
	for i, row := range rows {
		if row.settled = result.Stored != nil && result.Stored[i] != nil; row.settled {
			row.result.stored = result.Stored[i]
		}
		row.result.unsure = errors.Is(err, domain.ErrOutcomeUnknown)
	}
}
