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
			c := checker{root: r.schema, keys: r.keys, schema: schema, isSingle: r.mapper.IsSingle(schema), live: live}
			all = append(all, c.run()...)
		}
	}
	if len(all) > 0 {
		return &SchemaError{all}
	}
	return nil
}

// A checker compares one table of a mapping, the root's or a child's.
type checker struct {
	root, schema *storage.Schema
	keys         *keyLayout // the root's
	isSingle     bool       // a parent has one such child, or none
	live         *storage.Live
	found        []Mismatch
}

func (c *checker) report(remedy, format string, args ...any) {
	if m := (Mismatch{Table: c.schema.Name, Problem: fmt.Sprintf(format, args...), Remedy: remedy}); !slices.Contains(c.found, m) {
		c.found = append(c.found, m)
	}
}

func (c *checker) run() []Mismatch {
	if len(c.live.Columns) == 0 {
		c.report("create it, for which migrations.Create writes the SQL, or correct the name in the mapping", "the table does not exist")
		return c.found
	}
	for i := range c.schema.Columns {
		c.checkColumn(i)
	}
	for _, misfit := range c.live.Misfits {
		c.report(misfit.Remedy, "%s", misfit.Problem)
	}
	if c.live.IsView {
		return c.found
	}
	for _, column := range c.live.Columns {
		if !column.Nullable && !column.Filled && c.schema.Index(column.Name) < 0 {
			remedy := "map it, or give it a default"
			if c.root.HasTenant && c.root.Index(column.Name) == 0 {
				remedy = "take NoTenant off this child and those above it"
			}
			c.report(remedy, "column %s is NOT NULL and not mapped, so inserts would fail", column.Name)
		}
	}
	c.checkKeys()
	return c.found
}

func (c *checker) checkColumn(i int) {
	schema, name := c.schema, c.schema.Columns[i].Name
	at := slices.IndexFunc(c.live.Columns, func(l storage.LiveColumn) bool { return l.Name == name })
	if at < 0 {
		at = slices.IndexFunc(c.live.Columns, func(l storage.LiveColumn) bool { return strings.EqualFold(l.Name, name) })
		if at >= 0 && !c.live.FoldsCase {
			c.report(fmt.Sprintf("write it as %q in the mapping", c.live.Columns[at].Name), "column %s is missing", name)
			return
		}
	}
	if at < 0 {
		role, remedy := c.describeMissing(i)
		c.report(remedy, "%s %s is missing", role, name)
		return
	}
	switch live := c.live.Columns[at]; {
	case schema == c.root && i < schema.KeyLen:
		c.checkKeyPart(i, live)
	case schema == c.root && i == schema.Version && live.Nullable && !c.live.IsView:
		c.report("fill it with 0 and make it NOT NULL", "the version column %s is nullable", name)
	case schema == c.root && i == schema.Deleted:
		c.checkDeleted(name, live)
	case schema.Serial && i == schema.KeyLen-1 && (textType.MatchString(live.Type) || !live.Filled && !c.live.IsView):
		c.report("make it an identity column, or take SerialKey off the child", "the database does not generate integers for the key column %s", name)
	}
}

// describeMissing returns what a column is for, and what to do if the table lacks it.
func (c *checker) describeMissing(i int) (role, remedy string) {
	switch schema, isRoot := c.schema, c.schema == c.root; {
	case schema.HasTenant && i == 0 && isRoot:
		return "the tenant column", "add it, or correct Mapping.Tenant"
	case schema.HasTenant && i == 0:
		return "the tenant column", "add it and fill it from the parent's rows, or set Child.NoTenant"
	case i < len(schema.Link):
		return "the parent column", "add it, or correct Child.ParentColumn or ParentColumns"
	case !isRoot && i == schema.Position && i < schema.KeyLen:
		return "the position column", "add it, set Child.PositionColumn, or set Child.Unordered and a KeyColumn"
	case !isRoot && i == schema.Position:
		return "the position column", "add it, set Child.PositionColumn, or set Child.Unordered"
	case !isRoot && i < schema.KeyLen:
		return "the key column", "add it, or correct Child.KeyColumn and its field's tag"
	case i < schema.KeyLen && c.keys.isComposite:
		return "the key column", "add it, or correct Mapping.KeyColumns and its field's tag"
	case i < schema.KeyLen:
		return "the id column", "add it, or name the table's key in Mapping.IDColumn or KeyColumns"
	case i == schema.Version:
		return "the version column", "add it as BIGINT NOT NULL DEFAULT 1; migrations.Adopt writes the SQL"
	case i == schema.Deleted:
		return "the soft-delete column", "add it as a nullable timestamp, or correct Mapping.SoftDelete"
	}
	return "column", `add it, correct its name in the mapping, or tag the field db:"-"`
}

var (
	integerType = regexp.MustCompile(`(?i)^(tiny|small|medium|big)?int(eger|\d)?$`)
	textType    = regexp.MustCompile(`(?i)^(uuid|text|(var)?char)`)
	timeType    = regexp.MustCompile(`(?i)date|timestamp`)
)

// checkKeyPart checks a column of the root's key, the tenant's included.
func (c *checker) checkKeyPart(i int, live storage.LiveColumn) {
	role, toIntegers, toText := "id", "set Mapping.Key to SerialKey, or to IntegerKey if you choose the ids", "set Mapping.Key to UUIDKey or TextKey"
	if i < c.keys.firstOfID || c.keys.isComposite {
		role, toIntegers, toText = "key", "make its field an integer", "make its field a string or a uuid.UUID"
	}
	kind := c.keys.parts[i].kind
	switch numbered := kind == IntegerKey || kind == SerialKey; {
	case c.keys.isUnsure(i): // it takes the column's kind
	case !numbered && integerType.MatchString(live.Type):
		c.report(toIntegers, "the %s column %s holds integers", role, live.Name)
	case numbered && textType.MatchString(live.Type):
		c.report(toText, "the %s column %s does not hold integers", role, live.Name)
	case kind == SerialKey && !live.Filled && !c.live.IsView:
		c.report("make it an identity column, or use IntegerKey", "the database does not generate the id column %s", live.Name)
	}
}

func (c *checker) checkDeleted(name string, live storage.LiveColumn) {
	holdsTimes := timeType.MatchString(live.Type) || c.live.TimesAreText && (live.Type == "" || textType.MatchString(live.Type))
	switch {
	case slices.ContainsFunc(c.live.Misfits, func(m storage.Misfit) bool { return m.Column == name }):
	case !holdsTimes:
		c.report("name a nullable timestamp in Mapping.SoftDelete", "the soft-delete column %s is of type %s, which holds no times", name, live.Type)
	case !live.Nullable && !c.live.IsView:
		c.report("let it be NULL, and set it so in the rows that are not deleted", "the soft-delete column %s is NOT NULL", name)
	}
}
