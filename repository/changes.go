package repository

import (
	"fmt"

	"github.com/lockstep/lockstep/repository/internal/mapper"
)

// Change is one difference between an aggregate and what it was loaded from.
type Change struct {
	// Path is a column, such as "balance", or goes by way of a child, such as
	// "lines[sku-1].quantity". There the field's name is in snake case, and a child
	// without a KeyColumn goes by its index, and an only child by its field alone.
	// "lines[sku-1]" is a whole child, which was
	// added or removed, and "lines[sku-1].position" holds the indexes of one that moved.
	Path string
	// Old and New are of the field's type, or nil where there is no such state. They
	// share no memory with the aggregate.
	Old, New any
}

// Changes returns what a save of the aggregate would change, BeforeSave aside: all that
// differs from when it was loaded or last saved. For a new aggregate, or one from
// domain.RestoreRoot, that is everything. It does not ask the database.
func (r *WriteRepository[T]) Changes(a *T) ([]Change, error) {
	if a == nil {
		return nil, fmt.Errorf("a nil *%s has no changes", r.name)
	}
	state := r.stateOf(a)
	d := mapper.Draft{Base: r.snapshotOf(state)}
	if d.Base == nil {
		d.Base, d.Blind = r.mapper.Blank(nil, state.Version()), true
	}
	var found []mapper.Change
	err := r.mapper.Encode(r.via.record(a), &d)
	if err == nil {
		found, err = r.mapper.Changes(&d)
	}
	if err != nil {
		return nil, r.describe("compare", state.ID(), err)
	}
	var changes []Change
	for _, c := range found {
		changes = append(changes, Change(c))
	}
	return changes, nil
}
