// Package resources watches memory and free disk, and raises the alarms that block publishers.
//
// Invariants:
//   - Mapped files do not count as memory: the kernel can take those pages back.
//   - An alarm clears by itself, and garbage does not keep one raised.
package resources

import (
	"cmp"
	"log/slog"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/tasks"
	"golang.org/x/sys/unix"
)

const (
	// maxFillRate is the most bytes a second at which we expect memory or disk to fill.
	maxFillRate = 2 << 30

	shortestPause = 50 * time.Millisecond
	alarmedPause  = 200 * time.Millisecond
	idlePause     = 5 * time.Second
)

// Alarms is where a Monitor raises "memory" and "disk".
type Alarms interface {
	Set(resource string, low bool) (changed bool)
}

// Options configure a Monitor.
type Options struct {
	// Dir is on the disk to watch.
	Dir              string
	Memory, DiskFree Limit
	Alarms           Alarms
	// Full, if set, raises the disk alarm whatever is free, as under a quota.
	Full func() bool
	// Busy has a value when the broker has had work. Without any, the Monitor measures only rarely.
	Busy   <-chan struct{}
	Logger *slog.Logger
}

// Usage is what a Monitor has measured, in bytes.
type Usage struct {
	MemoryUsed, MemoryLimit, MemoryTotal int64
	DiskFree, DiskLimit                  int64
	MemoryAlarm, DiskAlarm               bool
}

// Monitor watches until Stop. It is safe for concurrent use.
type Monitor struct {
	changed       tasks.Signal
	stop, stopped chan struct{}

	mu        sync.Mutex
	opts      Options
	usage     Usage
	collectAt time.Time
	diskError string
	diskSeen  bool // usage.DiskFree has been read, if not lately
}

// Start measures once before it returns.
func Start(opts Options) *Monitor {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	m := &Monitor{opts: opts, changed: tasks.NewSignal(), stop: make(chan struct{}), stopped: make(chan struct{})}
	m.usage.MemoryTotal = totalMemory()
	go m.watch(m.Usage())
	return m
}

// Stop ends the watching, and leaves the alarms as they are.
func (m *Monitor) Stop() {
	close(m.stop)
	<-m.stopped
}

// SetMemoryLimit takes effect before it returns. Zero blocks all publishers.
func (m *Monitor) SetMemoryLimit(limit Limit) { m.set(&m.opts.Memory, limit) }

// SetDiskLimit takes effect before it returns.
func (m *Monitor) SetDiskLimit(limit Limit) { m.set(&m.opts.DiskFree, limit) }

func (m *Monitor) set(field *Limit, limit Limit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	*field = limit
	m.usage.MemoryTotal = totalMemory()
	m.measure()
	m.changed.Notify()
}

// Usage measures afresh.
func (m *Monitor) Usage() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.measure()
	return m.usage
}

func (m *Monitor) watch(seen Usage) {
	defer close(m.stopped)
	for m.wait(seen) {
		seen = m.Usage()
	}
}

// wait reports false after Stop.
func (m *Monitor) wait(seen Usage) bool {
	start := time.Now()
	timer := time.NewTimer(seen.pause(false))
	defer timer.Stop()
	for busy := m.opts.Busy; ; busy = nil {
		select {
		case <-busy:
			timer.Reset(seen.pause(true) - time.Since(start))
		case <-timer.C:
			return true
		case <-m.changed:
			return true
		case <-m.stop:
			return false
		}
	}
}

// pause returns how long the next measurement can wait.
func (f Usage) pause(busy bool) time.Duration {
	if f.MemoryAlarm || f.DiskAlarm {
		return alarmedPause
	}
	if !busy {
		return idlePause
	}
	headroom := min(f.MemoryLimit-f.MemoryUsed, f.DiskFree-f.DiskLimit, 1<<40)
	return min(max(time.Duration(headroom*1000/maxFillRate)*time.Millisecond, shortestPause), idlePause)
}

// measure updates the usage, and raises or clears the alarms. It needs mu.
func (m *Monitor) measure() {
	f := &m.usage
	f.MemoryLimit, f.DiskLimit = m.opts.Memory.of(f.MemoryTotal), m.opts.DiskFree.of(f.MemoryTotal)
	f.MemoryUsed = usedMemory()
	if f.MemoryUsed >= f.MemoryLimit && f.MemoryLimit > 0 && m.collect() {
		f.MemoryUsed = usedMemory()
	}
	f.MemoryAlarm = f.MemoryUsed >= f.MemoryLimit
	m.setAlarm("memory", f.MemoryAlarm, "used", f.MemoryUsed, f.MemoryLimit)

	var disk unix.Statfs_t
	if err := unix.Statfs(m.opts.Dir, &disk); err == nil {
		f.DiskFree = freeBytes(&disk)
		m.diskError = ""
		m.diskSeen = true
	} else if m.diskError != err.Error() {
		m.diskError = err.Error()
		m.opts.Logger.Warn("cannot tell how much disk is free", "dir", m.opts.Dir, "error", err)
	}
	f.DiskAlarm = m.diskSeen && f.DiskFree < f.DiskLimit || m.opts.Full != nil && m.opts.Full()
	m.setAlarm("disk", f.DiskAlarm, "free", f.DiskFree, f.DiskLimit)
}

// saturatingProduct stops at the largest int64. An overflow would make a disk with no real limit look full.
func saturatingProduct(count, size uint64) int64 {
	if size != 0 && count > math.MaxInt64/size {
		return math.MaxInt64
	}
	return int64(count * size)
}

// collect gives garbage back to the system, which nothing else would soon do
// while publishers are blocked. It takes at most a tenth of the time.
func (m *Monitor) collect() (done bool) {
	start := time.Now()
	if start.Before(m.collectAt) {
		return false
	}
	debug.FreeOSMemory()
	m.collectAt = start.Add(max(10*time.Since(start), alarmedPause))
	return true
}

func (m *Monitor) setAlarm(resource string, low bool, measure string, value, limit int64) {
	switch {
	case !m.opts.Alarms.Set(resource, low):
	case low:
		m.opts.Logger.Warn("alarm raised: publishers are blocked until it clears", "resource", resource, measure, value, "limit", limit)
	default:
		m.opts.Logger.Info("alarm cleared", "resource", resource, measure, value, "limit", limit)
	}
}

// usedMemory is the anonymous memory that the process holds: all of it comes from Go's runtime.
func usedMemory() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
