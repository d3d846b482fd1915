package sqlengine

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/storage"
)

// exactText is a column's type as far as confine needs one.
type exactText struct{ Type }

func (exactText) Arg(value any) any                    { return value }
func (exactText) Exactly(string, func() string) string { return "" }

func confinedTree() *Table {
	table := func(schema *storage.Schema) *Table {
		return &Table{Schema: schema, Quoted: []string{"tenant", "id", "version", "gone"}, Description: Description{Types: []Type{exactText{}}}}
	}
	root := table(&storage.Schema{Name: "shop.orders", HasTenant: true, Version: 2, Deleted: 3})
	root.tree = []*Table{root, table(&storage.Schema{Name: "lines", HasTenant: true}), table(&storage.Schema{Name: "notes"}), table(&storage.Schema{Name: `a"b`, HasTenant: true})}
	return root
}

var standardLexer = Lexer(`--[^\n]*`, "`[^`]*`")

func TestConfineFindsEachUseOfATable(t *testing.T) {
	join := regexp.MustCompile(`\(([^()]*(?:\([^()]*\)[^()]*)?) JOIN \(SELECT 1 AS lockstep_\d+\) lockstep_\d+ ON (.*?)\.tenant = \?\)`)
	// Each <table|alias> is to be confined, and nothing else.
	for _, want := range []string{
		"SELECT * FROM <orders|orders>",
		"select * from <Shop . ORDERS|ORDERS>;",
		`SELECT * FROM <db."shop"."orders" AS "o p"|"o p"> WHERE x`,
		`SELECT * FROM <"a""b" x|x>`,
		"SELECT * FROM other.orders, orders_old, notes, orders(1), <any.lines|lines>",
		"SELECT * FROM <orders o|o> LEFT JOIN <lines l|l> USING (id), <lines|lines> CROSS JOIN <`lines` AS left|left>",
		"SELECT * FROM ((<orders o|o> JOIN x ON f(a, lines)), <lines|lines>) ORDER BY a, lines",
		"SELECT (SELECT 1 FROM <lines|lines>), lines FROM (SELECT a, lines FROM <orders|orders>) q, <lines l|l> GROUP BY a, lines",
		"SELECT * FROM (WITH a AS (SELECT 1), lines AS (SELECT 1) SELECT 1) q",
		"SELECT a IS DISTINCT FROM lines, lines, extract(day FROM lines) FROM <orders|orders>",
		"SELECT * FROM <orders o|o> JOIN x ON x.order = o.group, <lines|lines>",
		"SELECT 'FROM orders', \"FROM orders\" /* FROM orders */ FROM -- x\n <orders /* y */ o|o>",
		"SELECT * FROM <ONLY orders o|o>, <orders * p|p>, <lines TABLESAMPLE SYSTEM (5)|lines>",
		"SELECT * FROM <orders PARTITION (a, b) o|o>, <lines l USE INDEX (a, b)|l>, <lines INDEXED BY a|lines> FOR UPDATE OF o",
		"SELECT * FROM", "SELECT * FROM shop.", "SELECT ))) FROM (", "TABLE", "",
	} {
		text := regexp.MustCompile(`<|\|[^>]*>`).ReplaceAllString(want, "")
		got, args := confine(standardLexer, confinedTree(), storage.Query{Tenant: "t"}, text, nil)
		require.Equal(t, want, join.ReplaceAllString(got, "<$1|$2>"))
		require.Len(t, args, strings.Count(want, "|"), want)
	}
}

func TestConfineKeepsTheArgumentsInOrder(t *testing.T) {
	_, args := confine(standardLexer, confinedTree(), storage.Query{Tenant: "t"},
		"SELECT ?, a ?? b, '?' FROM orders JOIN x ON a = ? JOIN lines ON b = ? -- ?", []any{1, 2, 3, "one too many"})
	require.Equal(t, []any{1, "t", 2, "t", 3, "one too many"}, args)
}

func TestConfineHidesOnlyDeletedRootsFromAllTenants(t *testing.T) {
	got, args := confine(standardLexer, confinedTree(), storage.Query{SkipDeleted: true}, "TABLE orders UNION TABLE lines", nil)
	require.Equal(t, "SELECT orders.* FROM (orders JOIN (SELECT 1 AS lockstep_1) lockstep_1 ON orders.gone IS NULL) UNION TABLE lines", got)
	require.Empty(t, args)
}
