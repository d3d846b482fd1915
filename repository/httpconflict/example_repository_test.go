package httpconflict_test

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository/httpconflict"
)

// auditedPages reports each delete.
type auditedPages struct{ httpconflict.Repository[Page] }

func (p auditedPages) DeleteAt(ctx context.Context, id domain.ID[Page], version int64, decide func(*Page) error) error {
	fmt.Println("deleting", id, "at version", version)
	return p.Repository.DeleteAt(ctx, id, version, decide)
}

func ExampleRepository() {
	pages := auditedPages{pagesAtVersion3(inmemory.New())}
	err := httpconflict.Delete(request("DELETE", `If-Match: "3"`), pages, "home", nil, nil)
	fmt.Println(httpconflict.Status(err))
	// Output:
	// deleting home at version 3
	// 200
}
