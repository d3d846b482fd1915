package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
)

// callEach calls every hook once, with errors that quote a value. Join leaves none nil.
func callEach(ctx context.Context, h monitor.Hooks) {
	op, err := monitor.Operation{Name: "Update", Aggregate: "bank.Account", Size: 1}, errors.New("secret")
	ctx, end := h.Operation(ctx, op)
	h.Queued(ctx, op, "a\nb", time.Second)
	h.Write(ctx, op)
	h.Conflict(ctx, op, &domain.OptimisticLockError{ID: "a\nb", Expected: 3, Actual: -1})
	h.Retry(ctx, op, 1, err)
	h.GaveUp(ctx, op, 2, err)
	h.Unknown(ctx, op, err)
	end(err)
}

func TestLogWritesOneLineAnEventAtItsLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		callEach(t.Context(), monitor.Join(monitor.Log(textLogger(&out, slog.LevelDebug))))
		assert.Equal(t, `level=DEBUG msg="queued behind another update" id="a\nb" waited=1s
level=INFO msg="version conflict" id="a\nb" expected=3 actual=-1
level=DEBUG msg=retrying attempt=1
level=WARN msg="gave up on a conflict" attempts=2
level=ERROR msg="outcome unknown: the write may have been committed"
level=DEBUG msg="operation ended" took=0s error_type=*errors.errorString
`, strings.ReplaceAll(out.String(), " operation=Update aggregate=bank.Account", ""))
	})
}

func TestLogOmitsTheValueThatPostgreSQLQuotes(t *testing.T) {
	db := testdb.Postgres(t, "postgres")
	testdb.Exec(t, db, "CREATE TABLE accounts (id text PRIMARY KEY, owner text, lock_version bigint NOT NULL)")
	store, err := dbal.New(db, nil)
	require.NoError(t, err)
	defer store.Close()
	var out strings.Builder
	accounts, err := repository.New(store, mapping, &repository.Config{Hooks: monitor.Log(textLogger(&out, slog.LevelDebug))})
	require.NoError(t, err)

	testdb.Exec(t, db, "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not %', NEW.owner; END$$",
		"CREATE TRIGGER refuse BEFORE INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION refuse()")
	require.ErrorContains(t, accounts.Save(t.Context(), &Account{Root: domain.NewRoot[Account]("a"), Owner: "secret"}), "secret")
	assert.Contains(t, out.String(), "error_type=P0001")
	assert.NotContains(t, out.String(), "secret")
}

func TestErrorTypeNamesTheGravestCause(t *testing.T) {
	for want, err := range map[string]error{
		"":                    nil,
		"outcome_unknown":     errors.Join(context.Canceled, domain.ErrConflict, domain.ErrOutcomeUnknown),
		"deadline_exceeded":   errors.Join(domain.ErrConflict, context.DeadlineExceeded),
		"conflict":            &domain.BatchError{Conflicts: []*domain.OptimisticLockError{{}}},
		"duplicate":           &domain.DuplicateError{Err: errors.New("secret")},
		"constraint":          &domain.ConstraintError{Err: errors.New("secret")},
		"no_tenant":           domain.ErrNoTenant,
		"*errors.errorString": fmt.Errorf("save: %w: %w", errors.ErrUnsupported, fmt.Errorf("write: %w", errors.New("secret"))),
	} {
		assert.Equal(t, want, monitor.ErrorType(err))
	}
}
