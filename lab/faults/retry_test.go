package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARetryRunsNothingBeforeItsFunctionHasSetUpTheSession(t *testing.T) {
	// Each makes the accounts unreadable without the statement that it returns.
	hidings := map[string]func(*site) string{
		"search_path": func(s *site) string {
			s.admin("CREATE SCHEMA " + s.role + "_tenant AUTHORIZATION " + s.role)
			s.exec("ALTER TABLE accounts SET SCHEMA " + s.role + "_tenant")
			return "SET LOCAL search_path = " + s.role + "_tenant"
		},
		"row policy": func(s *site) string {
			s.exec("ALTER TABLE accounts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
				"CREATE POLICY tenant ON accounts USING (id = current_setting('bank.tenant')::bigint)")
			return "SET LOCAL bank.tenant = 1"
		},
	}
	const callers = 6
	for name, hide := range hidings {
		t.Run(name, func(t *testing.T) {
			onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
				setUp, b, commands := hide(s), s.open(cfg), sized(5, 100)
				var loaded, all sync.WaitGroup
				loaded.Add(callers)
				for range callers {
					// All start from one version, so that all but one have to retry.
					meet := sync.OnceFunc(func() {
						loaded.Done()
						loaded.Wait()
					})
					pay := func(ctx context.Context) error {
						_, setErr := b.store.Querier(ctx).ExecContext(ctx, setUp)
						a, err := b.accounts.FindByID(ctx, id(1))
						meet()
						if err := errors.Join(setErr, err); err != nil {
							return err
						}
						a.Balance++
						return b.accounts.Save(ctx, a)
					}
					all.Go(func() {
						defer meet()
						for range commands {
							if !assert.NoError(t, b.uow.RunWithRetry(t.Context(), pay)) {
								return
							}
						}
					})
				}
				all.Wait()
				require.Equal(t, opening+callers*commands, get[int](s, setUp+"; SELECT balance FROM accounts WHERE id = 1"))
			})
		})
	}
}

// retriers each load account 1, decide and save, until that is no conflict.
var retriers = map[string]func(context.Context, *bank, func(*account) error) error{
	"Update": func(ctx context.Context, b *bank, decide func(*account) error) error {
		return errorOf(b.accounts.Update(ctx, id(1), decide))
	},
	"RunWithRetry": func(ctx context.Context, b *bank, decide func(*account) error) error {
		return b.uow.RunWithRetry(ctx, func(ctx context.Context) error {
			a, err := b.accounts.FindByID(ctx, id(1))
			if err != nil {
				return err
			}
			if err := decide(a); err != nil {
				return err
			}
			return b.accounts.Save(ctx, a)
		})
	},
}

// onceLocked makes each attempt lose account 1 to a rival, until one holds its lock.
// That one is left to decide.
func (s *site) onceLocked(decide func(*account) error) func(*account) error {
	return func(a *account) error {
		var raised []int
		err := s.direct.Select(&raised, `UPDATE accounts SET lock_version = lock_version + 1
			WHERE id = (SELECT id FROM accounts WHERE id = 1 FOR UPDATE SKIP LOCKED) RETURNING id`)
		if err != nil || len(raised) > 0 {
			return err
		}
		return decide(a)
	}
}

func TestARetryLosesItsLockWhenItsClientFallsSilent(t *testing.T) {
	t.Parallel()
	for name, retry := range retriers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEach(t, some(dice(t), 2, setups), func(t *testing.T, s *site, cfg setup) {
				r, dsn := s.relayed()
				b := openBank(t, cfg, dsn)
				var rivals []error
				err := retry(t.Context(), b, s.onceLocked(func(a *account) error {
					if len(rivals) == 0 {
						r.Silence()
						_, err := s.direct.Exec(fmt.Sprintf(`SET LOCAL lock_timeout = %d;
							UPDATE accounts SET savings = 7, lock_version = lock_version + 1 WHERE id = 1`, stall.Milliseconds()))
						rivals = append(rivals, err)
						r.Cut(true)
					}
					return add(1)(a)
				}))
				require.Len(t, rivals, 1, "no retry held the lock: %v", err)
				require.NoError(t, rivals[0], "the rival's wait for the lock")
				require.Equal(t, 7, get[int](s, "SELECT savings FROM accounts WHERE id = 1"))
				require.True(t, outcomeOf(err).allows(s.balance()-opening), "the balance is %d after %v", s.balance(), err)
			})
		})
	}
}

func TestARetryLeavesTheTimeoutsOfItsConnectionAsTheyWere(t *testing.T) {
	const timeouts = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings WHERE name LIKE '%timeout'"
	onEach(t, setups, func(t *testing.T, s *site, cfg setup) {
		const connections = 3
		b := s.open(cfg)
		var usual string
		holdAll(t, b.db, connections, func(conn *sqlx.Conn) {
			// Unlike a default, this would not come back after a RESET.
			require.NoError(t, errorOf(conn.ExecContext(t.Context(), "SET idle_in_transaction_session_timeout = '1h'")))
			require.NoError(t, conn.GetContext(t.Context(), &usual, timeouts))
		})
		for name, retry := range retriers {
			for _, result := range []error{nil, errFunds} {
				require.ErrorIs(t, retry(t.Context(), b, s.onceLocked(func(*account) error { return result })), result, name)
				eventually(t, "the connections to come back", func() bool { return b.db.Stats().InUse == 0 })
				holdAll(t, b.db, connections, func(conn *sqlx.Conn) {
					var now string
					require.NoError(t, conn.GetContext(t.Context(), &now, timeouts))
					require.Equal(t, usual, now, "after %s ended in %v", name, result)
				})
			}
		}
	})
}
