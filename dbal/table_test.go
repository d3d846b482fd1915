package dbal_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"testing"
	"time"

	sq "github.com/Masterminds/squirrel"
	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

type post struct {
	domain.Root[post]
	Tags []string `db:"tags,array"`
}

func postsIn(t *testing.T, db *sqlx.DB, key repository.KeyKind) *repository.WriteRepository[post] {
	t.Helper()
	return mapPosts[post](t, db, key)
}

func mapPosts[T any, P domain.Aggregate[T]](t *testing.T, db *sqlx.DB, key repository.KeyKind) *repository.WriteRepository[T] {
	t.Helper()
	store, err := dbal.New(db, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	posts, err := repository.New[T, P](store, repository.Mapping[T]{Table: "posts", Key: key}, nil)
	require.NoError(t, err)
	return posts
}

func TestSQLiteInMemorySaysWhyItsTableIsGone(t *testing.T) {
	db := sqlx.MustOpen("sqlite", ":memory:")
	defer func() { require.NoError(t, db.Close()) }()
	db.SetMaxIdleConns(0)
	db.MustExec(`CREATE TABLE posts (id TEXT PRIMARY KEY, lock_version INTEGER NOT NULL, tags TEXT)`)
	_, err := postsIn(t, db, repository.TextKey).FindByID(t.Context(), "a")
	require.ErrorContains(t, err, "another one for each connection")
}

func TestCheckComparesTheKeyWithTheIDColumn(t *testing.T) {
	for column, key := range map[string]repository.KeyKind{"bigint": repository.UUIDKey, "text": repository.IntegerKey} {
		db := testdb.SQLite(t)
		db.MustExec(`CREATE TABLE posts (id ` + column + ` PRIMARY KEY, lock_version bigint NOT NULL, tags text)`)
		require.ErrorContains(t, postsIn(t, db, key).Check(t.Context()), "set Mapping.Key")
	}
}

func TestANilSliceIsEmptyWhereItCannotBeNull(t *testing.T) {
	for column, open := range map[string]func(*testing.T) *sqlx.DB{
		"text":   func(t *testing.T) *sqlx.DB { return testdb.SQLite(t) },
		"text[]": func(t *testing.T) *sqlx.DB { return testdb.Postgres(t, "postgres") },
	} {
		t.Run(column, func(t *testing.T) {
			db := open(t)
			db.MustExec(`CREATE TABLE posts (id text PRIMARY KEY, lock_version bigint NOT NULL, tags ` + column + ` NOT NULL)`)
			posts := postsIn(t, db, repository.TextKey)
			require.NoError(t, posts.Save(t.Context(), &post{Root: domain.NewRoot[post]("a")}))
			p, err := posts.FindByID(t.Context(), "a")
			require.NoError(t, err)
			require.Equal(t, []string{}, p.Tags)
		})
	}
}

func TestAnUpsertDoesNotOverwriteAnotherSpellingOfItsID(t *testing.T) {
	db := testdb.SQLite(t)
	db.MustExec(`CREATE TABLE posts (id text COLLATE NOCASE PRIMARY KEY, lock_version bigint NOT NULL, tags text);
		INSERT INTO posts VALUES ('alice', 1, '["kept"]')`)
	posts := postsIn(t, db, repository.TextKey)
	require.ErrorContains(t, posts.ForceUpsert(t.Context(), []*post{{Root: domain.NewRoot[post]("ALICE")}}), "another spelling")
	p, err := posts.FindByID(t.Context(), "alice")
	require.NoError(t, err)
	require.Equal(t, []string{"kept"}, p.Tags)
}

func TestACommittedWriteThatCannotBeReadBackIsNotCalledRefused(t *testing.T) {
	type grid struct {
		domain.Root[grid]
		Cells []int64 `db:"cells,array,readonly"`
	}
	db := testdb.Postgres(t, "postgres")
	db.MustExec(`CREATE TABLE posts (id text PRIMARY KEY, lock_version bigint NOT NULL, cells bigint[] DEFAULT '{{1},{2}}')`)
	err := mapPosts[grid](t, db, repository.TextKey).Save(t.Context(), &grid{Root: domain.NewRoot[grid]("a")})
	require.ErrorIs(t, err, domain.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "one dimension")
}

func TestANullIsNotReadAsTheNilUUID(t *testing.T) {
	type signed struct {
		domain.Root[signed]
		Author uuid.UUID `db:"author"`
	}
	db := testdb.Postgres(t, "postgres")
	db.MustExec(`CREATE TABLE posts (id text PRIMARY KEY, lock_version bigint NOT NULL, author uuid); INSERT INTO posts VALUES ('a', 1)`)
	_, err := mapPosts[signed](t, db, repository.TextKey).FindByID(t.Context(), "a")
	require.ErrorContains(t, err, "signed.Author: it is NULL")
}

func TestRawJSONThatSQLiteTakesForANumberLoads(t *testing.T) {
	type scored struct {
		domain.Root[scored]
		Score json.RawMessage `db:"score,json"`
	}
	db := testdb.SQLite(t)
	db.MustExec(`CREATE TABLE posts (id text PRIMARY KEY, lock_version bigint NOT NULL, score json)`)
	posts, saved := mapPosts[scored](t, db, repository.TextKey), &scored{Root: domain.NewRoot[scored]("a"), Score: []byte("5")}
	require.NoError(t, posts.Save(t.Context(), saved))
	loaded, err := posts.FindByID(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, saved, loaded)
}

func TestASelectOfEveryColumnSurvivesANewOneAndPreparesBoundedly(t *testing.T) {
	db := testdb.Postgres(t, "postgres")
	db.SetMaxOpenConns(1)
	db.MustExec(`CREATE TABLE posts (id bigint PRIMARY KEY, lock_version bigint NOT NULL, tags text[]);
		INSERT INTO posts SELECT generate_series(1, 300), 1`)
	posts := postsIn(t, db, repository.IntegerKey)
	requireAt := func(offset int64) {
		found, err := posts.Select(t.Context(), sq.Select("p.*").From("posts p").OrderBy("id").Limit(1).Offset(uint64(offset)))
		require.NoError(t, err)
		require.Equal(t, domain.IDFromInt64[post](offset+1), found[0].ID())
	}
	for offset := range int64(300) {
		requireAt(offset)
	}
	var prepared int
	require.NoError(t, db.Get(&prepared, `SELECT count(*) FROM pg_prepared_statements`))
	require.Equal(t, 64, prepared)

	db.MustExec(`ALTER TABLE posts ADD COLUMN title text`)
	requireAt(0)
}

func TestACancelledStatementOfTheCallersMatchesItsContext(t *testing.T) {
	store, err := dbal.New(testdb.Postgres(t, "postgres"), nil)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = store.Querier(ctx).ExecContext(ctx, `SELECT pg_sleep(30)`)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestASelectComparesTimesInAnyFormAndDoesNotWrite(t *testing.T) {
	type dated struct {
		domain.Root[dated]
		At time.Time `db:"at"`
	}
	db := testdb.SQLite(t)
	db.MustExec(`CREATE TABLE posts (id text PRIMARY KEY, lock_version bigint NOT NULL, at timestamp)`)
	posts, now := mapPosts[dated](t, db, repository.TextKey), time.Now()
	require.NoError(t, posts.Save(t.Context(), &dated{Root: domain.NewRoot[dated]("a"), At: now}))
	before := now.Add(-time.Hour).In(time.FixedZone("", 5*3600))
	for _, arg := range []any{before, &before, sql.NullTime{Time: before, Valid: true}} {
		found, err := posts.Select(t.Context(), sq.Select("*").From("posts").Where("at > ?", arg))
		require.NoError(t, err)
		require.Len(t, found, 1, "%T", arg)
	}
	_, err := posts.Select(t.Context(), sq.Delete("posts").Suffix("RETURNING *"))
	require.ErrorContains(t, err, "the query writes")
}

type codedError struct{}

func (codedError) Error() string { return "no such customer" }
func (codedError) Code() int     { return 5 }

func TestAnErrorWithSQLitesCodeForBusyIsNotTakenForIt(t *testing.T) {
	store, err := dbal.New(testdb.SQLite(t), nil)
	require.NoError(t, err)
	require.Equal(t, codedError{}, unitofwork.New(store, nil).RunWithRetry(t.Context(), func(context.Context) error { return codedError{} }))
}
