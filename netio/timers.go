package netio

import (
	"container/heap"
	"time"
)

// instant is a time since epoch. Zero means never.
type instant = time.Duration

// epoch is common to all loops, so that their timers wake the process together.
var epoch = time.Now()

func sinceEpoch() instant { return time.Since(epoch) }

// timerKind names one of a connection's timers.
type timerKind int

const (
	handlerTimer  timerKind = iota // the handler's
	deadlineTimer                  // the end of a grace period, or a check of a closing connection
	timerKinds
)

// connTimers is a connection's entry in its loop's heap.
type connTimers struct {
	at       [timerKinds]instant
	earliest instant // zero when not in the heap
	position int
}

// timers orders a loop's connections by their earliest timer, and sleeps until the first.
type timers struct {
	loop  *Loop
	conns timerHeap
	clock *time.Timer
	wake  instant // when clock fires
}

func (t *timers) init(l *Loop) {
	t.loop = l
	t.clock = stoppedTimer(l, t.fire)
}

// stoppedTimer returns a timer that runs f on l each time that it is Reset and expires.
func stoppedTimer(l *Loop, f TaskFunc) *time.Timer {
	timer := time.AfterFunc(time.Hour, func() { l.Post(f) })
	timer.Stop()
	return timer
}

func (t *timers) now() instant { return t.loop.now.Sub(epoch) }

// setAfter starts one of c's timers. It never expires in the present turn.
func (t *timers) setAfter(c *Conn, kind timerKind, delay time.Duration) {
	const century = 100 * 365 * 24 * time.Hour // keeps the sums from overflowing
	c.timers.at[kind] = t.now() + min(max(delay, 1), century)
	t.reorder(c)
	t.arm()
}

func (t *timers) cancel(c *Conn, kind timerKind) {
	c.timers.at[kind] = 0
	t.reorder(c)
}

func (t *timers) reorder(c *Conn) {
	entry := &c.timers
	before := entry.earliest
	entry.earliest = 0
	for _, at := range entry.at {
		if at != 0 && (entry.earliest == 0 || at < entry.earliest) {
			entry.earliest = at
		}
	}
	switch {
	case entry.earliest == before:
	case before == 0:
		heap.Push(&t.conns, c)
	case entry.earliest == 0:
		heap.Remove(&t.conns, entry.position)
	default:
		heap.Fix(&t.conns, entry.position)
	}
}

// arm only ever makes the clock fire sooner: one idle wake-up is cheaper than a Reset for each change.
func (t *timers) arm() {
	if len(t.conns) == 0 {
		return
	}
	wake := t.conns[0].timers.earliest.Truncate(timerTick) + timerTick
	if t.wake == 0 || wake < t.wake {
		t.wake = wake
		t.clock.Reset(max(wake-t.now(), 1)) // under testing/synctest, a timer that is due at once can crash Go's race runtime
	}
}

func (t *timers) fire() {
	t.wake = 0
	now := t.now()
	for len(t.conns) > 0 && t.conns[0].timers.earliest <= now {
		c := t.conns[0]
		for kind := range timerKinds {
			if at := c.timers.at[kind]; at != 0 && at <= now {
				t.cancel(c, kind)
				c.timerExpired(kind)
			}
		}
	}
	t.arm()
}

type timerHeap []*Conn

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].timers.earliest < h[j].timers.earliest }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timers.position, h[j].timers.position = i, j
}

func (h *timerHeap) Push(item any) {
	c := item.(*Conn)
	c.timers.position = len(*h)
	*h = append(*h, c)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return c
}
