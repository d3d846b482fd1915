package domain

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// ID names an aggregate of type T, so that an account's id cannot be passed
// for an order's. It holds a UUID, a decimal integer or text, as the table does, or
// several of them; see [CompositeID].
type ID[T any] string

// NewID returns a UUIDv7. Later ids sort higher, which keeps an index compact.
func NewID[T any]() ID[T] { return IDFromUUID[T](uuid.Must(uuid.NewV7())) }

// ParseID returns the canonical form of a UUID in any usual spelling: either
// case, without hyphens, in braces, as a URN, or with space around it.
// Anything else is an [ErrInvalidID]. For other kinds of key, convert the text,
// as in ID[Account](s): a repository checks and normalises every id that it gets.
func ParseID[T any](s string) (ID[T], error) {
	if isCanonical(s) {
		return ID[T](s), nil
	}
	u, err := ID[T](s).UUID()
	if err != nil {
		return "", err
	}
	return IDFromUUID[T](u), nil
}

// isCanonical runs for each row that is loaded. It uses a table, since tests of each
// digit's range would be mispredicted.
func isCanonical(s string) bool {
	const form = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(s) != len(form) {
		return false
	}
	for i := range len(form) {
		if formOf[s[i]] != form[i] {
			return false
		}
	}
	return true
}

var formOf = func() (table [256]byte) {
	for _, digit := range "0123456789abcdef" {
		table[digit] = 'x'
	}
	table['-'] = '-'
	return table
}()

// IDFromUUID returns the id of the row whose key is u.
func IDFromUUID[T any](u uuid.UUID) ID[T] { return ID[T](u.String()) }

// IDFromInt64 returns the id of the row whose key is n.
func IDFromInt64[T any](n int64) ID[T] { return ID[T](strconv.FormatInt(n, 10)) }

// String returns the id as text.
func (id ID[T]) String() string { return string(id) }

// UUID returns the id as a UUID, or an [ErrInvalidID].
func (id ID[T]) UUID() (uuid.UUID, error) {
	s := strings.TrimSpace(string(id))
	if strings.HasPrefix(s, "{") && strings.HasSuffix(s, "}") {
		s = s[1 : len(s)-1]
	}
	// Parse alone takes any two characters for braces.
	u, err := uuid.Parse(s)
	if err != nil || uuid.Validate(s) != nil {
		return uuid.Nil, fmt.Errorf("%w: %.64q is not a UUID", ErrInvalidID, string(id))
	}
	return u, nil
}

// Int64 returns the id as an integer, or an [ErrInvalidID].
func (id ID[T]) Int64() (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(string(id)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %.64q is not a 64-bit integer", ErrInvalidID, string(id))
	}
	return n, nil
}
