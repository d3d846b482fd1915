package repository_test

import (
	"encoding/json"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
)

func ExampleWriteRepository_UpdateOrCreate() {
	type Stock struct {
		domain.Root[Stock]
		Site  string `db:"site"`
		SKU   string `db:"sku"`
		Count int    `db:"count"`
	}
	stock := must(repository.New(inmemory.New(), repository.Mapping[Stock]{Table: "stock", KeyColumns: []string{"site", "sku"}}, nil))
	for range 2 {
		s := must(stock.UpdateOrCreate(ctx, domain.CompositeID[Stock]("berlin", "sku-1"),
			func(domain.ID[Stock]) (*Stock, error) { return &Stock{}, nil },
			func(s *Stock) error {
				s.Count += 10
				return nil
			}))
		fmt.Println(s.Site, s.SKU, s.Count)
	}
	// Output:
	// berlin sku-1 10
	// berlin sku-1 20
}

func ExampleMapping_idAndVersionFields() {
	type Note struct {
		domain.Root[Note]
		ID      int64  `db:"id" json:"id"`
		Version int64  `db:"lock_version" json:"version"`
		Text    string `db:"text" json:"text"`
	}
	notes := must(repository.New(inmemory.New(), repository.Mapping[Note]{Table: "notes", Key: repository.SerialKey}, nil))
	note := &Note{Text: "draft"}
	check(notes.Save(ctx, note))

	var cached Note
	check(json.Unmarshal(must(json.Marshal(note)), &cached))
	cached.Text = "final"
	check(notes.Save(ctx, &cached))
	fmt.Println(string(must(json.Marshal(cached))))
	// Output: {"id":1,"version":2,"text":"final"}
}
