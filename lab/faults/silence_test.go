package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/relay"
)

func TestASilentConnectionStallsOnlyTheCallersOnIt(t *testing.T) {
	calls := map[string]func(b *bank, n int) error{
		"load":   func(b *bank, n int) error { return errorOf(b.accounts.FindByID(context.Background(), id(n))) },
		"Update": func(b *bank, n int) error { return errorOf(b.accounts.Update(context.Background(), id(n), add(1))) },
	}
	onEach(t, sized([]setup{setups[2], setups[5]}, setups), func(t *testing.T, s *site, cfg setup) {
		for name, call := range calls {
			// With several callers, a later round trip is one that they share.
			for _, c := range []struct{ callers, trip int }{{1, 1}, {6, 2}, {6, 5}, {6, 8}} {
				t.Run(fmt.Sprintf("%s by %d, round trip %d", name, c.callers, c.trip), func(t *testing.T) {
					r, dsn := s.relayed()
					b := openBank(t, cfg, dsn)
					together := func(first, callers int, call func(*bank, int) error) error {
						errs := make([]error, callers)
						var all sync.WaitGroup
						for i := range errs {
							all.Go(func() { errs[i] = call(b, first+i) })
						}
						all.Wait()
						return errors.Join(errs...)
					}
					r.SetLatency(time.Millisecond) // so that callers meet
					require.NoError(t, together(1, c.callers, call))

					var running sync.WaitGroup
					defer running.Wait()
					defer r.Cut(true)
					struck := r.Inject(c.trip, relay.Fault{Silent: true})
					running.Go(func() { _ = together(1, c.callers, until(struck, call)) })
					<-struck

					others := make(chan error, 1)
					running.Go(func() { others <- errors.Join(together(11, 6, calls["load"]), together(11, 6, calls["Update"])) })
					select {
					case err := <-others:
						require.NoError(t, err)
					case <-time.After(stall):
						require.FailNow(t, "calls on other rows wait for the silent connection")
					}
				})
			}
		}
	})
}

// until repeats a call until the channel is closed.
func until(done <-chan struct{}, call func(*bank, int) error) func(*bank, int) error {
	return func(b *bank, n int) error {
		for {
			err := call(b, n)
			select {
			case <-done:
				return err
			default:
			}
		}
	}
}
