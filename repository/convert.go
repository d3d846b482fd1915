package repository

import "github.com/lockstep/lockstep/repository/internal/codec"

// A Type says how the values of one Go type are stored.
type Type struct{}

func typesOf([]Type) (codec.Types, error) { return nil, nil }
