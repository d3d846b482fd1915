package repository

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/repository/internal/mapper"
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
	// Types lists the types that cannot have Scan and Value methods; see [Convert].
	Types []Type
	// BeforeSave is called before each insert or update, for a field such as
	// updated_at. The aggregate's IsNew tells the two apart.
	BeforeSave func(*T)
}

// bind checks the mapping and opens its tables.
func (r *WriteRepository[T]) bind(store Store, m Mapping[T]) (err error) {
	record, root := reflect.TypeFor[T](), reflect.TypeFor[domain.Root[T]]()
	if r.root = rootstate.Field(record, root); r.root == nil {
		return fmt.Errorf("%v must embed domain.Root by value, not through a pointer", record)
	}
	if m.Key < UUIDKey || m.Key > SerialKey {
		return fmt.Errorf("unknown Key %d: use UUIDKey, TextKey, IntegerKey or SerialKey", m.Key)
	}
	r.key, r.via, r.beforeSave = m.Key, m.State, m.BeforeSave
	if r.via.row != nil {
		if r.via.to == nil {
			return errors.New("a function given to Via is nil")
		}
		record = r.via.row
	}
	spec := mapper.Spec{
		Table: m.Table, IDColumn: m.IDColumn, VersionColumn: m.VersionColumn,
		IDKind: m.Key.kind(), Serial: m.Key == SerialKey, Unique: m.Unique, Root: root,
	}
	if spec.Types, err = typesOf(m.Types); err != nil {
		return err
	}
	for _, child := range m.Children {
		spec.Children = append(spec.Children, mapper.Child(child))
	}
	if r.mapper, err = mapper.New(record, spec); err != nil {
		return err
	}
	r.schema = r.mapper.Schema
	return store.Open(r.schema)
}

// stateOf returns the inside of an aggregate's Root.
func (r *WriteRepository[T]) stateOf(a *T) *rootstate.State {
	root := reflect.ValueOf(a).Elem().FieldByIndex(r.root).Addr().Interface()
	return (*rootstate.State)(root.(*domain.Root[T]))
}
