package faults

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// inAndOutOfAUnit runs work on the pool, and then in a unit of work.
func (b *bank) inAndOutOfAUnit(t *testing.T, work func(ctx context.Context, where string)) {
	work(t.Context(), "outside a unit of work")
	require.NoError(t, b.uow.Run(t.Context(), func(ctx context.Context) error {
		work(ctx, "in a unit of work")
		return nil
	}))
}

func repositoryOf[T any, P domain.Aggregate[T]](t *testing.T, b *bank, cfg setup, table string) *repository.WriteRepository[T] {
	r, err := repository.New[T, P](b.store, repository.Mapping[T]{Table: table, Key: repository.IntegerKey}, &repository.Config{Combine: cfg.Combine})
	require.NoError(t, err)
	return r
}

func TestQuerierStoresBytesBehindPgBouncerAsItDoesDirectly(t *testing.T) {
	modes := []string{"pgx", "pgx-wrapped", "pgx-describe_exec", "pgx-cache_describe"}
	onEach(t, sized(storesOn("pgx")[:1], storesOn(modes...)), func(t *testing.T, s *site, cfg setup) {
		s.exec("CREATE TABLE documents (place text, words text, bytes bytea, tree jsonb)")
		for route, dsn := range map[string]string{"direct": s.dsn(s.pg.Addr()), "pooled": s.pooled(serverConnections)} {
			b := openBank(t, cfg, dsn)
			for column, read := range map[string]string{"words": "words", "bytes": "encode(bytes, 'escape')", "tree": "tree::text"} {
				t.Run(route+"/"+column, func(t *testing.T) {
					s.exec("DELETE FROM documents")
					b.inAndOutOfAUnit(t, func(ctx context.Context, where string) {
						_, err := b.store.Querier(ctx).ExecContext(ctx, "INSERT INTO documents (place, "+column+") VALUES ($1, $2)", where, []byte("{}"))
						require.NoError(t, err, where)
					})
					require.Equal(t, "{} {}", get[string](s, "SELECT string_agg("+read+", ' ') FROM documents"))
				})
			}
		}
	})
}

type meeting struct {
	domain.Root[meeting]
	Plain time.Time `db:"plain"`
	Zoned time.Time `db:"zoned"`
}

func TestSelectFindsByAZonedTimeWhatEqFinds(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedServer(t))
	s.exec("CREATE TABLE meetings (id bigint PRIMARY KEY, lock_version bigint NOT NULL, plain timestamp, zoned timestamptz)")
	dice := dice(t)
	at := time.Date(2024, 9, 18, 9, 30, 0, 0, time.FixedZone("", 2*60*60))
	for route, dsn := range map[string]string{"direct": s.dsn(s.pg.Addr()), "pooled": s.pooled(serverConnections)} {
		for _, driver := range slices.Sorted(maps.Keys(drivers)) {
			for _, cfg := range some(dice, 1, storesOn(driver)) {
				t.Run(route+"/"+cfg.String(), func(t *testing.T) {
					s.exec("DELETE FROM meetings")
					b := openBank(t, cfg, dsn)
					meetings := repositoryOf[meeting](t, b, cfg, "meetings")
					require.NoError(t, meetings.Save(t.Context(), &meeting{domain.NewRoot[meeting]("1"), at, at}))
					b.inAndOutOfAUnit(t, func(ctx context.Context, where string) {
						for _, column := range []string{"plain", "zoned"} {
							found, err := meetings.FindAll(ctx, repository.Eq(column, at))
							require.NoError(t, err)
							require.Len(t, found, 1, "Eq on %s, %s", column, where)
							for _, arg := range []any{at, &at} {
								selected, err := meetings.Select(ctx, sq.Select("*").From("meetings").Where(column+" = ?", arg))
								require.NoError(t, err)
								assert.Equal(t, found, selected, "%T for %s, %s", arg, column, where)
							}
						}
					})
				})
			}
		}
	}
}

func TestAStandbyServesLoadsBehindPgBouncer(t *testing.T) {
	t.Parallel()
	s := newSite(t, ownServer(t, serverConfig))
	s.reset()
	s.moveTo(s.startStandby())
	dsn := s.pooled(serverConnections)
	for _, cfg := range storesOn("pq", "pq-binary", "pgx") {
		t.Run(cfg.String(), func(t *testing.T) {
			b := openBank(t, cfg, dsn)
			read := func(ctx context.Context) error {
				a, err := b.accounts.FindByID(ctx, id(1))
				require.NoError(t, err)
				require.EqualValues(t, opening, a.Balance)
				o, err := b.orders.FindByID(ctx, orderID)
				require.NoError(t, err)
				require.Equal(t, []line{{1}, {2}}, o.Lines)
				n, err := b.accounts.Count(ctx, repository.Eq("balance", opening))
				require.NoError(t, err)
				require.EqualValues(t, 8, n)
				version, err := b.log.Version(ctx, "old")
				require.EqualValues(t, 1, version)
				return err
			}
			require.NoError(t, read(t.Context()))
			require.NoError(t, unitofwork.New(b.store, &unitofwork.Config{ReadOnly: true}).Run(t.Context(), read))
		})
	}
}
