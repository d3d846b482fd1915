package repository

import (
	"context"
	"fmt"
	"reflect"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/repository/storage"
)

// An identity says which row an aggregate stands for.
type identity struct {
	// state is the inside of its Root. So is root, unless that is zero and fields say who
	// the aggregate is: root is then what they say.
	state, root *rootstate.State
	// key is empty if the store is to choose its last part.
	key storage.Key
	// base is what it was loaded from or saved as, or nil if this mapping has no use for that.
	base *storage.Snapshot
	// parts holds the key's values, if there is no base.
	parts storage.Row
}

// identify finds an aggregate's row, and refuses one whose fields, Root and tenant disagree.
func (r *WriteRepository[T]) identify(space keyspace, a *T) (who identity, err error) {
	who.state = r.stateOf(a)
	who.root, who.base = who.state, r.snapshotOf(who.state)
	var record reflect.Value
	if r.mapper.HasIdentity() {
		record = r.via.record(a)
		if who.state.IsZero() {
			if who.root, err = r.rootFromFields(record); err != nil {
				return who, err
			}
		}
	}
	tenant, err := r.tenantFor(space, who.state, record)
	if err != nil {
		return who, err
	}
	if who.base != nil {
		who.key = r.schema.Key(who.base)
		return who, nil
	}
	if r.schema.HasTenant {
		who.parts = storage.Row{tenant}
	}
	if r.schema.Serial && who.root.IsZero() {
		return who, nil
	}
	if who.parts, err = space.parse(who.parts, who.root.ID()); err == nil {
		who.key = storage.KeyOf(who.parts...)
	}
	return who, err
}

// rootFromFields returns the Root of an aggregate that came from JSON, or from a literal.
func (r *WriteRepository[T]) rootFromFields(record reflect.Value) (*rootstate.State, error) {
	row, hasID := make(storage.Row, r.schema.Version+1), r.keys.isComposite
	for column := r.keys.firstOfID; column < len(row); column++ {
		value, isZero, err := r.mapper.Identity(record, column)
		if err != nil {
			return nil, err
		}
		row[column], hasID = value, hasID || !isZero && column < r.schema.KeyLen
	}
	var id string
	if hasID {
		id = r.keys.id(row)
	}
	if version, _ := storage.Int(row[r.schema.Version]); version != 0 {
		return new(rootstate.Stored(id, version, rootstate.Origin{})), nil
	}
	return new(rootstate.New(id)), nil
}

// isStored reports whether a save of the aggregate would be an update.
func (r *WriteRepository[T]) isStored(a *T) bool {
	state := r.stateOf(a)
	if state.IsZero() && r.mapper.Field(r.schema.Version) != nil {
		_, isZero, _ := r.mapper.Identity(r.via.record(a), r.schema.Version)
		return !isZero
	}
	return state.IsStored()
}

// tenantFor returns the tenant that an aggregate is saved for. The record may be invalid.
func (r *WriteRepository[T]) tenantFor(space keyspace, state *rootstate.State, record reflect.Value) (any, error) {
	if !r.schema.HasTenant {
		return nil, nil
	}
	var own any
	if origin := state.Origin(); origin.Schema != nil && origin.Schema.HasTenant {
		own = origin.Snapshot.Row[0]
	} else if record.IsValid() {
		if value, isZero, _ := r.mapper.Identity(record, 0); !isZero {
			own = value
		}
	}
	if own == nil && space.tenant == nil {
		return nil, fmt.Errorf("it was not loaded, so AllTenants cannot tell whose it is: %w", errNoTenant)
	}
	if own == nil || storage.Equal(own, space.tenant) {
		return space.tenant, nil
	}
	own, err := space.parseTenant(storage.Text(own))
	if err == nil && space.tenant != nil && own != space.tenant {
		err = fmt.Errorf("%w: it belongs to another tenant than the context's", domain.ErrNotFound)
	}
	return own, err
}

// checkIdentity refuses a record whose key or version is not that of its Root. Until the
// aggregate has been loaded or saved, such a field may be zero.
func (r *WriteRepository[T]) checkIdentity(space keyspace, c *change[T]) error {
	record := c.record
	if !record.IsValid() { // a delete encodes nothing
		record = r.via.record(c.a)
	}
	for column := range r.schema.Version + 1 {
		value, isZero, err := r.mapper.Identity(record, column)
		if err != nil {
			return err
		}
		if r.mapper.Field(column) == nil || isZero && c.base == nil {
			continue
		}
		want, cause := c.Base.Row[column], domain.ErrInvalidID
		if column == r.schema.Version {
			want, cause = c.root.Version(), domain.ErrInvalidValue
		} else if !storage.Equal(value, want) {
			value, _ = space.parts[column].parse(storage.Text(value))
		}
		if !storage.Equal(value, want) {
			return fmt.Errorf("%w: field %s disagrees with the aggregate's Root, and only "+
				"the repository changes a key or a version: leave the field as it was", cause, r.mapper.Field(column).Path)
		}
	}
	return nil
}

// snapshotOf returns what an aggregate was loaded from or saved as, or nil if this
// mapping has no use for it.
func (r *WriteRepository[T]) snapshotOf(state *rootstate.State) *storage.Snapshot {
	if origin := state.Origin(); r.mapper.Reads(origin.Schema) {
		return origin.Snapshot
	}
	return nil
}

// isCurrent reports whether an aggregate would pass the guard.
func (r *WriteRepository[T]) isCurrent(who *identity, stored *storage.Snapshot) bool {
	if who.base != nil {
		return r.schema.Same(who.base, stored)
	}
	return stored.Row[r.schema.Version] == who.root.Version() && !r.schema.IsDeleted(stored)
}

func (r *WriteRepository[T]) conflict(who *identity) *domain.OptimisticLockError {
	var id string
	if who.key != "" {
		id = r.idOf(who.key)
	}
	return &domain.OptimisticLockError{Aggregate: r.name, ID: id, Expected: who.root.Version(), Actual: domain.UnknownVersion}
}

// identifyOne is identify for a call on one aggregate that does not write it.
func (r *WriteRepository[T]) identifyOne(ctx context.Context, verb string, a *T) (*identity, error) {
	if a == nil {
		return nil, fmt.Errorf("cannot %s a nil *%s", verb, r.name)
	}
	space, err := r.keyspace(ctx)
	if err != nil {
		return nil, err
	}
	who, err := r.identify(space, a)
	if err == nil && who.key == "" {
		err = errNeverSaved
	}
	if err != nil {
		return nil, r.describe(verb, who.state.ID(), err)
	}
	return &who, nil
}
