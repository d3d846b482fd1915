package repository

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/internal/scoped"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// Mapping says where aggregates of type T are stored. Only Table is required.
// Names are quoted in SQL, so their letter case must be the database's.
type Mapping[T any] struct {
	// Table is "accounts" or, with a schema, "billing.accounts".
	Table string
	// IDColumn defaults to "id". It must be unique.
	IDColumn string
	// VersionColumn defaults to "lock_version". It is an integer, NOT NULL.
	VersionColumn string
	// Key is the kind of id. The default is [UUIDKey].
	Key KeyKind
	// Unique lists the table's other unique keys, so that the in-memory store
	// enforces them too.
	Unique [][]string
	// State maps private fields; see [Via]. By default T's own db tags count.
	State State[T]
	// Children lists the collections that have tables of their own.
	Children []Child
	// BeforeSave is called before each insert or update, for a field such as
	// updated_at. The aggregate's IsNew tells the two apart.
	BeforeSave func(*T)
}

// rootColumns is the number of columns ahead of the fields: the id and version.
const rootColumns = 2

// bind checks the mapping and opens its tables.
func (r *WriteRepository[T]) bind(m Mapping[T]) error {
	root, err := rootField[T]()
	if err != nil {
		return err
	}
	if m.Key < UUIDKey || m.Key > SerialKey {
		return fmt.Errorf("unknown Key %d: use UUIDKey, TextKey, IntegerKey or SerialKey", m.Key)
	}
	r.root, r.key, r.via, r.beforeSave = root, m.Key, m.State, m.BeforeSave
	recordType := reflect.TypeFor[T]()
	if r.via.row != nil {
		if r.via.to == nil {
			return errors.New("a function given to Via is nil")
		}
		recordType = r.via.row
	}
	schema := &storage.Schema{KeyLen: 1, Versioned: true, Serial: m.Key == SerialKey}
	if r.collections, err = newCollections(r.store, recordType, m.Children); err != nil {
		return err
	}
	for _, c := range r.collections {
		schema.Children = append(schema.Children, c.table.Schema)
	}
	fields, err := codec.Fields(recordType, func(f reflect.StructField) bool {
		return f.Type == reflect.TypeFor[domain.Root[T]]() ||
			slices.ContainsFunc(r.collections, func(c *collection) bool { return slices.Equal(c.index, f.Index) })
	})
	if err != nil {
		return err
	}
	schema.Columns = []storage.Column{
		{Name: cmp.Or(strings.TrimSpace(m.IDColumn), "id"), Access: storage.InsertOnly},
		{Name: cmp.Or(strings.TrimSpace(m.VersionColumn), "lock_version"), Access: storage.InsertOnly},
	}
	return r.open(r.store, schema, m.Table, fields, m.Unique)
}

// rootField finds the embedded Root.
func rootField[T any]() ([]int, error) {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Struct {
		for _, f := range reflect.VisibleFields(t) {
			if f.Anonymous && f.Type == reflect.TypeFor[domain.Root[T]]() {
				if _, err := reflect.Zero(t).FieldByIndexErr(f.Index); err == nil {
					return f.Index, nil
				}
			}
		}
	}
	return nil, fmt.Errorf("%v must embed domain.Root by value, not through a pointer", t)
}

// stateOf returns the inside of an aggregate's Root.
func (r *WriteRepository[T]) stateOf(a *T) *rootstate.State {
	root := reflect.ValueOf(a).Elem().FieldByIndex(r.root).Addr().Interface()
	return (*rootstate.State)(root.(*domain.Root[T]))
}

// A layout ties the fields of a struct, its record, to the columns of a table.
type layout struct {
	table *scoped.Table
	// fields holds the field of each column, and nil for a column that the
	// repository fills itself, such as the version.
	fields []*codec.Field
}

// open adds the fields to the columns that the schema already has, and opens it.
// A column that is there without a name is the place of the first field.
func (l *layout) open(store Store, schema *storage.Schema, name string, fields []codec.Field, unique [][]string) (err error) {
	schema.Name = strings.TrimSpace(name)
	if parts := strings.Split(schema.Name, "."); len(parts) > 2 || slices.Contains(parts, "") || codec.CheckText(name) != nil {
		return fmt.Errorf(`the Table is %q: give a name such as "accounts" or "billing.accounts"`, name)
	}
	l.fields = make([]*codec.Field, len(schema.Columns))
	for i := range fields {
		if at := columnIndex(schema, ""); at >= 0 {
			schema.Columns[at], l.fields[at] = fields[i].Column, &fields[i]
			continue
		}
		schema.Columns, l.fields = append(schema.Columns, fields[i].Column), append(l.fields, &fields[i])
	}
	var twice []error
	for i, c := range schema.Columns {
		if err := codec.CheckText(c.Name); err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
		if first := columnIndex(schema, c.Name); first != i {
			twice = append(twice, l.mappedTwice(schema, first, i))
		}
	}
	if len(twice) > 0 {
		return errors.Join(twice...)
	}
	for _, names := range unique {
		if len(names) == 0 {
			return errors.New("a key in Unique has no columns")
		}
		key := make([]int, len(names))
		for i, name := range names {
			if key[i], err = findColumn(schema, name); err != nil {
				return fmt.Errorf("in Unique: %w", err)
			}
		}
		schema.Unique = append(schema.Unique, key)
	}
	l.table, err = scoped.Open(store, schema)
	return err
}

func (l *layout) mappedTwice(schema *storage.Schema, first, second int) error {
	a, b := l.fields[first], l.fields[second]
	remedy := "give each its own name in the mapping"
	switch field := cmp.Or(b, a); {
	case a != nil && b != nil:
		remedy = fmt.Sprintf(`by fields %s and %s; rename one, or tag it db:"-"`, a.Path, b.Path)
	case field != nil && schema.Versioned:
		remedy = fmt.Sprintf("domain.Root holds the id and the version, so remove field %s and call ID() or Version()", field.Path)
	case field != nil:
		remedy = fmt.Sprintf("the repository fills in a child's parent and position, so remove field %s", field.Path)
	}
	return fmt.Errorf("column %q is mapped twice: %s", schema.Columns[second].Name, remedy)
}

// columnIndex ignores case, since most databases take "ID" and "id" for one.
func columnIndex(schema *storage.Schema, name string) int {
	return slices.IndexFunc(schema.Columns, func(c storage.Column) bool { return strings.EqualFold(c.Name, name) })
}

func findColumn(schema *storage.Schema, name string) (int, error) {
	if i := columnIndex(schema, strings.TrimSpace(name)); i >= 0 {
		return i, nil
	}
	return 0, fmt.Errorf("unknown column %q: the mapping of %s has %s", name, schema.Name, strings.Join(schema.Names(schema.All()), ", "))
}
