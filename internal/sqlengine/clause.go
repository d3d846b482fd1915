package sqlengine

import (
	"slices"
	"strings"
	"unicode"

	"github.com/lockstep/lockstep/repository/storage"
)

// A Clause gathers the arguments of some SQL while that is written, from left to right.
type Clause struct {
	Params
	Args []any
}

// Bind returns the parameter for a value of a column's type.
func (c *Clause) Bind(t Type, value any) string {
	c.Args = append(c.Args, t.Arg(value))
	return t.Param(&c.Params)
}

// Raw adds an argument as it is, and returns the number of its parameter.
func (c *Clause) Raw(arg any) int {
	c.Args = append(c.Args, arg)
	return c.Next()
}

// In returns the condition that a column has one of some values.
func (c *Clause) In(t Type, column string, values ...any) string {
	c.Args = t.InArgs(c.Args, values)
	return t.In(&c.Params, column, t.Slots(len(values)))
}

// Rows returns a list such as "(?, ?), (?, ?)", padded so that few lengths have to be prepared.
func (c *Clause) Rows(types []Type, rows []storage.Row) string {
	list, params := make([]string, PaddedSlots(len(rows))), make([]string, len(types))
	for n := range list {
		for i, value := range rows[min(n, len(rows)-1)] {
			params[i] = c.Bind(types[i], value)
		}
		list[n] = "(" + strings.Join(params, ", ") + ")"
	}
	return strings.Join(list, ", ")
}

// A Comparer writes the conditions on which databases differ. Each column is an
// expression, and each condition may be NULL for false.
type Comparer interface {
	// InRows returns the condition that some columns are together one of the rows.
	InRows(c *Clause, types []Type, columns string, rows []storage.Row) string
	// SortKey returns what to sort a column by, for the order that its field has in Go.
	SortKey(t Type, column string) string
	// SortLast returns a term of ORDER BY that has NULL last.
	SortLast(key string, desc bool) string
	// Compare returns the condition that agrees with SortKey. Its operator is one of = < <= > >=.
	Compare(c *Clause, t Type, column, operator string, value any) string
	// Tie returns the condition that a sort column has a cursor's value, made of what compare
	// gives for an operator. It is last if the next sort column has to lie beyond the cursor's.
	Tie(compare func(operator string) string, last bool) string
	// NullTie returns the condition that a sort key is NULL.
	NullTie(key string) string
	// Search returns the condition for storage.EqualFold, Contains or HasPrefix.
	Search(c *Clause, test storage.Test, column, text string) string
	// Has returns the condition for storage.Has, or "" if the column's type has none.
	Has(c *Clause, t Type, column string, elements storage.Array) string
	// Number returns the parameter for a count of rows.
	Number(c *Clause, n int) string
}

// Standard is a [Comparer] as far as the SQL standard goes, with ? for its parameters.
type Standard struct{}

// InRows implements [Comparer].
func (Standard) InRows(c *Clause, types []Type, columns string, rows []storage.Row) string {
	return "(" + columns + ") IN (" + c.Rows(types, rows) + ")"
}

// SortLast implements [Comparer].
func (Standard) SortLast(key string, desc bool) string { return Directed(key, desc) + " NULLS LAST" }

// Tie implements [Comparer].
func (Standard) Tie(compare func(string) string, _ bool) string { return compare("=") }

// NullTie implements [Comparer].
func (Standard) NullTie(key string) string { return key + " IS NULL" }

// Number implements [Comparer].
func (Standard) Number(c *Clause, n int) string {
	c.Raw(int64(n))
	return "?"
}

// Directed returns a term of ORDER BY.
func Directed(key string, desc bool) string {
	if desc {
		return key + " DESC"
	}
	return key
}

// Pattern returns a search as a pattern of some syntax: start, the text as literal
// spells it, and end. Where the search allows more text, that is gap instead.
func Pattern(test storage.Test, literal, start, end, gap string) string {
	if test == storage.Contains {
		start = gap
	}
	if test != storage.EqualFold {
		end = gap
	}
	return start + literal + end
}

var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// Like returns a search as a pattern for LIKE … ESCAPE '!'.
func Like(test storage.Test, text string) string {
	return Pattern(test, likeEscaper.Replace(text), "", "", "%")
}

// Cases returns the characters that are r in some letter case.
func Cases(r rune) []rune {
	lower := unicode.ToLower(r)
	cases := []rune{lower}
	for other := unicode.SimpleFold(lower); other != lower; other = unicode.SimpleFold(other) {
		if unicode.ToLower(other) == lower {
			cases = append(cases, other)
		}
	}
	if !slices.Contains(cases, r) {
		cases = append(cases, r)
	}
	return cases
}
