// Package migrations holds the SQL that lockstep needs, for PostgreSQL, SQLite
// and MariaDB. It runs none of it: that is for the tool you already use.
//
// [EventLog], [Receipts] and [Bank] return files named as golang-migrate expects, such as
// 0001_event_streams.up.sql and 0001_event_streams.down.sql, with one statement
// in each. Hand them to its iofs source, or copy them among your own with
// [os.CopyFS] and renumber them.
//
// [Create] writes the tables of a repository's mapping. [Adopt] writes the statements that
// put an existing table under the version guard while older code is still writing to it.
package migrations

import (
	"embed"
	"fmt"
	"io/fs"
	"path"

	"github.com/lockstep/lockstep/dbal"
)

//go:embed bank eventlog receipts
var files embed.FS

// EventLog returns the tables of package eventlog: event_streams and events in the first
// two migrations, and in the rest what only its feed needs. On MariaDB the name of a stream
// or a consumer may have up to 512 characters.
func EventLog(dialect dbal.Dialect) (fs.FS, error) { return open("eventlog", dialect) }

// Receipts returns the table of UpdateOnce and of package idempotent, command_receipts.
func Receipts(dialect dbal.Dialect) (fs.FS, error) { return open("receipts", dialect) }

// Bank returns the table of the bank example, lockstep_bank_accounts.
func Bank(dialect dbal.Dialect) (fs.FS, error) { return open("bank", dialect) }

func open(set string, dialect dbal.Dialect) (fs.FS, error) {
	if err := checkDialect(dialect); err != nil {
		return nil, err
	}
	return fs.Sub(files, path.Join(set, string(dialect)))
}

func checkDialect(dialect dbal.Dialect) error {
	switch dialect {
	case dbal.PostgreSQL, dbal.SQLite, dbal.MariaDB:
		return nil
	}
	return fmt.Errorf("unknown dialect %q: use %q, %q or %q", dialect, dbal.PostgreSQL, dbal.SQLite, dbal.MariaDB)
}
