package netio

import (
	"math"
	"testing"
	"time"
)

// coalesced drives a connection's coalescer with a clock of its own.
type coalesced struct {
	Conn
	now instant
}

const (
	testDelay   = time.Millisecond
	messageSize = 128
)

// read returns the mark that follows a read of some messages, a while after the last.
func (p *coalesced) read(after time.Duration, messages, each int) int {
	for range messages {
		p.Count(false)
	}
	p.now += after
	mark, _ := p.coalescer.endRead(p.now, messages*each, testDelay)
	return mark
}

// defers reports whether the reads of a fast stream would be deferred, once a burst has shown it to be one.
func (p *coalesced) defers() bool { return p.read(time.Microsecond, 4*maxBatch, messageSize) > 0 }

func TestMarkFollowsBurstRateAndSize(t *testing.T) {
	for name, tc := range map[string]struct {
		burst      int
		gap        time.Duration
		each, want int
	}{
		"too small a burst":     {minBurst - 1, time.Microsecond, messageSize, 0},
		"the least burst":       {minBurst, time.Microsecond, messageSize, minBurst / burstShare * messageSize},
		"a great burst":         {5000, time.Microsecond, messageSize, maxBatch * messageSize},
		"the slowest stream":    {5000, testDelay / 2 / minBatch, messageSize, maxBatch * messageSize},
		"too slow a stream":     {5000, testDelay/2/minBatch + 1, messageSize, 0},
		"a mark of many bits":   {5000, time.Microsecond, messageSize + 1, maxBatch * messageSize},
		"the largest messages":  {5000, time.Microsecond, maxMark / minBatch, maxMark},
		"messages that are big": {5000, time.Microsecond, maxMark/minBatch + 1, 0},
	} {
		var p coalesced
		p.read(time.Hour, tc.burst, tc.each)
		if got := p.read(tc.gap, 1, tc.each); got != tc.want {
			t.Errorf("%s: the mark is %d, want %d", name, got, tc.want)
		}
	}
}

func TestReadWithoutMessagesEndsTheDeferral(t *testing.T) {
	var p coalesced
	deferred := p.defers()
	if mark, _ := p.coalescer.endRead(p.now, 5000, testDelay); !deferred || mark != 0 {
		t.Error("part of a message must be followed by a read at once")
	}
}

func TestAmpleReadsNeedNoDeferral(t *testing.T) {
	var p coalesced
	if p.read(time.Microsecond, 4*maxBatch+1, messageSize) > 0 || p.read(time.Microsecond, maxBatch, 4096) > 0 {
		t.Error("it deferrals after a read that was large anyway")
	}
}

func TestBurstIsForgotten(t *testing.T) {
	var p coalesced
	p.read(time.Hour, 1000, messageSize)
	for period, want := range []bool{true, false} {
		p.read(coalescerMemory, 1, messageSize)
		if got := p.read(time.Microsecond, 1, messageSize) > 0; got != want {
			t.Errorf("%d periods after the burst, deferring is %v", period+1, got)
		}
	}
}

func TestAwaitedCommandBarsRestsForAWhile(t *testing.T) {
	var p coalesced
	p.Count(true)
	if p.defers() {
		t.Error("it deferrals after a read with an awaited command")
	}
	p.read(coalescerMemory-time.Millisecond, 1, messageSize)
	if p.defers() {
		t.Error("the command was forgotten early")
	}
	p.read(time.Millisecond, 1, messageSize)
	if !p.defers() {
		t.Error("the command was never forgotten")
	}
}

func TestRequestsAndNarrowWindowsBarRestsForGood(t *testing.T) {
	for name, tc := range map[string]struct {
		tell      func(*Conn)
		deferrals bool
	}{
		"a request":       {(*Conn).NeverDefer, false},
		"a narrow window": {func(c *Conn) { c.NoteWindow(255) }, false},
		"a wide window":   {func(c *Conn) { c.NoteWindow(256) }, true},
	} {
		var p coalesced
		tc.tell(&p.Conn)
		p.read(time.Hour, 1, messageSize)
		if p.defers() != tc.deferrals {
			t.Errorf("after %s, deferring is %v", name, !tc.deferrals)
		}
	}
}

// A peer that turns from streaming to waiting for each message, in a way that its handler cannot see.
func TestPeerThatWaitsSoonStopsDeferring(t *testing.T) {
	var p coalesced
	p.defers()
	delayed := 0
	for range 1000 {
		after := 20 * time.Microsecond
		if p.coalescer.deferring {
			after, delayed = testDelay, delayed+1
		}
		p.read(after, 1, messageSize)
	}
	if delayed != maxFruitless {
		t.Errorf("%d messages were delayed, want %d", delayed, maxFruitless)
	}
}

// acks returns the deferral that follows a read of acknowledgements, each of some deliveries.
func (p *coalesced) acks(after time.Duration, count, deliveries int) (int, time.Duration) {
	for range count {
		p.CountAck(deliveries)
	}
	p.now += after
	return p.coalescer.endRead(p.now, count*messageSize, testDelay)
}

func TestAcksRestForAQuarterOfTheWindow(t *testing.T) {
	const patience = ackPatience * testDelay
	for name, tc := range map[string]struct {
		windows    []int
		gap        time.Duration
		deliveries int
		want       int // acknowledgements
	}{
		"one each":             {[]int{1024}, time.Microsecond, 1, 256},
		"the narrowest counts": {[]int{1024, 512, 2048}, time.Microsecond, 1, 128},
		"ranges":               {[]int{1024}, time.Microsecond, 32, 8},
		"long ranges":          {[]int{1024}, time.Microsecond, 65, 0},
		"a false count":        {[]int{1024}, time.Microsecond, -1, 256},
		"a vast window":        {[]int{math.MaxInt32}, time.Microsecond, 1, maxMark / messageSize},
		"no known window":      {nil, time.Microsecond, 1, 0},
		"the slowest":          {[]int{1024}, patience / 2 / minBatch, 1, 256},
		"too slow":             {[]int{1024}, patience/2/minBatch + 1, 1, 0},
	} {
		var p coalesced
		for _, window := range tc.windows {
			p.NoteWindow(window)
		}
		p.acks(time.Hour, 1, 1)
		if mark, _ := p.acks(tc.gap, 1, tc.deliveries); mark != tc.want*messageSize {
			t.Errorf("%s: it deferrals for %d bytes, want %d", name, mark, tc.want*messageSize)
		}
	}
}

func TestMessageAmongAcksWaitsNoLongerThanAnyOther(t *testing.T) {
	var p coalesced
	p.NoteWindow(minWindow + minWindow/2)
	p.read(time.Hour, 1000, messageSize)
	if mark, limit := p.acks(time.Microsecond, 10, 1); mark != p.coalescer.window/burstShare*messageSize || limit != testDelay {
		t.Errorf("soon after a message, it deferrals for %d bytes or %v", mark, limit)
	}
	p.acks(time.Hour, 1000, 1)
	if mark, limit := p.acks(time.Microsecond, 10, 1); mark == 0 || limit != testDelay {
		t.Errorf("long after a message, it deferrals for %d bytes or %v", mark, limit)
	}
}

func TestAcksRestLongerInAWiderWindow(t *testing.T) {
	for window, want := range map[int]time.Duration{minWindow: testDelay, 2 * minWindow: 2 * testDelay, 100 * minWindow: ackPatience * testDelay} {
		var p coalesced
		p.NoteWindow(window)
		if _, limit := p.acks(time.Microsecond, 1, 1); limit != want {
			t.Errorf("in a window of %d they deferral for %v, want %v", window, limit, want)
		}
	}
}

// The peer sends as much as each deferral asks for, up to its window.
func TestProbesTellAWideWindowFromANarrowOne(t *testing.T) {
	for window, want := range map[int]struct {
		wide   bool
		stalls int
	}{maxBatch - 1: {false, maxProbes}, maxBatch: {true, 0}} {
		var p coalesced
		p.read(time.Hour, 2*minBurst, messageSize)
		mark, stalls := p.read(time.Microsecond, 2*minBurst, messageSize), 0
		for end := p.now + coalescerMemory; p.now < end; {
			messages := min(mark/messageSize, window)
			after := time.Duration(messages) * 10 * time.Microsecond
			if messages*messageSize < mark {
				after, stalls = probeDeferrals*testDelay, stalls+1
			}
			mark = p.read(after, messages, messageSize)
		}
		if wide := p.now < p.coalescer.wideUntil; !p.coalescer.streaming(p.now) || wide != want.wide || stalls != want.stalls {
			t.Errorf("in a window of %d, streaming is %v and wide %v after %d stalls", window, p.coalescer.streaming(p.now), wide, stalls)
		}
	}
}

func TestWidthLastsWhileHalfBatchesCome(t *testing.T) {
	for messages, want := range map[int]bool{maxBatch/2 - 1: false, maxBatch / 2: true} {
		var p coalesced
		p.read(time.Hour, maxBatch, messageSize)
		for range 2 * coalescerMemory / testDelay {
			p.read(testDelay, messages, messageSize)
		}
		if wide := p.now < p.coalescer.wideUntil; wide != want {
			t.Errorf("after reads of %d, wide is %v", messages, wide)
		}
	}
}

func TestStreamingLastsUntilThePeerWaitsOrSlows(t *testing.T) {
	for name, end := range map[string]func(*coalesced){
		"an awaited command": func(p *coalesced) { p.Count(true) },
		"a request":          func(p *coalesced) { p.NeverDefer() },
		"silence":            func(p *coalesced) { p.now += coalescerMemory },
		"a trickle": func(p *coalesced) {
			for range maxFruitless {
				p.read(testDelay, 1, messageSize)
			}
		},
	} {
		var p coalesced
		p.defers()
		if p.coalescer.streaming(p.now) {
			t.Fatal("one burst passes for a stream")
		}
		p.read(testDelay, minBatch, messageSize)
		if !p.coalescer.streaming(p.now) {
			t.Fatal("a deferral that gathered a batch does not show a stream")
		}
		end(&p)
		if p.coalescer.streaming(p.now) {
			t.Errorf("it still streams after %s", name)
		}
	}
}
