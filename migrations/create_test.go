package migrations_test

import (
	"database/sql/driver"
	"errors"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
)

func create[T any, P domain.Aggregate[T]](t *testing.T, dialect dbal.Dialect, m repository.Mapping[T]) (string, error) {
	t.Helper()
	repo, err := repository.New[T, P](inmemory.New(), m, nil)
	require.NoError(t, err)
	script, err := migrations.Create(dialect, repo)
	return strings.Join(script.Up, ";\n"), err
}

// anything gives back whatever it was given.
type anything struct{ value any }

func (a anything) Value() (driver.Value, error) { return a.value, nil }
func (a *anything) Scan(value any) error        { a.value = value; return nil }

// colour is stored as a label, and its zero value cannot be loaded.
type colour int

func (c colour) Value() (driver.Value, error) { return []string{"", "red"}[c], nil }

func (c *colour) Scan(value any) error {
	if value != "red" {
		return errors.New("no such colour")
	}
	*c = 1
	return nil
}

type holder[V any] struct {
	domain.Root[holder[V]]
	Value V `db:"value"`
}

type filled[V any] struct {
	domain.Root[filled[V]]
	Value V `db:"value,readonly"`
}

func TestAValuerHasTheTypeOfWhatItGives(t *testing.T) {
	text, err := create(t, dbal.PostgreSQL, repository.Mapping[holder[colour]]{Table: "a"})
	require.NoError(t, err)
	assert.Contains(t, text, `"value" text NOT NULL`)
	_, err = create(t, dbal.PostgreSQL, repository.Mapping[holder[anything]]{Table: "a"})
	assert.ErrorContains(t, err, "column value: what its field's Value method returns cannot be told: list a repository.Convert")
}

func TestAReadonlyColumnNeedsADefaultThatWorks(t *testing.T) {
	_, err := create(t, dbal.SQLite, repository.Mapping[filled[colour]]{Table: "a"})
	assert.ErrorContains(t, err, "cannot be its default: make the field a pointer")
	unique := [][]string{{"value"}}
	_, err = create(t, dbal.SQLite, repository.Mapping[filled[string]]{Table: "a", Unique: unique})
	assert.ErrorContains(t, err, "rows would clash")
	_, err = create(t, dbal.SQLite, repository.Mapping[filled[*colour]]{Table: "a", Unique: unique})
	assert.NoError(t, err)
}

func TestLowerNeedsAColumnOfText(t *testing.T) {
	unique := [][]string{{"lower(value)"}}
	_, err := create(t, dbal.PostgreSQL, repository.Mapping[holder[uuid.UUID]]{Table: "a", Unique: unique})
	assert.ErrorContains(t, err, "name it without lower()")
	_, err = create(t, dbal.PostgreSQL, repository.Mapping[holder[colour]]{Table: "a", Unique: unique})
	assert.NoError(t, err)
}

func TestWhatADialectCannotExpressIsAnError(t *testing.T) {
	type note struct{}
	type item struct {
		domain.Root[item]
		Tags         []string `db:"tags,array"`
		Notes, Other []note
	}
	children := func(first, second string) []repository.Child {
		return []repository.Child{{Field: "Notes", Table: first, ParentColumn: "a"}, {Field: "Other", Table: second, ParentColumn: "b"}}
	}
	for _, c := range []struct {
		dialect dbal.Dialect
		mapping repository.Mapping[item]
		want    string
	}{
		{"oracle", repository.Mapping[item]{}, "unknown dialect"},
		{dbal.PostgreSQL, repository.Mapping[item]{IDColumn: strings.Repeat("é", 32)}, "over 63 bytes"},
		{dbal.PostgreSQL, repository.Mapping[item]{VersionColumn: "xmin"}, "system column"},
		{dbal.PostgreSQL, repository.Mapping[item]{Children: children("notes", "NOTES")}, "mapped twice"},
		{dbal.MariaDB, repository.Mapping[item]{Children: children("notes", strings.Repeat("x", 65))}, "over 64 characters"},
		{dbal.MariaDB, repository.Mapping[item]{Unique: [][]string{{"tags"}}}, "take it out of the unique key"},
		{dbal.SQLite, repository.Mapping[item]{Children: children("notes", "elsewhere.notes")}, "give both tables the same"},
		{dbal.SQLite, repository.Mapping[item]{Children: children("notes", "sqlite_notes")}, "reserved"},
	} {
		if c.mapping.Table = "items"; c.mapping.Children == nil {
			c.mapping.Children = children("notes", "others")
		}
		_, err := create(t, c.dialect, c.mapping)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := migrations.Create(dbal.SQLite, nil)
	assert.ErrorContains(t, err, "nil")
}

func TestAdoptRefusesAnImpossibleKey(t *testing.T) {
	_, err := migrations.Adopt(dbal.SQLite, migrations.Table{Name: "a", IDColumn: "id"}, "org")
	assert.ErrorContains(t, err, "put all its columns in the list")
	_, err = migrations.Adopt(dbal.SQLite, migrations.Table{Name: "a"}, "org", "")
	assert.ErrorContains(t, err, "no name")
	_, err = migrations.Adopt(dbal.SQLite, migrations.Table{Name: "a"}, "org", "lock_version")
	assert.ErrorContains(t, err, "both the id and the version")
}
