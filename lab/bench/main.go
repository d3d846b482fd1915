// Bench times lockstep beside GORM, ent, bun, xorm and hand-written pgx, on a
// PostgreSQL of its own with fsync and synchronous_commit on.
//
// A workload gets fresh tables. Its contenders take short turns, round after
// round, so that a slow spell of the machine falls on all of them. At its end
// the tables must hold exactly the changes that were acknowledged.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/lab/server"
)

type options struct {
	run, only              regexp.Regexp
	rounds                 int
	turn                   time.Duration
	maxRows                int // caps every table and batch, if not 0
	cpuProfile, memProfile string
	docs                   bool
}

// docsDir is relative to this module's folder, where make bench runs.
const docsDir = "../docs"

func main() {
	var o options
	all := regexp.MustCompile("")
	flag.TextVar(&o.run, "run", all, "time only the workloads whose section/name matches this `regexp`")
	flag.TextVar(&o.only, "only", all, "time only the contenders whose name matches this `regexp`")
	flag.IntVar(&o.rounds, "rounds", 7, "measured turns for each contender, after one to warm up")
	flag.DurationVar(&o.turn, "time", 160*time.Millisecond, "length of a turn; a lone caller outside the headline section takes a quarter")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile, with the tag \"contender\", to this `file`")
	flag.StringVar(&o.memProfile, "memprofile", "", "write an allocation profile, set-up included, to this `file`")
	flag.BoolVar(&o.docs, "docs", false, "time only what docs/performance.md shows, and rewrite its tables and its chart")
	list := flag.Bool("list", false, "list the workloads and stop")
	flag.Parse()

	chosen := slices.DeleteFunc(workloads(), func(w workload) bool { return !o.run.MatchString(w.path()) })
	if o.docs {
		chosen = inDocs(docsDir, chosen)
	}
	if *list {
		for _, w := range chosen {
			fmt.Println(w.path())
		}
		return
	}
	if err := run(&o, chosen); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func workloads() []workload {
	return slices.Concat(headline(), calls(), batches(), shapes(), connections(), features(), scale())
}

func run(o *options, chosen []workload) (err error) {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: -run chooses workloads", flag.Arg(0))
	case len(chosen) == 0:
		return errors.New("-run matches no workload: -list shows them")
	case o.rounds < 1 || o.turn <= 0:
		return errors.New("-rounds and -time must be positive")
	case o.docs:
		if err := checkDocs(docsDir, o, chosen); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	// No checkpoint falls into a turn, and every table fits in the cache.
	db, err := server.StartPostgres(ctx, server.PostgresConfig{Durable: true, Settings: map[string]string{
		"shared_buffers": "1GB", "max_wal_size": "16GB", "checkpoint_timeout": "1h",
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Stop()) }()
	machine, err := describeMachine(ctx, db.DSN(), o)
	if err != nil {
		return err
	}
	fmt.Println(machine)

	finish, err := startProfiles(o)
	if err != nil {
		return err
	}
	var results []*result
	var failures error
	for _, w := range chosen {
		began := time.Now()
		r, err := measure(ctx, db.DSN(), o, w)
		if ctx.Err() != nil {
			return errors.Join(ctx.Err(), finish())
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", w.path(), err))
			fmt.Printf("\n%s FAILED: %v\n", w.path(), err)
		} else if len(r.scores) > 0 {
			results = append(results, r)
			fmt.Printf("\n%s (%.0f s, tables checked)\n%s", w.path(), time.Since(began).Seconds(), r.details().text())
		}
	}
	fmt.Printf("\n%s", summary(results).text())
	if err := errors.Join(failures, finish()); err != nil {
		return err
	}
	if len(results) == 0 {
		return errors.New("-only matches no contender")
	}
	if o.docs {
		return writeDocs(docsDir, machine, results)
	}
	return nil
}

func startProfiles(o *options) (finish func() error, err error) {
	var cpu, mem *os.File
	if o.memProfile != "" {
		if mem, err = os.Create(o.memProfile); err != nil {
			return nil, err
		}
	}
	if o.cpuProfile != "" {
		if cpu, err = os.Create(o.cpuProfile); err != nil {
			return nil, err
		}
		if err := pprof.StartCPUProfile(cpu); err != nil {
			return nil, err
		}
	}
	return func() (err error) {
		if cpu != nil {
			pprof.StopCPUProfile()
			err = cpu.Close()
		}
		if mem != nil {
			runtime.GC()
			err = errors.Join(err, pprof.Lookup("allocs").WriteTo(mem, 0), mem.Close())
		}
		return err
	}, nil
}
