package repository

import (
	"errors"
	"reflect"

	"github.com/lockstep/lockstep/repository/internal/codec"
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
	codec.MergeFields(reflect.ValueOf(a).Elem(), reflect.ValueOf(before).Elem(), reflect.ValueOf(after).Elem())
	return nil
}
