package otelobserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/otelobserver"
	"github.com/lockstep/lockstep/unitofwork"
)

type Account struct {
	domain.Root[Account]
	Balance int64 `db:"balance"`
}

var mapping = repository.Mapping[Account]{Table: "accounts", Key: repository.TextKey}

type fixture struct {
	hooks           monitor.Hooks
	accounts, rival *repository.WriteRepository[Account] // the rival is not observed
	uow             *unitofwork.UnitOfWork
	spans           *tracetest.SpanRecorder
	registry        *prometheus.Registry
}

func setUp(t *testing.T) *fixture {
	f := &fixture{spans: tracetest.NewSpanRecorder(), registry: prometheus.NewRegistry()}
	reader, err := exporter.New(exporter.WithRegisterer(f.registry), exporter.WithoutScopeInfo())
	require.NoError(t, err)
	f.hooks, err = otelobserver.New(&otelobserver.Config{
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(f.spans)),
	})
	require.NoError(t, err)
	store := inmemory.New()
	f.uow = unitofwork.New(store, &unitofwork.Config{Hooks: f.hooks})
	f.accounts, err = repository.New(store, mapping, &repository.Config{Hooks: f.hooks})
	require.NoError(t, err)
	f.rival, err = repository.New(store, mapping, nil)
	require.NoError(t, err)
	require.NoError(t, f.rival.Save(t.Context(), &Account{Root: domain.NewRoot[Account]("alice")}))
	return f
}

// loseOnce runs an Update whose first attempt is beaten by the rival.
func (f *fixture) loseOnce(t *testing.T) {
	_, err := f.accounts.Update(t.Context(), "alice", func(a *Account) (err error) {
		if a.Version() == 1 {
			_, err = f.rival.Update(t.Context(), "alice", func(*Account) error { return nil })
		}
		return err
	})
	require.NoError(t, err)
}

func (f *fixture) scrape() string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(f.registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

const updateLabels = `{db_collection_name="accounts",db_operation_name="Update",db_system_name="inmemory"`

func TestScrapeShowsTheConflictAndNoID(t *testing.T) {
	f := setUp(t)
	f.loseOnce(t)
	page := f.scrape()
	for name, value := range map[string]int{
		"lockstep_writes_total":                      2,
		"lockstep_conflicts_total":                   1,
		"lockstep_retries_total":                     1,
		"lockstep_gave_up_total":                     0,
		"lockstep_unknown_outcomes_total":            0,
		"db_client_operation_duration_seconds_count": 1,
	} {
		assert.Contains(t, page, fmt.Sprintf("%s%s} %d\n", name, updateLabels, value))
	}
	assert.Contains(t, page, "db_client_operation_duration_seconds_bucket"+updateLabels+`,le="0.001"}`)
	assert.NotContains(t, page, "alice")
}

func TestEveryMetricInTheManualIsExported(t *testing.T) {
	f := setUp(t)
	f.loseOnce(t)
	op := monitor.Operation{Name: "Update", Table: "accounts", System: "inmemory"}
	f.hooks.Queued(t.Context(), op, "alice", time.Millisecond)
	f.hooks.GaveUp(t.Context(), op, 10, domain.ErrConflict)
	f.hooks.Unknown(t.Context(), op, domain.ErrOutcomeUnknown)
	f.hooks.Behind(t.Context(), op, "mailer", 3)

	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	names := regexp.MustCompile(`lockstep_\w+`).FindAllString(string(manual), -1)
	require.NotEmpty(t, names)
	page := f.scrape()
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "lockstep_consumer" }) {
		assert.Regexp(t, name+regexp.QuoteMeta(updateLabels)+`(,lockstep_consumer="mailer")?\} [1-9]`, page)
	}
	assert.NotContains(t, page, "alice")
}

func TestTheGaugeHoldsEachConsumersLatestLag(t *testing.T) {
	f := setUp(t)
	op := monitor.Operation{Name: "Follow", Table: "events", System: "inmemory"}
	f.hooks.Behind(t.Context(), op, "mailer", 7)
	f.hooks.Behind(t.Context(), op, "totals", 5)
	f.hooks.Behind(t.Context(), op, "mailer", 0)
	const series = `lockstep_follower_behind{db_collection_name="events",db_operation_name="Follow",db_system_name="inmemory",lockstep_consumer=`
	assert.Contains(t, f.scrape(), series+`"mailer"} 0`)
	assert.Contains(t, f.scrape(), series+`"totals"} 5`)
}

func TestOneSpanCoversTheRetries(t *testing.T) {
	f := setUp(t)
	f.loseOnce(t)
	require.Len(t, f.spans.Ended(), 1)
	span := f.spans.Ended()[0]
	assert.Equal(t, "Update accounts", span.Name())
	assert.Equal(t, trace.SpanKindClient, span.SpanKind())
	assert.Equal(t, codes.Unset, span.Status().Code)
	require.Len(t, span.Events(), 2)
	assert.Equal(t, "lockstep.conflict", span.Events()[0].Name)
	assert.Contains(t, span.Events()[0].Attributes, attribute.String("lockstep.id", "alice"))
	assert.Equal(t, "lockstep.retry", span.Events()[1].Name)
}

func TestCallsAreChildrenOfTheirUnitOfWork(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.uow.Run(t.Context(), func(ctx context.Context) error {
		_, err := f.accounts.FindByIDs(ctx, []domain.ID[Account]{"b", "c"})
		return errors.Join(err, f.accounts.BatchInsert(ctx,
			[]*Account{{Root: domain.NewRoot[Account]("b")}, {Root: domain.NewRoot[Account]("c")}}))
	}))
	spans := f.spans.Ended()
	require.Len(t, spans, 3)
	find, insert, run := spans[0], spans[1], spans[2]
	assert.Equal(t, "Run", run.Name())
	assert.Equal(t, run.SpanContext(), insert.Parent())
	assert.Contains(t, insert.Attributes(), attribute.Int("db.operation.batch.size", 2))
	assert.NotContains(t, find.Attributes(), attribute.Int("db.operation.batch.size", 2))
}

type codedError struct{}

func (codedError) Error() string    { return `invalid input syntax for type bigint: "secret"` }
func (codedError) SQLState() string { return "22P02" }

func TestFailureIsRecordedWithoutItsText(t *testing.T) {
	f := setUp(t)
	_, err := f.accounts.Update(t.Context(), "alice", func(*Account) error { return codedError{} })
	require.Error(t, err)

	span := f.spans.Ended()[0]
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "22P02"}, span.Status())
	assert.Contains(t, span.Attributes(), attribute.String("error.type", "22P02"))
	page := f.scrape()
	assert.Contains(t, page, `db_response_status_code="22P02",db_system_name="inmemory",error_type="22P02"} 1`)
	assert.NotContains(t, page+fmt.Sprint(span.Attributes(), span.Events()), "secret")
}
