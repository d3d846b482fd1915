package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// A grid is a table whose first row is its head.
type grid [][]string

func (g grid) text() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range g {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // a Builder takes everything
	return b.String()
}

func (g grid) markdown() string {
	var b strings.Builder
	for _, row := range slices.Insert(slices.Clone(g), 1, slices.Repeat([]string{"---"}, len(g[0]))) {
		b.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
	return b.String()
}

func (w workload) unit() string {
	if w.perRow() {
		return "row"
	}
	return "command"
}

// details lists every contender's figures.
func (r *result) details() grid {
	g := grid{{"contender", r.unit() + "s/s", "spread", "median", "p99", "allocs/" + r.unit(), "bytes/" + r.unit(), "gave up"}}
	for _, s := range r.scores {
		spread, gaveUp := "-", "0"
		if len(s.rates) > 1 && s.rate() > 0 {
			spread = fmt.Sprintf("%.0f%%", 100*s.spread())
		}
		if s.gaveUp > 0 {
			gaveUp = fmt.Sprintf("%d (%.1f%%)", s.gaveUp, 100*float64(s.gaveUp)/float64(len(s.latencies)))
		}
		g = append(g, []string{
			s.name, grouped(s.rate()), spread, brief(s.latency(50)), brief(s.latency(99)),
			fmt.Sprintf("%.1f", s.each(s.allocs)), grouped(s.each(s.bytes)), gaveUp,
		})
	}
	return g
}

// A verdict is a goal as measured.
type verdict struct {
	goal
	work         workload
	ours, theirs *score
}

// figure is what the goal compares.
func (g goal) figure(s *score) float64 {
	switch g.by {
	case byAllocs:
		return s.each(s.allocs)
	case byBytes:
		return s.each(s.bytes)
	}
	return s.rate()
}

// advantage is how many times better a is than b.
func (g goal) advantage(a, b *score) float64 {
	if g.by != bySpeed {
		a, b = b, a
	}
	return g.figure(a) / g.figure(b)
}

func (v verdict) reached() float64 { return v.advantage(v.ours, v.theirs) }

func (v verdict) met() bool {
	return v.reached() >= v.ratio && (!v.noneGivesUp || v.ours.gaveUp == 0)
}

func (v verdict) rival() string {
	if v.against.label == "" {
		return v.theirs.name
	}
	return v.theirs.name + " (" + v.against.label + ")"
}

// verdicts leaves out a goal whose contenders did not run.
func verdicts(results []*result) (vs []verdict) {
	for _, r := range results {
		goals := r.goals
		if goals == nil {
			goals = besideBest
		}
		for _, g := range goals {
			v := verdict{goal: g, work: r.workload}
			for _, s := range r.scores {
				if s.name == g.subject {
					v.ours = s
				} else if g.against.has(s.name) && (v.theirs == nil || g.advantage(s, v.theirs) > 1) {
					v.theirs = s
				}
			}
			if v.ours != nil && v.theirs != nil {
				vs = append(vs, v)
			}
		}
	}
	return vs
}

// summary sets each ratio beside its goal. Above 1 lockstep is ahead, whatever is compared.
func summary(results []*result) grid {
	g := grid{{"work", "lockstep", "against", "ours", "theirs", "ratio", "goal"}}
	for _, v := range verdicts(results) {
		unit := " " + string(v.by)
		if v.by == bySpeed {
			unit = "/s"
			if v.work.perRow() {
				unit = " rows/s"
			}
		}
		var target string
		if v.ratio > 0 {
			target = fmt.Sprintf("%.2gx", v.ratio)
			if v.noneGivesUp {
				target += " and none gives up"
			}
			target += map[bool]string{true: ": met", false: ": MISSED"}[v.met()]
		}
		g = append(g, []string{
			v.work.name, strings.TrimPrefix(strings.TrimPrefix(v.subject, "lockstep"), " "), v.rival(),
			grouped(v.figure(v.ours)) + unit, grouped(v.figure(v.theirs)) + unit, fmt.Sprintf("%.2fx", v.reached()), target,
		})
	}
	return g
}

// grouped rounds to a whole number, with commas.
func grouped(x float64) string {
	digits := strconv.FormatFloat(math.Round(x), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// brief rounds to three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
