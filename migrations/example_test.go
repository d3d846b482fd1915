package migrations_test

import (
	"fmt"
	"io/fs"
	"log"
	"strings"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/migrations"
)

func ExampleEventLog() {
	files, err := migrations.EventLog(dbal.PostgreSQL)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fs.Glob(files, "*.up.sql"))
	// Output: [0001_event_streams.up.sql 0002_events.up.sql 0003_feed_position.up.sql 0004_feed_index.up.sql 0005_event_checkpoints.up.sql] <nil>
}

func ExampleBank() {
	files, err := migrations.Bank(dbal.SQLite)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fs.Glob(files, "*"))
	// Output: [0001_accounts.down.sql 0001_accounts.up.sql] <nil>
}

func ExampleAdopt() {
	script, err := migrations.Adopt(dbal.PostgreSQL, migrations.Table{Name: "accounts"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(script.Up, ";\n") + ";")
	// Output:
	// ALTER TABLE "accounts" ADD COLUMN "lock_version" BIGINT NOT NULL DEFAULT 1;
	// CREATE FUNCTION "accounts_raise_version"() RETURNS trigger LANGUAGE plpgsql AS
	// 'BEGIN NEW."lock_version" := OLD."lock_version" + 1; RETURN NEW; END';
	// CREATE TRIGGER "accounts_raise_version" BEFORE UPDATE ON "accounts" FOR EACH ROW
	// WHEN (NEW."lock_version" IS NULL OR NEW."lock_version" <= OLD."lock_version")
	// EXECUTE FUNCTION "accounts_raise_version"();
}
