package repository

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/repository/internal/codec"
)

// A Type says how the values of one Go type are stored. See [Convert].
type Type struct{ addTo func(codec.Types) error }

// Convert, in a mapping's Types, stores each V as an S, which is a type that a column
// can hold. That applies to fields of type V or *V, to the elements of arrays, to children
// and to finders' conditions, but not inside JSON. It wins over V's own Scan and Value
// methods. A nil pointer is NULL, and neither function sees it. An error of from fails
// the load. Both functions must be safe for concurrent use.
func Convert[V, S any](to func(V) S, from func(S) (V, error)) Type {
	return Type{func(types codec.Types) error { return codec.Convert(types, to, from) }}
}

func typesOf(list []Type) (codec.Types, error) {
	types := codec.Types{}
	for _, t := range list {
		if t.addTo == nil {
			return nil, errors.New("an entry of Types is empty: make it with Convert")
		}
		if err := t.addTo(types); err != nil {
			return nil, fmt.Errorf("in Types: %w", err)
		}
	}
	return types, nil
}
