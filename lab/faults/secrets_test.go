package faults

import (
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/internal/relay"
)

func TestErrorsShowNoPasswordOrDSN(t *testing.T) {
	const password = "correct-horse"
	onEach(t, []setup{{Driver: "pq"}, {Driver: "pgx"}}, func(t *testing.T, s *site, cfg setup) {
		r, _ := s.relayed()
		url := func(userinfo, rest string) string { return "postgres://" + userinfo + "@" + r.Addr() + rest }
		login, database := s.role+":"+password, "/postgres?sslmode=disable"
		discreet := func(name string, err error) {
			text := fmt.Sprintf("%+v", err)
			assert.NotContains(t, text, password, name)
			assert.NotContains(t, text, "sslmode=", name)
		}
		open := func(dsn string) *bank {
			db, err := sqlx.Open(drivers[cfg.Driver].name, dsn)
			if err != nil {
				return nil // the store never sees it
			}
			store, err := dbal.New(db, nil)
			require.NoError(t, err)
			b := newBank(t, cfg, store)
			b.store, b.db = store, db
			t.Cleanup(b.close)
			return b
		}
		for name, dsn := range map[string]string{
			"unknown role":     url("nobody:"+password, database),
			"unknown database": url(login, "/missing?sslmode=disable"),
			"no TLS":           url(login, "/postgres?sslmode=require"),
			"unknown setting":  url(login, database+"&sslmod=1"),
			"bad timeout":      url(login, database+"&connect_timeout=soon"),
			"unescaped %":      url(login+"%!", database),
			"unclosed quote":   s.dsn(r.Addr()) + " password='" + password,
		} {
			if b := open(dsn); b != nil {
				for _, err := range []error{
					b.save(t.Context(), changed(1)), b.inUnit(t.Context(), ids(1, 2), addToEach), b.accounts.Check(t.Context()),
					errorOf(b.store.Querier(t.Context()).ExecContext(t.Context(), "SELECT 1")),
				} {
					require.Error(t, err, name)
					discreet(name, err)
				}
			}
		}
		atEachTrip(t, r, func() []relay.Fault { return losses }, func(arm func(), where string) {
			b := open(url(login, database))
			defer b.close()
			arm()
			discreet(where, errorOf(b.accounts.Update(t.Context(), id(1), add(1))))
		})
	})
}
