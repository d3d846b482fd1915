package sqlengine

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A KeyPart is what the catalog says of one part of a unique key.
type KeyPart struct {
	// Key is the key's name, and Where its condition, which one of its parts is enough to give.
	Key, Where string
	// Column is empty for an Expression. With neither, the part cannot be described.
	Column, Expression string
	// IsMarker says that the part is the same in all rows for which Where holds.
	IsMarker             bool
	Caseless, Deferrable bool
}

// SetKeys sets the live keys, once the live columns are known. A key's parts come together.
func (t *Table) SetKeys(parts []KeyPart) {
	var keys []storage.LiveKey
	for i, part := range parts {
		if i == 0 || part.Key != parts[i-1].Key {
			keys = append(keys, storage.LiveKey{Name: part.Key, Deferrable: part.Deferrable})
		}
		key := &keys[len(keys)-1]
		if key.Where != "" && part.Where != "" && key.Where != part.Where {
			part.Where = "(" + key.Where + ") AND (" + part.Where + ")"
		}
		if key.Where = cmp.Or(part.Where, key.Where); part.IsMarker {
			continue
		}
		name, isLower := t.columnOf(part)
		if isLower {
			key.Lower = append(key.Lower, name)
		}
		if key.Columns = append(key.Columns, name); part.Caseless {
			key.Caseless = append(key.Caseless, name)
		}
	}
	for i := range keys {
		t.readCondition(&keys[i])
	}
	t.Live.Unique = keys
}

// columnOf returns the column that a part stands for, or "". An expression never makes
// a key plain, since an insert could not name that key by its columns.
func (t *Table) columnOf(part KeyPart) (name string, isLower bool) {
	if part.Column != "" {
		return part.Column, false
	}
	outline, names := t.outline(part.Expression)
	switch match := keyPart.FindStringSubmatch(outline); {
	case match == nil:
	case match[1] != "":
		return names[0], true
	case part.Where != "":
		return names[0], false
	case part.Caseless:
		return names[0], true
	}
	return "", false
}

// These match outlines.
var (
	keyPart   = regexp.MustCompile(`^(lower |lcase )?(?:convert )?@(?: : : (?:text|character varying))*(?: using \w+)?(?: collate \S+)*(?: asc| desc)?$`)
	isNull    = regexp.MustCompile(`^(?:@ (?:is null|isnull|is not distinct from null)|(?:not|!) @ (?:is not null|not null|notnull)|isnull @)(?: is true| = true| = 1)?$`)
	isNotNull = regexp.MustCompile(`^(?:@ (?:is not null|not null|notnull)|(?:not|!) @ (?:is null|isnull))$`)
)

// readCondition sets WhileNull or SkipsOnlyNulls, if one of them says all that Where does.
func (t *Table) readCondition(key *storage.LiveKey) {
	if key.Where == "" {
		return
	}
	outline, names := t.outline(key.Where)
	var whileNull string
	for i, term := range strings.Split(outline, " and ") {
		switch {
		case isNull.MatchString(term) && (whileNull == "" || whileNull == names[i]):
			whileNull = names[i]
		case !isNotNull.MatchString(term) || !slices.Contains(key.Columns, names[i]):
			return
		}
	}
	key.WhileNull, key.SkipsOnlyNulls = whileNull, whileNull == ""
}

// outline returns an expression in lower case and without parentheses, with @ for each
// column and ? for other quoted text. It also returns the names of those columns.
func (t *Table) outline(expression string) (outline string, names []string) {
	var words []string
	tokens := Tokens(expression)
	for i, token := range tokens {
		var next, last string
		if i+1 < len(tokens) {
			next = tokens[i+1].Text
		}
		if len(words) > 0 {
			last = words[len(words)-1]
		}
		word, isQuoted := strings.ToLower(token.Text), strings.ContainsAny(token.Text[:1], "\"'`[")
		if word == "(" || word == ")" || word == "." || next == "." {
			continue
		}
		isCallOrType := next == "(" || last == ":" || last == "collate"
		if name := t.liveName(token.Text); name != "" && !isCallOrType && !slices.Contains([]string{"null", "not", "is", "and"}, word) {
			word, names = "@", append(names, name)
		} else if isQuoted || word == "@" {
			word = "?"
		}
		words = append(words, word)
	}
	return strings.Join(words, " "), names
}

// liveName returns the column that a token names, or "".
func (t *Table) liveName(token string) string {
	if mark := token[:1]; len(token) > 1 && strings.Contains("\"`[", mark) {
		if token = token[1 : len(token)-1]; mark != "[" {
			token = strings.ReplaceAll(token, mark+mark, mark)
		}
	}
	for _, c := range t.Live.Columns {
		if c.Name == token || t.Live.FoldsCase && strings.EqualFold(c.Name, token) {
			return c.Name
		}
	}
	return ""
}

// A Token is a word, a quoted text or a sign, and its offset in some SQL.
type Token struct {
	Text  string
	Start int
}

var tokenOrComment = regexp.MustCompile(`--.*|(?s:/\*.*?\*/)|("(?:[^"]|"")*"|'(?:[^']|'')*'|` + "`(?:[^`]|``)*`" + `|\[[^]]*]|[\w$[:^ascii:]]+|\S)`)

// Tokens splits SQL from a catalog, and drops its comments.
func Tokens(sql string) (tokens []Token) {
	for _, at := range tokenOrComment.FindAllStringSubmatchIndex(sql, -1) {
		if at[2] >= 0 {
			tokens = append(tokens, Token{sql[at[2]:at[3]], at[2]})
		}
	}
	return tokens
}
