package migrate_test

import (
	"context"
	"io/fs"
	"testing"

	"github.com/golang-migrate/migrate/v4"
	migratedb "github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/database/mysql"
	"github.com/golang-migrate/migrate/v4/database/postgres"
	"github.com/golang-migrate/migrate/v4/database/sqlite"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

// upAndDown applies a set of files with golang-migrate and calls use, twice, and
// checks that going down leaves none of its tables.
func upAndDown(t *testing.T, db database, set func(dbal.Dialect) (fs.FS, error), tables []string, use func()) {
	files, err := set(db.dialect)
	require.NoError(t, err)
	source, err := iofs.New(files, ".")
	require.NoError(t, err)
	var target migratedb.Driver
	switch db.dialect {
	case dbal.PostgreSQL:
		target, err = postgres.WithInstance(db.DB.DB, &postgres.Config{})
	case dbal.SQLite:
		target, err = sqlite.WithInstance(db.DB.DB, &sqlite.Config{})
	case dbal.MariaDB:
		target, err = mysql.WithInstance(db.DB.DB, &mysql.Config{})
	}
	require.NoError(t, err)
	m, err := migrate.NewWithInstance("iofs", source, string(db.dialect), target)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = m.Close() })

	for range 2 {
		require.NoError(t, m.Up())
		use()
		require.NoError(t, m.Down())
		for _, table := range tables {
			_, err := db.Exec("SELECT 1 FROM " + table)
			assert.ErrorContains(t, err, table)
		}
	}
}

func TestBankFilesFitTheMapping(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		const table = "lockstep_bank_accounts"
		upAndDown(t, db, migrations.Bank, []string{table}, func() {
			accounts, err := repository.New(db.store, repository.Mapping[Account]{Table: table}, nil)
			require.NoError(t, err)
			require.NoError(t, accounts.Check(t.Context()))
			saved := &Account{Root: domain.NewRoot(domain.NewID[Account]()), Owner: "Zoë 🙂", Balance: 1 << 40}
			require.NoError(t, accounts.Save(t.Context(), saved))
			loaded, err := accounts.FindByID(t.Context(), saved.ID())
			require.NoError(t, err)
			assert.Equal(t, saved, loaded)
		})
	})
}

func TestEventLogFilesKeepNamesApartAndVersionsUnique(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		upAndDown(t, db, migrations.EventLog, []string{"event_streams", "events", "event_checkpoints"}, func() {
			log, err := eventlog.New(db.store, nil)
			require.NoError(t, err)
			for _, stream := range []string{"a", "A", "a ", "á", "🙂", "🙃"} {
				event, err := eventlog.NewEvent("Named", stream)
				require.NoError(t, err)
				_, err = log.Append(t.Context(), stream, 0, event)
				require.NoError(t, err, "%q", stream)
				var payloads []string
				for event, err := range log.Read(t.Context(), stream, 0) {
					require.NoError(t, err)
					payloads = append(payloads, string(event.Payload))
				}
				assert.Equal(t, []string{`"` + stream + `"`}, payloads)
			}
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			require.ErrorIs(t, log.Follow(ctx, "c", func(ctx context.Context, events []eventlog.Event) error {
				assert.Len(t, events, 6)
				unitofwork.AfterCommit(ctx, func(context.Context) { stop() })
				return nil
			}), context.Canceled)
			for consumer, want := range map[string]int64{"c": 0, "C": 6, "c ": 6, " ": 6} {
				behind, err := log.Behind(t.Context(), consumer)
				require.NoError(t, err)
				assert.Equal(t, want, behind, "%q", consumer)
			}
			_, err = db.Exec("INSERT INTO events SELECT * FROM events")
			assert.Regexp(t, "(?i)unique|duplicate", err)
		})
	})
}
