package main

import (
	"context"
	"runtime"
	"strings"
	"time"
)

// A workload is one kind of work, described once for all its contenders.
type workload struct {
	section, name string

	callers int // 1 by default; each has rows of its own, unless span is set
	rows    int // in each table; 10,000 by default
	size    int // aggregates in a command; 1 by default
	span    int // if set, all callers choose among only so many rows

	driver  string        // under lockstep; lib/pq by default
	latency time.Duration // added to each round trip
	long    bool          // turns last twice as long
	once    bool          // a command takes seconds: each contender runs just one

	effect effect // of an acknowledged command; nil if it leaves the table as it was
	cast   func(*env) []contender
	goals  []goal
}

func (w workload) path() string { return w.section + "/" + w.name }

// perRow reports whether figures are given for a row and not for a command.
func (w workload) perRow() bool { return w.size > 2 }

func inSection(name string, ws ...workload) []workload {
	for i := range ws {
		ws[i].section = name
	}
	return ws
}

// A contender is one way of doing a workload. lockstep's have names that start
// with "lockstep", and the name of a peer in a transaction ends with " tx".
type contender struct {
	name  string
	table *ledger
	do    command
}

// A command does one piece of work. One that ran out of attempts returns domain.ErrConflict.
type command func(ctx context.Context, c *call) error

// A call names the rows that a command works on.
type call struct {
	table *ledger
	at    int      // where ids starts in the table's
	ids   []string // not to be changed
	aside cost
}

// version is the stored version of the call's first row.
func (c *call) version() int64 { return c.table.rows[c.at].version.Load() }

// untimed runs a preparation that is not part of the work. It suits only a lone
// caller, since allocations are counted for the whole process.
func (c *call) untimed(prepare func() error) error {
	began := time.Now()
	before := allocated()
	err := prepare()
	after := allocated()
	c.aside.allocs += after.allocs - before.allocs
	c.aside.bytes += after.bytes - before.bytes
	c.aside.time += time.Since(began)
	return err
}

type cost struct {
	time          time.Duration
	allocs, bytes uint64
}

func allocated() cost {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return cost{allocs: m.Mallocs, bytes: m.TotalAlloc}
}

// A goal compares one of lockstep's contenders with the best of a group.
type goal struct {
	subject     string
	against     group
	ratio       float64 // how many times better it should be; 0 only reports
	by          metric
	noneGivesUp bool
}

type metric string

const (
	bySpeed  metric = ""
	byAllocs metric = "allocations"
	byBytes  metric = "bytes"
)

type group struct {
	label string // empty for a group of one
	has   func(name string) bool
}

func named(name string) group { return group{has: func(n string) bool { return n == name }} }

func isPeer(name string) bool { return !strings.HasPrefix(name, "lockstep") }

func isORM(name string) bool { return isPeer(name) && !strings.HasPrefix(name, "pgx") }

var (
	anyPeer    = group{"best peer", isPeer}
	anyORM     = group{"best ORM", isORM}
	ormInTx    = group{"best ORM in a transaction", func(n string) bool { return isORM(n) && strings.HasSuffix(n, " tx") }}
	optimistic = group{"best optimistic peer", func(n string) bool { return isPeer(n) && n != pgxLocking }}

	// besideBest is what a workload with no goal reports.
	besideBest = []goal{{subject: "lockstep", against: anyPeer}}
)
