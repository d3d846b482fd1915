package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// chart draws each ratio as a bar from 1x on a logarithmic scale, so that a loss points left.
func chart(vs []verdict) string {
	const width, left, right, top, step = 920, 470.0, 850.0, 64, 22
	low, high := 0.5, 2.0
	rows := len(vs)
	for i, v := range vs {
		low, high = min(low, max(v.reached(), 0.01)), max(high, min(v.reached(), 1000))
		if i == 0 || v.work.name != vs[i-1].work.name {
			rows++
		}
	}
	x := func(ratio float64) float64 {
		return left + (right-left)*math.Log(min(max(ratio, low), high)/low)/math.Log(high/low)
	}
	bottom := top + rows*step

	var b strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`, width, bottom+14)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="12" y="22" font-size="15" font-weight="bold">Throughput of lockstep as a multiple of a rival's</text>`)
	draw(`<text x="12" y="40" fill="#555">Blue is faster and orange slower.</text>`)
	for _, tick := range []float64{0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100} {
		if low <= tick && tick <= high {
			draw(`<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle" fill="#555">%gx</text>`, x(tick), top, bottom, top-6, tick)
		}
	}
	y := top
	for i, v := range vs {
		if i == 0 || v.work.name != vs[i-1].work.name {
			draw(`<text x="12" y="%d" font-weight="bold">%s</text>`, y+16, html.EscapeString(v.work.name))
			y += step
		}
		from, to, colour := x(1), x(v.reached()), "#2b6cb0"
		if to < from {
			from, to, colour = to, from, "#dd6b20"
		}
		draw(`<text x="24" y="%d">%s</text>`, y+15, html.EscapeString(strings.TrimPrefix(v.subject, "lockstep ")+" against "+v.rival()))
		draw(`<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`, from, y+4, max(to-from, 1), colour)
		draw(`<text x="%.1f" y="%d">%.2fx</text>`, to+6, y+15, v.reached())
		y += step
	}
	draw(`</svg>`)
	return b.String()
}
