package sqlite

import (
	"context"
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

func describeKeys(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table, quotedSchema, table, schema string) error {
	rows, err := sqlengine.Query(ctx, conn, `SELECT * FROM (
		SELECT l.name, i.name, i.seqno, upper(i.coll) = 'NOCASE', (SELECT sql FROM `+quotedSchema+`.sqlite_master WHERE type = 'index' AND name = l.name)
		FROM pragma_index_list(?1, ?2) l, pragma_index_xinfo(l.name, ?2) i WHERE l."unique" AND i.key ORDER BY l.name, i.seqno)
	UNION ALL SELECT 'rowid', name, 0, false, NULL FROM pragma_table_xinfo(?1, ?2) WHERE `+isRowID, table, schema)
	parts := make([]sqlengine.KeyPart, len(rows))
	for i, row := range rows {
		expressions, where := splitIndex(storage.Text(row[4]))
		parts[i] = sqlengine.KeyPart{Key: storage.Text(row[0]), Column: storage.Text(row[1]), Caseless: sqlengine.IsTrue(row[3]), Where: where}
		if place, _ := storage.Int(row[2]); int(place) < len(expressions) {
			parts[i].Expression = expressions[place]
		}
	}
	t.SetKeys(parts)
	return err
}

// splitIndex takes a CREATE INDEX apart, since SQLite tells its expressions and its condition in no other way.
func splitIndex(definition string) (expressions []string, where string) {
	depth, start := 0, 0
	for _, token := range sqlengine.Tokens(definition) {
		if depth == 1 && (token.Text == "," || token.Text == ")") {
			expressions, start = append(expressions, definition[start:token.Start]), token.Start+1
		}
		switch {
		case token.Text == "(":
			if depth++; depth == 1 {
				start = token.Start + 1
			}
		case token.Text == ")":
			depth--
		case strings.EqualFold(token.Text, "where"):
			return expressions, strings.TrimSpace(definition[token.Start+len(token.Text):])
		}
	}
	return expressions, ""
}
