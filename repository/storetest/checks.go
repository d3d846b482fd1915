package storetest

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// checks is about what Check says of tenants, keys, soft delete and children.
type checks struct{ *fixture }

// requireAdvice checks that Check finds one mismatch for each text, in this order. A text
// is a part of "problem: remedy".
func requireAdvice[T any, P domain.Aggregate[T]](f *fixture, m repository.Mapping[T], texts ...string) {
	f.t.Helper()
	err := newRepo[T, P](f, m, repository.Config{}).Check(f.ctx)
	if len(texts) == 0 {
		require.NoError(f.t, err)
		return
	}
	var schema *repository.SchemaError
	require.ErrorAs(f.t, err, &schema)
	require.Len(f.t, schema.Mismatches, len(texts), err)
	for i, m := range schema.Mismatches {
		require.Contains(f.t, m.Problem+": "+m.Remedy, texts[i])
	}
}

const subscriberColumns = "id bigint NOT NULL, lock_version bigint NOT NULL, email {name}, "

type subscriber struct {
	domain.Root[subscriber]
	Email *string `db:"email"`
}

func (f checks) ATenantsKeysMayLackTheTenant(*testing.T) {
	f.needSQL()
	m := repository.Mapping[subscriber]{Key: repository.IntegerKey, Tenant: "org", Unique: [][]string{{"email"}}}
	for _, keys := range []string{"PRIMARY KEY (id), UNIQUE (email)", "PRIMARY KEY (org, id), UNIQUE (email, org)", "PRIMARY KEY (id), UNIQUE (org, id), UNIQUE (org, email)"} {
		m.Table = f.table(subscriberColumns + "org {name} NOT NULL, " + keys)
		requireAdvice(f.fixture, m)
	}
	m.Unique = nil
	requireAdvice(f.fixture, m, `add {"email"} to Unique`)

	m.Table = f.table(subscriberColumns + "PRIMARY KEY (id)")
	requireAdvice(f.fixture, m, "the tenant column org is missing: add it, or correct Mapping.Tenant")
}

func (f checks) AnUnmappedTenantGetsNoIndexThatWouldJoinTenants(*testing.T) {
	f.needSQL()
	table := f.table(subscriberColumns + "org {name} NOT NULL DEFAULT 'a', PRIMARY KEY (org, id), UNIQUE (org, email)")
	requireAdvice(f.fixture, repository.Mapping[subscriber]{Table: table, Key: repository.IntegerKey, Unique: [][]string{{"email"}}},
		"map the whole key, (org, id), with Mapping.Tenant", "(org, email) lets such values repeat")
}

func (f checks) EachPartOfAKeyMustBeOfItsFieldsKind(*testing.T) {
	f.needSQL()
	type seat struct {
		domain.Root[seat]
		Hall   uuid.UUID `db:"hall"`
		Number int64     `db:"seat"`
	}
	m := repository.Mapping[seat]{KeyColumns: []string{"hall", "seat"}}
	m.Table = f.table("hall bigint NOT NULL, seat {name} NOT NULL, lock_version bigint NOT NULL, PRIMARY KEY (seat, hall)")
	requireAdvice(f.fixture, m, "hall holds integers: make its field an integer", "seat does not hold integers")
	m.Table = f.table("hall {uuid} NOT NULL, seat bigint NOT NULL, lock_version bigint NOT NULL")
	requireAdvice(f.fixture, m, "a unique index on (hall, seat)")
}

func (f checks) TheSoftDeleteColumnIsANullableTime(*testing.T) {
	f.needSQL()
	for column, advice := range map[string][]string{
		"gone {time}":          nil,
		"other {time}":         {"add it as a nullable timestamp, or correct Mapping.SoftDelete"},
		"gone {time} NOT NULL": {"gone is NOT NULL: let it be NULL"},
		"gone boolean":         {"holds no times: name a nullable timestamp"},
		"gone {bytes}":         {"holds no times: name a nullable timestamp"},
	} {
		table := f.table(subscriberColumns + column + ", PRIMARY KEY (id)")
		requireAdvice(f.fixture, repository.Mapping[subscriber]{Table: table, Key: repository.IntegerKey, SoftDelete: "gone"}, advice...)
	}
}

type (
	survey struct {
		domain.Root[survey]
		Questions []surveyQuestion
		Cover     *surveyText
	}
	surveyQuestion struct {
		ID      int64 `db:"id"`
		Choices []surveyText
	}
	surveyText struct {
		Body string `db:"body"`
	}
)

// surveys returns a mapping that fits its tables, and its questions, their choices and its cover.
func (f checks) surveys() (m repository.Mapping[survey], questions, choices, cover *repository.Child) {
	f.needSQL()
	m = repository.Mapping[survey]{Table: f.rootTable("{uuid}", "org {name} NOT NULL"), Tenant: "org", Children: []repository.Child{
		{
			Field: "Questions", ParentColumn: "survey_id", KeyColumn: "id", SerialKey: true,
			Table: f.table("id {serial} PRIMARY KEY, org {name} NOT NULL, survey_id {uuid} NOT NULL, position bigint NOT NULL"),
			Children: []repository.Child{{
				Field: "Choices", ParentColumn: "question_id",
				Table: f.table("org {name} NOT NULL, question_id bigint NOT NULL, position bigint NOT NULL, body {text}, PRIMARY KEY (question_id, position)"),
			}},
		},
		{Field: "Cover", ParentColumn: "survey_id", Table: f.table("org {name} NOT NULL, survey_id {uuid} PRIMARY KEY, body {text}")},
	}}
	requireAdvice(f.fixture, m)
	return m, &m.Children[0], &m.Children[0].Children[0], &m.Children[1]
}

func (f checks) AMissingColumnOfAChildNamesItsSetting(*testing.T) {
	m, questions, choices, _ := f.surveys()
	questions.PositionColumn, choices.Table = "place", f.table("body {text}")
	requireAdvice(f.fixture, m, "place is missing: add it, set Child.PositionColumn, or set Child.Unordered", "position is NOT NULL",
		"or set Child.NoTenant", "correct Child.ParentColumn", "set Child.Unordered and a KeyColumn")
}

func (f checks) NoTenantOnATableThatHasOneIsNamed(*testing.T) {
	m, _, choices, _ := f.surveys()
	choices.NoTenant = true
	requireAdvice(f.fixture, m, "take NoTenant off")
}

func (f checks) AChildsKeyMustBeAssignedAndFindOneParent(*testing.T) {
	m, questions, _, _ := f.surveys()
	questions.Table = f.table("id bigint NOT NULL, org {name} NOT NULL, survey_id {uuid} NOT NULL, position bigint NOT NULL, PRIMARY KEY (survey_id, id)")
	requireAdvice(f.fixture, m, "take SerialKey off", "which is not unique: list the parent's whole key in the child's ParentColumns")
}

func (f checks) APartialKeyDoesNotTellParentsApart(*testing.T) {
	f.skipOn(dbal.MariaDB, "there are no partial indexes")
	m, questions, _, _ := f.surveys()
	questions.SerialKey, questions.Table = false, f.table("id bigint NOT NULL, org {name} NOT NULL, survey_id {uuid} NOT NULL, position bigint NOT NULL")
	f.exec("CREATE UNIQUE INDEX " + questions.Table + "_some ON " + questions.Table + " (id) WHERE position > 0")
	requireAdvice(f.fixture, m, "which is not unique")
	f.exec("CREATE UNIQUE INDEX " + questions.Table + "_all ON " + questions.Table + " (id)")
	requireAdvice(f.fixture, m)
}

func (f checks) AnOnlyChildNeedsAUniqueParent(*testing.T) {
	m, _, _, cover := f.surveys()
	cover.Table = f.table("org {name} NOT NULL, survey_id {uuid} NOT NULL, body {name}")
	requireAdvice(f.fixture, m, "the field holds one child, and (org, survey_id) is not unique")
	cover.KeyColumn, cover.Table = "body", f.table("org {name} NOT NULL, survey_id {uuid} PRIMARY KEY, body {name}")
	requireAdvice(f.fixture, m)
}
