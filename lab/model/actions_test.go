package model

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

// An action is drawn once, and then done in every world.
type action = func(ctx context.Context, w *world) error

func one[V any](t *rapid.T, label string, values ...V) V {
	return rapid.SampledFrom(values).Draw(t, label)
}

var (
	names  = []string{"", "a", "A", "a ", `NULL,"{}\ ? $1 😀`}
	emails = []string{"x", "X", "y"}
	lines  = rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) line {
		return line{one(t, "sku", names...), one[int64](t, "quantity", 1, 2)}
	}), 0, 3, func(l line) string { return l.SKU })
)

// drawChange returns a change that shares no memory between worlds.
func drawChange(t *rapid.T) func(*world, *thing) {
	switch one(t, "change", "nothing", "email", "no email", "values", "lines", "notes", "event") {
	case "email":
		email := one(t, "email", emails...)
		return func(_ *world, a *thing) { a.Email = new(email) }
	case "no email":
		return func(_ *world, a *thing) { a.Email = nil }
	case "values":
		v := thing{
			Name: one(t, "name", append(names, "nul\x00")...), Number: one[int64](t, "number", 0, 1, math.MinInt64),
			Ratio: rapid.Float64().Draw(t, "ratio") + 0, // not -0, which SQLite and MariaDB keep as 0
			Seen:  time.Unix(one[int64](t, "seen", -1<<35, 0, 1<<37), 999_999_999).In(time.FixedZone("", 5400)),
			Bytes: one(t, "bytes", nil, []byte{}, []byte("\x00\xff\\x41")), Tags: one(t, "tags", nil, []string{}, names),
			Extra: one(t, "extra", nil, map[string]int{}, map[string]int{"é": 1, "": -1}),
		}
		return func(_ *world, a *thing) {
			a.Name, a.Number, a.Ratio, a.Seen = v.Name, v.Number, v.Ratio, v.Seen
			a.Bytes, a.Tags, a.Extra = slices.Clone(v.Bytes), slices.Clone(v.Tags), maps.Clone(v.Extra)
		}
	case "lines":
		drawn := lines.Draw(t, "lines")
		return func(_ *world, a *thing) { a.Lines = slices.Clone(drawn) }
	case "notes":
		drawn := lines.Draw(t, "notes")
		return func(_ *world, a *thing) { a.Notes = slices.Clone(drawn) }
	case "event":
		return func(_ *world, a *thing) { a.Record(line{Quantity: a.Version()}) }
	}
	return func(*world, *thing) {}
}

// drawDecision is drawChange for Update and its kin. Some decisions refuse.
func drawDecision(t *rapid.T) func(*world) func(*thing) error {
	change, verdict := drawChange(t), one(t, "verdict", nil, nil, nil, errAbort)
	return func(w *world) func(*thing) error {
		return func(a *thing) error {
			change(w, a)
			return verdict
		}
	}
}

func drawCond(t *rapid.T) repository.Cond {
	return one(t, "cond", repository.NotNull("id"), repository.IsNull("email"), repository.In("email", emails[1:]...),
		repository.Eq("name", "a"), repository.In("name", names...), repository.Eq("lock_version", 2),
		repository.Eq("bytes", []byte{}), repository.Eq("seen", time.Time{}), repository.Eq("ratio", 0.0))
}

var kinds = []string{
	"Save", "BatchInsert", "create", "FindByID", "BatchUpdate", "Update", "SkipConflicts", "ForceUpsert", "UpdateMany", "Append",
	"Delete", "UpdateAt", "DeleteAt", "BatchDelete", "ForceDelete", "FindByIDs", "finders", "locks", "Explain", "Read",
}

func drawAction(t *rapid.T) action {
	kind := one(t, "action", kinds...)
	var do action
	switch kind {
	case "Append", "Read":
		do = drawStream(t, kind)
	case "BatchInsert", "BatchUpdate", "SkipConflicts", "ForceUpsert", "UpdateMany", "BatchDelete", "ForceDelete", "FindByIDs":
		do = drawBatch(t, kind)
	default:
		do = drawSingle(t, kind)
	}
	return func(ctx context.Context, w *world) error {
		w.trace = append(w.trace, kind)
		w.dropUnusedSerials(ctx)
		err := do(ctx, w)
		succeeded[kind] = succeeded[kind] || err == nil
		w.trace = append(w.trace, "held:"+w.show(w.held[:]...))
		return err
	}
}

// drawUnit returns a unit of work that heeds or swallows errors, and ends in any way.
func drawUnit(t *rapid.T, depth int) action {
	actions := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) action {
		if one(t, "nest", false, false, true) {
			return drawUnit(t, depth+1)
		}
		return drawAction(t)
	}), 0, max(0, 6-2*depth)).Draw(t, "actions")
	swallow, end := one(t, "swallow", true, true, false), one(t, "end", "commit", "error", "commit", "panic")
	return func(ctx context.Context, w *world) (err error) {
		defer func() {
			if r := recover(); r != nil && r != any(errAbort) {
				panic(r)
			}
		}()
		return w.see("Run", w.uow.Run(ctx, func(ctx context.Context) error {
			w.trace = append(w.trace, "begin")
			unitofwork.AfterCommit(ctx, func(context.Context) { w.trace = append(w.trace, fmt.Sprint("committed at depth ", depth)) })
			for _, do := range actions {
				if err := do(ctx, w); err != nil && !swallow {
					return err
				}
			}
			switch end {
			case "panic":
				panic(errAbort)
			case "error":
				return errAbort
			}
			return nil
		}))
	}
}

func drawSingle(t *rapid.T, kind string) action {
	slot, other := rapid.IntRange(0, slots-1).Draw(t, "slot"), rapid.IntRange(0, slots-1).Draw(t, "other")
	key, decide, cond := rapid.IntRange(0, len(keys[0])-1).Draw(t, "key"), drawDecision(t), drawCond(t)
	return func(ctx context.Context, w *world) error {
		a, r := w.held[slot], w.things
		keep := func(found *thing, err error) error {
			if found != nil {
				w.held[other] = found
			}
			return w.see(found, err)
		}
		switch kind {
		case "create":
			return w.see(nil, decide(w)(w.create(slot, key)))
		case "Save":
			_ = decide(w)(a)
			w.avoidDoubleFault(ctx, a)
			return w.see(nil, r.Save(ctx, a))
		case "Delete":
			return w.see(nil, r.Delete(ctx, a))
		case "FindByID":
			return keep(r.FindByID(ctx, a.ID()))
		case "Update":
			return keep(r.Update(ctx, a.ID(), decide(w)))
		case "UpdateAt":
			return keep(r.UpdateAt(ctx, a.ID(), a.Version(), decide(w)))
		case "DeleteAt":
			return w.see(nil, r.DeleteAt(ctx, a.ID(), a.Version(), decide(w)))
		case "locks":
			return cmp.Or(w.see(nil, r.Verify(ctx, a)), w.see(r.FindByIDForUpdateNoWait(ctx, a.ID())), keep(r.FindByIDForUpdate(ctx, a.ID())))
		case "Explain":
			e, err := r.Explain(ctx, a)
			if err != nil {
				return w.see(nil, err)
			}
			return w.see(fmt.Sprint(e.Gone, e.Suppressed, e.Version, e.Columns, w.show(e.Stored)), nil)
		}
		return cmp.Or(w.see(r.FindAll(ctx, cond)), w.see(r.Count(ctx, cond)), w.see(r.FindPage(ctx, a.ID(), 2, cond)), keep(r.FindOne(ctx, cond)))
	}
}

func drawBatch(t *rapid.T, kind string) action {
	picked := rapid.SliceOfNDistinct(rapid.IntRange(0, slots-1), 0, slots, rapid.ID).Draw(t, "slots")
	var decisions []func(*world) func(*thing) error
	for range picked {
		decisions = append(decisions, drawDecision(t))
	}
	// Most batches of whatever is held would be refused before they reach the store.
	sensible := one(t, "sensible", true, true, true, false)
	return func(ctx context.Context, w *world) error {
		r := w.things
		as, ids := w.pick(picked)
		if sensible && kind != "ForceUpsert" {
			seen := map[id]bool{}
			as = slices.DeleteFunc(as, func(a *thing) bool {
				defer func() { seen[a.ID()] = a.ID() != "" }()
				return seen[a.ID()] || a.IsNew() != (kind == "BatchInsert")
			})
			ids = nil
			for _, a := range as {
				ids = append(ids, a.ID())
			}
		}
		decide := func(as []*thing) error {
			for i, a := range as {
				_ = decisions[i](w)(a)
			}
			w.avoidHandover(ctx, as)
			return nil
		}
		switch kind {
		case "FindByIDs":
			return w.see(r.FindByIDs(ctx, ids))
		case "ForceDelete":
			return w.see(r.ForceDelete(ctx, ids))
		case "BatchDelete":
			return w.see(nil, r.BatchDelete(ctx, as))
		case "UpdateMany":
			return w.see(r.UpdateMany(ctx, ids, decide))
		}
		_ = decide(as)
		switch kind {
		case "BatchInsert":
			w.avoidDoubleFault(ctx, as...)
			return w.see(nil, r.BatchInsert(ctx, as))
		case "BatchUpdate":
			return w.see(nil, r.BatchUpdate(ctx, as))
		case "SkipConflicts":
			return w.see(r.BatchUpdateSkipConflicts(ctx, as))
		}
		return w.see(nil, r.ForceUpsert(ctx, as))
	}
}

func drawStream(t *rapid.T, kind string) action {
	name, slot := one(t, "stream", "s", "S", "a thing's"), rapid.IntRange(0, slots-1).Draw(t, "slot")
	version, count := one(t, "version", eventlog.AnyVersion, 0, 1, 2, 3), rapid.IntRange(0, 3).Draw(t, "events")
	event := eventlog.Event{Type: "Noted", Payload: json.RawMessage(one(t, "payload", "", `{"b": [1.5], "a": "\u00e9"}`))}
	return func(ctx context.Context, w *world) error {
		stream := name
		if name == "a thing's" {
			stream = "model.thing-" + w.held[slot].ID().String()
		}
		if kind == "Append" {
			return w.see(w.log.Append(ctx, stream, version, slices.Repeat([]eventlog.Event{event}, count)...))
		}
		for e, err := range w.log.Read(ctx, stream, max(version, 0)) {
			var payload any // a database may respace it
			_ = json.Unmarshal(e.Payload, &payload)
			_ = w.see(fmt.Sprint(e.Version, e.Type, payload, e.Metadata), err)
		}
		return w.see(w.log.Version(ctx, stream))
	}
}
