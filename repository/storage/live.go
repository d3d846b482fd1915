package storage

// Live describes a table as the database has it.
type Live struct {
	// Columns is empty if there is no such table.
	Columns []LiveColumn
	// Unique lists the keys that hold for every row. An expression in one is a
	// column without a name.
	Unique []LiveKey
	// FoldsCase says that the database ignores letter case in column names.
	FoldsCase bool
	// IsView says that its keys, defaults and NOT NULL are out of sight, as those of
	// a view or a foreign table are.
	IsView bool
	// Misfits lists the reasons for which the store refuses to use it, or to write to it.
	Misfits []Misfit
}

// LiveColumn is a column of a live table.
type LiveColumn struct {
	// Type is the name that the database has for its type or, of a domain, the base type.
	Name, Type string
	Nullable   bool
	// Filled says that an insert may leave it out and the database fills it.
	Filled bool
}

// LiveKey is a unique key of a live table.
type LiveKey struct {
	Name    string
	Columns []string
	// Lower holds those of the columns that count in lower case.
	Lower []string
	// Where is the condition of a partial key, as the database spells it.
	Where string
	// Deferrable keys cannot tell an insert that its id is taken.
	Deferrable bool
}

// A Misfit is something about a live table that would break a promise.
type Misfit struct {
	Problem, Remedy string
	// Ops lists the writes that it rules out. With none it rules out every use.
	Ops []Op
}
