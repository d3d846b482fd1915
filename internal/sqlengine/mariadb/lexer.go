package mariadb

import (
	"regexp"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// A backslash escapes, and the server runs what a comment such as /*!50000 … */ holds.
var lexer = sqlengine.Lexer(`--\n|(?:--\s|#)[^\n]*|/\*M?!\d*|\*/`, `'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|`+"`(?:[^`]|``)*`")

// Lexer implements sqlengine.Dialect.
func (*Dialect) Lexer() *regexp.Regexp { return lexer }
