// Package otelobserver reports to OpenTelemetry, after its conventions for
// database clients. It is a module of its own, so that nobody else compiles it.
//
//	hooks, err := otelobserver.New(nil) // the global providers
//	accounts, err := repository.New(store, mapping, &repository.Config{Hooks: hooks})
//	uow := unitofwork.New(store, &unitofwork.Config{Hooks: hooks})
//
// Each call is one span, retries included, named as "Update accounts". Conflicts,
// waits and retries are its events. The metrics are:
//
//	db.client.operation.duration   each call, in seconds
//	lockstep.writes                aggregates put to the version guard
//	lockstep.conflicts             the stale ones among them
//	lockstep.queued                updates that waited for another in this process
//	lockstep.retries               attempts after the first
//	lockstep.gave_up               calls that ran out of attempts or time
//	lockstep.unknown_outcomes      calls whose write may have been committed
//	lockstep.follower.behind       events that a follower has yet to handle, by lockstep.consumer
//
// Their attributes are db.system.name, db.operation.name and, except for a unit of
// work, db.collection.name. A failed call's duration and span also have error.type,
// which is [monitor.ErrorType], and db.response.status_code if there is a SQLSTATE.
//
// Ids appear in span events, and never in metrics. Error texts appear nowhere,
// since they may quote a column's value.
package otelobserver

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/dbconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/monitor"
)

const scope = "github.com/lockstep/lockstep/repository/otelobserver"

// Config says where to report. Each field defaults to the global provider.
type Config struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// New returns hooks that record metrics and spans. A nil cfg means the defaults.
// One result serves any number of repositories, units of work and event logs.
func New(cfg *Config) (monitor.Hooks, error) {
	cfg = cmp.Or(cfg, &Config{})
	meter := cmp.Or(cfg.MeterProvider, otel.GetMeterProvider()).Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	duration, err := dbconv.NewClientOperationDuration(meter,
		metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10))
	counter := func(name, unit, description string) metric.Int64Counter {
		c, failure := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, failure)
		return c
	}
	o := &observer{
		tracer:    cmp.Or(cfg.TracerProvider, otel.GetTracerProvider()).Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		duration:  duration.Inst(),
		writes:    counter("lockstep.writes", "{aggregate}", "Aggregates put to the version guard."),
		conflicts: counter("lockstep.conflicts", "{aggregate}", "Aggregates that the version guard found stale."),
		queued:    counter("lockstep.queued", "{call}", "Updates that waited for another on the same id in this process."),
		retries:   counter("lockstep.retries", "{attempt}", "Attempts after the first."),
		gaveUp:    counter("lockstep.gave_up", "{call}", "Calls that ran out of attempts or time on a conflict."),
		unknown:   counter("lockstep.unknown_outcomes", "{call}", "Calls whose write may or may not have been committed."),
	}
	behind, failure := meter.Int64Gauge("lockstep.follower.behind",
		metric.WithUnit("{event}"), metric.WithDescription("Events that a follower has yet to handle."))
	if err := errors.Join(err, failure); err != nil {
		return monitor.Hooks{}, err
	}
	o.behind = behind
	return o.hooks(), nil
}

type observer struct {
	tracer   trace.Tracer
	duration metric.Float64Histogram
	behind   metric.Int64Gauge

	writes, conflicts, queued, retries, gaveUp, unknown metric.Int64Counter

	kinds sync.Map // a monitor.Operation with no Size -> *kind
}

// A kind is what all calls of one method on one table have in common.
type kind struct {
	spanName string
	attrs    []attribute.KeyValue
	labels   metric.MeasurementOption
}

func (o *observer) kindOf(ctx context.Context, op monitor.Operation) *kind {
	op.Size = 0
	if known, ok := o.kinds.Load(op); ok {
		return known.(*kind)
	}
	attrs := []attribute.KeyValue{semconv.DBSystemNameKey.String(op.System), semconv.DBOperationName(op.Name)}
	if op.Table != "" {
		attrs = append(attrs, semconv.DBCollectionName(op.Table))
	}
	k := &kind{strings.TrimSpace(op.Name + " " + op.Table), attrs, metric.WithAttributes(attrs...)}
	// Prometheus sees no increase in a series that is born at 1, so an alert would
	// miss the first of these rare events.
	o.gaveUp.Add(ctx, 0, k.labels)
	o.unknown.Add(ctx, 0, k.labels)
	o.kinds.Store(op, k)
	return k
}

func (o *observer) hooks() monitor.Hooks {
	const idKey, attemptKey = attribute.Key("lockstep.id"), attribute.Key("lockstep.attempt")
	event := func(ctx context.Context, op monitor.Operation, c metric.Int64Counter, name string, attrs ...attribute.KeyValue) {
		c.Add(ctx, 1, o.kindOf(ctx, op).labels)
		trace.SpanFromContext(ctx).AddEvent(name, trace.WithAttributes(attrs...))
	}
	return monitor.Hooks{
		Operation: o.operation,
		Write: func(ctx context.Context, op monitor.Operation) {
			o.writes.Add(ctx, int64(op.Size), o.kindOf(ctx, op).labels)
		},
		Conflict: func(ctx context.Context, op monitor.Operation, err *domain.OptimisticLockError) {
			event(ctx, op, o.conflicts, "lockstep.conflict", idKey.String(err.ID), attribute.Int64("lockstep.expected_version", err.Expected))
		},
		Queued: func(ctx context.Context, op monitor.Operation, id string, waited time.Duration) {
			event(ctx, op, o.queued, "lockstep.queued", idKey.String(id), attribute.Float64("lockstep.waited", waited.Seconds()))
		},
		Retry: func(ctx context.Context, op monitor.Operation, attempt int, _ error) {
			event(ctx, op, o.retries, "lockstep.retry", attemptKey.Int(attempt))
		},
		GaveUp: func(ctx context.Context, op monitor.Operation, attempts int, _ error) {
			event(ctx, op, o.gaveUp, "lockstep.gave_up", attemptKey.Int(attempts))
		},
		Unknown: func(ctx context.Context, op monitor.Operation, _ error) {
			event(ctx, op, o.unknown, "lockstep.unknown_outcome")
		},
		Behind: func(ctx context.Context, op monitor.Operation, consumer string, events int64) {
			o.behind.Record(ctx, events, o.kindOf(ctx, op).labels, metric.WithAttributes(attribute.String("lockstep.consumer", consumer)))
		},
	}
}

func (o *observer) operation(ctx context.Context, op monitor.Operation) (context.Context, func(error)) {
	k, start := o.kindOf(ctx, op), time.Now()
	ctx, span := o.tracer.Start(ctx, k.spanName, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(k.attrs...))
	// The conventions count several writes as a batch, but not a read of several keys.
	if op.Size > 1 && !strings.HasPrefix(op.Name, "Find") {
		span.SetAttributes(semconv.DBOperationBatchSize(op.Size))
	}
	return ctx, func(err error) {
		defer span.End()
		if err == nil {
			o.duration.Record(ctx, time.Since(start).Seconds(), k.labels)
			return
		}
		errorType := monitor.ErrorType(err)
		failure := []attribute.KeyValue{semconv.ErrorTypeKey.String(errorType)}
		var coded interface{ SQLState() string }
		if errors.As(err, &coded) {
			failure = append(failure, semconv.DBResponseStatusCode(coded.SQLState()))
		}
		o.duration.Record(ctx, time.Since(start).Seconds(), k.labels, metric.WithAttributes(failure...))
		span.SetAttributes(failure...)
		span.SetStatus(codes.Error, errorType)
	}
}
