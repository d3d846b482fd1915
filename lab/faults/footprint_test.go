package faults

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/lab/server"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
)

type member struct {
	domain.Root[member]
	Email  string `db:"email"`
	Photo  string `db:"photo"`
	Visits int64  `db:"visits"`
}

type members = repository.WriteRepository[member]

// visits each count a visit of member 1, and perhaps of others.
var visits = map[string]func(context.Context, *members) error{
	"Update": func(ctx context.Context, r *members) error {
		return errorOf(r.Update(ctx, "1", func(m *member) error {
			m.Visits++
			return nil
		}))
	},
	"BatchUpdate": func(ctx context.Context, r *members) error {
		all, err := r.FindAll(ctx)
		if err != nil {
			return err
		}
		for _, m := range all {
			m.Visits++
		}
		return r.BatchUpdate(ctx, all)
	},
}

// adoptMembers creates six members in a table that has the trigger of [migrations.Adopt].
func (s *site) adoptMembers() {
	s.exec("CREATE TABLE members (id bigint PRIMARY KEY, email text UNIQUE, photo text, visits bigint)",
		"INSERT INTO members SELECT n, n || '@example.com', '', 0 FROM generate_series(1, 6) n")
	script, err := migrations.Adopt(dbal.PostgreSQL, migrations.Table{Name: "members"})
	require.NoError(s.t, err)
	s.exec(script.Up...)
}

func TestASaveDoesNotRewriteALargeValueThatItLeftAlone(t *testing.T) {
	t.Parallel()
	const changes = 20
	s := newSite(t, ownServer(t, server.PostgresConfig{Settings: map[string]string{"autovacuum": "off"}}))
	s.adoptMembers()
	noise := make([]byte, 768<<10)
	_, _ = rand.Read(noise)
	s.direct.MustExec("UPDATE members SET photo = $1 WHERE id = 1", base64.StdEncoding.EncodeToString(noise))
	require.Equal(t, 1<<20, get[int](s, "SELECT pg_column_size(photo) FROM members WHERE id = 1"))

	for _, cfg := range sized([]setup{setups[0], setups[5]}, setups) {
		for name, visit := range visits {
			t.Run(cfg.String()+"/"+name, func(t *testing.T) {
				r := repositoryOf[member](t, s.open(cfg), cfg, "members")
				s.exec("UPDATE members SET visits = 0")
				start := get[string](s, "SELECT pg_current_wal_insert_lsn()")
				for range changes {
					require.NoError(t, visit(t.Context(), r))
				}
				require.Less(t, get[int](s, "SELECT (pg_current_wal_insert_lsn() - $1)::bigint", start), 256<<10, "bytes of WAL")
				require.Equal(t, changes, get[int](s, "SELECT visits FROM members WHERE id = 1"))
			})
		}
	}
}

// Under a BEFORE trigger, an UPDATE that so much as names a unique column takes the
// row lock that a foreign key's check has to wait for.
func TestAnUncommittedSaveBlocksNoForeignKeyCheck(t *testing.T) {
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		s.adoptMembers()
		s.exec("CREATE TABLE posts (author bigint REFERENCES members)")
		b := s.open(cfg)
		r := repositoryOf[member](t, b, cfg, "members")
		for name, visit := range visits {
			require.NoError(t, b.uow.Run(t.Context(), func(ctx context.Context) error {
				require.NoError(t, visit(ctx, r))
				return errorOf(s.direct.Exec("SET LOCAL lock_timeout = '1s'; INSERT INTO posts VALUES (1)"))
			}), name)
		}
	})
}

type counters struct {
	A int64 `db:"a"`
	B int64 `db:"b"`
	C int64 `db:"c"`
	D int64 `db:"d"`
	E int64 `db:"e"`
	F int64 `db:"f"`
	G int64 `db:"g"`
	H int64 `db:"h"`
	I int64 `db:"i"`
	J int64 `db:"j"`
	K int64 `db:"k"`
	L int64 `db:"l"`
}

// raise adds 1 to each counter whose bit is set.
func (c *counters) raise(set int) {
	fields := reflect.ValueOf(c).Elem()
	for i := range fields.NumField() {
		fields.Field(i).SetInt(fields.Field(i).Int() + int64(set>>i&1))
	}
}

type tally struct {
	domain.Root[tally]
	counters
}

func TestPreparedStatementsStayFewWhicheverColumnsChange(t *testing.T) {
	onEach(t, sized([]setup{setups[0], setups[5]}, setups), func(t *testing.T, s *site, cfg setup) {
		s.exec(`CREATE TABLE tallies (id bigint PRIMARY KEY, lock_version bigint NOT NULL,
			a int, b int, c int, d int, e int, f int, g int, h int, i int, j int, k int, l int)`)
		b := s.open(cfg)
		b.db.SetMaxOpenConns(1)
		tallies, one := repositoryOf[tally](t, b, cfg, "tallies"), &tally{Root: domain.NewRoot[tally]("1")}
		var want counters
		for set := range sized(1<<11, 1<<12) {
			save := func(ctx context.Context) error {
				one.raise(set)
				want.raise(set)
				return tallies.Save(ctx, one)
			}
			require.NoError(t, save(t.Context()))
			if set%4 == 0 {
				require.NoError(t, b.uow.Run(t.Context(), save))
			}
			if set%256 == 255 {
				var prepared int // pgx's own cache included, since the server pays for that too
				require.NoError(t, b.db.Get(&prepared, "SELECT count(*) FROM pg_prepared_statements"))
				require.LessOrEqual(t, prepared, 160, "after %d sets of columns", set)
			}
		}
		require.Equal(t, want, get[counters](s, "SELECT a, b, c, d, e, f, g, h, i, j, k, l FROM tallies"))
	})
}
