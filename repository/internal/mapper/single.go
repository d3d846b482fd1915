package mapper

import (
	"slices"

	"github.com/lockstep/lockstep/repository/storage"
)

// IsSingle reports whether a schema is that of a child of which a parent has one or none.
func (m *Mapper) IsSingle(schema *storage.Schema) bool {
	return slices.ContainsFunc(m.below, func(c *collection) bool { return c.Schema == schema && c.isSingle })
}
