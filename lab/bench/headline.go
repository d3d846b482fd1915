package main

import (
	"slices"

	"github.com/lockstep/lockstep/postgresbatch"
	"github.com/lockstep/lockstep/repository"
)

const headlineSection = "headline"

// teller is lockstep on the accounts table.
type teller = subject[account]

func (e *env) teller() *teller { return open(e, e.postgresBatch(nil), accounts, nil) }

func (e *env) groupCommit() contender {
	return open(e, e.postgresBatch(&postgresbatch.Config{GroupCommit: true}), accounts, nil).as("lockstep GroupCommit", (*teller).update)
}

// depositors is every peer, without a transaction and with one.
func (e *env) depositors(table *ledger) []contender {
	peers := e.peers()
	return slices.Concat(castOf(peers, "", table, retried(deposit)), castOf(peers, " tx", table, retried(inTx(deposit))))
}

var (
	oneCaller = workload{
		name: "load, change, save; one caller", rows: 100_000, effect: deposited,
		cast: func(e *env) []contender {
			s := e.teller()
			return append([]contender{s.as("lockstep Update", (*teller).update), s.as("lockstep Run", (*teller).run), e.groupCommit()},
				e.depositors(s.table)...)
		},
		goals: []goal{
			{subject: "lockstep Update", against: ormInTx, ratio: 1.7},
			{subject: "lockstep Update", against: anyORM},
			{subject: "lockstep Update", against: named("pgx"), ratio: 0.95},
			{subject: "lockstep Run", against: named("pgx tx"), ratio: 0.95},
			{subject: "lockstep GroupCommit", against: named("lockstep Update"), ratio: 0.9},
		},
	}

	manyCallers = workload{
		name: "64 callers, different aggregates", rows: 100_000, callers: 64, effect: deposited,
		cast: func(e *env) []contender {
			s := e.teller()
			return append([]contender{e.groupCommit(), s.as("lockstep Update", (*teller).update)}, e.depositors(s.table)...)
		},
		goals: []goal{
			{subject: "lockstep GroupCommit", against: anyPeer, ratio: 3},
			{subject: "lockstep Update", against: anyPeer, ratio: 0.95},
		},
	}

	transfers = workload{
		name: "a transfer between two", rows: 100_000, size: 2, effect: transferred,
		cast: func(e *env) []contender {
			s := e.teller()
			return slices.Concat(
				[]contender{s.as("lockstep UpdateMany", (*teller).transfer)},
				castOf(e.peers(), " tx", s.table, transfer(saveEach)),
				[]contender{{"pgx pipeline tx", s.table, transfer(pgxPipeline).on(e.pgx())}})
		},
		goals: []goal{
			{subject: "lockstep UpdateMany", against: anyORM, ratio: 2},
			{subject: "lockstep UpdateMany", against: named("pgx tx"), ratio: 1.5},
			{subject: "lockstep UpdateMany", against: named("pgx pipeline tx")},
		},
	}

	hotAggregate = workload{
		name: "64 callers, one aggregate", rows: 100_000, callers: 64, span: 1, long: true, effect: deposited,
		cast: func(e *env) []contender {
			s := e.teller()
			return append([]contender{
				open(e, e.postgresBatch(nil), accounts, &repository.Config{Combine: true}).as("lockstep Combine", (*teller).update),
				s.as("lockstep Update", (*teller).update),
				s.as("lockstep RunWithRetry", (*teller).runWithRetry),
				{pgxLocking, s.table, inTx(pgxLockedDeposit).on(e.pgx())},
			}, e.depositors(s.table)...)
		},
		goals: []goal{
			{subject: "lockstep Combine", against: named(pgxLocking), ratio: 20},
			{subject: "lockstep Update", against: optimistic, ratio: 2.5, noneGivesUp: true},
			{subject: "lockstep RunWithRetry", against: ormInTx, ratio: 1.8, noneGivesUp: true},
		},
	}

	thousandRows = workload{
		name: "1,000 rows", rows: 100_000, size: 1000, effect: deposited,
		cast: func(e *env) []contender {
			s := e.teller()
			rowByRow := []namedPeer{{"GORM", e.gorm()}, {"ent", e.ent()}, {"xorm", e.xorm()}}
			return slices.Concat(
				[]contender{s.as("lockstep BatchUpdate", (*teller).batchUpdate)},
				e.bulkUpdaters(s.table),
				castOf(rowByRow, " tx", s.table, writeChanged(atomically(saveEach))))
		},
		goals: []goal{
			{subject: "lockstep BatchUpdate", against: named("bun bulk"), ratio: 2},
			{subject: "lockstep BatchUpdate", against: named("pgx pipeline"), ratio: 1.3},
			{subject: "lockstep BatchUpdate", against: named("pgx unnest")},
		},
	}
)

func (e *env) bulkUpdaters(table *ledger) []contender {
	return []contender{
		{"bun bulk", table, writeChanged(atomically(bunBulk)).on(e.bun())},
		{"pgx pipeline", table, writeChanged(atomically(pgxPipeline)).on(e.pgx())},
		{"pgx unnest", table, writeChanged(atomically(pgxArrays(updateAccounts))).on(e.pgx())},
	}
}

func headline() []workload {
	return inSection(headlineSection, oneCaller, manyCallers, transfers, hotAggregate, thousandRows)
}
