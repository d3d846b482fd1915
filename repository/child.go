package repository

import "github.com/lockstep/lockstep/repository/internal/mapper"

// MaxDepth is the most levels of children below a root.
const MaxDepth = mapper.MaxDepth

// Child maps a field to a table of its own. It is part of the aggregate: it loads
// and saves with the root, under the root's version.
type Child struct {
	// Field names a slice of structs or of pointers to them or, for one child or none, a
	// pointer to a struct. It is in the aggregate, the Row of [Via], or the child above.
	// It has no db tag itself; the struct's fields do.
	Field string
	// Table is the children's table.
	Table string
	// ParentColumn holds the root's id, and wants an index. Below another child it holds
	// that one's KeyColumn, which must then be unique in its table. It may have a field.
	ParentColumn string
	// ParentColumns, in place of ParentColumn, holds the parent's whole key, the tenant
	// aside: the root's KeyColumns, or a child's parent columns and then its KeyColumn,
	// or else its position.
	ParentColumns []string
	// PositionColumn holds a child's place in the slice, from 0. It has no field,
	// and defaults to "position".
	PositionColumn string
	// KeyColumn, if set, is the mapped column that tells the children of one parent
	// apart. A child then keeps its row when it moves or changes, so foreign keys
	// to it hold. Without it, a row belongs to a position.
	KeyColumn string
	// SerialKey says that the database assigns KeyColumn. A child whose key is zero is
	// new; a save gives it its key, and a rollback takes that away.
	SerialKey bool
	// Unordered says that there is no position column. The children load in key order.
	Unordered bool
	// NoTenant says that this table, and those below it, lack the column of Mapping.Tenant.
	// What the parent columns hold must then be unique across tenants.
	NoTenant bool
	// Unique lists the table's unique keys, as Mapping.Unique does.
	Unique [][]string
	// Children lists the children's own.
	Children []Child
}

// childSpecs goes one level too deep, so that the mapper can refuse that.
func childSpecs(children []Child, levels int) (specs []mapper.Child) {
	for _, c := range children {
		spec := mapper.Child{
			Field: c.Field, Table: c.Table, ParentColumn: c.ParentColumn, ParentColumns: c.ParentColumns,
			PositionColumn: c.PositionColumn, KeyColumn: c.KeyColumn,
			SerialKey: c.SerialKey, Unordered: c.Unordered, NoTenant: c.NoTenant, Unique: c.Unique,
		}
		if levels > 0 {
			spec.Children = childSpecs(c.Children, levels-1)
		}
		specs = append(specs, spec)
	}
	return specs
}
