package load

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/leveretmq/leveret/bench/internal/proc"
	"github.com/leveretmq/leveret/bench/internal/report"
)

// meter counts events and, while it is on, records their latencies.
type meter struct {
	count atomic.Int64
	last  atomic.Int64 // the clock at the latest event
	on    atomic.Bool

	mu        sync.Mutex
	histogram *hdrhistogram.Histogram
	early     time.Duration // the most by which an event beat its due time
	slowest   time.Duration // since the last tick
}

// add notes n events at now, with the latencies of some of them.
func (m *meter) add(n int, now time.Duration, latencies ...time.Duration) {
	const longest = 24 * time.Hour
	m.last.Store(int64(now))
	m.count.Add(int64(n))
	if len(latencies) == 0 || !m.on.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.histogram == nil {
		m.histogram = hdrhistogram.New(1, int64(longest), 3)
	}
	for _, latency := range latencies {
		m.early, m.slowest = max(m.early, -latency), max(m.slowest, latency)
		_ = m.histogram.RecordValue(int64(min(max(latency, 0), longest))) // in range, so it cannot fail
	}
}

// percentiles stores p50, p99, p99.9 and the maximum under as many names as are given.
func (m *meter) percentiles(sample report.Sample, names ...report.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.histogram == nil {
		return
	}
	for i, name := range names {
		sample[name] = float64(m.histogram.ValueAtPercentile([]float64{50, 99, 99.9, 100}[i]))
	}
}

func (m *meter) latencies(sample report.Sample) {
	m.percentiles(sample, report.P50, report.P99, report.P999, report.Max)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.early > 0 {
		sample[report.Early] = float64(m.early)
	}
}

// mark is the state of things at one end of a measurement.
type mark struct {
	at, ownCPU time.Duration
	broker     proc.Usage
}

// mark fails the round if the broker's process cannot be read.
func (r *round) mark() mark {
	var m mark
	var err error
	m.broker, err = proc.Read(r.target.PIDs...)
	if err != nil {
		r.fail(fmt.Errorf("reading the broker's CPU and memory: %w", err))
	}
	m.at, m.ownCPU = clock(), proc.OwnCPU()
	return m
}

// sample describes count events between two marks.
func (r *round) sample(from, to mark, count int64) report.Sample {
	elapsed := (to.at - from.at).Seconds()
	sample := report.Sample{
		report.Count:        float64(count),
		report.Rate:         float64(count) / elapsed,
		report.GeneratorCPU: (to.ownCPU - from.ownCPU).Seconds() / elapsed,
	}
	if r.target.PIDs != nil {
		sample[report.CPUPerMessage] = float64(to.broker.CPU-from.broker.CPU) / float64(count)
		sample[report.Memory] = float64(to.broker.Memory)
	}
	return sample
}

// measure lets work that is under way warm up, calls begin, and samples m for the
// duration. m stays on, since the stragglers are the slowest.
func (r *round) measure(s Spec, m *meter, begin func()) (report.Sample, error) {
	r.enter("warming up")
	if err := r.sleep(s.Warmup); err != nil {
		return nil, err
	}
	r.enter("measuring")
	begin()
	m.on.Store(true)
	defer r.record(m)()
	from, before := r.mark(), m.count.Load()
	if err := r.sleep(s.Duration); err != nil {
		return nil, err
	}
	// A broker that is slow or stalled is measured until its next sign of life.
	if err := r.await(func() bool { return m.count.Load() > before }, m.count.Load, 0); err != nil {
		return nil, err
	}
	count := m.count.Load() - before
	to := r.mark()
	r.enter("finishing")
	return r.sample(from, to, count), nil
}
