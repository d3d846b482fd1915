package sqlite

import (
	"regexp"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// A name may stand between backticks or brackets.
var lexer = sqlengine.Lexer(`--[^\n]*`, "`(?:[^`]|``)*`|"+`\[[^\]]*\]`)

// Lexer implements sqlengine.Dialect.
func (*Dialect) Lexer() *regexp.Regexp { return lexer }
