package sqlengine

import (
	"context"
	"database/sql"
	"errors"
	"net"
)

// A Resender is a pool that goes past every dead connection that it may hold. Nothing
// that it sends twice can take effect twice.
type Resender struct {
	Pool
	Classifier
}

// Run keeps count of the sends of a write that got no answer. If a later send then
// writes, the guard proves that they did not.
func (r Resender) Run(ctx context.Context, s *Statement, args []any) (reply Reply, err error) {
	var unanswered int
	var lastUnanswered bool
	err = r.Repeat(ctx, func() (err error) {
		reply, err = r.Pool.Run(ctx, s, args)
		lastUnanswered = reply.Sends > 0 && err != nil && !r.Classify(err).IsRefusal()
		if unanswered += reply.Sends; reply.Sends > 0 && !lastUnanswered {
			unanswered--
		}
		return err
	})
	if reply.Resent = unanswered > 1 || unanswered == 1 && !lastUnanswered; err != nil && unanswered > 0 {
		err = &UnknownError{err}
	}
	return reply, err
}

// Begin implements [Pool].
func (r Resender) Begin(ctx context.Context, opts sql.TxOptions) (tx TxConn, err error) {
	err = r.Repeat(ctx, func() (err error) {
		tx, err = r.Pool.Begin(ctx, opts)
		return err
	})
	return tx, err
}

// Repeat calls try until it no longer fails for a dead connection.
func (r Resender) Repeat(ctx context.Context, try func() error) error {
	for n, mayBeDead := 0, 1; ; n++ {
		err := try()
		if err == nil || ctx.Err() != nil || r.Classify(err).Kind != Lost || isUnreachable(err) {
			return err
		}
		if n == 0 {
			// One in use now may yet come back, and the last try needs a fresh one.
			stats := r.Stats()
			mayBeDead = stats.Idle + min(stats.InUse, 1) + 1
		}
		if n >= mayBeDead {
			return err
		}
	}
}

func isUnreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
