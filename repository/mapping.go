package repository

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/internal/mapper"
)

// Mapping says where aggregates of type T are stored. Only Table is required.
// Names are quoted in SQL, so their letter case must be the database's.
type Mapping[T any] struct {
	// Table is "accounts" or, with a schema, "billing.accounts".
	Table string
	// Name stands for the type in errors, events and the names of streams. It defaults to
	// the Go type's, such as "bank.Account". Set it, so that those outlast a renaming.
	Name string
	// IDColumn defaults to "id". It must be unique, within a tenant. It may have a field.
	IDColumn string
	// VersionColumn defaults to "lock_version". It is an integer, NOT NULL, and may have a field.
	VersionColumn string
	// Key is the kind of id. The default is [UUIDKey].
	Key KeyKind
	// KeyColumns, in place of IDColumn and Key, names a key of several columns, each of
	// which has a field. Its ids are those of domain.CompositeID.
	KeyColumns []string
	// Tenant names the column that says whose a row is, in the children's tables too. Each
	// call then needs [WithTenant] or [AllTenants]. The column may have a field.
	Tenant string
	// SoftDelete names a nullable time column, which a delete sets instead of removing
	// the row. See [WithDeleted] and [WriteRepository.Restore]. It may have a field.
	SoftDelete string
	// Unique lists the table's other unique keys, so that the in-memory store enforces
	// them too. A part is a column, or a call such as "lower(email)". The tenant is a part of each.
	Unique [][]string
	// UniqueLive lists those that hold only among rows that are not soft-deleted.
	UniqueLive [][]string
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
	if len(m.KeyColumns) > 0 && (m.Key != UUIDKey || m.IDColumn != "") {
		return errors.New("it has KeyColumns, whose fields give the kinds of their values: remove Key and IDColumn")
	}
	if err := codec.CheckText(m.Name); err != nil {
		return fmt.Errorf("its Name: %w", err)
	}
	r.via, r.beforeSave = m.State, m.BeforeSave
	if r.via.row != nil {
		if r.via.to == nil {
			return errors.New("a function given to Via is nil")
		}
		record = r.via.row
	}
	spec := mapper.Spec{
		Table: m.Table, IDColumn: m.IDColumn, VersionColumn: m.VersionColumn,
		KeyColumns: m.KeyColumns, Tenant: m.Tenant, SoftDelete: m.SoftDelete,
		IDKind: m.Key.kind(), IsUUID: m.Key == UUIDKey, Serial: m.Key == SerialKey, Unique: m.Unique, UniqueLive: m.UniqueLive,
		Children: childSpecs(m.Children, MaxDepth), Root: root,
	}
	if spec.Types, err = typesOf(m.Types); err != nil {
		return err
	}
	if r.mapper, err = mapper.New(record, spec); err != nil {
		return err
	}
	r.schema = r.mapper.Schema
	r.keys = newKeyLayout(r.schema, m.Key, len(m.KeyColumns) > 0)
	if !slices.ContainsFunc(r.keys.parts, func(part keyPart) bool { return part.isUnsure }) {
		r.liveKeys.Store(r.keys)
	}
	return store.Open(r.schema)
}

// stateOf returns the inside of an aggregate's Root.
func (r *WriteRepository[T]) stateOf(a *T) *rootstate.State {
	root := reflect.ValueOf(a).Elem().FieldByIndex(r.root).Addr().Interface()
	return (*rootstate.State)(root.(*domain.Root[T]))
}
