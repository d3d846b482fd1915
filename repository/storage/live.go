package storage

// Live describes a table as the database has it.
type Live struct {
	// Columns is empty if there is no such table.
	Columns []LiveColumn
	// Unique lists its unique keys, partial ones too.
	Unique []LiveKey
	// FoldsCase says that the database ignores letter case in column names.
	FoldsCase bool
	// TimesAreText says that the database has no type for times, so that a text column serves.
	TimesAreText bool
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
	Name string
	// Columns has an empty name for an expression other than a column in lower case.
	Columns []string
	// Lower holds those of the columns that count in lower case, and Caseless those
	// whose type or collation ignores case.
	Lower, Caseless []string
	// Where is the condition of a partial key, as the database spells it.
	Where string
	// WhileNull names a column if all that Where asks is that it be NULL. SkipsOnlyNulls
	// says that Where asks nothing. Both pass over tests that the key's own columns are
	// not NULL, since such rows never clash.
	WhileNull      string
	SkipsOnlyNulls bool
	// Deferrable keys cannot tell an insert that its id is taken.
	Deferrable bool
}

// HoldsForAll reports whether no two rows at all can agree in the key.
func (k LiveKey) HoldsForAll() bool { return k.Where == "" || k.SkipsOnlyNulls }

// IsPlain reports whether its columns alone describe the key, as ON CONFLICT needs.
func (k LiveKey) IsPlain() bool { return k.Where == "" && len(k.Lower) == 0 }

// A Misfit is something about a live table that would break a promise.
type Misfit struct {
	Problem, Remedy string
	// Column names the column whose type is at fault, if one is.
	Column string
	// Ops lists the writes that it rules out. With none it rules out every use.
	Ops []Op
}
