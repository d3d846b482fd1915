package storage

// MaxValues is the most values that the Where of one query lists. SQLite, which allows
// the fewest parameters, takes that many even after padding.
const MaxValues = 10_000

// A Query selects the rows that meet all its conditions.
type Query struct {
	// Keys, unless nil, lists the keys that the rows may have, each once.
	Keys []Key
	// Where holds further conditions.
	Where []Match
	// After, unless nil, is a value that the last key column must exceed.
	After any
	// Ordered asks for rows in key order, and Limit for the first so many.
	Ordered bool
	Limit   int
	// Lock locks the rows until the transaction ends. Keys are then in order.
	Lock Lock
	// VersionsOnly says that only the key and the version are wanted. The other
	// columns may then be nil, and the children missing.
	VersionsOnly bool
	// SQL, unless nil, is the caller's own select, and stands for all the above.
	// Each row that it finds comes once, in its order.
	SQL Sqlizer
}

// Sqlizer is a query such as a squirrel builder.
type Sqlizer interface {
	ToSql() (query string, args []any, err error)
}

// A Match is a condition on one column: that it is one of Values, or, if there
// are none, that it is NULL or, with NotNull, that it is not.
type Match struct {
	Column  int
	Values  []any
	NotNull bool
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

// IsLoad reports whether q only asks for the whole of the row with one key.
func (q *Query) IsLoad() bool {
	return len(q.Keys) == 1 && !q.VersionsOnly && q.Lock == NoLock && q.Where == nil && q.After == nil
}
