package migrations

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/dbal"
)

func quote(dialect dbal.Dialect, name string) string {
	mark := `"`
	if dialect == dbal.MariaDB {
		mark = "`"
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

// splitName returns the schema of a table's name, which may be empty, and the rest.
func splitName(name string) (schema, table string) {
	if schema, table, qualified := strings.Cut(name, "."); qualified {
		return schema, table
	}
	return "", name
}

// PostgreSQL counts the bytes of a name, and silently cuts it. MariaDB counts its characters.
const postgresNameBytes, mariadbNameRunes = 63, 64

// generatedName joins words into a name that every database takes. Its checksum keeps it
// apart from a name that was cut alike, and "a_b", "c" from "a", "b_c".
func generatedName(suffix string, words ...string) string {
	name := strings.Join(words, "_")
	tail := fmt.Sprintf("_%08x_%s", crc32.ChecksumIEEE([]byte(strings.Join(words, "\x00"))), suffix)
	return strings.ToValidUTF8(name[:min(len(name), postgresNameBytes-len(tail))], "") + tail
}

// checkName refuses a name of the mapping's that the database would cut or refuse.
func checkName(dialect dbal.Dialect, name string, isColumn bool) error {
	var problem string
	switch dialect {
	case dbal.PostgreSQL:
		if len(name) > postgresNameBytes {
			problem = fmt.Sprintf("is over %d bytes", postgresNameBytes)
		} else if isColumn && slices.Contains([]string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}, name) {
			problem = "is that of a system column"
		}
	case dbal.MariaDB:
		if utf8.RuneCountInString(name) > mariadbNameRunes {
			problem = fmt.Sprintf("is over %d characters", mariadbNameRunes)
		} else if strings.ContainsFunc(name, func(r rune) bool { return r > 0xffff }) {
			problem = "has a character beyond U+FFFF"
		}
	case dbal.SQLite:
		if !isColumn && strings.HasPrefix(strings.ToLower(name), "sqlite_") {
			problem = "has a prefix that is reserved"
		}
	}
	if problem != "" {
		return fmt.Errorf("the name %q %s: choose another in the mapping", name, problem)
	}
	return nil
}
