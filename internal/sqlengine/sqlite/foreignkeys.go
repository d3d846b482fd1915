package sqlite

import (
	"cmp"
	"context"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// A foreign key that names no columns refers to the primary key.
const targetColumn = `COALESCE(k."to", (SELECT name FROM pragma_table_info(k."table", ?2) WHERE pk = k.seq + 1))`

const foreignKeysSQL = `SELECT k.id, k."from", ?2, ?2 = 'main', k."table", ` + targetColumn + `, k.on_delete, k.on_update
	FROM pragma_foreign_key_list(?1, ?2) k WHERE (SELECT foreign_keys FROM pragma_foreign_keys) ORDER BY k.id`

// ForeignKeys implements sqlengine.Referrer. It returns none unless they are enforced.
func (*Dialect) ForeignKeys(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) ([]storage.Row, error) {
	schema, table := t.NameParts()
	return sqlengine.Query(ctx, conn, foreignKeysSQL, table, cmp.Or(schema, "main"))
}

// Dependents implements sqlengine.Referrer.
func (d *Dialect) Dependents(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) ([]storage.Row, error) {
	schema, table := t.NameParts()
	schema = cmp.Or(schema, "main")
	return sqlengine.Query(ctx, conn, "SELECT "+targetColumn+" FROM "+d.Quote(schema)+`.sqlite_master m, pragma_foreign_key_list(m.name, ?2) k
		WHERE m.type = 'table' AND k."table" = ?1 COLLATE NOCASE`, table, schema)
}
