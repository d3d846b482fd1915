package sqlengine

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// Lexer returns what splits a dialect's SQL into tokens. It is given the patterns for the
// dialect's comments, and for its literals and quoted names. They come before the standard's.
func Lexer(comments, quoted string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)(` + comments + `|/\*.*?\*/)|` + quoted + `|'(?:[^']|'')*'|"(?:[^"]|"")*"|[\pL\pN_$]+|\?\??|\S`)
}

var (
	// afterFrom holds the words that end a FROM clause, or show that a parenthesis in it is a query.
	afterFrom = strings.Fields("SELECT WITH VALUES WHERE GROUP HAVING WINDOW ORDER LIMIT OFFSET FETCH FOR LOCK UNION INTERSECT EXCEPT")
	// afterTable holds those that follow a table's name, its alias and its hints.
	afterTable = slices.Concat(afterFrom, strings.Fields("JOIN INNER LEFT RIGHT FULL CROSS NATURAL STRAIGHT_JOIN ON USING , ) ;"))
	// hints holds those that may come where an alias would.
	hints = strings.Fields("USE FORCE IGNORE INDEXED NOT TABLESAMPLE *")
)

// A confiner has a caller's select see only the query's tenant in each table of the tree, and no
// root that is soft-deleted. That must come before its own joins and its LIMIT, so
//
//	FROM accounts a
//
// becomes
//
//	FROM (accounts a JOIN (SELECT 1 AS lockstep_1) lockstep_1 ON a.tenant_id = ?)
//
// A subquery in its place would hide the primary key, on which a GROUP BY may rest.
type confiner struct {
	root *Table
	q    storage.Query
	text string
	// tokens leaves out the comments, and words is tokens in upper case.
	tokens, words []string
	places        [][]int
	args          []any
}

// A level is the text between one pair of parentheses.
type level struct{ isQuery, inFrom bool }

func confine(lexer *regexp.Regexp, root *Table, q storage.Query, text string, args []any) (string, []any) {
	c := confiner{root: root, q: q, text: text}
	for _, at := range lexer.FindAllStringSubmatchIndex(text, -1) {
		if token := text[at[0]:at[1]]; at[2] < 0 {
			c.places, c.tokens, c.words = append(c.places, at), append(c.tokens, token), append(c.words, strings.ToUpper(token))
		}
	}
	var out strings.Builder
	copied, levels, wantsTable := 0, []level{{}}, false
	for i := 0; i < len(c.words); i++ {
		word, here, atTable := c.words[i], &levels[len(levels)-1], wantsTable
		wantsTable = false
		switch {
		case c.word(i-1) == ".": // a column may be named like any word
		case word == "?" && len(args) > 0:
			c.args, args = append(c.args, args[0]), args[1:]
		case word == "(":
			levels, wantsTable = append(levels, level{inFrom: atTable}), atTable
		case word == ")":
			levels = levels[:max(len(levels)-1, 1)]
		case word == "FROM" && here.isQuery && c.word(i-1) != "DISTINCT", word == "JOIN", word == "STRAIGHT_JOIN", word == "," && here.inFrom:
			here.inFrom, wantsTable = true, true
		case slices.Contains(afterFrom, word):
			here.inFrom, here.isQuery = false, here.isQuery || word == "SELECT"
		case atTable || word == "TABLE":
			if confined, last := c.tableAt(i); confined != "" {
				out.WriteString(text[copied:c.places[i][0]] + confined)
				copied, i = c.places[last][1], last
			}
		}
	}
	return out.String() + text[copied:], append(c.args, args...)
}

// word takes the text to stand between parentheses.
func (c *confiner) word(i int) string {
	if i < 0 || i >= len(c.words) {
		return ")"
	}
	return c.words[i]
}

// tableAt returns what takes the place of the tokens from first to last, or "" if they
// name no table that has to be confined.
func (c *confiner) tableAt(first int) (confined string, last int) {
	isWhole := c.word(first) == "TABLE" // which is short for SELECT * FROM
	if isWhole {
		first++
	}
	name := first
	if c.word(name) == "ONLY" {
		name++
	}
	for c.word(name+1) == "." {
		name += 2
	}
	if name >= len(c.tokens) || c.word(name+1) == "(" {
		return "", 0
	}
	i := slices.IndexFunc(c.root.tree, func(t *Table) bool {
		schema, table := t.NameParts()
		return c.names(name, table) && (schema == "" || c.word(name-1) != "." || c.names(name-2, schema))
	})
	if i < 0 {
		return "", 0
	}
	alias, last := c.aliasAfter(name)
	on := c.condition(c.root.tree[i], alias)
	if on == "" {
		return "", 0
	}
	confined = fmt.Sprintf("(%s JOIN (SELECT 1 AS %s) %[2]s ON %s)", c.text[c.places[first][0]:c.places[last][1]], "lockstep_"+strconv.Itoa(first), on)
	if isWhole {
		confined = "SELECT " + alias + ".* FROM " + confined
	}
	return confined, last
}

// names reports whether a token is a name, in any letter case and between any quotation marks.
func (c *confiner) names(i int, name string) bool {
	token := c.tokens[i]
	if len(token) > 2 && strings.ContainsAny(token[:1], "\"`[") {
		mark := token[len(token)-1:]
		token = strings.ReplaceAll(token[1:len(token)-1], mark+mark, mark)
	}
	return strings.EqualFold(token, name)
}

// aliasAfter returns what the table with a name goes by, and the last token of its hints.
func (c *confiner) aliasAfter(name int) (alias string, last int) {
	alias, last = c.tokens[name], name
	wantsAlias := true
	for open := 0; last+1 < len(c.words); last++ {
		switch word := c.word(last + 1); {
		case word == "?", open == 0 && c.word(last) != "AS" && slices.Contains(afterTable, word):
			return alias, last
		case word == "(":
			open++
		case word == ")":
			open--
		case open == 0 && wantsAlias && word != "AS" && word != "PARTITION":
			if wantsAlias = word == "*"; c.word(last) == "AS" || !slices.Contains(hints, word) {
				alias = c.tokens[last+1]
			}
		}
	}
	return alias, last
}

// condition returns what the rows of a table have to meet, and appends its arguments.
func (c *confiner) condition(t *Table, alias string) string {
	var terms []string
	if t.HasTenant && c.q.Tenant != nil {
		terms = append(terms, t.IsTenant(alias, func() string {
			c.args = append(c.args, t.Types[0].Arg(c.q.Tenant))
			return "?"
		}))
	}
	if t.Deleted > 0 && c.q.SkipDeleted {
		terms = append(terms, alias+"."+t.Quoted[t.Deleted]+" IS NULL")
	}
	return strings.Join(terms, " AND ")
}
