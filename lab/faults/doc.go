// Package faults tests lockstep on PostgreSQL servers that it starts and then
// mistreats. Whatever happens, an acknowledged command is in the database exactly
// once, a refused one not at all, and one with an unknown outcome at most once.
// One that is repeated with its key until it succeeds is there exactly once.
//
// By default the tests run a seeded slice. These variables change that:
//
//	LOCKSTEP_FAULTS=full       every case, and a soak of 1,000,000 transfers with keys
//	LOCKSTEP_FAULTS_SEED=7     another slice and another load
//	LOCKSTEP_TRANSFERS=50000   a soak of that size
//	LOCKSTEP_POSTGRES_BIN=dir  another release of PostgreSQL
//
// A test whose server is not installed is skipped. It fails instead under
// LOCKSTEP_REQUIRE_DB=1 for PostgreSQL, and under CI=true for PgBouncer too.
package faults
