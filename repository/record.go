package repository

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
	"github.com/lockstep/lockstep/repository/storage"
)

// State says how an aggregate's fields become columns. See [Via].
type State[T any] struct {
	row  reflect.Type
	to   func(*T) reflect.Value
	from func(reflect.Value) (*T, error)
}

// Via maps an aggregate with private fields through a struct Row that has the db
// tags. Neither function deals with the id or the version: the repository reads
// and sets the Root itself. An error of from fails the load.
func Via[T, Row any](to func(*T) Row, from func(Row) (*T, error)) State[T] {
	s := State[T]{row: reflect.TypeFor[Row]()}
	if to == nil || from == nil {
		return s
	}
	s.to = func(a *T) reflect.Value {
		row := to(a)
		return reflect.ValueOf(&row).Elem()
	}
	s.from = func(record reflect.Value) (*T, error) {
		a, err := from(*record.Addr().Interface().(*Row))
		if a == nil && err == nil {
			err = errors.New("the from function of Via returned nil")
		}
		return a, err
	}
	return s
}

// record returns the struct that holds a's columns: a itself, or its Row.
func (s *State[T]) record(a *T) reflect.Value {
	if s.row == nil {
		return reflect.ValueOf(a).Elem()
	}
	return s.to(a)
}

// build returns the aggregate whose record fill fills.
func (s *State[T]) build(fill func(reflect.Value) error) (*T, error) {
	if s.row == nil {
		a := new(T)
		return a, fill(reflect.ValueOf(a).Elem())
	}
	record := reflect.New(s.row).Elem()
	if err := fill(record); err != nil {
		return nil, err
	}
	return s.from(record)
}

// absorb carries a change of a's record over to a. It sets only the fields that
// the change affects, since a may hold more than its Row does.
func (s *State[T]) absorb(a *T, record reflect.Value) error {
	if s.row == nil {
		return nil
	}
	unchanged := s.to(a)
	if reflect.DeepEqual(unchanged.Addr().Interface(), record.Addr().Interface()) {
		return nil
	}
	after, err := s.from(record)
	if err != nil {
		return err
	}
	before, err := s.from(unchanged)
	if err != nil {
		// It may insist on a value that only the database supplies.
		before = new(T)
	}
	field := func(a *T, i int) reflect.Value {
		f := reflect.ValueOf(a).Elem().Field(i)
		return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
	}
	for i := range reflect.TypeFor[T]().NumField() {
		if f := field(after, i); f.Kind() != reflect.Func && !reflect.DeepEqual(field(before, i).Interface(), f.Interface()) {
			field(a, i).Set(f)
		}
	}
	return nil
}

// encode returns the record's row, less the columns that have no field.
func (l *layout) encode(record reflect.Value) (row storage.Row, err error) {
	row = make(storage.Row, len(l.fields))
	for i, f := range l.fields {
		if f != nil {
			if row[i], err = f.Encode(record); err != nil {
				return nil, err
			}
		}
	}
	return row, nil
}

func (l *layout) decode(record reflect.Value, row storage.Row) error {
	for i, f := range l.fields {
		if f != nil {
			if err := f.Decode(record, row[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// differs reports whether a stored value is not the encoded one.
func (l *layout) differs(column int, stored, encoded any) bool {
	if storage.Equal(stored, encoded) {
		return false
	}
	if f := l.fields[column]; f != nil {
		stored, err := f.Canonical(stored)
		return err != nil || !storage.Equal(stored, encoded)
	}
	return storage.Compare(stored, encoded) != 0
}

// refresh makes the record agree with a row that was written: its times as they
// were rounded, and its read-only columns as the database has them.
func (l *layout) refresh(record reflect.Value, row storage.Row) error {
	for i, f := range l.fields {
		if f != nil && (f.Access == storage.ReadOnly || f.Rounds()) {
			if err := f.Decode(record, row[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// restore builds an aggregate from its row and the rows of its children.
func (r *WriteRepository[T]) restore(row storage.Row, notes rootstate.Notes) (*T, error) {
	id, err := r.key.stored(row[storage.ID])
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", r.name, err)
	}
	version, err := r.versionIn(row)
	if err != nil {
		return nil, r.describe("load", id, err)
	}
	a, err := r.via.build(func(record reflect.Value) error {
		for i, c := range r.collections {
			if err := c.decodeAll(record, notes.Children[i]); err != nil {
				return err
			}
		}
		return r.decode(record, row)
	})
	if err != nil {
		return nil, r.describe("load", id, err)
	}
	*r.stateOf(a) = rootstate.Stored(id, version, notes)
	return a, nil
}

func (r *WriteRepository[T]) versionIn(row storage.Row) (int64, error) {
	version, ok := storage.Int(row[storage.Version])
	if !ok {
		return 0, fmt.Errorf("its version column %s is NULL or no integer: fill it with 0 and make it NOT NULL",
			r.table.Columns[storage.Version].Name)
	}
	return version, nil
}

// describe says which aggregate an error is about.
func (r *WriteRepository[T]) describe(verb, id string, err error) error {
	return fmt.Errorf("%s %s %.200q: %w", verb, r.name, id, err)
}

func (r *WriteRepository[T]) notFound(id string) error {
	var hint string
	if _, err := r.key.parse(id); err != nil {
		hint = ": no id of the mapping's Key kind reads like that"
	}
	return fmt.Errorf("%s %.200q: %w%s", r.name, id, domain.ErrNotFound, hint)
}
