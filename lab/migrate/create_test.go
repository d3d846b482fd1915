package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// create runs a mapping's script up, down and up again.
func create[T any, P domain.Aggregate[T]](t *testing.T, db database, m repository.Mapping[T]) *repository.WriteRepository[T] {
	t.Helper()
	repo, err := repository.New[T, P](db.store, m, nil)
	require.NoError(t, err)
	script, err := migrations.Create(db.dialect, repo)
	require.NoError(t, err)
	testdb.Exec(t, db.DB, script.Up...)
	testdb.Exec(t, db.DB, script.Down...)
	require.ErrorContains(t, repo.Check(t.Context()), "migrations.Create")
	testdb.Exec(t, db.DB, script.Up...)
	require.NoError(t, repo.Check(t.Context()))
	return repo
}

type Member struct {
	domain.Root[Member]
	Email string `db:"email"`
	Notes []Note
}

type Note struct {
	Text string `db:"text"`
}

func TestCreatedTablesServeEveryCall(t *testing.T) {
	for _, key := range []repository.KeyKind{repository.IntegerKey, repository.SerialKey} {
		t.Run(fmt.Sprint("key=", key), func(t *testing.T) {
			onEveryDatabase(t, func(t *testing.T, db database) {
				members := create(t, db, repository.Mapping[Member]{
					Table: "members", Key: key, Tenant: "org", SoftDelete: "gone", UniqueLive: [][]string{{"lower(email)"}},
					Children: []repository.Child{{Field: "Notes", Table: "notes", ParentColumn: "member_id"}},
				})
				ctx := repository.WithTenant(t.Context(), "a")
				member := func(id domain.ID[Member]) (*Member, error) {
					return &Member{Root: domain.NewRoot(id), Email: id.String(), Notes: []Note{{"first"}}}, nil
				}
				note := func(m *Member) error {
					m.Notes = append(m.Notes, Note{"more"})
					return nil
				}
				one, _ := member("1")
				again, _ := member("1")
				require.NoError(t, members.ForceUpsert(ctx, []*Member{one}))
				require.NoError(t, members.ForceUpsert(ctx, []*Member{again}))
				_, err := members.UpdateOrCreate(ctx, "2", member, note)
				require.NoError(t, err)
				updated, err := members.UpdateEach(ctx, note, repository.Ne("email", ""))
				require.NoError(t, err)
				assert.Equal(t, 2, updated)

				query := repository.Query{OrderBy: []repository.Order{repository.Desc("email")}, Limit: 1}
				page, err := members.Find(ctx, query)
				require.NoError(t, err)
				assert.Len(t, page.Items[0].Notes, 3)
				all, err := members.Select(ctx, sq.Select("*").From("members"))
				require.NoError(t, err)
				require.Len(t, all, 2)
				require.NoError(t, unitofwork.New(db.store, nil).Run(ctx, func(ctx context.Context) error {
					_, err := members.Claim(ctx, query)
					return errors.Join(err, members.BatchUpdate(ctx, all), members.BatchDelete(ctx, all))
				}))
				_, err = members.Restore(ctx, "1", note)
				require.NoError(t, err)
				deleted, err := members.ForceDelete(ctx, []domain.ID[Member]{"1", "2"})
				require.NoError(t, err)
				assert.Equal(t, 2, deleted)
				assert.Zero(t, get[int](t, db, "SELECT count(*) FROM notes"))
			})
		})
	}
}

func TestCreatedForeignKeysHoldAgainstOtherSQL(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		create(t, db, repository.Mapping[Member]{
			Table: "members", Key: repository.IntegerKey, Tenant: "org",
			Children: []repository.Child{{Field: "Notes", Table: "notes", ParentColumn: "member_id"}},
		})
		testdb.Exec(t, db.DB, "INSERT INTO members (org, id, email) VALUES ('a', 1, ''), ('b', 1, '')",
			"INSERT INTO notes VALUES ('a', 1, 0, ''), ('b', 1, 0, '')", "DELETE FROM members WHERE org = 'a'")
		assert.Equal(t, 1, get[int](t, db, "SELECT count(*) FROM notes"))
		_, err := db.Exec("INSERT INTO notes VALUES ('a', 1, 0, '')")
		assert.Error(t, err)
	})
}

func TestCreateKeepsAwkwardAndLongNamesApart(t *testing.T) {
	type odd struct {
		domain.Root[odd]
		A     string `db:"a"`
		B     string `db:"b"`
		AB    string `db:"a_b"`
		Where string `db:"it's \"where\" é"`
		Notes []Note
	}
	onEveryDatabase(t, func(t *testing.T, db database) {
		for _, name := range []string{"order", "My \"a\" `b` (c) --", strings.Repeat("x", 61) + "1", strings.Repeat("x", 61) + "2"} {
			name = db.schema(t) + "." + name
			odds := create(t, db, repository.Mapping[odd]{
				Table: name, Key: repository.SerialKey, IDColumn: "select", Tenant: "group", SoftDelete: "is `null`",
				Unique:     [][]string{{"a", "b"}, {"a_b"}, {"a_b"}, {"lower(a_b)"}},
				UniqueLive: [][]string{{`lower(it's "where" é)`, "a", "b"}},
				Children:   []repository.Child{{Field: "Notes", Table: name + "s", ParentColumn: "from"}},
			})
			require.NoError(t, odds.Save(repository.WithTenant(t.Context(), "a"), &odd{Notes: []Note{{}}}))
		}
	})
}

func TestLowerKnowsMoreThanASCIIOnMariaDB(t *testing.T) {
	onMariaDB(t, func(t *testing.T, db database) {
		accounts := create(t, db, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey, Unique: [][]string{{"lower(owner)"}}})
		require.NoError(t, accounts.Save(t.Context(), &Account{Owner: "é𐐨"}))
		require.NoError(t, accounts.Save(t.Context(), &Account{Owner: "e𐐨"}))
		require.ErrorIs(t, accounts.Save(t.Context(), &Account{Owner: "É𐐀"}), domain.ErrDuplicate)
		require.ErrorIs(t, accounts.Save(t.Context(), &Account{Owner: strings.Repeat("x", 256)}), domain.ErrInvalidValue)
	})
}

func TestAMappedGeneratedColumnMayStandInUnique(t *testing.T) {
	type user struct {
		domain.Root[user]
		Email   string `db:"email"`
		Lowered string `db:"lowered,readonly"`
	}
	onMariaDB(t, func(t *testing.T, db database) {
		testdb.Exec(t, db.DB, "CREATE TABLE users (id uuid PRIMARY KEY, lock_version bigint NOT NULL, email text, lowered varchar(99) AS (LOWER(email)) UNIQUE)")
		for _, part := range []string{"lowered", "lower(email)"} {
			users, err := repository.New(db.store, repository.Mapping[user]{Table: "users", Unique: [][]string{{part}}}, nil)
			require.NoError(t, err)
			assert.NoError(t, users.Check(t.Context()))
		}
	})
}

func TestAGeneratedCopyOfAColumnNeedNotBeListed(t *testing.T) {
	onMariaDB(t, func(t *testing.T, db database) {
		testdb.Exec(t, db.DB, `CREATE TABLE accounts (id uuid PRIMARY KEY, lock_version bigint NOT NULL, owner text, balance bigint,
			exact varchar(99) COLLATE utf8mb4_bin AS (owner) UNIQUE, loose varchar(99) COLLATE utf8mb4_general_ci AS (owner) UNIQUE)`)
		for _, unique := range [][][]string{nil, {{"lower(owner)"}}} {
			accounts, err := repository.New(db.store, repository.Mapping[Account]{Table: "accounts", Unique: unique}, nil)
			require.NoError(t, err)
			assert.NoError(t, accounts.Check(t.Context()))
		}
	})
}

func TestADecimalHasNoMoreDigitsThanItsFieldReads(t *testing.T) {
	type cents int64
	type product struct {
		domain.Root[product]
		Price cents `db:"price"`
	}
	money := repository.Convert(
		func(c cents) string { return strconv.FormatFloat(float64(c)/100, 'f', 2, 64) },
		func(text string) (cents, error) {
			whole, fraction, _ := strings.Cut(text, ".")
			if len(fraction) > 2 {
				return 0, errors.New("it has parts of a cent")
			}
			n, err := strconv.Atoi(whole + (fraction + "00")[:2])
			return cents(n), err
		})
	onEveryDatabase(t, func(t *testing.T, db database) {
		products := create(t, db, repository.Mapping[product]{Table: "products", Key: repository.SerialKey, Types: []repository.Type{money}})
		require.NoError(t, products.Save(t.Context(), &product{Price: 1250}))
		got, err := products.FindOne(t.Context(), repository.Eq("price", cents(1250)))
		require.NoError(t, err)
		assert.EqualValues(t, 1250, got.Price)
	})
}

func TestAdoptLeavesAVersionColumnThatWasThere(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		testdb.Exec(t, db.DB, "CREATE TABLE seats (hall bigint, seat bigint, rev bigint NOT NULL, n bigint, PRIMARY KEY (hall, seat))",
			"INSERT INTO seats VALUES (1, 1, 10, 0), (1, 2, 20, 0), (2, 1, 30, 0)")
		script, err := migrations.Adopt(db.dialect, migrations.Table{Name: "seats", VersionColumn: "rev", HasVersion: true}, "hall", "seat")
		require.NoError(t, err)
		testdb.Exec(t, db.DB, script.Up...)
		testdb.Exec(t, db.DB, "UPDATE seats SET n = 1 WHERE rev = 10")
		testdb.Exec(t, db.DB, script.Down...)
		testdb.Exec(t, db.DB, "UPDATE seats SET n = 2")
		assert.Equal(t, 61, get[int](t, db, "SELECT sum(rev) FROM seats"))

		if db.dialect == dbal.SQLite { // which would take the trigger, and then fail every update
			script, err = migrations.Adopt(db.dialect, migrations.Table{Name: "seats", HasVersion: true}, "hall", "seat")
			require.NoError(t, err)
			_, err = db.Exec(script.Up[0])
			assert.ErrorContains(t, err, "no such column: seats.lock_version")
		}
	})
}
