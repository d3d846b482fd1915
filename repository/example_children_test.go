package repository_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

func ExampleChild_nested() {
	type Tax struct {
		Code string `db:"code"`
		Rate int64  `db:"rate"`
	}
	type Line struct {
		SKU   string `db:"sku"`
		Taxes []Tax
	}
	type Shipping struct {
		City string `db:"city"`
	}
	type Invoice struct {
		domain.Root[Invoice]
		Lines    []Line
		Shipping *Shipping
	}
	invoices := must(repository.New(inmemory.New(), repository.Mapping[Invoice]{Table: "invoices", Children: []repository.Child{
		{Field: "Lines", Table: "lines", ParentColumn: "invoice_id", KeyColumn: "sku", Children: []repository.Child{
			{Field: "Taxes", Table: "taxes", ParentColumns: []string{"invoice_id", "sku"}, KeyColumn: "code", Unordered: true},
		}},
		{Field: "Shipping", Table: "shippings", ParentColumn: "invoice_id"},
	}}, nil))

	invoice := &Invoice{Root: domain.NewRoot(domain.NewID[Invoice]()), Lines: []Line{{"tea", []Tax{{"vat", 7}, {"city", 1}}}}}
	check(invoices.Save(ctx, invoice))
	fmt.Println(invoice.Lines)

	invoice.Lines[0].Taxes[1].Rate, invoice.Shipping = 19, &Shipping{"Oslo"}
	for _, c := range must(invoices.Changes(invoice)) {
		fmt.Println(c.Path, c.Old, c.New)
	}
	// Output:
	// [{tea [{city 1} {vat 7}]}]
	// lines[tea].taxes[vat].rate 7 19
	// shipping <nil> &{Oslo}
}

func ExampleChild_serialKey() {
	type Comment struct {
		ID   int64  `db:"id"`
		Text string `db:"body"`
	}
	type Post struct {
		domain.Root[Post]
		Comments []Comment
	}
	store := inmemory.New()
	posts := must(repository.New(store, repository.Mapping[Post]{Table: "posts", Children: []repository.Child{
		{Field: "Comments", Table: "comments", ParentColumn: "post_id", KeyColumn: "id", SerialKey: true, Unordered: true},
	}}, nil))

	post := &Post{Root: domain.NewRoot(domain.NewID[Post]()), Comments: []Comment{{Text: "first"}}}
	check(posts.Save(ctx, post))
	post.Comments = append(post.Comments, Comment{Text: "second"})
	err := unitofwork.New(store, nil).Run(ctx, func(ctx context.Context) error {
		check(posts.Save(ctx, post))
		fmt.Println(post.Comments)
		return errors.New("rolled back:")
	})
	fmt.Println(err, post.Comments)
	// Output:
	// [{1 first} {2 second}]
	// rolled back: [{1 first} {0 second}]
}
