package faults

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
)

// The first two clients are never killed. They show that service resumes without
// a restart, and that nothing has leaked by the end. The others also follow the feed.
const processes, survivors = 4, 2

func TestMoneyIsConservedThroughCrashes(t *testing.T) {
	if task := os.Getenv(childVariable); task != "" {
		runClient(t, task)
		return
	}
	commands := number("LOCKSTEP_TRANSFERS", sized(4_000, 1_000_000)) // with keys
	transfers, faults := commands*unkeyedOneIn/(unkeyedOneIn-1), min(commands/333, 120)
	// Waiting for the disk leaves a crash time to fall between a commit and its reply.
	pg := ownServer(t, loggingSlowStatements(nil))
	s, l, dice, began := newSite(t, pg), &ledger{}, dice(t), time.Now()
	s.createProjection()
	var fleet [processes]*client
	backlog := &backlog{ledger: l}
	for i, cfg := range [processes]int{2, 5, 0, 4} {
		fleet[i] = startClient(s, backlog, cfg, i >= survivors)
	}
	stopTyping, stopImporting := s.meddle(l, typeUpdates), s.meddle(l, recreateRows)
	kinds := []struct {
		name   string
		strike func()
	}{
		{"clients killed", func() {
			i := survivors + dice.IntN(processes-survivors)
			fleet[i].kill(t)
			fleet[i] = startClient(s, backlog, dice.IntN(len(setups)), true)
		}},
		{"terminations of every backend", s.terminate},
		{"server crashes", func() {
			s.pg.Crash()
			require.NoError(t, s.pg.Restart(t.Context()))
		}},
		{"backend crashes", func() { require.NoError(t, s.pg.CrashBackend(t.Context())) }},
	}
	struck := map[string]int{}
	var slowest time.Duration
	slow := 0
	for i := range faults {
		l.advance(t, (i+1)*transfers/(faults+1)-l.count(acknowledged))
		slow += s.slowStatements()
		kind := kinds[i%len(kinds)]
		kind.strike()
		struck[kind.name]++
		since := time.Now()
		for _, c := range fleet {
			// That many answers may have been on their way.
			goal := c.acknowledged.Load() + poolSize + 1
			eventually(t, "every client to resume after "+kind.name, func() bool { return c.acknowledged.Load() >= goal })
		}
		slowest = max(slowest, time.Since(since))
	}
	for backlog.succeeded() < commands {
		l.advance(t, commands-backlog.succeeded())
	}
	for _, c := range fleet {
		c.draining.Store(true)
	}
	for _, c := range fleet {
		c.finish(t)
	}
	typed, imported := stopTyping(), stopImporting()
	l.audit(s)
	backlog.audit(s)
	s.auditProjection()
	slow += s.slowStatements()
	require.Positive(t, slow, "slow statements in the server's log")
	t.Logf("%d transfers raised no version, %d re-created their accounts; %d statements were logged as slow", typed, imported, slow)
	t.Logf("%d processes, %d faults %v in %v; every client was back within %v", processes, faults, struck,
		time.Since(began).Round(time.Second), slowest.Round(time.Millisecond))
}

// A client is a process that reads transfers' numbers, and answers with their outcomes.
// A negative number is a repeat.
type client struct {
	cmd          *exec.Cmd
	output       bytes.Buffer
	acknowledged atomic.Int64
	draining     atomic.Bool
	ended        chan struct{}
}

func startClient(s *site, l *backlog, cfg int, follows bool) *client {
	dsn := fmt.Sprint(s.dsn(s.pg.Addr()), " application_name=after_", l.count(acknowledged), "_", cfg)
	c := &client{cmd: child(s.t, fmt.Sprint(cfg, " ", follows, " ", dsn)), ended: make(chan struct{})}
	answers, theirs, err := os.Pipe()
	require.NoError(s.t, err)
	defer theirs.Close()
	c.cmd.ExtraFiles, c.cmd.Stdout, c.cmd.Stderr = []*os.File{theirs}, &c.output, &c.output
	orders, err := c.cmd.StdinPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, c.cmd.Start())
	go func() {
		defer close(c.ended)
		defer answers.Close()
		waiting := map[int64]bool{}
		order := func() {
			if n, isRepeat := l.next(!c.draining.Load()); n != 0 {
				if waiting[n] = true; isRepeat {
					n = -n
				}
				fmt.Fprintln(orders, n) // if it is dead, that stays unanswered
			} else if len(waiting) == 0 {
				_ = orders.Close()
			}
		}
		for range poolSize {
			order()
		}
		for lines := bufio.NewReader(answers); ; order() {
			var n int64
			var o outcome
			if _, err := fmt.Fscanln(lines, &n, &o); err != nil {
				break
			}
			delete(waiting, n)
			if l.answer(n, o); o == acknowledged {
				c.acknowledged.Add(1)
			}
		}
		for n := range waiting {
			l.answer(n, unanswered)
		}
	}()
	return c
}

func (c *client) kill(t *testing.T) {
	c.draining.Store(true)
	_ = c.cmd.Process.Kill()
	<-c.ended
	_ = c.cmd.Wait()
	require.NotContains(t, c.output.String(), "_test.go", "what a client said before it was killed")
}

func (c *client) finish(t *testing.T) {
	select {
	case <-c.ended:
	case <-time.After(patience):
		t.Fatal("a client's last commands never succeeded")
	}
	require.NoError(t, c.cmd.Wait(), "%s", &c.output)
	_, report, _ := strings.Cut(c.output.String(), ": ")
	report, _, _ = strings.Cut(report, "\n")
	t.Log(report)
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the sync.Pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// prepared returns the statements of the connection that has the most, apart from
// those in pgx's own cache.
func (b *bank) prepared(t *testing.T) (most []string) {
	holdAll(t, b.db, poolSize, func(conn *sqlx.Conn) {
		var some []string
		require.NoError(t, conn.SelectContext(t.Context(), &some, "SELECT statement FROM pg_prepared_statements WHERE name NOT LIKE 'stmtcache%'"))
		if len(some) > len(most) {
			most = some
		}
	})
	return most
}

// runClient is the other process. When its input ends, it looks for leaks.
func runClient(t *testing.T, task string) {
	words := strings.SplitN(task, " ", 3)
	index, err := strconv.Atoi(words[0])
	require.NoError(t, err)
	cfg := setups[index]
	cfg.Log = true
	b, answers := openBank(t, cfg, words[2]), os.NewFile(3, "answers")
	goroutines, heap := runtime.NumGoroutine(), liveHeap()

	stopFollowing := func() {}
	if words[1] == "true" {
		stopFollowing = b.follow(t)
	}
	var workers sync.WaitGroup
	serve, served := b.dawdling(b.hurried(16)), 0
	for orders := bufio.NewReader(os.Stdin); ; served++ {
		var n int64
		if _, err := fmt.Fscanln(orders, &n); err != nil {
			require.ErrorIs(t, err, io.EOF)
			break
		}
		workers.Go(func() {
			if n < 0 { // a repeat is in no hurry
				fmt.Fprintln(answers, -n, outcomeOf(b.serve(-n)))
			} else {
				fmt.Fprintln(answers, n, outcomeOf(serve(n)))
			}
		})
	}
	workers.Wait()
	stopFollowing()

	eventually(t, "the connections to come back", func() bool { return b.db.Stats().InUse == 0 })

	working := len(b.prepared(t))
	require.Positive(t, working)
	require.Less(t, working, 50, "statements prepared on one connection")

	// While it is open, the store holds its statements, and they their connections,
	// dead ones too until they are next used. Each of pgx's has a large cache of its own.
	open := liveHeap() - heap
	require.Less(t, open, 16<<20, "bytes that the heap has grown by")
	require.NoError(t, b.store.Close())
	require.Empty(t, b.prepared(t), "statements prepared after Close")
	b.db.SetMaxIdleConns(0) // an idle pgx connection may have a goroutine
	defer func() {
		if runtime.NumGoroutine() > goroutines {
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
		}
	}()
	eventually(t, "goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
	closed := liveHeap() - heap
	require.Less(t, closed, 512<<10, "bytes that the heap has grown by, after Close")

	eventually(t, "the server to have no other connection of this process", func() bool {
		var n int
		require.NoError(t, b.db.Get(&n, "SELECT count(*) FROM pg_stat_activity WHERE application_name = current_setting('application_name')"))
		return n == 1
	})
	t.Logf("%v served %d: heap %+d KiB and %d statements a connection; after Close %+d KiB and no goroutine, connection or statement",
		cfg, served, open>>10, working, closed>>10)
}
