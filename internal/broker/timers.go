package broker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/tasks"
)

// The longest waits between ticks, in milliseconds. An idle broker should hardly wake.
const (
	busyTick = 50
	idleTick = 1000
	// stayBusy covers the store's follow-up work: the sync, and then the mark that records it.
	stayBusy = 500
)

// timers implements queue.Timers. It holds one timer for each queue that has something to do at a set time.
type timers struct {
	sooner tasks.Signal // tells Run to tick now
	busy   tasks.Signal // see Broker.Busy
	active atomic.Bool

	mu        sync.Mutex
	wheel     index.Wheel[*queue.Queue]
	wakeAt    int64
	busyUntil int64
}

func (t *timers) Set(timer *index.Timer[*queue.Queue], at int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wheel.Set(timer, at)
	if at+index.WheelTick < t.wakeAt {
		t.wake()
	}
}

func (t *timers) Stop(timer *index.Timer[*queue.Queue]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wheel.Stop(timer)
}

// NoteActivity says that the store has been given work, which needs frequent ticks.
func (t *timers) NoteActivity() {
	if t.active.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active.Store(true)
	if t.wakeAt > t.busyUntil {
		t.wake()
	}
}

func (t *timers) wake() {
	t.wakeAt = 0
	t.sooner.Notify()
}

func (t *timers) advance(now int64) (due []*queue.Queue, next int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.active.Swap(false) {
		t.busyUntil = now + stayBusy
		t.busy.Notify()
	}
	limit := now + idleTick
	if now < t.busyUntil {
		limit = now + busyTick
	}
	due = t.wheel.Advance(now, nil)
	t.wakeAt = t.wheel.Next(limit)
	return due, t.wakeAt
}

// Busy has a value for its one reader when the broker has had work that can take memory or disk.
func (b *Broker) Busy() <-chan struct{} { return b.timers.busy }

// Run calls Tick whenever it is due, until Interrupt.
func (b *Broker) Run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-b.done:
			return
		case <-timer.C:
		case <-b.timers.sooner:
		}
		timer.Reset(time.Duration(b.Tick()-b.clock.Now()) * time.Millisecond)
	}
}

// Tick starts the background work that is due, and returns when it should next be called.
func (b *Broker) Tick() (next int64) {
	b.followWallClock()
	now := b.clock.Now()
	due, next := b.timers.advance(now)
	for queues := range slices.Chunk(due, 64) {
		b.store.Go(func() {
			for _, q := range queues {
				q.Tick()
			}
		})
	}
	if b.catalog.Dirty() && b.flushing.CompareAndSwap(false, true) {
		b.store.Go(func() {
			defer b.flushing.Store(false)
			_ = b.store.SyncDefinitions() // nobody waits for these changes; whoever next does will get the error
		})
	}
	b.store.Tick(now)
	return next
}
