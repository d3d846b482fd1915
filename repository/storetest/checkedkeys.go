package storetest

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// checkedKeys is about partial and expression indexes.
type checkedKeys struct{ *fixture }

// indexed returns the mapping of a table with soft delete and one more unique index. MariaDB has
// that on a generated column, and on whichever columns follow a semicolon.
func (f checkedKeys) indexed(index, generated string) repository.Mapping[subscriber] {
	f.needSQL()
	table := f.table(subscriberColumns + "gone {time}, kind bigint, PRIMARY KEY (id)")
	if f.dialect == dbal.MariaDB {
		column, key, _ := strings.Cut(generated, ";")
		f.exec("ALTER TABLE " + table + " ADD g " + column + ", ADD UNIQUE (g" + key + ")")
	} else {
		f.exec(`CREATE UNIQUE INDEX "` + table + ` (where" ON ` + table + " " + index)
	}
	return repository.Mapping[subscriber]{Table: table, Key: repository.IntegerKey, SoftDelete: "gone"}
}

func (f checkedKeys) UniqueLiveIsFoundInAnyUsualSpelling(*testing.T) {
	for index, generated := range map[string]string{
		`(email) WHERE gone IS NULL`:                                  "{name} AS (IF(gone IS NULL, email, NULL))",
		`("email" DESC) where ("gone" isnull) -- the rest, (deleted)`: "{name} AS (CASE WHEN gone IS NULL THEN email END) STORED",
		`(email) WHERE NOT (GONE IS NOT NULL)`:                        "boolean AS (IF(gone IS NOT NULL, NULL, TRUE)); , email",
		`(email) /* (, */ WHERE email IS NOT NULL AND gone IS NULL`:   "boolean AS (IF(ISNULL(gone), 1, NULL)); , email",
		`(email) WHERE gone IS NOT DISTINCT FROM NULL`:                "char(1) AS (CASE WHEN gone IS NULL THEN 'y' ELSE NULL END); , email",
		`(email) WHERE (gone IS NULL) IS TRUE`:                        "boolean AS (NULLIF(gone IS NULL, 0)); , email",
		`(email) WHERE NOT email IS NULL AND ((gone) IS NULL) = true`: "{time} AS (COALESCE(gone, '1970-01-01')); , email",
	} {
		m := f.indexed(index, strings.Replace(generated, "{name}", "varchar(191)", 1))
		requireAdvice(f.fixture, m, `add {"email"} to UniqueLive`)
		m.UniqueLive = [][]string{{"email"}}
		requireAdvice(f.fixture, m)
	}
}

func (f checkedKeys) APartialIndexIsNoPlainKeyNorTheReverse(*testing.T) {
	m := f.indexed("(email) WHERE gone IS NULL", "boolean AS (IF(gone IS NULL, 1, NULL)); , email")
	m.Unique = [][]string{{"email"}}
	requireAdvice(f.fixture, m, `holds only for rows that are not deleted: move {"email"} to UniqueLive`)
	m.SoftDelete = ""
	requireAdvice(f.fixture, m, "if gone marks deleted rows, name that in Mapping.SoftDelete")
	m.Unique = nil
	requireAdvice(f.fixture, m)

	m = f.indexed("(email) WHERE email IS NOT NULL", "bigint, ADD UNIQUE (email)")
	m.Unique = [][]string{{"email"}}
	requireAdvice(f.fixture, m)
	m.Unique, m.UniqueLive = nil, m.Unique
	requireAdvice(f.fixture, m, `holds for deleted rows too: move {"email"} to Unique`)
}

func (f checkedKeys) AnotherConditionGetsNoIndexThatWouldBreakIt(*testing.T) {
	for index, generated := range map[string]string{
		"(email) WHERE gone IS NULL AND kind = 1":    "boolean AS (IF(gone IS NULL AND kind = 1, 1, NULL)); , email",
		"(email) WHERE gone IS NULL OR kind IS NULL": "varchar(191) AS (IF(kind = 1, email, NULL))",
		"(email) WHERE gone IS NOT NULL":             "boolean AS (IF(gone IS NULL, NULL, 1)); , email",
		"(trim(email)) WHERE gone IS NULL":           "varchar(191) AS (IF(gone IS NULL, TRIM(email), NULL))",
		"(email, coalesce(kind, 0))":                 "bigint AS (COALESCE(kind, 0)); , email",
	} {
		m := f.indexed(index, generated)
		m.UniqueLive = [][]string{{"email"}}
		err := newRepo(f.fixture, m, repository.Config{}).Check(f.ctx)
		require.ErrorContains(f.t, err, "UniqueLive", index)
		require.NotContains(f.t, err.Error(), "create", index)
	}
}

func (f checkedKeys) LowerIsComparedOnBothSides(*testing.T) {
	m := f.indexed(`(LOWER( "email" ))`, "varchar(191) COLLATE utf8mb4_bin AS (LOWER(email))")
	requireAdvice(f.fixture, m)
	m.Unique = [][]string{{"lower(email)"}}
	requireAdvice(f.fixture, m)
	m.Unique = [][]string{{"email"}}
	requireAdvice(f.fixture, m, `write that as {"lower(email)"}`)

	m = f.indexed("(lower(email)) WHERE gone IS NULL", "varchar(191) AS (IF(gone IS NULL, LOWER(email), NULL))")
	m.UniqueLive = [][]string{{"lower(email)"}}
	requireAdvice(f.fixture, m)

	m.Table = f.table(subscriberColumns + "gone {time}, PRIMARY KEY (id)")
	requireAdvice(f.fixture, m, "lacks the unique key on (lower(email)) among rows that are not deleted: create the index")
	m.Table, m.Unique, m.UniqueLive = f.table(subscriberColumns+"gone {time}, PRIMARY KEY (id), UNIQUE (email)"), m.UniqueLive, nil
	requireAdvice(f.fixture, m, `write that as {"email"}`)
}

func (f checkedKeys) AVarcharOrACaselessCollationServesForLower(*testing.T) {
	f.needSQL()
	email := map[dbal.Dialect]string{
		dbal.PostgreSQL: "varchar(99)", dbal.SQLite: "text COLLATE NOCASE UNIQUE", dbal.MariaDB: "varchar(99) COLLATE utf8mb4_general_ci UNIQUE",
	}
	m := repository.Mapping[subscriber]{Table: f.rootTable("{uuid}", "email "+email[f.dialect])}
	if f.dialect == dbal.PostgreSQL {
		f.exec("CREATE UNIQUE INDEX ON " + m.Table + " (lower(email))")
	} else {
		m.Unique = [][]string{{"email"}}
		requireAdvice(f.fixture, m)
	}
	m.Unique = [][]string{{"lower(email)"}}
	requireAdvice(f.fixture, m)
}

func (f checkedKeys) APartialIndexOnTheIDIsNoKey(t *testing.T) {
	f.needSQL()
	f.skipOn(dbal.MariaDB, "there are no partial indexes")
	m := repository.Mapping[subscriber]{Table: f.table(subscriberColumns + "gone {time}, org {name}"), Key: repository.IntegerKey, Tenant: "org"}
	f.exec("CREATE UNIQUE INDEX " + m.Table + "_some ON " + m.Table + " (id) WHERE gone IS NULL")
	ctx, a := repository.WithTenant(f.ctx, "a"), &subscriber{Root: domain.NewRoot[subscriber]("1")}
	requireAdvice(f.fixture, m, "the id column id is not unique")
	requireRefused(t, newRepo(f.fixture, m, repository.Config{}).Save(ctx, a), "is not unique")

	f.exec("CREATE UNIQUE INDEX " + m.Table + "_all ON " + m.Table + " (org, id)")
	require.NoError(t, newRepo(f.fixture, m, repository.Config{}).Save(ctx, a))
}

func (f checkedKeys) ADeletedRowFreesATimeInAPartialKey(t *testing.T) {
	type slot struct {
		domain.Root[slot]
		At time.Time `db:"at"`
	}
	slots := createTables(f.fixture, repository.Mapping[slot]{SoftDelete: "gone", UniqueLive: [][]string{{"at"}}})
	newSlot := func() *slot { return &slot{Root: domain.NewRoot(domain.NewID[slot]()), At: time.Unix(1e9, 0)} }
	first := newSlot()
	require.NoError(t, slots.Save(f.ctx, first))
	require.ErrorIs(t, slots.Save(f.ctx, newSlot()), domain.ErrDuplicate)
	require.NoError(t, slots.Delete(f.ctx, first))
	require.NoError(t, slots.Save(f.ctx, newSlot()))
}
