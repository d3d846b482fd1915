package storetest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
)

func (f guard) AChangeToAChildThatASaveWaitsForIsAConflictOnlyIfItIsMapped(*testing.T) {
	f.needSQL()
	f.needRowLocks()
	b := f.baskets()
	for name, save := range map[string]func(*basket) error{
		"no unit": func(a *basket) error { return b.Save(f.ctx, a) },
		"in a unit": func(a *basket) error {
			return f.uow.Run(f.ctx, func(ctx context.Context) error { return b.Save(ctx, a) })
		},
	} {
		for _, column := range []string{"quantity", "seen", "unmapped"} {
			f.subtest(name+", "+column, func(t *testing.T) {
				a := b.saved(1)[0]
				rival, end := f.begin(f.ctx)
				f.execIn(rival, b.spell("UPDATE {items} SET "+column+" = 7 WHERE basket_id = {id}", a.ID()))
				a.Items[0].Quantity++
				done := start(func() error { return save(a) })
				requireWaiting(t, done)
				require.NoError(t, end(nil))
				if err := <-done; column == "quantity" {
					require.ErrorIs(t, err, domain.ErrConflict)
				} else {
					require.NoError(t, err)
				}
			})
		}
	}
}
