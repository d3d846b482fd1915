// Package storetest checks that a store keeps every promise that lockstep makes.
// Run it on a store of your own, or on your own server, driver and pooler:
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, storetest.Config{Open: func(t *testing.T) (repository.Store, *sqlx.DB) {
//			db := sqlx.MustOpen("postgres", os.Getenv("TEST_DSN"))
//			t.Cleanup(func() { db.Close() })
//			store, err := dbal.New(db, nil)
//			require.NoError(t, err)
//			return store, db
//		}})
//	}
//
// Each test creates tables of its own, whose names start with "st_", and drops
// them again. The exception is command_receipts, whose name is fixed: the suite
// creates it if it is missing and leaves it, and touches only rows of its own there.
// A test that cannot apply to a store is skipped, and says why.
package storetest

import (
	"reflect"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lockstep/lockstep/repository"
)

// Config says what to test.
type Config struct {
	// Open is called once for each test, and tests run in parallel. It returns a
	// new store and, if that has the methods of a dbal.Store, the new pool under
	// it; otherwise nil. The suite sizes the pool and closes the store. Pools may
	// share a database, except on SQLite.
	Open func(t *testing.T) (repository.Store, *sqlx.DB)
	// Combine turns that option on in every repository. The tests of the option
	// itself run either way.
	Combine bool
	// CreateTenantTable, unless nil, takes the place of CREATE TABLE name (columns) for each table
	// that has the column tenant_id, so that it can be partitioned or sharded. It has it dropped too.
	CreateTenantTable func(t *testing.T, name, columns string)
}

// Run runs the suite, as subtests named topic/outcome.
func Run(t *testing.T, cfg Config) {
	if cfg.Open == nil {
		t.Fatal("storetest: Config.Open is nil")
	}
	topic[versions](t, cfg)
	topic[races](t, cfg)
	topic[batches](t, cfg)
	topic[units](t, cfg)
	topic[retries](t, cfg)
	topic[leftovers](t, cfg)
	topic[mappings](t, cfg)
	topic[values](t, cfg)
	topic[prefixes](t, cfg)
	topic[conversions](t, cfg)
	topic[refusals](t, cfg)
	topic[keys](t, cfg)
	topic[compositeKeys](t, cfg)
	topic[keyFields](t, cfg)
	topic[updateOrCreate](t, cfg)
	topic[softDelete](t, cfg)
	topic[tenants](t, cfg)
	topic[tenantColumns](t, cfg)
	topic[tenantSelect](t, cfg)
	topic[tenantModel](t, cfg)
	topic[badInput](t, cfg)
	topic[finders](t, cfg)
	topic[conditions](t, cfg)
	topic[pages](t, cfg)
	topic[sorting](t, cfg)
	topic[claims](t, cfg)
	topic[updateEach](t, cfg)
	topic[children](t, cfg)
	topic[nested](t, cfg)
	topic[childKeys](t, cfg)
	topic[childOrder](t, cfg)
	topic[childReferences](t, cfg)
	topic[locks](t, cfg)
	topic[upkeep](t, cfg)
	topic[checks](t, cfg)
	topic[checkedKeys](t, cfg)
	topic[created](t, cfg)
	topic[linkTables](t, cfg)
	topic[ownSQL](t, cfg)
	topic[combine](t, cfg)
	topic[events](t, cfg)
	topic[streams](t, cfg)
	topic[feed](t, cfg)
	topic[followers](t, cfg)
	topic[loggedSaves](t, cfg)
	topic[hooks](t, cfg)
	topic[untouched](t, cfg)
	topic[jsonMembers](t, cfg)
	topic[guard](t, cfg)
	topic[readBack](t, cfg)
	topic[retryLocks](t, cfg)
	topic[rightRow](t, cfg)
	topic[rightTx](t, cfg)
	topic[views](t, cfg)
	topic[appliedOnce](t, cfg)
	topic[changes](t, cfg)
	topic[skipUnchanged](t, cfg)
	topic[tags](t, cfg)
	topic[combineLock](t, cfg)
	topic[childless](t, cfg)
	topic[updateOnce](t, cfg)
	topic[commands](t, cfg)
}

// topic runs each exported method of T as a test, on a fixture of its own.
func topic[T ~struct{ *fixture }](t *testing.T, cfg Config) {
	t.Run(reflect.TypeFor[T]().Name(), func(t *testing.T) {
		t.Parallel()
		for method := range reflect.TypeFor[T]().Methods() {
			t.Run(method.Name, func(t *testing.T) {
				t.Parallel()
				method.Func.Call([]reflect.Value{reflect.ValueOf(T{newFixture(t, cfg)}), reflect.ValueOf(t)})
			})
		}
	})
}
