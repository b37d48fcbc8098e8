package netio

import (
	"cmp"
	"math/bits"
	"time"
)

const (
	// minBurst is the least proof of a stream: so many messages in one read.
	minBurst = 32
	// burstShare keeps a batch well below what the peer may send unanswered, so that it never has to stop.
	burstShare = 4
	// minWindow is the smallest window of deliveries that keeps a consumer busy during a deferral.
	minWindow = 256
	// minBatch is the fewest messages that pay for a deferral's system calls.
	minBatch = 4
	// A read of maxBatch messages, or of maxMark bytes, gains little from being larger.
	maxBatch, maxMark = 128, 128 << 10
	// Acknowledgements, for which no message waits, have one deferral for each minWindow of their window, up to ackPatience.
	ackPatience = 4
	// coalescerMemory is how long what a read has shown of the peer counts at least.
	coalescerMemory = time.Second
	// maxFruitless deferrals in a row that gather no batch show that the peer now waits for something.
	maxFruitless = 4
	// A stream is probed at most maxProbes times, probeGap apart, with a deferral of probeDeferrals times the usual.
	maxProbes, probeGap, probeDeferrals = 8, 100 * time.Millisecond, 4
)

// coalescer decides how much input to let gather before a connection is read again.
// A peer that writes each message by itself otherwise costs a wake-up, a read and a write for each.
type coalescer struct {
	read   tally
	never  bool
	sends  bool // it has sent more than acknowledgements and awaited commands
	window int  // the narrowest, or zero

	// bursts has the most messages in one read, in the period that began at since and in the one before.
	bursts          [2]int
	since, lastRead instant
	// Until these, the peer counts as one that waits for answers, and as one that streams.
	barredUntil, streamsUntil instant
	// wideUntil is set by a whole batch in one read, and kept up by half of one.
	wideUntil instant
	probes    int // since then
	nextProbe instant

	deferring bool
	fruitless int
}

// tally is what one read has brought.
type tally struct {
	messages     int
	acknowledged int // deliveries
	awaited      bool
}

// Count tells of one message or command that Receive has used. It is awaited if its sender
// may be waiting for an answer. A fast stream with none such is read in batches.
func (c *Conn) Count(awaited bool) {
	c.coalescer.read.messages++
	if awaited {
		c.coalescer.read.awaited = true
	} else {
		c.coalescer.sends = true
	}
}

// CountAck is Count for an acknowledgement of some deliveries that wants no answer.
func (c *Conn) CountAck(deliveries int) {
	c.coalescer.read.messages++
	c.coalescer.read.acknowledged += max(deliveries, 1)
}

// NeverDefer has all later input read at once. It is for a peer that sends requests or replies,
// and covers even those that are too rare for Count to remember.
func (c *Conn) NeverDefer() { c.coalescer.never = true }

// NoteWindow tells how many deliveries the peer may have unacknowledged. With few, it would be idle during a deferral.
func (c *Conn) NoteWindow(deliveries int) {
	if deliveries < minWindow {
		c.NeverDefer()
	}
	c.coalescer.window = min(cmp.Or(c.coalescer.window, deliveries), deliveries)
}

// Streaming reports whether input has been read in batches of late, nothing counted since is awaited,
// and the peer would go on sending even if every deferral ran its full time.
func (c *Conn) Streaming() bool {
	p, now := &c.coalescer, c.loop.timers.now()
	return p.streaming(now) && (now < p.wideUntil || !p.sends)
}

func (p *coalescer) streaming(now instant) bool { return now < p.streamsUntil && !p.barred(now) }

func (p *coalescer) barred(now instant) bool { return p.never || p.read.awaited || now < p.barredUntil }

// endRead returns how many bytes the next read should wait for, or zero, and for how long at most.
func (p *coalescer) endRead(now instant, size int, deferral time.Duration) (mark int, limit time.Duration) {
	read, elapsed := p.read, max(now-p.lastRead, 1)
	p.remember(now)
	burst := p.noteBurst(now, read.messages)
	if read.messages == 0 || p.barred(now) {
		p.deferring = false
		return 0, 0
	}
	if p.noteWidth(now, read.messages, size) {
		burst = max(burst, maxBatch/2*burstShare)
	}
	batch, limit := 0, deferral
	switch {
	case !p.sends:
		batch = p.window / burstShare * read.messages / read.acknowledged
		limit = deferral * time.Duration(min(p.window, ackPatience*minWindow)) / minWindow
	case read.messages > 4*maxBatch || size > 2*maxMark: // input gathers by itself, for the peer batches or the loop is busy
	case burst >= minBurst:
		batch = min(burst/burstShare, cmp.Or(p.window/burstShare, maxBatch), maxBatch)
	}
	each, expected := max(size/read.messages, 1), int(limit*time.Duration(read.messages)/elapsed)
	batch = min(batch, maxMark/each)
	p.deferring = batch >= minBatch && (expected >= 2*minBatch || p.streaming(now))
	if !p.deferring {
		return 0, 0
	}
	if expected*probeDeferrals >= maxBatch && p.probe(now) {
		return min(maxBatch*each, maxMark), probeDeferrals * deferral
	}
	return roughly(batch * each), limit
}

// probe reports whether the next deferral should ask for a whole batch. Reads that are taken
// promptly stay small, and so would never show a wide window.
func (p *coalescer) probe(now instant) bool {
	if !p.sends || now < p.wideUntil || !p.streaming(now) || p.probes == maxProbes || now < p.nextProbe {
		return false
	}
	p.probes, p.nextProbe = p.probes+1, now+probeGap
	return true
}

// remember draws the lessons of a read, and ends its tally.
func (p *coalescer) remember(now instant) {
	if p.read.awaited {
		p.barredUntil = now + coalescerMemory
	}
	if p.deferring && p.read.messages < minBatch {
		p.fruitless++
	} else if p.deferring {
		p.fruitless, p.streamsUntil = 0, now+coalescerMemory
	}
	p.read, p.lastRead = tally{}, now
}

// noteBurst returns the most messages that one read has brought of late.
func (p *coalescer) noteBurst(now instant, messages int) int {
	switch age := now - p.since; {
	case p.barred(now), p.fruitless == maxFruitless:
		p.bursts, p.since, p.fruitless, p.streamsUntil, p.wideUntil = [2]int{}, now, 0, 0, 0
		return 0
	case age >= 2*coalescerMemory:
		p.bursts, p.since = [2]int{}, now
	case age >= coalescerMemory:
		p.bursts, p.since = [2]int{0, p.bursts[0]}, now
	}
	p.bursts[0] = max(p.bursts[0], messages)
	return max(p.bursts[0], p.bursts[1])
}

// noteWidth reports whether the peer is known to send a whole batch unanswered.
func (p *coalescer) noteWidth(now instant, messages, size int) bool {
	if now < p.wideUntil {
		messages, size = 2*messages, 2*size
	}
	if p.sends && (messages >= maxBatch || messages >= minBurst && size >= maxMark) {
		p.wideUntil, p.probes = now+coalescerMemory, 0
	}
	return now < p.wideUntil
}

// roughly keeps the three highest bits of a mark, since each change of it is a system call.
func roughly(mark int) int {
	dropped := max(bits.Len(uint(mark))-3, 0)
	return mark >> dropped << dropped
}
