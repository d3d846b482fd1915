package repository_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
)

func TestNewRefusesKeysThatCannotWork(t *testing.T) {
	type row struct {
		domain.Root[row]
		Site  string    `db:"site"`
		Shelf int       `db:"shelf"`
		Price float64   `db:"price"`
		At    time.Time `db:"at"`
	}
	type mapping = repository.Mapping[row]
	for remedy, m := range map[string]mapping{
		"remove Key and IDColumn":       {KeyColumns: []string{"site", "shelf"}, Key: repository.TextKey},
		"add one with that db tag":      {KeyColumns: []string{"site", "aisle"}},
		"text, an integer or a UUID":    {KeyColumns: []string{"site", "price"}},
		"leave it out":                  {KeyColumns: []string{"site", "shelf"}, Tenant: "site"},
		"set Mapping.Key to SerialKey":  {IDColumn: "shelf"},
		"make it an int64":              {VersionColumn: "site"},
		"make it a *time.Time":          {SoftDelete: "at"},
		"move the keys to Unique":       {UniqueLive: [][]string{{"site"}}},
		"name it without lower()":       {Unique: [][]string{{"lower(shelf)"}}},
		"give each its own name":        {Tenant: "id"},
		`"site" is in KeyColumns twice`: {KeyColumns: []string{"site", "site"}},
	} {
		m.Table = "rows"
		_, err := repository.New(inmemory.New(), m, nil)
		require.ErrorContains(t, err, remedy)
	}
}
