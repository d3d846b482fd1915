package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A write is one statement. Each of its steps runs only if the one before wrote all its rows.
type write struct {
	steps []*step
	inTx  bool
	// locked says that it is one step of a plan whose roots have passed the guard.
	locked          bool
	partial, shared bool
	// exact is as [isExact] has it.
	exact bool

	// undone says that it failed on purpose, to undo what it had written.
	undone bool
}

// newWrite returns the statement for a whole plan, or nil if there is none.
func newWrite(p *sqlengine.Plan, inTx bool) *write {
	roots := p.Roots()
	g, ok := guardFor(p.Tables[0], roots)
	if !ok || !fitsOneStatement(p, inTx) {
		return nil
	}
	w := &write{inTx: inTx, partial: p.Partial && len(roots.Writes) > 1, shared: p.Shared}
	// Old values cost a little more than a stamp, and a miss by a stamp costs a read.
	if w.exact = inTx && g == stampGuard && details(p.Tables[0]).isContended() && isExact(p.Tables[0], roots); w.exact {
		g = valueGuard
	}
	var params, bytes int
	for i, from := range p.Steps {
		if i > 0 && from.Op != storage.Insert && from.Schema.Link != nil {
			g = stampGuard
		} else if i > 0 {
			g = noGuard
		}
		s := newStep(p.Tables[i], from, g, from.Assigns())
		if from.Relative {
			s.counters = w.steps[i-1]
			s.counters.returned = []int{s.counters.table.Version}
		}
		params, bytes = params+s.params(), bytes+s.bytes
		if len(s.Writes) < len(from.Writes) || params > maxParams || bytes > maxBytes || s.isMixed && details(s.table).columnTriggers {
			return nil
		}
		w.steps = append(w.steps, s)
	}
	return w
}

func fitsOneStatement(p *sqlengine.Plan, inTx bool) bool {
	t, roots := p.Tables[0], p.Roots()
	switch {
	case details(t).rules:
		return false
	case !inTx && roots.Assigns(): // it could land twice
		return false
	case !inTx && details(t).adopted && t.After.Has(roots.Op): // a read afterwards could not tell whose version it sees
		return false
	case p.Shared && roots.Op == storage.Insert && t.Before.Has(storage.Insert): // it would run again for a row that it sent elsewhere
		return false
	case len(t.Children) > 0 && p.NeedsCare():
		return false
	case len(p.Steps) == 1:
		return true
	}
	// A trigger or a row policy would not see what the step before it wrote.
	for i, other := range p.Tables[1:] {
		if op := p.Steps[1+i].Op; other.Before.Has(op) || other.After.Has(op) || details(other).policies || details(other).rules {
			return false
		}
		if step := &p.Steps[1+i]; step.Assigns() && slices.ContainsFunc(step.Writes, hasChildren) { // which need its key
			return false
		}
	}
	return !t.After.Has(roots.Op) && !roots.Assigns() && (!p.Partial || len(roots.Writes) == 1)
}

func hasChildren(w storage.Write) bool {
	return slices.ContainsFunc(w.Next.Children, func(children []*storage.Snapshot) bool { return len(children) > 0 })
}

func (w *write) roots() *step { return w.steps[0] }

// skips reports whether it may write some roots and not others.
func (w *write) skips() bool { return w.locked || w.partial || w.shared }

// undoesMiss reports whether the statement has to fail if a root that fits, or is new,
// is not written. Others may have been, and a trigger may have written anything.
func (w *write) undoesMiss() bool {
	s := w.roots()
	switch {
	case w.skips():
		return false
	case len(s.Writes) > 1:
		return true
	case s.Op == storage.Insert:
		return !w.inTx || s.table.Before.Has(s.Op)
	}
	// A savepoint for each update of a table with a trigger would cost too much.
	return s.table.Before.Has(s.Op) && (!w.inTx || s.Op == storage.Delete)
}

// needsSavepoint reports whether it is to be expected that the statement fails on purpose.
func (w *write) needsSavepoint() bool {
	s := w.roots()
	return w.undoesMiss() && (s.Op == storage.Insert && !s.assigns || s.table.Before.Has(s.Op) || details(s.table).policies)
}

// isBare reports whether it inserts without ON CONFLICT, which is faster for many rows.
func (w *write) isBare() bool {
	s := w.roots()
	return s.Op == storage.Insert && !w.inTx && w.undoesMiss() && len(s.Writes) > 1 && s.table.KeyIsUnique
}

func (w *write) run(ctx context.Context, on sqlengine.Session) (out sqlengine.Outcome, err error) {
	// The roots' arguments come last, so that the last is a version.
	args := make([]any, 0, w.roots().params())
	for _, s := range w.steps[1:] {
		args = s.appendArgs(args)
	}
	reply, err := on.Run(ctx, w.statement(on.Piggyback(w.roots().table, true)), w.roots().appendArgs(args))
	out.Resent = reply.Resent
	if answer, ok := errors.AsType[serverError](err); ok {
		w.undone = answer.SQLState() == "22P02" && strings.Contains(answer.Error(), undoNotice) && !w.locked
		if w.undone || w.isBare() && answer.SQLState() == "23505" {
			out.Missed, err = true, nil
		}
	}
	if err != nil || out.Missed {
		return out, err
	}
	at := 0
	for i, s := range w.steps {
		var outputs []storage.Row
		for _, row := range reply.Rows {
			if row[at] != nil {
				outputs = append(outputs, row[at:at+s.width()])
			}
		}
		if missed := s.complete(outputs); i == 0 {
			out.Skipped, out.Written, out.Missed = missed, len(outputs) > 0, len(outputs) == 0
		}
		at += s.width()
	}
	if out.Stale = out.Missed && w.exact; out.Missed {
		details(w.roots().table).missed.Store(new(time.Now()))
	}
	return out, nil
}

func (w *write) statement(piggyback string) *sqlengine.Statement {
	t := w.roots().table
	build := func() *sqlengine.Statement {
		return &sqlengine.Statement{Text: w.sql(piggyback), Rows: true, Writes: true, Piggyback: piggyback}
	}
	shape := append(make(sqlengine.Shape, 0, 64), 'w').WithFlags(w.inTx, w.locked, w.partial, w.shared).WithText(piggyback)
	for _, s := range w.steps {
		if !s.keepsPlan() {
			return t.Finish(build())
		}
		shape = s.shape(shape)
	}
	return t.Statement(shape, build)
}

const undoNotice = "lockstep undoes a statement that could not write all its rows"

func (w *write) sql(piggyback string) string {
	if piggyback != "" {
		piggyback = ", " + piggyback
	}
	var p sqlengine.Params
	inputs, counts := make([]string, len(w.steps)), make([]string, len(w.steps))
	for n := range w.steps {
		i := (n + 1) % len(w.steps)
		inputs[i], counts[i] = w.steps[i].input(&p)
	}
	fit, first, began := w.rootsSQL(inputs[0], counts[0])
	if len(w.steps) == 1 && !w.undoesMiss() {
		return strings.TrimSuffix(fit, ",") + " " + first + piggyback
	}

	var with, from []string
	var soFar string
	for i, s := range w.steps {
		name, text := "lockstep_"+strconv.Itoa(i), first
		switch {
		case s.Relative:
			text = s.sql(inputs[i]+s.joinCounters("lockstep_"+strconv.Itoa(i-1)), soFar, true)
		case i > 0 && s.inserts():
			text = s.sql(inputs[i], soFar, s.Op == storage.Insert)
		case i > 0:
			text = s.sql(inputs[i], and(s.finds(), s.isUnchanged(), soFar), true)
		}
		with, from = append(with, name+" AS ("+text+")"), append(from, name)
		if soFar = "(SELECT count(*) FROM " + name + ") = " + counts[i]; i > 0 {
			from[i] += " ON false"
		}
	}
	if fit == "" {
		fit = "WITH"
	}
	// The cast cannot succeed. It is no constant, or it would fail in the planner.
	return fmt.Sprintf("%s %s SELECT *%s FROM %s WHERE CASE WHEN %s OR NOT %s THEN true ELSE ('%s: ' || (SELECT count(*) FROM lockstep_0))::boolean END",
		fit, strings.Join(with, ", "), piggyback, strings.Join(from, " FULL JOIN "), soFar, began, undoNotice)
}

// rootsSQL returns the statement for the roots, what has to come before it, and the
// condition that it went ahead.
func (w *write) rootsSQL(input, count string) (fit, text, began string) {
	s := w.roots()
	began = "EXISTS (SELECT FROM lockstep_0)"
	var noWait string
	if w.shared { // it gives up on any lock that cannot be skipped, such as another's claim to a unique value
		noWait = "(SELECT set_config('lock_timeout', '10ms', true)) IS NOT NULL"
	}
	switch {
	case s.inserts():
		if w.undoesMiss() {
			began = "true"
		}
		return "", s.sql(input, and(noWait), w.isBare()), began
	case w.locked || len(s.Writes) == 1 && !w.undoesMiss() && !w.shared:
		return "", s.sql(input, and(s.finds(), s.isUnchanged()), false), began
	}

	// The rows are first locked in the order given, which an UPDATE alone would leave to its plan.
	lock := "NO KEY UPDATE OF t"
	if s.Op == storage.Delete {
		lock = "UPDATE OF t"
	}
	outputs, where := "v.*", s.isUnchanged()
	began = "EXISTS (SELECT FROM lockstep_fit OFFSET " + count + " - 1)"
	switch {
	case w.shared:
		lock, where, began = lock+" SKIP LOCKED", and(where, noWait), ""
	case w.partial: // only another version proves that a row is stale
		outputs, where, began = "v.*, "+where+" AS unchanged", "true", "NOT EXISTS (SELECT FROM lockstep_fit WHERE NOT unchanged)"
	}
	fit = fmt.Sprintf("WITH lockstep_fit AS MATERIALIZED (SELECT %s FROM %s JOIN %s t ON %s WHERE %s ORDER BY v.n FOR %s),",
		outputs, input, s.table.QuotedName, s.finds(), where, lock)
	return fit, s.sql("lockstep_fit v", and(s.finds(), began), false), began
}
