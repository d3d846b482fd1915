package repository

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// An index is a live key in the schema's terms. An expression, or a column that is not
// mapped, is -1. Such an index has no counterpart in memory.
type index struct {
	storage.UniqueKey
	caseless []int
	live     storage.LiveKey
}

func (c *checker) indexes() (all []index) {
	places := func(names []string) (columns []int) {
		for _, name := range names {
			columns = append(columns, c.schema.Index(name))
		}
		return columns
	}
	for _, live := range c.live.Unique {
		isLive := c.schema.Deleted > 0 && c.schema.Index(live.WhileNull) == c.schema.Deleted
		key := storage.UniqueKey{Columns: places(live.Columns), Lower: places(live.Lower), Live: isLive}
		all = append(all, index{UniqueKey: key, caseless: places(live.Caseless), live: live})
	}
	return all
}

func isSubset(some, of []int) bool {
	return !slices.ContainsFunc(some, func(column int) bool { return !slices.Contains(of, column) })
}

// coversRowsOf reports whether the index counts just the rows that a key does.
func (x index) coversRowsOf(key storage.UniqueKey) bool {
	return key.Live && x.Live || !key.Live && x.live.HoldsForAll()
}

// enforces reports whether the database keeps a key by this index, which may have fewer columns.
func (x index) enforces(key storage.UniqueKey) bool {
	differsInCase := func(column int) bool {
		return slices.Contains(key.Lower, column) != slices.Contains(x.Lower, column) && !slices.Contains(x.caseless, column)
	}
	return x.coversRowsOf(key) && isSubset(x.Columns, key.Columns) && !slices.ContainsFunc(x.Columns, differsInCase)
}

// follows reports whether the in-memory store, by keeping a key, keeps the index within each tenant.
func (c *checker) follows(x index, key storage.UniqueKey) bool {
	heedsCase := func(column int) bool { return slices.Contains(x.Lower, column) && !slices.Contains(key.Lower, column) }
	return (x.Live || !key.Live) && isSubset(c.tenantAside(key.Columns), x.Columns) && !slices.ContainsFunc(key.Columns, heedsCase)
}

func (c *checker) tenantAside(columns []int) []int {
	return slices.DeleteFunc(slices.Clone(columns), func(column int) bool { return column == 0 && c.schema.HasTenant })
}

func firstColumns(n int) storage.UniqueKey {
	key := storage.UniqueKey{Columns: make([]int, n)}
	for i := range n {
		key.Columns[i] = i
	}
	return key
}

// knownKeys returns the keys that the mapping lists, and those that it implies.
func (c *checker) knownKeys() []storage.UniqueKey {
	schema := c.schema
	keys := append(slices.Clone(schema.Unique), firstColumns(schema.KeyLen))
	if schema.Serial {
		keys = append(keys, storage.UniqueKey{Columns: []int{schema.KeyLen - 1}})
	}
	if c.isSingle {
		keys = append(keys, firstColumns(len(schema.Link)))
	}
	for _, child := range schema.Children { // the store itself refuses a table that lacks these
		keys = append(keys, storage.UniqueKey{Columns: child.Link})
	}
	return keys
}

func (c *checker) checkKeys() {
	indexes, known := c.indexes(), c.knownKeys()
	for _, x := range indexes {
		if !slices.ContainsFunc(known, func(key storage.UniqueKey) bool { return c.follows(x, key) }) {
			c.checkUnlisted(x)
		}
	}
	c.checkOwnKey(indexes)
	for _, key := range c.schema.Unique {
		if !slices.ContainsFunc(indexes, func(x index) bool { return x.enforces(key) }) {
			c.reportUnenforced(key, indexes)
		}
	}
}

// checkOwnKey checks that a root's id, or the parent of an only child, has one row at most.
func (c *checker) checkOwnKey(indexes []index) {
	switch own := firstColumns(c.schema.KeyLen); {
	case c.schema == c.root:
		if slices.ContainsFunc(indexes, func(x index) bool { return x.live.IsPlain() && !x.live.Deferrable && x.enforces(own) }) {
			return
		}
		id := c.tenantAside(own.Columns)
		remedy := fmt.Sprintf("give the table a primary key or a unique index on (%s), for all rows and not deferrable", c.spell(own))
		if at := slices.IndexFunc(indexes, func(x index) bool { return isSubset(id, x.Columns) && !isSubset(x.Columns, own.Columns) }); at >= 0 {
			remedy = fmt.Sprintf("map the whole key, (%s), with Mapping.Tenant or KeyColumns", spellLive(indexes[at].live))
		}
		c.report(remedy, "the id column %s is not unique", strings.Join(c.schema.Names(id), ", "))
	case c.isSingle && c.schema.KeyLen == len(c.schema.Link):
		if !slices.ContainsFunc(indexes, func(x index) bool { return x.enforces(own) }) {
			c.report("if a parent may have several, make the field a slice, and else create a unique index there",
				"the field holds one child, and (%s) is not unique", c.spell(own))
		}
	}
}

// checkUnlisted reports an index that the in-memory store would not keep. A mapping need not
// list one with a condition or a lower(), unless the condition is that of its own soft delete.
func (c *checker) checkUnlisted(x index) {
	isRootKey := c.schema == c.root && isSubset(x.Columns, firstColumns(c.schema.KeyLen).Columns)
	if isRootKey || slices.Contains(x.Columns, -1) || !x.Live && !x.live.IsPlain() {
		return
	}
	for _, key := range c.schema.Unique {
		if c.haveSameColumns(x, key) {
			c.reportDifference(x, key)
			return
		}
	}
	c.report(fmt.Sprintf("add %s to %s, so that the in-memory store enforces it too", c.entry(x.UniqueKey), listOf(x.UniqueKey)),
		"the mapping lacks the unique key %s on (%s)", x.live.Name, spellLive(x.live))
}

func (c *checker) haveSameColumns(x index, key storage.UniqueKey) bool {
	return isSubset(x.Columns, key.Columns) && isSubset(c.tenantAside(key.Columns), x.Columns)
}

// reportUnenforced advises a new index only if the table has none that was meant to allow
// what the new one would refuse.
func (c *checker) reportUnenforced(key storage.UniqueKey, indexes []index) {
	if at := slices.IndexFunc(indexes, func(x index) bool { return c.haveSameColumns(x, key) }); at >= 0 {
		c.reportDifference(indexes[at], key)
		return
	}
	remedy := "create the index, or take the key out of " + listOf(key)
	if key.Live || len(key.Lower) > 0 {
		remedy = "create the index as migrations.Create writes it, or take the key out of " + listOf(key)
	}
	for _, x := range indexes {
		mayHideIt := x.live.Where != "" && slices.Contains(x.live.Columns, "")
		if mayHideIt || isSubset(c.tenantAside(key.Columns), x.Columns) {
			remedy = fmt.Sprintf("the key %s on (%s) lets such values repeat: if that is meant, correct the entry in %s or take it out",
				x.live.Name, spellLive(x.live), listOf(key))
		}
	}
	scope := ""
	if key.Live {
		scope = " among rows that are not deleted"
	}
	c.report(remedy, "the table lacks the unique key on (%s)%s", c.spell(key), scope)
}

// reportDifference is for an index and a key that have the same columns.
func (c *checker) reportDifference(x index, key storage.UniqueKey) {
	var problem, remedy string
	switch list, entry := listOf(key), c.entry(key); {
	case x.coversRowsOf(key):
		problem = fmt.Sprintf("differs in letter case from %s in %s", entry, list)
		remedy = fmt.Sprintf("write that as %s, or replace the index by the one that migrations.Create writes", c.entry(x.UniqueKey))
	case x.live.HoldsForAll():
		problem = "holds for deleted rows too"
		remedy = fmt.Sprintf("move %s to Unique, or replace the index by the one that migrations.Create writes", entry)
	case x.Live:
		problem, remedy = "holds only for rows that are not deleted", fmt.Sprintf("move %s to UniqueLive", entry)
	default:
		problem, remedy = "holds only where "+x.live.Where, fmt.Sprintf("take %s out of %s", entry, list)
		if x.live.WhileNull != "" && c.schema == c.root && c.schema.Deleted == 0 {
			remedy += fmt.Sprintf(" or, if %s marks deleted rows, name that in Mapping.SoftDelete and move the key to UniqueLive", x.live.WhileNull)
		}
	}
	c.report(remedy, "the unique key %s on (%s) %s", x.live.Name, spellLive(x.live), problem)
}

func listOf(key storage.UniqueKey) string {
	if key.Live {
		return "UniqueLive"
	}
	return "Unique"
}

func (c *checker) parts(key storage.UniqueKey) []string {
	names := c.schema.Names(key.Columns)
	for i, column := range key.Columns {
		if slices.Contains(key.Lower, column) {
			names[i] = "lower(" + names[i] + ")"
		}
	}
	return names
}

func (c *checker) spell(key storage.UniqueKey) string { return strings.Join(c.parts(key), ", ") }

// entry returns a key as a mapping lists it.
func (c *checker) entry(key storage.UniqueKey) string {
	if own := c.tenantAside(key.Columns); len(own) > 0 {
		key.Columns = own
	}
	return `{"` + strings.Join(c.parts(key), `", "`) + `"}`
}

func spellLive(key storage.LiveKey) string {
	names := slices.Clone(key.Columns)
	for i, name := range names {
		if name == "" {
			names[i] = "an expression"
		} else if slices.Contains(key.Lower, name) {
			names[i] = "lower(" + name + ")"
		}
	}
	return strings.Join(names, ", ")
}
