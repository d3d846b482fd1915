package sqlengine

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A token of SQL is a comment, a literal, a name, a parameter, an escaped "?" or a sign.
var token = regexp.MustCompile(`--[^\n]*|(?s:/\*.*?\*/)|'(?:[^']|'')*'|"(?:[^"]|"")*"|` + "`[^`]*`" + `|[\pL\pN_$]+|\?\??|\S`)

// These words end a FROM clause. They and those in notAliases may follow a table's name.
var (
	afterFrom  = strings.Fields("SELECT WHERE GROUP HAVING WINDOW ORDER LIMIT OFFSET FETCH FOR LOCK UNION INTERSECT EXCEPT")
	notAliases = slices.Concat(afterFrom, strings.Fields("JOIN INNER LEFT RIGHT FULL CROSS NATURAL STRAIGHT_JOIN ON USING , )"))
)

// confine has a caller's select see only the query's tenant in each table of the tree, and no
// root that is soft-deleted. That must come before its own joins and its LIMIT, so
//
//	FROM accounts a
//
// becomes
//
//	FROM (accounts a JOIN (SELECT 1 AS lockstep_1) lockstep_1 ON a.tenant_id = ?)
//
// A subquery in its place would hide the primary key, on which a GROUP BY may rest.
func confine(root *Table, q storage.Query, text string, args []any) (string, []any) {
	places := slices.DeleteFunc(token.FindAllStringIndex(text, -1), func(at []int) bool {
		return strings.HasPrefix(text[at[0]:], "--") || strings.HasPrefix(text[at[0]:], "/*")
	})
	tokens := make([]string, len(places), len(places)+1)
	for i, at := range places {
		tokens[i] = text[at[0]:at[1]]
	}
	tokens = append(tokens, ")") // so that each has a next

	var out strings.Builder
	var all []any
	copied, inFrom, wantsTable := 0, []bool{false}, false // inFrom has one for each open parenthesis
	for i := 0; i < len(places); i++ {
		word, depth, atTable := strings.ToUpper(tokens[i]), len(inFrom)-1, wantsTable
		wantsTable = false
		switch {
		case word == "?" && len(args) > 0:
			all, args = append(all, args[0]), args[1:]
		case word == "(":
			inFrom, wantsTable = append(inFrom, atTable), atTable
		case word == ")":
			inFrom = inFrom[:max(depth, 1)]
		case word == "FROM", word == "JOIN", word == "STRAIGHT_JOIN", word == "," && inFrom[depth]:
			inFrom[depth], wantsTable = true, true
		case slices.Contains(afterFrom, word):
			inFrom[depth] = false
		case atTable:
			t, alias, length := root.tableAt(tokens[i:])
			if on := t.confinement(alias, q, &all); on != "" {
				start, end, name := places[i][0], places[i+length-1][1], "lockstep_"+strconv.Itoa(i)
				fmt.Fprintf(&out, "%s(%s JOIN (SELECT 1 AS %s) %[3]s ON %s)", text[copied:start], text[start:end], name, on)
				copied, i = end, i+length-1
			}
		}
	}
	return out.String() + text[copied:], append(all, args...)
}

// tableAt returns the table of the tree that some tokens start with, or nil; the name
// that it goes by; and the number of tokens that say so.
func (t *Table) tableAt(tokens []string) (found *Table, alias string, length int) {
	is := func(token, name string) bool { return strings.EqualFold(strings.Trim(token, "\"`"), name) }
	if length = 1; len(tokens) > 3 && tokens[1] == "." {
		length = 3
	}
	alias = tokens[length-1]
	i := slices.IndexFunc(t.tree, func(t *Table) bool {
		schema, table := t.NameParts()
		return is(alias, table) && (length == 1 || schema == "" || is(tokens[0], schema))
	})
	switch next := strings.ToUpper(tokens[length]); {
	case i < 0 || next == "(" || next == ".":
		return nil, "", 0
	case next == "AS" && len(tokens) > length+2:
		alias, length = tokens[length+1], length+2
	case !slices.Contains(notAliases, next):
		alias, length = tokens[length], length+1
	}
	return t.tree[i], alias, length
}

// confinement returns the condition on the rows of a table, which may be nil, and appends its arguments.
func (t *Table) confinement(alias string, q storage.Query, args *[]any) string {
	var terms []string
	if t != nil && t.HasTenant && q.Tenant != nil {
		terms = append(terms, t.IsTenant(alias, func() string {
			*args = append(*args, t.Types[0].Arg(q.Tenant))
			return "?"
		}))
	}
	if t != nil && t.Deleted > 0 && q.SkipDeleted {
		terms = append(terms, alias+"."+t.Quoted[t.Deleted]+" IS NULL")
	}
	return strings.Join(terms, " AND ")
}
