package faults

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/relay"
	"github.com/lockstep/lockstep/repository/httpconflict"
	"github.com/lockstep/lockstep/repository/idempotent"
)

// expecting checks the result of a call that succeeded.
func expecting[V comparable](want, got V, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("%w: it got %v", errMisled, got)
	}
	return err
}

// leaving checks the balance that an update returns.
func leaving(balance int64) func(*account, error) error {
	return func(a *account, err error) error {
		if err != nil {
			return err
		}
		return expecting(balance, a.Balance, nil)
	}
}

// keyedPaths may all be repeated. The funds do not last for a second withdrawal.
var keyedPaths = []path{
	{"UpdateOnce", true, func(ctx context.Context, b *bank) error {
		return leaving(opening + 1)(b.accounts.UpdateOnce(ctx, "k", id(1), add(1)))
	}},
	{"UpdateOnce that would now be refused", true, func(ctx context.Context, b *bank) error {
		return leaving(opening - 800)(b.accounts.UpdateOnce(ctx, "k", id(1), add(-800)))
	}},
	{"UpdateOnce with children and events", true, func(ctx context.Context, b *bank) error {
		return errorOf(b.orders.UpdateOnce(ctx, "k", orderID, func(o *order) error {
			o.Lines[0].Quantity++
			o.Lines = append(o.Lines, line{3})
			o.Record(noted)
			return nil
		}))
	}},
	{"Run", true, func(ctx context.Context, b *bank) error {
		result, err := idempotent.Run(ctx, b.store, "k", nil, func(ctx context.Context) (string, error) {
			return "paid", errorOf(b.accounts.Update(ctx, id(1), add(-800)))
		})
		return expecting("paid", result, err)
	}},
	{"Handler", true, func(ctx context.Context, b *bank) error {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		r.Header.Set("Idempotency-Key", "k")
		idempotent.Handler(b.store, func(*http.Request) string { return "ann" }, httpconflict.Handler(func(w http.ResponseWriter, r *http.Request) error {
			if _, err := b.accounts.Update(r.Context(), id(1), add(-800)); err != nil {
				return err
			}
			return errorOf(fmt.Fprint(w, "paid"))
		}, func(*http.Request, error) {})).ServeHTTP(w, r)
		switch {
		case strings.Contains(w.Body.String(), "may or may not"):
			return domain.ErrOutcomeUnknown
		case w.Code == http.StatusInternalServerError:
			return fmt.Errorf("status 500: %s", w.Body)
		}
		return expecting("paid", w.Body.String(), nil)
	}},
}

func TestALostMessageOfACommandWithAKeyGivesTheTruth(t *testing.T) {
	all := sized(eachStore, storesOn("pq", "pq-binary", "pgx", "pgx-exec"))
	onEach(t, all, func(t *testing.T, s *site, cfg setup) {
		cfg.Log = cfg.Store != "dbal" // which keeps the sink
		r, dsn := s.relayed()
		b, dice, struck, refused := openBank(t, cfg, dsn), dice(t), 0, 0
		for _, p := range keyedPaths {
			before, after := s.states(p, b)
			for _, isRepeat := range []bool{false, true} {
				struck += atEachTrip(t, r, func() []relay.Fault { return some(dice, 2, losses) }, func(arm func(), where string) {
					where = fmt.Sprintf("%s, repeat %v, %s", p.name, isRepeat, where)
					for range 2 { // a transaction has its statements prepared by the next
						s.reset()
						require.NoError(t, p.run(t.Context(), b), where)
					}
					want := after
					if !isRepeat {
						s.reset()
						want = before
					}
					arm()
					err := p.run(t.Context(), b)
					r.Disarm()
					if err != nil {
						refused++
						require.Equal(t, failed, outcomeOf(err), "%s: %v", where, err)
						requireTruth(t, err, 0, where)
						require.Equal(t, want, s.dump(), "%s: after %v", where, err)
						require.NoError(t, p.run(t.Context(), b), where)
					}
					require.Equal(t, after, s.dump(), where)
				})
			}
		}
		t.Logf("%d messages lost, %d calls failed with no effect, and no outcome is unknown", struck, refused)
	})
}
