package repository

import (
	"fmt"
	"slices"
	"strings"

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

// A keyLayout turns ids into the values of a table's key columns, and back.
type keyLayout struct {
	// parts has one for each key column, the tenant's included.
	parts []keyPart
	// firstOfID is the first column that is not the tenant's.
	firstOfID int
	// isComposite says that its ids are those of domain.CompositeID.
	isComposite bool
}

type keyPart struct {
	kind KeyKind
	// asText says that its values are text in Go, though they are integers in the table.
	asText bool
	// isUnsure says that it is text only for want of a field that says otherwise.
	isUnsure bool
}

func newKeyLayout(schema *storage.Schema, id KeyKind, isComposite bool) *keyLayout {
	l := &keyLayout{parts: make([]keyPart, schema.KeyLen), isComposite: isComposite}
	if schema.HasTenant {
		l.firstOfID = 1
	}
	for i, column := range schema.Columns[:schema.KeyLen] {
		switch {
		case i >= l.firstOfID && !isComposite:
			l.parts[i].kind = id
		case column.Kind == storage.IntKind:
			l.parts[i].kind = IntegerKey
		case !column.IsUUID:
			l.parts[i] = keyPart{kind: TextKey, isUnsure: true}
		}
	}
	return l
}

// in returns the layout in a live table, whose types tell how each part is spelt.
func (l *keyLayout) in(schema *storage.Schema, live *storage.Live) *keyLayout {
	known := *l
	known.parts = slices.Clone(l.parts)
	for _, column := range live.Columns {
		switch i := schema.Index(column.Name); {
		case i < 0 || i >= len(l.parts) || !l.parts[i].isUnsure:
		case integerType.MatchString(column.Type):
			known.parts[i] = keyPart{kind: IntegerKey, asText: true}
		case strings.EqualFold(column.Type, "uuid"):
			known.parts[i].kind = UUIDKey
		}
	}
	return &known
}

// parse returns the column's value for any spelling of it.
func (p keyPart) parse(text string) (any, error) {
	switch p.kind {
	case UUIDKey:
		canonical, err := domain.ParseID[KeyKind](text)
		return string(canonical), err
	case TextKey:
		if err := codec.CheckText(text); err != nil {
			return nil, fmt.Errorf("%w: %w", domain.ErrInvalidID, err)
		}
		return text, nil
	}
	n, err := domain.ID[KeyKind](text).Int64()
	if p.asText {
		return storage.Text(n), err
	}
	return n, err
}

// parse appends the values that an id stands for.
func (l *keyLayout) parse(key storage.Row, id string) (storage.Row, error) {
	parts := l.parts[l.firstOfID:]
	switch {
	case id == "":
		return nil, fmt.Errorf("%w: it is empty; give the aggregate one with domain.NewRoot, "+
			"or set Mapping.Key to SerialKey if the database chooses it", domain.ErrInvalidID)
	case !l.isComposite:
		value, err := parts[0].parse(id)
		if err != nil && parts[0].kind == UUIDKey {
			err = fmt.Errorf("%w; for other kinds of id, set Mapping.Key", err)
		}
		return append(key, value), err
	}
	texts := domain.ID[KeyKind](id).Parts()
	if len(texts) != len(parts) {
		return nil, fmt.Errorf("%w: the key has %d parts, and the id %d: make it with domain.CompositeID", domain.ErrInvalidID, len(parts), len(texts))
	}
	for i, text := range texts {
		value, err := parts[i].parse(text)
		if err != nil {
			return nil, err
		}
		key = append(key, value)
	}
	return key, nil
}

// id returns the id in a row that starts with a key.
func (l *keyLayout) id(row storage.Row) string {
	if l.isComposite {
		return string(domain.CompositeID[KeyKind](row[l.firstOfID:len(l.parts)]...))
	}
	return storage.Text(row[l.firstOfID])
}

// storedID is id for a row from the store. It refuses one that a save would not find again.
func (l *keyLayout) storedID(row storage.Row) (string, error) {
	id := l.id(row)
	ok := id != ""
	for i, part := range l.parts {
		switch ok = ok && row[i] != nil; part.kind {
		case UUIDKey:
			text := storage.Text(row[i])
			canonical, _ := domain.ParseID[KeyKind](text)
			ok = ok && string(canonical) == text
		case IntegerKey, SerialKey:
			_, isInt := row[i].(int64)
			ok = ok && isInt
		}
	}
	if !ok {
		return "", fmt.Errorf("the stored id %.200q is not of the mapping's kind: set Mapping.Key to match the column", id)
	}
	return id, nil
}
