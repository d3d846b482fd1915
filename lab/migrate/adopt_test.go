package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

type Account struct {
	domain.Root[Account]
	Owner   string `db:"owner"`
	Balance int64  `db:"balance"`
}

// legacy creates a table with no version column, and returns its adoption.
func legacy(t *testing.T, db database) migrations.Script {
	testdb.Exec(t, db.DB,
		"CREATE TABLE accounts (id bigint NOT NULL PRIMARY KEY, owner text NOT NULL, balance bigint NOT NULL)",
		"INSERT INTO accounts VALUES (1, 'Alice', 0), (2, 'Bob', 0)")
	script, err := migrations.Adopt(db.dialect, migrations.Table{Name: "accounts"})
	require.NoError(t, err)
	return script
}

func adopted(t *testing.T, db database, cfg *repository.Config) *repository.WriteRepository[Account] {
	testdb.Exec(t, db.DB, legacy(t, db).Up...)
	accounts, err := repository.New(db.store, repository.Mapping[Account]{Table: "accounts", Key: repository.IntegerKey}, cfg)
	require.NoError(t, err)
	require.NoError(t, accounts.Check(t.Context()))
	return accounts
}

const aliceVersion = "SELECT lock_version FROM accounts WHERE id = 1"

func TestEveryUpdateRaisesTheVersion(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		if db.dialect == dbal.SQLite {
			db.SetMaxOpenConns(1)
			testdb.Exec(t, db.DB, "PRAGMA recursive_triggers = on")
		}
		adopted(t, db, nil)
		for _, step := range []struct {
			set  string
			want int64
		}{
			{"balance = 5", 2},
			{"balance = 6, lock_version = 2", 3}, // writes back what SELECT * has just read
			{"balance = 7, lock_version = 1", 4}, // or read long ago
			{"lock_version = lock_version + 1", 5},
			{"lock_version = lock_version + 10", 15},
		} {
			testdb.Exec(t, db.DB, "UPDATE accounts SET "+step.set+" WHERE id = 1")
			assert.Equal(t, step.want, get[int64](t, db, aliceVersion), step.set)
		}
		testdb.Exec(t, db.DB, "INSERT INTO accounts (id, owner, balance) VALUES (3, 'Carol', 0)")
		assert.Equal(t, 2, get[int](t, db, "SELECT count(*) FROM accounts WHERE lock_version = 1"))
	})
}

func TestTheTriggerLeavesTheLibraryAlone(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		ctx, accounts := t.Context(), adopted(t, db, nil)
		both, err := accounts.FindAll(ctx)
		require.NoError(t, err)
		require.NoError(t, accounts.Save(ctx, both[0]))
		require.NoError(t, accounts.BatchUpdate(ctx, both))
		require.NoError(t, accounts.ForceUpsert(ctx, both))
		require.ErrorIs(t, accounts.Save(ctx, &Account{Root: domain.NewRoot[Account]("1")}), domain.ErrConflict)
		require.NoError(t, unitofwork.New(db.store, nil).Run(ctx, func(ctx context.Context) error {
			_, err := accounts.FindByIDForUpdate(ctx, "1")
			return errors.Join(err, accounts.Verify(ctx, both[0]))
		}))
		assert.EqualValues(t, 4, both[0].Version())
		assert.EqualValues(t, 4, get[int64](t, db, aliceVersion))
	})
}

// Old code adds 1 to the balance in SQL. New code loads the balance, adds 1,000
// and writes the sum, which would undo whatever old code did in between.
func TestARollingDeployLosesNoChangeByOldCode(t *testing.T) {
	const rounds = 30
	oldCode := []string{
		"UPDATE accounts SET balance = balance + 1 WHERE id = 1",
		"UPDATE accounts SET balance = balance + 1, lock_version = 1 WHERE id = 1",
	}
	for _, combine := range []bool{false, true} {
		t.Run(fmt.Sprint("combine=", combine), func(t *testing.T) {
			onEveryDatabase(t, func(t *testing.T, db database) {
				accounts := adopted(t, db, &repository.Config{Combine: combine})
				var writers sync.WaitGroup
				for _, statement := range oldCode {
					old := func() {
						_, err := db.Exec(statement)
						assert.NoError(t, err)
					}
					writers.Go(func() {
						for range rounds {
							old()
						}
					})
					writers.Go(func() {
						// One collision is certain, and the rest are left to the race.
						collide := sync.OnceFunc(old)
						for range rounds {
							_, err := accounts.Update(t.Context(), "1", func(a *Account) error {
								collide()
								a.Balance += 1000
								return nil
							})
							assert.NoError(t, err)
						}
					})
				}
				writers.Wait()
				assert.Equal(t, len(oldCode)*(1001*rounds+1), get[int](t, db, "SELECT balance FROM accounts WHERE id = 1"))
			})
		})
	}
}

func TestDownRestoresTheTable(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		script := legacy(t, db)
		for id := range 2 {
			testdb.Exec(t, db.DB, script.Up...)
			testdb.Exec(t, db.DB, script.Down...)
			testdb.Exec(t, db.DB, fmt.Sprintf("INSERT INTO accounts VALUES (%d, 'Carol', 0)", id+3), "UPDATE accounts SET balance = 1")
		}
		assert.Equal(t, 4, get[int](t, db, "SELECT sum(balance) FROM accounts"))
	})
}

func TestAwkwardNamesStayNames(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		schema := db.schema(t)
		const id, version = "select", "it's \"V\" `$$ \\ {table};"
		long := "x" + strings.Repeat("é", 25)
		if db.dialect == dbal.MariaDB { // whose file names spell out each accent
			long = strings.Repeat("x", 51)
		}
		for _, name := range []string{"order", "My \"a\" `b` 'c' --", long + "1", long + "2"} {
			table := db.quote(name)
			testdb.Exec(t, db.DB, "CREATE TABLE "+table+" ("+db.quote(id)+" bigint PRIMARY KEY, n bigint)", "INSERT INTO "+table+" VALUES (1, 0)")
			script, err := migrations.Adopt(db.dialect, migrations.Table{Name: schema + "." + name, IDColumn: id, VersionColumn: version})
			require.NoError(t, err)
			testdb.Exec(t, db.DB, script.Up...)
			defer testdb.Exec(t, db.DB, script.Down...)
			testdb.Exec(t, db.DB, "UPDATE "+table+" SET n = 1")
			assert.Equal(t, 2, get[int](t, db, "SELECT "+db.quote(version)+" FROM "+table), name)
		}
	})
}

func TestPostgreSQLDoesNotRewriteTheTable(t *testing.T) {
	db := database{DB: testdb.Postgres(t, "postgres"), dialect: dbal.PostgreSQL}
	const file = "SELECT pg_relation_filenode('accounts')"
	script, before := legacy(t, db), get[int64](t, db, file)
	testdb.Exec(t, db.DB, script.Up...)
	assert.Equal(t, before, get[int64](t, db, file))
}

func TestSQLiteStopsAtAWrongIDColumnBeforeAnyChange(t *testing.T) {
	db := database{DB: testdb.SQLite(t), dialect: dbal.SQLite}
	legacy(t, db)
	script, err := migrations.Adopt(dbal.SQLite, migrations.Table{Name: "accounts", IDColumn: "account_id"})
	require.NoError(t, err)
	_, err = db.Exec(strings.Join(script.Up, ";\n"))
	assert.ErrorContains(t, err, "no such column: accounts.account_id")
	testdb.Exec(t, db.DB, "INSERT INTO accounts VALUES (3, 'Carol', 0)", "UPDATE accounts SET balance = 1")
}
