package load

import (
	"sync"
	"time"

	"github.com/leveretmq/leveret/bench/internal/report"
)

const (
	firstTick = 50 * time.Millisecond
	maxTicks  = 160 // even, so that they merge in pairs
)

// record follows a meter until stop is called. What it saw is then the round's trace, in place of any earlier one.
func (r *round) record(m *meter) (stop func()) {
	stopped := make(chan struct{})
	var ticks []report.Tick
	var recorder sync.WaitGroup
	since, before := clock(), m.count.Load()
	recorder.Go(func() {
		for interval := firstTick; ; {
			select {
			case <-stopped:
				return
			case <-time.After(interval):
			}
			now, count := clock(), m.count.Load()
			ticks = append(ticks, report.Tick{Length: now - since, Count: count - before, Slowest: m.takeSlowest()})
			since, before = now, count
			if len(ticks) == maxTicks {
				ticks = halve(ticks)
				interval = 2 * interval
			}
		}
	})
	return func() {
		close(stopped)
		recorder.Wait()
		r.trace.Ticks = ticks
	}
}

// halve merges neighbours, so that a run of any length takes bounded memory.
func halve(ticks []report.Tick) []report.Tick {
	for i := range len(ticks) / 2 {
		a, b := ticks[2*i], ticks[2*i+1]
		ticks[i] = report.Tick{Length: a.Length + b.Length, Count: a.Count + b.Count, Slowest: max(a.Slowest, b.Slowest)}
	}
	return ticks[:len(ticks)/2]
}

func (m *meter) takeSlowest() (slowest time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	slowest, m.slowest = m.slowest, 0
	return slowest
}

// curve returns the latency at each of report.Percentiles that there are enough events to tell.
func (m *meter) curve() (latencies []float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range report.Percentiles {
		if m.histogram == nil || float64(m.histogram.TotalCount())*(100-p) < 100 {
			break
		}
		latencies = append(latencies, float64(m.histogram.ValueAtPercentile(p)))
	}
	return latencies
}
