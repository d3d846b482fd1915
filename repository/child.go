package repository

// Child maps a slice of structs to a table of its own. It is part of the
// aggregate: it loads and saves with the root, under the root's version.
type Child struct {
	// Field names the slice, of structs or of pointers to them, in the aggregate
	// or in the Row of [Via]. It has no db tag itself; its elements' fields do.
	Field string
	// Table is the children's table.
	Table string
	// ParentColumn holds the root's id. It has no field, and wants an index.
	ParentColumn string
	// PositionColumn holds a child's place in the slice, from 0. It has no field,
	// and defaults to "position".
	PositionColumn string
	// KeyColumn, if set, is the mapped column that tells the children of one root
	// apart. A child then keeps its row when it moves or changes, so foreign keys
	// to it hold. Positions may repeat during a save: do not make them unique.
	// Without it, a row belongs to a position.
	KeyColumn string
	// Unique lists the table's unique keys, for the in-memory store.
	Unique [][]string
}
