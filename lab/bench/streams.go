package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

var sampleEvent = eventlog.Event{
	Type:     "Deposited",
	Payload:  json.RawMessage(`{"amount": 1, "currency": "EUR"}`),
	Metadata: map[string]string{"request": "7f3c"},
}

const (
	// raiseStream locks the stream's row and checks its version.
	raiseStream  = "UPDATE event_streams SET stream_version = stream_version + 1 WHERE stream_name = $1 AND stream_version = $2"
	insertEvent  = "INSERT INTO events (stream_name, event_version, event_type, payload, metadata, recorded_at) "
	selectEvents = "SELECT event_version, event_type, payload, metadata, recorded_at FROM events WHERE stream_name = $1 ORDER BY event_version"
)

func streams() []workload {
	return []workload{{
		name: "Append of one event", rows: 2_000, effect: deposited,
		cast: func(e *env) (cast []contender) {
			for _, b := range e.everyStore() {
				log := must(eventlog.New(b.store, nil))
				cast = append(cast, contender{b.name, e.streams(b, log, 1), func(ctx context.Context, c *call) error {
					return errOf(log.Append(ctx, c.ids[0], c.version(), sampleEvent))
				}})
			}
			p, table := e.pgx(), cast[0].table
			return append(cast, contender{"pgx tx", table, p.appendInTx}, contender{"pgx one statement", table, p.appendAtOnce})
		},
		goals: []goal{{subject: "lockstep", against: named("pgx tx"), ratio: 0.95}, {subject: "lockstep", against: named("pgx one statement")}},
	}, {
		name: "Read of 100 events", rows: 50,
		cast: func(e *env) (cast []contender) {
			for _, b := range e.everyStore() {
				log := must(eventlog.New(b.store, nil))
				cast = append(cast, contender{b.name, e.streams(b, log, 100), func(ctx context.Context, c *call) error {
					n, err := countEvents(ctx, log, c.ids[0])
					return expect(int(n), 100, err)
				}})
			}
			p := e.pgx()
			return append(cast, contender{"pgx", cast[0].table, func(ctx context.Context, c *call) error {
				rows, _ := p.db.Query(ctx, selectEvents, c.ids[0]) // CollectRows reports the error
				events, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (v eventlog.Event, err error) {
					err = row.Scan(&v.Version, &v.Type, (*[]byte)(&v.Payload), &v.Metadata, &v.Time)
					return v, err
				})
				return expect(len(events), 100, err)
			}})
		},
	}}
}

func countEvents(ctx context.Context, log *eventlog.Log, stream string) (n int64, err error) {
	for _, err := range log.Read(ctx, stream, 0) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

func eventLogDDL(b backend) string {
	dialect := dbal.PostgreSQL
	if b.place == inSQLite {
		dialect = dbal.SQLite
	}
	files := must(migrations.EventLog(dialect))
	var ddl []byte
	for _, name := range must(fs.Glob(files, "*.up.sql")) {
		ddl = append(ddl, must(fs.ReadFile(files, name))...)
	}
	return string(ddl)
}

// streams seeds streams of some length. To the ledger they are then at version
// 1, and a stream's balance is its number of further events.
func (e *env) streams(b backend, log *eventlog.Log, length int64) *ledger {
	var names []string
	seed := func() []string {
		check(unitofwork.New(b.store, nil).Run(e.ctx, func(ctx context.Context) (err error) {
			for i := 0; i < e.capped(e.rows) && err == nil; i++ {
				names = append(names, "account-"+strconv.Itoa(i))
				_, err = log.Append(ctx, names[i], 0, slices.Repeat([]eventlog.Event{sampleEvent}, int(length))...)
			}
			return err
		}))
		return names
	}
	scan := func(ctx context.Context, row func(string, int64, int64)) error {
		for _, name := range names {
			version, versionErr := log.Version(ctx, name)
			count, err := countEvents(ctx, log, name)
			if err := errors.Join(versionErr, err); err != nil {
				return err
			}
			row(name, version-length+1, count-length)
		}
		return nil
	}
	tally := fmt.Sprintf(`SELECT stream_name, stream_version - %d + 1,
		(SELECT count(*) - %[1]d FROM events e WHERE e.stream_name = s.stream_name) FROM event_streams s`, length)
	return e.table(b, "events", eventLogDDL(b), tally, seed, scan)
}

func eventArguments(c *call) []any {
	return []any{c.ids[0], c.version(), sampleEvent.Type, sampleEvent.Payload, sampleEvent.Metadata, time.Now()}
}

func (p pgxPeer) appendInTx(ctx context.Context, c *call) error {
	args := eventArguments(c)
	return pgx.BeginFunc(ctx, p.db, func(tx pgx.Tx) error {
		if err := (pgxPeer{tx}).exec(ctx, 1, raiseStream, args[:2]...); err != nil {
			return err
		}
		return pgxPeer{tx}.exec(ctx, 1, insertEvent+"VALUES ($1, $2::bigint + 1, $3, $4, $5, $6)", args...)
	})
}

func (p pgxPeer) appendAtOnce(ctx context.Context, c *call) error {
	return p.exec(ctx, 1, "WITH s AS ("+raiseStream+" RETURNING stream_version) "+insertEvent+"SELECT $1, stream_version, $3, $4, $5, $6 FROM s",
		eventArguments(c)...)
}
