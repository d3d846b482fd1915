package mariadb

import (
	"context"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// Each catalog table is told the table's name, or the server would open every table to fill it.
const foreignKeysSQL = `SELECT k.constraint_name, k.column_name, k.referenced_table_schema, k.referenced_table_schema = DATABASE(),
		k.referenced_table_name, k.referenced_column_name, r.delete_rule, r.update_rule
	FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r USING (constraint_name)
	WHERE k.table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND k.table_name = ? AND k.referenced_table_name IS NOT NULL
		AND r.constraint_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND r.table_name = ?
	ORDER BY 1`

// ForeignKeys implements sqlengine.Referrer.
func (*Dialect) ForeignKeys(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) ([]storage.Row, error) {
	schema, table := t.NameParts()
	return sqlengine.Query(ctx, conn, foreignKeysSQL, schema, table, schema, table)
}

const dependentsSQL = `SELECT referenced_column_name FROM information_schema.key_column_usage
	WHERE referenced_table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND referenced_table_name = ?
	UNION ALL SELECT NULL FROM information_schema.triggers
	WHERE event_object_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND event_object_table = ?`

// Dependents implements sqlengine.Referrer.
func (*Dialect) Dependents(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) ([]storage.Row, error) {
	schema, table := t.NameParts()
	return sqlengine.Query(ctx, conn, dependentsSQL, schema, table, schema, table)
}
