package sqlengine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Table is a schema, what the database said about its table, and the statements
// that were built on that. It lasts until the table is described again.
type Table struct {
	*storage.Schema
	// ID tells it from every other description.
	ID int64
	// QuotedName is the table's, and Quoted holds each column's.
	QuotedName string
	Quoted     []string
	// ChildTables has one for each of the schema's Children.
	ChildTables []*Table
	Parent      *Table
	Description

	tree       []*Table // of a root: it and all below it, each before its children
	start      int      // the place of its first output among those of its root's tree
	live       []storage.LiveColumn
	fromDriver []func(any) any // of each column; nil if its values need nothing
	statements statementCache
	constraints
}

// A Description is what a dialect finds out about a table.
type Description struct {
	Live storage.Live
	// Types holds the type of each of the schema's columns that the table has.
	Types []Type
	// KeyIsUnique says that the database allows only one row for a key.
	KeyIsUnique bool
	// HidesDuplicates says that an insert passes over every unique key, not just the id's.
	HidesDuplicates bool
	// IsForeign says that some of its rows are on another server, which commits by itself.
	IsForeign bool
	// ParsesTimes says that the dialect compares times as such, whatever their column's type.
	ParsesTimes bool
	// Before holds the writes that a trigger may change or suppress, and After those
	// whose rows may change again once they are written.
	Before, After Ops
	// Returns says that the dialect's writes complete whole rows, but for After.
	Returns bool
	// Stamp, unless nil, returns the expression for a row's storage.Snapshot.Stamp.
	Stamp func(alias string) string
	// LockOrder, unless nil, returns what to sort a key column by, to lock in key order.
	LockOrder func(column int, expr string) string
	// LatestLock is what a read needs to see past its transaction's snapshot.
	LatestLock storage.Lock
	// UntypedNulls says that the branches of a UNION need not agree on types.
	UntypedNulls bool
	// RereadsOwn says that a caller's select does not give the values as a load does.
	RereadsOwn bool
	// PreparesOwn says that a caller's select is worth preparing.
	PreparesOwn bool
	// WritePrefix goes before each statement that writes, and Suffix after every one.
	WritePrefix, Suffix string
	// InsertVerb and UpdateVerb start a statement for one row.
	InsertVerb, UpdateVerb string
	// NoPrepare says that statements must not be prepared.
	NoPrepare bool
	// Private is for the dialect alone.
	Private any
}

// Ops is a set of kinds of write.
type Ops uint8

// AnyOp holds them all.
const AnyOp = ^Ops(0)

// OpsOf returns the set of these.
func OpsOf(ops ...storage.Op) (set Ops) {
	for _, op := range ops {
		set |= 1 << op
	}
	return set
}

// Has reports whether op is in the set. An upsert is if an insert or an update is.
func (set Ops) Has(op storage.Op) bool {
	if op == storage.Upsert {
		return set&OpsOf(storage.Insert, storage.Update) != 0
	}
	return set&OpsOf(op) != 0
}

// NameParts returns the table's name and its schema's, which may be empty.
func (t *Table) NameParts() (schema, table string) {
	if schema, table, qualified := strings.Cut(t.Name, "."); qualified {
		return schema, table
	}
	return "", t.Name
}

// Mapped returns the place in the schema of a live column, or -1.
func (t *Table) Mapped(name string) int {
	if i := t.Index(name); i >= 0 && (t.Live.FoldsCase || t.Columns[i].Name == name) {
		return i
	}
	return -1
}

// ImpliesKey reports whether a live key makes the schema's key unique, in a way that an insert can name.
func (t *Table) ImpliesKey(key storage.LiveKey) bool {
	return key.IsPlain() && !slices.ContainsFunc(key.Columns, func(name string) bool { return t.Mapped(name) < 0 || t.Mapped(name) >= t.KeyLen })
}

// HasUniqueKey reports whether one of the live keys makes the schema's key unique.
func (t *Table) HasUniqueKey() bool { return slices.ContainsFunc(t.Live.Unique, t.ImpliesKey) }

// ConflictTarget returns the columns by which an insert can tell that its key is taken.
// They may be fewer than the key's, as where ids are unique across tenants.
func (t *Table) ConflictTarget() string {
	target := t.Quoted[:t.KeyLen]
	for _, key := range t.Live.Unique {
		if t.ImpliesKey(key) && !key.Deferrable && len(key.Columns) < len(target) {
			target = nil
			for _, name := range key.Columns {
				target = append(target, t.Quoted[t.Mapped(name)])
			}
		}
	}
	return "(" + strings.Join(target, ", ") + ")"
}

// IsID reports whether a column is a part of a root's key, or a child's link to its parent.
func (t *Table) IsID(column int) bool {
	if t.Link != nil {
		return column < len(t.Link)
	}
	return column < t.KeyLen
}

// checkLinks refuses a table in which two rows could share their children.
func (t *Table) checkLinks() {
	for _, child := range t.Children {
		isUnique := slices.ContainsFunc(t.Live.Unique, func(key storage.LiveKey) bool {
			return key.HoldsForAll() && !slices.ContainsFunc(key.Columns, func(name string) bool { return !slices.Contains(child.Link, t.Mapped(name)) })
		})
		if len(child.Link) < t.KeyLen && !isUnique && !t.Live.IsView && len(t.Live.Columns) > 0 {
			remedy := "list the parent's whole key in the child's ParentColumns"
			if t.HasTenant && !child.HasTenant {
				remedy = "give the child the tenant's column in place of NoTenant"
			}
			t.Refuse(fmt.Sprintf("the rows of %s find their parent by (%s), which is not unique", child.Name, strings.Join(t.Names(child.Link), ", ")),
				remedy+" or, if those values never repeat, give them a unique index")
		}
	}
}

// Refuse notes why the table cannot be used for some writes or, with none, at all.
func (t *Table) Refuse(problem, remedy string, ops ...storage.Op) {
	t.Live.Misfits = append(t.Live.Misfits, storage.Misfit{Problem: problem, Remedy: remedy, Ops: ops})
}

// RefuseType notes that a column's type does not fit its field.
func (t *Table) RefuseType(column int, typeName, remedy string) {
	name := t.Columns[column].Name
	problem := fmt.Sprintf("column %s is of type %s, which does not fit its field", name, typeName)
	if column > 0 && column == t.Deleted {
		problem = fmt.Sprintf("the soft-delete column %s is of type %s, which holds no times", name, typeName)
		remedy = "name a nullable timestamp in Mapping.SoftDelete"
	}
	t.Live.Misfits = append(t.Live.Misfits, storage.Misfit{Problem: problem, Remedy: remedy, Column: name})
}

// unusable returns the reason why nothing can be done with the table, if there is one.
func (t *Table) unusable() error {
	if t.Migration != "" && slices.Contains(t.Types, nil) {
		return fmt.Errorf("table %s does not exist, or lacks a column: run the files of %s", t.Name, t.Migration)
	}
	if len(t.Live.Columns) == 0 {
		return fmt.Errorf("table %s does not exist: create it, or correct the name in the mapping", t.Name)
	}
	if i := slices.Index(t.Types, nil); i >= 0 {
		return fmt.Errorf("column %s is missing from %s: add it, or correct its name in the mapping", t.Columns[i].Name, t.Name)
	}
	return t.misfit(func(m storage.Misfit) bool { return len(m.Ops) == 0 })
}

func (t *Table) misfit(applies func(storage.Misfit) bool) error {
	if i := slices.IndexFunc(t.Live.Misfits, applies); i >= 0 {
		return fmt.Errorf("%s: %s: %s", t.Name, t.Live.Misfits[i].Problem, t.Live.Misfits[i].Remedy)
	}
	return nil
}

// unwritable returns the reason why a step could not keep its promises, if there is one.
func (t *Table) unwritable(step *storage.Step) error {
	adds := step.Op == storage.Upsert || step.Op == storage.Insert && !step.Assigns()
	if adds && t.Version > 0 && !t.Live.IsView && !t.KeyIsUnique && !t.HasUniqueKey() {
		return fmt.Errorf("%s: the id column %s is not unique, so an insert cannot tell that its id is taken: "+
			"map the whole key, with Mapping.Tenant or KeyColumns, or give it a primary key or a unique index of its own", t.Name, t.keyNames())
	}
	return t.misfit(func(m storage.Misfit) bool { return slices.Contains(m.Ops, step.Op) || OpsOf(m.Ops...).Has(step.Op) })
}

func (t *Table) keyNames() string {
	var names []string
	for _, c := range t.Columns[:t.KeyLen] {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}

func (t *Table) errTwoRows(key storage.Key) error {
	return fmt.Errorf("more than one row of %s has the key %.200q: map the whole key, with Mapping.Tenant or KeyColumns", t.Name, key)
}
