// Package domain holds what a domain model needs from lockstep: a [Root] to
// embed, a typed [ID], and the errors. It knows nothing of databases.
//
//	type Account struct {
//		domain.Root[Account]
//		Balance int64 `db:"balance"`
//	}
//
//	a := &Account{Root: domain.NewRoot(domain.NewID[Account]())}
//
// Only a repository moves an aggregate's version. An aggregate is not safe for
// concurrent use: each goroutine loads its own, and the version settles who wins.
package domain

import "github.com/lockstep/lockstep/internal/rootstate"

// Root carries an aggregate's id, its version and its unsaved events. Embed it
// by value. The zero Root is a new aggregate with no id, as a serial key needs.
//
// JSON does not see a Root. An aggregate that travels as JSON has fields for its id and
// its version too, which the repository keeps in step with the Root.
type Root[T any] rootstate.State

// Aggregate is satisfied by a pointer to a struct T that embeds Root[T].
type Aggregate[T any] interface {
	*T
	root() *Root[T]
}

func (r *Root[T]) root() *Root[T] { return r }

func (r *Root[T]) state() *rootstate.State { return (*rootstate.State)(r) }

// NewRoot returns the Root of a new aggregate, which its first save inserts.
func NewRoot[T any](id ID[T]) Root[T] { return Root[T](rootstate.New(string(id))) }

// RestoreRoot returns the Root of a stored aggregate, for a row that the
// caller's own SQL read. A save writes all its columns, if it is still at version.
func RestoreRoot[T any](id ID[T], version int64) Root[T] {
	return Root[T](rootstate.Stored(string(id), version, rootstate.Origin{}))
}

// ID returns the aggregate's id.
func (r Root[T]) ID() ID[T] { return ID[T](r.state().ID()) }

// Version returns the version last loaded or saved, and 0 before that.
func (r Root[T]) Version() int64 { return r.state().Version() }

// IsNew reports whether a save would insert. It is not the same as being at
// version 0, where a row that is older than the version column may stand.
func (r Root[T]) IsNew() bool { return !r.state().IsStored() }

// Equal reports whether both name the same version of the same aggregate.
func (r Root[T]) Equal(other Root[T]) bool { return r.state().Same(other.state()) }

// Record notes a domain event. The next save or delete hands it to the
// repository's sink in the same transaction; a rollback gives it back.
func (r *Root[T]) Record(event any) { r.state().Record(event) }

// Events returns the events recorded since the last save, oldest first.
func (r Root[T]) Events() []any { return r.state().Events() }
