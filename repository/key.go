package repository

import (
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// KeyKind is the kind of value in a table's id column. An id that cannot be of
// that kind is domain.ErrNotFound to a find and domain.ErrInvalidID to a save.
type KeyKind int

// The kinds of key.
const (
	// UUIDKey ids are UUIDs. All spellings of one are the same id.
	UUIDKey KeyKind = iota
	// TextKey ids are any text but the empty one. They match exactly.
	TextKey
	// IntegerKey ids are 64-bit integers that the application chooses.
	IntegerKey
	// SerialKey ids are 64-bit integers that the database chooses when it
	// inserts an aggregate that has none.
	SerialKey
)

func (k KeyKind) kind() storage.Kind {
	if k == IntegerKey || k == SerialKey {
		return storage.IntKind
	}
	return storage.TextKind
}

// keyOf returns the key for an id.
func (k KeyKind) keyOf(id string) (storage.Key, error) {
	value, err := k.parse(id)
	if err != nil {
		return "", err
	}
	return storage.KeyOf(value), nil
}

// parse returns the column's value for an id.
func (k KeyKind) parse(id string) (any, error) {
	switch {
	case id == "":
		return nil, fmt.Errorf("%w: it is empty; give the aggregate one with domain.NewRoot, "+
			"or set Mapping.Key to SerialKey if the database chooses it", domain.ErrInvalidID)
	case k == UUIDKey:
		canonical, err := domain.ParseID[KeyKind](id)
		if err != nil {
			return nil, fmt.Errorf("%w; for other kinds of id, set Mapping.Key", err)
		}
		return string(canonical), nil
	case k == TextKey:
		if err := codec.CheckText(id); err != nil {
			return nil, fmt.Errorf("%w: %w", domain.ErrInvalidID, err)
		}
		return id, nil
	}
	return domain.ID[KeyKind](id).Int64()
}

// stored returns the id that a column's value stands for. It refuses a value
// that a save would not find again.
func (k KeyKind) stored(value any) (string, error) {
	id := storage.Text(value)
	ok := id != ""
	switch k {
	case UUIDKey:
		canonical, _ := domain.ParseID[KeyKind](id)
		ok = ok && string(canonical) == id
	case IntegerKey, SerialKey:
		_, ok = storage.Int(value)
	}
	if !ok {
		return "", fmt.Errorf("the stored id %.200q is not of the mapping's kind: set Mapping.Key to match the column", id)
	}
	return id, nil
}
