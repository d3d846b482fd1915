package postgres

import (
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A guard is what a statement compares, beside the key, before it changes a row.
type guard uint8

const (
	noGuard      guard = iota // the row is locked, or new
	versionGuard              // for a blind write
	stampGuard                // the version and the stamp, to which a root adds its children's
	valueGuard                // every column that is not read-only
)

// guardFor returns the guard that suits all the roots, if there is one.
func guardFor(t *sqlengine.Table, roots *storage.Step) (guard, bool) {
	if roots.Op == storage.Insert {
		return noGuard, true
	}
	stamped := hasStamps(t)
	blind := 0
	for i := range roots.Writes {
		w := &roots.Writes[i]
		if roots.Op == storage.Upsert || roots.ChecksOnly(w) {
			return noGuard, false
		}
		if w.Blind {
			blind++
		}
		_, complete := sumOfStamps(w.Base)
		stamped = stamped && complete
	}
	switch {
	case blind > 0:
		return versionGuard, blind == len(roots.Writes) && len(t.Children) == 0
	case stamped:
		return stampGuard, true
	}
	return valueGuard, len(t.Children) == 0
}

func hasStamps(t *sqlengine.Table) bool {
	return t.Stamp != nil && !slices.ContainsFunc(t.ChildTables, func(child *sqlengine.Table) bool { return !hasStamps(child) })
}

// sumOfStamps reports false if a row has none.
func sumOfStamps(s *storage.Snapshot) (sum int64, ok bool) {
	sum, ok = s.Stamp, s.Stamp != 0
	for _, children := range s.Children {
		for _, child := range children {
			part, stamped := sumOfStamps(child)
			sum, ok = sum+part, ok && stamped
		}
	}
	return sum, ok
}

// maxExact is the size of row up to which its old values are cheap to send.
const maxExact = 1 << 10

// isExact reports whether a step has one small root, for which the guard by values is the
// real one and no stricter. A miss then needs no read to prove it.
func isExact(t *sqlengine.Table, roots *storage.Step) bool {
	if len(roots.Writes) > 1 || len(t.Children) > 0 || !t.KeyIsUnique || t.Before.Has(roots.Op) {
		return false
	}
	bytes := 0
	for column, value := range roots.Writes[0].Base.Row {
		if t.Columns[column].Access == storage.ReadOnly {
			continue
		}
		if t.Columns[column].IsArray { // in a text column, it is not sent back as it was spelt
			return false
		}
		switch bytes += size(value); typeOf(t, column).cast {
		case "bigint", "boolean", "text", "uuid", "numeric":
		case timestamptz:
			if at, isTime := value.(time.Time); value != nil && (!isTime || at.Year() < 1 || at.Year() > 9999) {
				return false
			}
		default:
			return false
		}
	}
	return bytes <= maxExact
}
