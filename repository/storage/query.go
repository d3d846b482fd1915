package storage

// MaxValues is the most values that the Where of one query lists. SQLite, which allows
// the fewest parameters, takes that many even after padding.
const MaxValues = 10_000

// A Query selects the rows that meet all its conditions.
type Query struct {
	// Keys, unless nil, lists the keys that the rows may have, each once.
	Keys []Key
	// Tenant, unless nil, is the one tenant whose rows are wanted.
	Tenant any
	// SkipDeleted leaves out the rows that are soft-deleted.
	SkipDeleted bool
	// Where holds further conditions.
	Where []Cond
	// Order, unless nil, sorts the rows, and has enough of the key to leave no ties.
	Order []Order
	// After, unless nil, holds a value for each entry of Order. The rows follow those.
	After Row
	// FewTies is a hint: less than a page of the rows before After agree with it in the first column.
	FewTies bool
	// ForShow is a hint: the rows are not likely to be written, so they need no Stamp.
	ForShow bool
	// Offset passes over so many rows, and Limit, unless 0, takes so many.
	Offset, Limit int
	// Lock locks the rows until the transaction ends. Keys are then in order.
	Lock Lock
	// VersionsOnly says that only the schema's Header is wanted. The other columns may
	// then be nil, and the children missing.
	VersionsOnly bool
	// SQL, unless nil, is the caller's own select, and stands for all the above but Tenant
	// and SkipDeleted. Each row that it finds comes once, in its order.
	SQL Sqlizer
}

// Sqlizer is a query such as a squirrel builder.
type Sqlizer interface {
	ToSql() (query string, args []any, err error)
}

// A Cond is true or false of each row, and never unknown. A NULL fails every test
// of a column but IsNull.
type Cond struct {
	Test   Test
	Column int
	// Values are not nil. In takes one or more, IsNull none, and the other tests one.
	Values []any
	// Conds are what And, Or and Not work on. Not takes one.
	Conds []Cond
}

// Test is a kind of condition.
type Test uint8

// The kinds of condition.
const (
	In Test = iota
	IsNull
	Greater
	AtLeast
	Less
	AtMost
	// These three take plain text, and ignore letter case.
	EqualFold
	Contains
	HasPrefix
	// Has takes an Array, all of whose elements the column has.
	Has
	And
	Or
	Not
)

// Order sorts by one column. NULL comes last in either direction.
type Order struct {
	Column int
	Desc   bool
}

// Lock is a kind of row lock.
type Lock uint8

// The kinds of lock.
const (
	NoLock          Lock = iota
	Shared               // keeps writers out
	Exclusive            // keeps writers and other lockers out
	ExclusiveOrSkip      // leaves out a row that it would have to wait for
)

// HasOnlyKeys reports whether q asks for all the rows with some keys, in any order.
func (q *Query) HasOnlyKeys() bool {
	return q.Keys != nil && q.Tenant == nil && !q.SkipDeleted && q.Where == nil && q.Order == nil
}

// IsLoad reports whether q only asks for the whole of the row with one key.
func (q *Query) IsLoad() bool {
	return len(q.Keys) == 1 && q.HasOnlyKeys() && !q.VersionsOnly && q.Lock == NoLock
}
