package mapper

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// A table ties the fields of a struct to the columns of a schema.
type table struct {
	Schema *storage.Schema
	// fields holds the field of each column, or nil.
	fields []*codec.Field
	// first is the first column whose value comes from the record. The fields before it,
	// of the key and the version or of the link to a parent, only follow their columns.
	first int
	// collections has one for each of the schema's Children.
	collections []*collection
}

// A builder gives a table its columns.
type builder struct {
	*table
	spec *Spec
	// left holds the fields that have no column yet.
	left []codec.Field
	// children and childFields are those of the collections that are still to be built.
	children    []Child
	childFields []reflect.StructField
}

func newBuilder(t *table, record reflect.Type, children []Child, spec *Spec) (b *builder, err error) {
	b = &builder{table: t, spec: spec, children: children}
	isChild := func(f reflect.StructField) bool {
		return slices.ContainsFunc(b.childFields, func(child reflect.StructField) bool { return slices.Equal(child.Index, f.Index) })
	}
	for _, child := range children {
		field, err := childField(record, child.Field)
		if err == nil && isChild(field) {
			err = errChildTwice
		}
		if err != nil {
			return nil, fmt.Errorf("child %q: %w", child.Field, err)
		}
		b.childFields = append(b.childFields, field)
	}
	b.left, err = codec.Fields(record, spec.Types, func(f reflect.StructField) bool { return f.Type == spec.Root || isChild(f) })
	return b, err
}

// take finds the field for a column that the mapping names, if it has one. The column is
// then as the field describes it, but for its name and its access.
func (b *builder) take(column storage.Column) (storage.Column, *codec.Field) {
	i := slices.IndexFunc(b.left, func(f codec.Field) bool { return strings.EqualFold(f.Name, column.Name) })
	if i < 0 {
		return column, nil
	}
	f := b.left[i]
	b.left = slices.Delete(b.left, i, i+1)
	f.Name, f.Access, f.Zero = column.Name, column.Access, nil
	return f.Column, &f
}

func (b *builder) add(column storage.Column, field *codec.Field) {
	b.Schema.Columns, b.fields = append(b.Schema.Columns, column), append(b.fields, field)
}

func (b *builder) checkNotTenant(list, name string) error {
	if b.Schema.HasTenant && strings.EqualFold(strings.TrimSpace(name), b.Schema.Columns[0].Name) {
		return fmt.Errorf("%s has the tenant's column, which Mapping.Tenant adds by itself: leave it out", list)
	}
	return nil
}

// complete adds the name, the remaining fields and the unique keys, and checks them.
func (b *builder) complete(name string, unique, uniqueLive [][]string) error {
	schema := b.Schema
	schema.Name = strings.TrimSpace(name)
	if parts := strings.Split(schema.Name, "."); len(parts) > 2 || slices.Contains(parts, "") || codec.CheckText(name) != nil {
		return fmt.Errorf(`the Table is %q: give a name such as "accounts" or "billing.accounts"`, name)
	}
	for _, f := range b.fields {
		if f != nil && f.IsOptional() {
			return fmt.Errorf("field %s holds a key or the like, and is behind a pointer: use the struct itself", f.Path)
		}
	}
	for i := range b.left {
		f := &b.left[i]
		f.IsDecimal = f.HoldsDecimals()
		b.add(f.Column, f)
	}
	var twice []error
	for i, c := range schema.Columns {
		if err := codec.CheckText(c.Name); err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
		if first := schema.Index(c.Name); first != i {
			twice = append(twice, b.mappedTwice(first, i))
		}
	}
	switch {
	case len(twice) > 0:
		return errors.Join(twice...)
	case len(uniqueLive) > 0 && schema.Deleted == 0:
		return errors.New("it has UniqueLive and no SoftDelete: set that, or move the keys to Unique")
	}
	for i, parts := range slices.Concat(unique, uniqueLive) {
		if err := b.addUnique(parts, i >= len(unique)); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) mappedTwice(first, second int) error {
	x, y := b.fields[first], b.fields[second]
	remedy := "give each its own name in the mapping"
	switch {
	case x != nil && y != nil:
		remedy = fmt.Sprintf(`by fields %s and %s; rename one, or tag it db:"-"`, x.Path, y.Path)
	case y != nil:
		remedy = fmt.Sprintf("a child's position is its index in the slice, so remove field %s, or set Child.Unordered to keep it", y.Path)
	}
	return fmt.Errorf("column %q is mapped twice: %s", b.Schema.Columns[second].Name, remedy)
}

var lowerCall = regexp.MustCompile(`(?i)^\s*lower\s*\((.*)\)\s*$`)

// addUnique adds a unique key, which is each tenant's own.
func (b *builder) addUnique(parts []string, live bool) error {
	list := map[bool]string{false: "Unique", true: "UniqueLive"}[live]
	if len(parts) == 0 {
		return fmt.Errorf("a key in %s has no columns", list)
	}
	key := storage.UniqueKey{Live: live}
	for _, part := range parts {
		call := lowerCall.FindStringSubmatch(part)
		if call != nil {
			part = call[1]
		}
		column, err := b.Column(part)
		if err != nil {
			return fmt.Errorf("in %s: %w", list, err)
		}
		if key.Columns = append(key.Columns, column); call != nil {
			if c := b.Schema.Columns[column]; c.IsArray || c.Kind != storage.TextKind && c.Kind != storage.AnyKind {
				return fmt.Errorf("in %s: column %s holds no text: name it without lower()", list, c.Name)
			}
			key.Lower = append(key.Lower, column)
		}
	}
	if b.Schema.HasTenant && !slices.Contains(key.Columns, 0) {
		key.Columns = slices.Insert(key.Columns, 0, 0)
	}
	b.Schema.Unique = append(b.Schema.Unique, key)
	return nil
}
