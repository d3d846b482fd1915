package migrations_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository"
)

func ExampleCreate() {
	type Phone struct {
		Number string `db:"number"`
	}
	type Customer struct {
		domain.Root[Customer]
		Email  string `db:"email"`
		Phones []Phone
	}
	customers, err := repository.New(inmemory.New(), repository.Mapping[Customer]{
		Table: "customers", Tenant: "org", SoftDelete: "deleted_at",
		UniqueLive: [][]string{{"lower(email)"}},
		Children:   []repository.Child{{Field: "Phones", Table: "phones", ParentColumn: "customer_id"}},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	script, err := migrations.Create(dbal.PostgreSQL, customers)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(script.Up, ";\n") + ";")
	// Output:
	// CREATE TABLE "customers" (
	//     "org" text NOT NULL,
	//     "id" uuid NOT NULL,
	//     "lock_version" bigint NOT NULL DEFAULT 1,
	//     "deleted_at" timestamptz,
	//     "email" text NOT NULL,
	//     PRIMARY KEY ("org", "id")
	// );
	// CREATE UNIQUE INDEX "customers_org_lower_email_053a7fd8_live" ON "customers" ("org", lower("email")) WHERE "deleted_at" IS NULL;
	// CREATE TABLE "phones" (
	//     "org" text NOT NULL,
	//     "customer_id" uuid NOT NULL,
	//     "position" bigint NOT NULL,
	//     "number" text NOT NULL,
	//     PRIMARY KEY ("org", "customer_id", "position"),
	//     CONSTRAINT "phones_e3282ef5_fkey" FOREIGN KEY ("org", "customer_id") REFERENCES "customers" ("org", "id") ON DELETE CASCADE
	// );
}

// A link table with a key of two columns, and a version column of its own.
func ExampleAdopt_compositeKey() {
	table := migrations.Table{Name: "film_actor", VersionColumn: "revision", HasVersion: true}
	script, err := migrations.Adopt(dbal.SQLite, table, "actor_id", "film_id")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(script.Up, ";\n") + ";")
	// Output:
	// SELECT "film_actor"."actor_id", "film_actor"."film_id", "film_actor"."revision" FROM "film_actor" LIMIT 0;
	// CREATE TRIGGER "film_actor_raise_version" AFTER UPDATE ON "film_actor" FOR EACH ROW
	// WHEN NEW."revision" <= OLD."revision"
	// BEGIN UPDATE "film_actor" SET "revision" = OLD."revision" + 1 WHERE "actor_id" = NEW."actor_id" AND "film_id" = NEW."film_id"; END;
}
