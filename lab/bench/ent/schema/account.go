// Package schema describes the benchmark's table to ent.
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema/field"
)

// Account is a row of the accounts table.
type Account struct{ ent.Schema }

// Fields lists its columns.
func (Account) Fields() []ent.Field {
	return []ent.Field{
		field.String("id"),
		field.Int64("lock_version"),
		field.String("owner"),
		field.String("email"),
		field.String("currency"),
		field.Int64("balance"),
		field.Time("changed_at"),
	}
}
