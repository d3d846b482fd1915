package sqlengine

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
)

var (
	errLost    = errors.New("the connection broke")
	errUnclear = errors.New("the answer is unclear")
	errRefused = errors.New("the server refused")
)

// A try is how often a pool sent a statement, and what came of that.
type try struct {
	sends int
	err   error
}

// A script is a pool whose tries go as it says. The last one repeats.
type script struct {
	Pool
	tries []try
	stats sql.DBStats
	made  int
}

func (s *script) Run(context.Context, *Statement, []any) (Reply, error) {
	next := s.tries[min(s.made, len(s.tries)-1)]
	s.made++
	return Reply{Sends: next.sends}, next.err
}

func (s *script) Stats() sql.DBStats { return s.stats }

func (*script) Classify(err error) Fault {
	return Fault{Kind: map[error]FaultKind{errUnclear: Unclear, errRefused: Refused}[err]}
}

func (s *script) run(ctx context.Context) (Reply, error) {
	return Resender{s, s}.Run(ctx, &Statement{}, nil)
}

func TestAResenderSaysWhetherASendWentUnanswered(t *testing.T) {
	for name, tc := range map[string]struct {
		tries           []try
		resent, unknown bool
	}{
		"success":                           {tries: []try{{1, nil}}},
		"a refusal":                         {tries: []try{{1, errRefused}}},
		"a dead connection before any send": {tries: []try{{0, errLost}, {1, nil}}},
		"and then a refusal":                {tries: []try{{0, errLost}, {1, errRefused}}},
		"an unclear answer":                 {tries: []try{{1, errUnclear}}, unknown: true},
		"success after a lost reply":        {tries: []try{{1, errLost}, {1, nil}}, resent: true},
		"success at the pool's second send": {tries: []try{{2, nil}}, resent: true},
		"a refusal after a lost reply":      {tries: []try{{1, errLost}, {1, errRefused}}, resent: true, unknown: true},
		"a refusal of the second send":      {tries: []try{{2, errRefused}}, resent: true, unknown: true},
		"an unclear answer to the second":   {tries: []try{{1, errLost}, {1, errUnclear}}, resent: true, unknown: true},
	} {
		pool := &script{tries: tc.tries}
		reply, err := pool.run(t.Context())
		require.ErrorIs(t, err, tc.tries[len(tc.tries)-1].err, name)
		require.Equal(t, tc.unknown, errors.Is(err, domain.ErrOutcomeUnknown), name)
		require.Equal(t, tc.resent, reply.Resent, name)
		require.Len(t, tc.tries, pool.made, name)
	}
}

func TestAResenderGoesPastEveryConnectionThatMayBeDeadAndNoFurther(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, tc := range map[string]struct {
		ctx   context.Context
		err   error
		stats sql.DBStats
		tries int
	}{
		"an empty pool":           {t.Context(), errLost, sql.DBStats{}, 2},
		"idle connections":        {t.Context(), errLost, sql.DBStats{Idle: 5}, 7},
		"connections in use":      {t.Context(), errLost, sql.DBStats{InUse: 20}, 3},
		"a server that is down":   {t.Context(), &net.OpError{Op: "dial", Err: errLost}, sql.DBStats{Idle: 5}, 1},
		"a context that has gone": {ended, errLost, sql.DBStats{Idle: 5}, 1},
	} {
		pool := &script{tries: []try{{0, tc.err}}, stats: tc.stats}
		_, err := pool.run(tc.ctx)
		require.Equal(t, tc.err, err, name)
		require.Equal(t, tc.tries, pool.made, name)
	}
}
