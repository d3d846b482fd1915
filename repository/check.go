package repository

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// SchemaError lists the ways in which the live tables do not fit a mapping.
type SchemaError struct {
	Mismatches []Mismatch
}

// Mismatch is one thing to mend, in a table or in the mapping.
type Mismatch struct {
	Table, Problem, Remedy string
}

func (e *SchemaError) Error() string {
	var b strings.Builder
	b.WriteString("the mapping does not fit the database:")
	for _, m := range e.Mismatches {
		fmt.Fprintf(&b, "\n  %s: %s: %s", m.Table, m.Problem, m.Remedy)
	}
	return b.String()
}

// Check compares the mapping with the live tables, and returns a [*SchemaError]
// if they differ in their columns, in types that would change a value, or in their unique
// keys. Call it at start-up. The in-memory store always fits.
func (r *WriteRepository[T]) Check(ctx context.Context) (err error) {
	ctx, call := r.start(ctx, "Check", 0)
	defer call.End(ctx, &err)
	var all []Mismatch
	for _, schema := range r.schema.Tree() {
		live, err := r.store.Inspect(ctx, schema)
		if err != nil {
			return err
		}
		if live != nil {
			c := checker{schema: schema, live: live}
			all = append(all, c.run(r.keys.parts[r.schema.KeyLen-1].kind)...)
		}
	}
	if len(all) > 0 {
		return &SchemaError{all}
	}
	return nil
}

type checker struct {
	schema *storage.Schema
	live   *storage.Live
	found  []Mismatch
}

func (c *checker) report(remedy, format string, args ...any) {
	c.found = append(c.found, Mismatch{Table: c.schema.Name, Problem: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (c *checker) run(key KeyKind) []Mismatch {
	if len(c.live.Columns) == 0 {
		c.report("create it, or correct the name in the mapping", "the table does not exist")
		return c.found
	}
	for i, column := range c.schema.Columns {
		c.checkColumn(i, column.Name, key)
	}
	for _, misfit := range c.live.Misfits {
		c.report(misfit.Remedy, "%s", misfit.Problem)
	}
	if c.live.IsView {
		return c.found
	}
	for _, column := range c.live.Columns {
		if !column.Nullable && !column.Filled && c.schema.Index(column.Name) < 0 {
			c.report("map it, or give it a default", "column %s is NOT NULL and not mapped, so inserts would fail", column.Name)
		}
	}
	c.checkKeys()
	return c.found
}

func (c *checker) checkColumn(i int, name string, key KeyKind) {
	at := slices.IndexFunc(c.live.Columns, func(l storage.LiveColumn) bool { return l.Name == name })
	if at < 0 {
		at = slices.IndexFunc(c.live.Columns, func(l storage.LiveColumn) bool { return strings.EqualFold(l.Name, name) })
		if at >= 0 && !c.live.FoldsCase {
			c.report(fmt.Sprintf("write it as %q in the mapping", c.live.Columns[at].Name), "column %s is missing", name)
			return
		}
	}
	isVersion := c.schema.Version > 0 && i == c.schema.Version
	switch {
	case at < 0 && isVersion:
		c.report("add it as BIGINT NOT NULL DEFAULT 1; migrations.Adopt writes the SQL", "the version column %s is missing", name)
	case at < 0:
		c.report(`add it, correct its name in the mapping, or tag the field db:"-"`, "column %s is missing", name)
	case isVersion && c.live.Columns[at].Nullable && !c.live.IsView:
		c.report("fill it with 0 and make it NOT NULL", "the version column %s is nullable", name)
	case c.schema.Version > 0 && i == c.schema.KeyLen-1:
		c.checkID(c.live.Columns[at], key)
	}
}

var (
	integerType = regexp.MustCompile(`(?i)^(tiny|small|medium|big)?int(eger|\d)?$`)
	textType    = regexp.MustCompile(`(?i)^(uuid|text|(var)?char)`)
)

func (c *checker) checkID(id storage.LiveColumn, key KeyKind) {
	switch numbered := key == IntegerKey || key == SerialKey; {
	case !numbered && integerType.MatchString(id.Type):
		c.report("set Mapping.Key to SerialKey, or to IntegerKey if you choose the ids", "the id column %s holds integers", id.Name)
	case numbered && textType.MatchString(id.Type):
		c.report("set Mapping.Key to UUIDKey or TextKey", "the id column %s does not hold integers", id.Name)
	case key == SerialKey && !id.Filled && !c.live.IsView:
		c.report("make it an identity column, or use IntegerKey", "the database does not generate the id column %s", id.Name)
	}
}

func (c *checker) checkKeys() {
	id := c.schema.Columns[0].Name
	idIsUnique := false
	inUse := make([]bool, len(c.schema.Unique))
	for _, live := range c.live.Unique {
		columns := make([]int, len(live.Columns))
		for i, name := range live.Columns {
			columns[i] = c.schema.Index(name)
		}
		same := func(key []int) bool {
			return slices.Equal(slices.Sorted(slices.Values(key)), slices.Sorted(slices.Values(columns)))
		}
		at := slices.IndexFunc(c.schema.Unique, func(key storage.UniqueKey) bool { return same(key.Columns) })
		if at >= 0 {
			inUse[at] = true
		}
		switch {
		case c.schema.Version > 0 && same([]int{0}):
			idIsUnique = idIsUnique || !live.Deferrable
		case at >= 0, slices.Contains(columns, -1): // in memory an unmapped column has no values to clash
		case slices.Contains(columns, 0) && slices.Contains(columns, c.schema.KeyLen-1): // the key implies it
		default:
			c.report(fmt.Sprintf(`add {"%s"} to Unique, so that the in-memory store enforces it too`, strings.Join(live.Columns, `", "`)),
				"the mapping lacks the unique key %s on (%s)", live.Name, strings.Join(live.Columns, ", "))
		}
	}
	if c.schema.Version > 0 && !idIsUnique {
		c.report("give it a primary key or a unique index of its own, not deferrable", "the id column %s is not unique", id)
	}
	for i, key := range c.schema.Unique {
		if !inUse[i] {
			c.report("create the index, or take the key out of Unique", "the table lacks the unique key on (%s)",
				strings.Join(c.schema.Names(key.Columns), ", "))
		}
	}
}
