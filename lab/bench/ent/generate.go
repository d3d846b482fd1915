//go:build ignore

// Generate writes the ent client, without the parts that the benchmark does not use.
package main

import (
	"log"
	"os"

	"entgo.io/ent/entc"
	"entgo.io/ent/entc/gen"
)

func main() {
	storage, err := gen.NewStorage("sql")
	if err != nil {
		log.Fatal(err)
	}
	storage.SchemaMode &^= gen.Migrate
	if err := entc.Generate("./schema", &gen.Config{Storage: storage}); err != nil {
		log.Fatal(err)
	}
	for _, unused := range []string{"enttest", "hook", "migrate", "runtime"} {
		if err := os.RemoveAll(unused); err != nil {
			log.Fatal(err)
		}
	}
}
