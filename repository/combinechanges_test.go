package repository_test

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
)

func TestACombinedCallSeesOnlyItsOwnChanges(t *testing.T) {
	type item struct {
		SKU string `db:"sku"`
	}
	type cart struct {
		domain.Root[cart]
		Items []item
	}
	synctest.Test(t, func(t *testing.T) {
		carts := must(repository.New(inmemory.New(), repository.Mapping[cart]{Table: "carts", Key: repository.TextKey,
			Children: []repository.Child{{Field: "Items", Table: "items", ParentColumn: "cart_id", KeyColumn: "sku"}},
		}, &repository.Config{Combine: true}))
		check(carts.Save(ctx, &cart{Root: domain.NewRoot[cart]("c")}))
		queued := make(chan struct{})
		var callers sync.WaitGroup
		for i := range 2 {
			added := item{strconv.Itoa(i)}
			callers.Go(func() {
				saved := must(carts.Update(ctx, "c", func(c *cart) error {
					<-queued
					c.Items = append(c.Items, added)
					assert.Equal(t, []repository.Change{{Path: "items[" + added.SKU + "]", New: added}}, must(carts.Changes(c)), "as it decides")
					return nil
				}))
				assert.Empty(t, must(carts.Changes(saved)), "once it is saved")
			})
			synctest.Wait()
		}
		close(queued)
		callers.Wait()
	})
}
