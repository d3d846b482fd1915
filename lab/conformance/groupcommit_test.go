package conformance

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
)

type callerKey struct{}

// A sharingTracer counts the statements that name several callers' ids.
type sharingTracer struct{ shared, withValues atomic.Int64 }

func (s *sharingTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	args := fmt.Sprint(query.Args...)
	if strings.Count(args, "caller-") > 1 {
		s.shared.Add(1)
		if ctx.Value(callerKey{}) != nil {
			s.withValues.Add(1)
		}
	}
	time.Sleep(5 * time.Millisecond) // a slow link, so that calls overlap
	return ctx
}

func (*sharingTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestASharedStatementCarriesNoCallersContextValues(t *testing.T) {
	type token struct{ domain.Root[token] }
	cfg, err := pgx.ParseConfig(testdb.PostgresDSN(t))
	require.NoError(t, err)
	var tracer sharingTracer
	cfg.Tracer = &tracer
	db := sqlx.NewDb(stdlib.OpenDB(*cfg), "pgx")
	defer db.Close()
	db.SetMaxOpenConns(8)
	testdb.Exec(t, db, "CREATE TABLE tokens (id text PRIMARY KEY, lock_version bigint NOT NULL)")
	store, err := postgresbatch.New(db, &postgresbatch.Config{GroupCommit: true})
	require.NoError(t, err)
	defer store.Close()
	tokens, err := repository.New(store, repository.Mapping[token]{Table: "tokens", Key: repository.TextKey}, nil)
	require.NoError(t, err)

	var wg sync.WaitGroup
	for i := range 30 {
		wg.Go(func() {
			ctx, id := context.WithValue(t.Context(), callerKey{}, i), domain.ID[token](fmt.Sprint("caller-", i))
			assert.NoError(t, tokens.Save(ctx, &token{domain.NewRoot(id)}))
			_, err := tokens.Update(ctx, id, func(*token) error { return nil })
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	require.Positive(t, tracer.shared.Load())
	require.Zero(t, tracer.withValues.Load())
}
