package report

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Trace is the detail of one round, which only the page shows.
type Trace struct {
	Ticks []Tick
	// Latency and Confirm hold nanoseconds for the first so many Percentiles.
	Latency, Confirm []float64
}

// Tick is a short stretch of a round.
type Tick struct {
	Length  time.Duration
	Count   int64
	Slowest time.Duration // zero if nothing was timed
}

// stepsPerNine is how many Percentiles lead from 90 to 99, and from 99 to 99.9.
const stepsPerNine = 10

// Percentiles run from 0 to 99.999, evenly spaced in the number of nines.
var Percentiles = func() (all []float64) {
	for step := range 5*stepsPerNine + 1 {
		all = append(all, 100-100*math.Pow(10, -float64(step)/stepsPerNine))
	}
	return all
}()

// typicalTrace returns that of the round in the middle by a metric.
func (r *Result) typicalTrace(by Metric) Trace {
	if len(r.Traces) == 0 {
		return Trace{}
	}
	order := make([]int, len(r.Traces))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(r.Rounds[a][by], r.Rounds[b][by]) })
	return r.Traces[order[len(order)/2]]
}
