package postgres

import (
	"context"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

const foreignKeysSQL = `WITH action(code, name) AS (
	VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'))
SELECT c.conname::text, a.attname::text, s.nspname::text, pg_table_is_visible(t.oid), t.relname::text, b.attname::text,
	(SELECT name FROM action WHERE code = c.confdeltype::text), (SELECT name FROM action WHERE code = c.confupdtype::text)
FROM pg_catalog.pg_constraint c CROSS JOIN unnest(c.conkey, c.confkey) AS k(own, target)
JOIN pg_catalog.pg_class t ON t.oid = c.confrelid JOIN pg_catalog.pg_namespace s ON s.oid = t.relnamespace
JOIN pg_catalog.pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = k.own
JOIN pg_catalog.pg_attribute b ON b.attrelid = c.confrelid AND b.attnum = k.target
WHERE c.conrelid = to_regclass($1::text) AND c.contype = 'f' ORDER BY 1`

// ForeignKeys implements sqlengine.Referrer.
func (*Dialect) ForeignKeys(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) ([]storage.Row, error) {
	return sqlengine.Query(ctx, conn, foreignKeysSQL, t.QuotedName)
}

// A foreign key may refer to one partition alone.
const dependentsSQL = `SELECT a.attname::text FROM pg_catalog.pg_constraint c
JOIN pg_catalog.pg_attribute a ON a.attrelid = c.confrelid AND a.attnum = ANY (c.confkey)
WHERE c.contype = 'f' AND (c.confrelid = to_regclass($1::text) OR c.confrelid IN (SELECT relid FROM pg_partition_tree(to_regclass($1::text))))`

// Dependents implements sqlengine.Referrer.
func (*Dialect) Dependents(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) ([]storage.Row, error) {
	return sqlengine.Query(ctx, conn, dependentsSQL, t.QuotedName)
}
