package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/domain"
)

// A result holds a workload's scores, in the order of its cast.
type result struct {
	workload
	scores []*score
}

// A score sums up a contender's turns. Its unit is a command or, in a batch, a row.
type score struct {
	name          string
	rates         []float64       // units a second in each turn, sorted
	latencies     []time.Duration // of every command, sorted
	gaveUp        int
	units         int // those that gave up included
	allocs, bytes uint64
}

func (s *score) rate() float64 {
	return (s.rates[(len(s.rates)-1)/2] + s.rates[len(s.rates)/2]) / 2
}

// spread is the distance between the quartiles of the rate, as a share of its median.
func (s *score) spread() float64 {
	quarter := len(s.rates) / 4
	return (s.rates[len(s.rates)-1-quarter] - s.rates[quarter]) / s.rate()
}

func (s *score) latency(percentile int) time.Duration {
	return s.latencies[len(s.latencies)*percentile/100]
}

func (s *score) each(total uint64) float64 { return float64(total) / float64(s.units) }

// measure sets a workload up, times it and checks its tables.
func measure(ctx context.Context, dsn string, o *options, w workload) (r *result, err error) {
	w.callers, w.size, w.rows = max(w.callers, 1), max(w.size, 1), cmp.Or(w.rows, 10_000)
	e := &env{ctx: ctx, dsn: dsn, workload: w, maxRows: o.maxRows}
	defer func() { err = errors.Join(err, e.close()) }()
	cast, err := e.setUp()
	if err != nil {
		return nil, err
	}
	cast = slices.DeleteFunc(cast, func(c contender) bool { return !o.only.MatchString(c.name) })

	first, rounds, length := -1, o.rounds, o.turn // round -1 warms up
	switch {
	case w.once:
		first, rounds, length = 0, 1, 0
	case w.long:
		length *= 2
	case w.section != headlineSection && w.callers == 1:
		length /= 4
	}
	r = &result{workload: w}
	for _, c := range cast {
		r.scores = append(r.scores, &score{name: c.name})
	}
	order := rand.New(rand.NewPCG(1, 1))
	for round := first; round < rounds; round++ {
		for _, i := range order.Perm(len(cast)) {
			s := r.scores[i]
			if round < 0 {
				s = new(score)
			}
			if err := turn(ctx, w, cast[i], length, s); err != nil {
				return nil, fmt.Errorf("%s: %w", cast[i].name, err)
			}
		}
	}
	for _, s := range r.scores {
		slices.Sort(s.rates)
		slices.Sort(s.latencies)
	}
	for _, table := range e.tables {
		if err := table.check(ctx); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// A caller issues one command after another.
type caller struct {
	call
	latencies      []time.Duration
	inTime, gaveUp int
	err            error
}

// turn lets one contender work for a while, and adds what it did to its score.
func turn(ctx context.Context, w workload, c contender, length time.Duration, s *score) error {
	size := min(w.size, len(c.table.ids))
	callers := make([]caller, w.callers)
	for i := range callers {
		callers[i].table = c.table
		callers[i].latencies = make([]time.Duration, 0, 1<<17/len(callers))
	}
	if w.once {
		runtime.GC()
	}

	var wg sync.WaitGroup
	before, began := allocated(), time.Now()
	for i := range callers {
		share := len(c.table.ids) / len(callers)
		from := i * share
		if w.span > 0 {
			from, share = 0, min(w.span, len(c.table.ids))
		}
		wg.Go(func() {
			pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels("contender", c.name)))
			callers[i].work(ctx, c.do, w.effect, began.Add(length), size, func() int { return from + rand.IntN(share-size+1) })
		})
	}
	wg.Wait()
	elapsed, after := time.Since(began), allocated()

	unit := 1
	if w.perRow() {
		unit = size
	}
	s.allocs += after.allocs - before.allocs
	s.bytes += after.bytes - before.bytes
	done := 0
	for _, k := range callers {
		if k.err != nil {
			return k.err
		}
		s.latencies = append(s.latencies, k.latencies...)
		s.units += unit * len(k.latencies)
		s.gaveUp += k.gaveUp
		s.allocs -= k.aside.allocs
		s.bytes -= k.aside.bytes
		done += k.inTime
	}
	// Many callers are rated on what they finished in time: waiting for the last
	// one's backoff would charge a contender for idleness that a steady load lacks.
	if k := callers[0]; len(callers) == 1 {
		done, length = len(k.latencies)-k.gaveUp, elapsed-k.aside.time
	}
	s.rates = append(s.rates, float64(unit*done)/length.Seconds())
	return nil
}

// work runs commands until the deadline, and at least one.
func (k *caller) work(ctx context.Context, do command, effect effect, deadline time.Time, size int, pick func() int) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for more := true; more; {
		k.at = pick()
		k.ids = k.table.ids[k.at : k.at+size]
		aside, began := k.aside.time, time.Now()
		err := do(ctx, &k.call)
		took := time.Since(began)
		k.latencies = append(k.latencies, took-(k.aside.time-aside))
		more = began.Add(took).Before(deadline)
		switch {
		case errors.Is(err, domain.ErrConflict):
			k.gaveUp++
			continue
		case err != nil:
			k.err = err
			return
		case more:
			k.inTime++
		}
		if effect != nil {
			effect(&k.call)
		}
	}
}
