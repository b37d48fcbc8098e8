package netio

import (
	"testing"
	"time"
)

// paced drives a connection's pace with a clock of its own.
type paced struct {
	Conn
	now instant
}

const (
	testRest    = 500 * time.Microsecond
	messageSize = 100
)

// read returns the mark that follows a read of some messages, a while after the last.
func (p *paced) read(after time.Duration, messages, each int) int {
	for range messages {
		p.Count(false)
	}
	p.now += after
	return p.pace.endRead(p.now, messages*each, testRest)
}

// rests reports whether a fast stream would rest, once a burst has shown it to be one.
func (p *paced) rests() bool { return p.read(time.Microsecond, 4*maxBatch, messageSize) > 0 }

func TestMarkFollowsBurstRateAndSize(t *testing.T) {
	for name, tc := range map[string]struct {
		burst      int
		gap        time.Duration
		each, want int
	}{
		"too small a burst":     {minBurst - 1, time.Microsecond, messageSize, 0},
		"the least burst":       {minBurst, time.Microsecond, messageSize, minBurst / burstShare * messageSize},
		"a great burst":         {5000, time.Microsecond, messageSize, maxBatch * messageSize},
		"the slowest stream":    {5000, testRest / 2 / minBatch, messageSize, minBatch * messageSize},
		"too slow a stream":     {5000, testRest/2/minBatch + 1, messageSize, 0},
		"the largest messages":  {5000, time.Microsecond, maxMark / minBatch, maxMark},
		"messages that are big": {5000, time.Microsecond, maxMark/minBatch + 1, 0},
	} {
		var p paced
		p.read(time.Hour, tc.burst, tc.each)
		if got := p.read(tc.gap, 1, tc.each); got != tc.want {
			t.Errorf("%s: the mark is %d, want %d", name, got, tc.want)
		}
	}
}

func TestReadWithoutMessagesEndsTheRest(t *testing.T) {
	var p paced
	if !p.rests() || p.pace.endRead(p.now, 5000, testRest) != 0 {
		t.Error("part of a message must be followed by a read at once")
	}
}

func TestAmpleReadsNeedNoRest(t *testing.T) {
	var p paced
	if p.read(time.Microsecond, 4*maxBatch+1, messageSize) > 0 || p.read(time.Microsecond, maxBatch, 4096) > 0 {
		t.Error("it rests after a read that was large anyway")
	}
}

func TestBurstIsForgotten(t *testing.T) {
	var p paced
	p.read(time.Hour, 1000, messageSize)
	for period, want := range []bool{true, false} {
		p.read(paceMemory, 1, messageSize)
		if got := p.read(time.Microsecond, 1, messageSize) > 0; got != want {
			t.Errorf("%d periods after the burst, resting is %v", period+1, got)
		}
	}
}

func TestAwaitedCommandBarsRestsForAWhile(t *testing.T) {
	var p paced
	if p.Count(true); p.rests() {
		t.Error("it rests after a read with an awaited command")
	}
	if p.read(paceMemory-time.Millisecond, 1, messageSize); p.rests() {
		t.Error("the command was forgotten early")
	}
	if p.read(time.Millisecond, 1, messageSize); !p.rests() {
		t.Error("the command was never forgotten")
	}
}

func TestRequestsAndNarrowWindowsBarRestsForGood(t *testing.T) {
	for name, tc := range map[string]struct {
		tell  func(*Conn)
		rests bool
	}{
		"a request":       {(*Conn).NeverRest, false},
		"a narrow window": {func(c *Conn) { c.NoteWindow(255) }, false},
		"a wide window":   {func(c *Conn) { c.NoteWindow(256) }, true},
	} {
		var p paced
		tc.tell(&p.Conn)
		if p.read(time.Hour, 1, messageSize); p.rests() != tc.rests {
			t.Errorf("after %s, resting is %v", name, !tc.rests)
		}
	}
}

// A peer that turns from streaming to waiting for each message, in a way that its handler cannot see.
func TestPeerThatWaitsSoonStopsResting(t *testing.T) {
	var p paced
	p.rests()
	delayed := 0
	for range 1000 {
		after := 20 * time.Microsecond
		if p.pace.mark > 0 {
			after, delayed = testRest, delayed+1
		}
		p.read(after, 1, messageSize)
	}
	if delayed != maxFruitless {
		t.Errorf("%d messages were delayed, want %d", delayed, maxFruitless)
	}
}
