package faults

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/repository/eventlog"
)

// moved is the event of one account in one transfer.
type moved struct{ Account, Net int64 }

// noting has a decision record its events, in a bank that logs them.
func (b *bank) noting(decide func([]*account) error) func([]*account) error {
	if !b.logs {
		return decide
	}
	return func(as []*account) error {
		before := make([]int64, len(as))
		for i, a := range as {
			before[i] = a.total()
		}
		err := decide(as)
		for i, a := range as {
			number, _ := a.ID().Int64()
			a.Record(moved{number, a.total() - before[i]})
		}
		return err
	}
}

func (s *site) createProjection() {
	s.exec("CREATE TABLE totals AS SELECT id, balance + savings AS total, 0 AS events FROM accounts")
}

// project adds events to the totals, so that one that is missed or comes twice shows for good.
func (b *bank) project(ctx context.Context, events []eventlog.Event) error {
	payloads := make([]json.RawMessage, len(events))
	for i, e := range events {
		payloads[i] = e.Payload
	}
	text, err := json.Marshal(payloads)
	if err != nil {
		return err
	}
	return errorOf(b.store.Querier(ctx).ExecContext(ctx, `UPDATE totals SET total = total + net, events = events + n
		FROM (SELECT "Account", sum("Net") AS net, count(*) AS n FROM json_to_recordset($1::text::json) e("Account" int, "Net" int) GROUP BY 1) e
		WHERE id = "Account"`, string(text)))
}

// follow keeps the totals until stop is called. No fault may end it before.
func (b *bank) follow(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err := b.log.Follow(ctx, "totals", b.project)
		assert.Error(t, ctx.Err(), "the follower ended by itself: %v", err)
	}()
	return func() {
		cancel()
		<-ended
	}
}

// auditProjection lets a last follower catch up, and holds the totals against the accounts.
// The load has ended.
func (s *site) auditProjection() {
	projected := func() int { return get[int](s, "SELECT sum(events) FROM totals") }
	events, underLoad := get[int](s, "SELECT count(*) FROM events"), projected()
	require.Positive(s.t, underLoad, "events that the clients' followers handled")
	stop := s.open(setups[0]).follow(s.t)
	defer stop()
	for last := underLoad; last < events; last = projected() {
		eventually(s.t, "the projection to catch up", func() bool { return projected() > last })
	}
	s.await("NOT EXISTS (SELECT FROM events WHERE feed_position > (SELECT feed_position FROM event_checkpoints WHERE consumer = 'totals'))")
	require.Equal(s.t, events, projected(), "events in the projection")
	require.Zero(s.t, get[int](s, "SELECT count(*) FROM accounts JOIN totals USING (id) WHERE total <> balance + savings"), "totals that disagree with their accounts")
	s.t.Logf("%d events, of which %d were projected under load; the projection equals the accounts", events, underLoad)
}
