package postgres

import (
	"regexp"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// Comments may nest, and a literal may have escapes or stand between dollar signs.
var lexer = sqlengine.Lexer(`--[^\n]*|/\*(?:/\*.*?\*/|.)*?\*/`, `[Ee]'(?:[^'\\]|\\.|'')*'|\$\$.*?\$\$|\$[\pL_]\w*\$.*?\$[\pL_]\w*\$`)

// Lexer implements sqlengine.Dialect.
func (*Dialect) Lexer() *regexp.Regexp { return lexer }
