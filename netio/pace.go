package netio

import "time"

const (
	// minBurst is the least proof of a stream: so many messages in one read.
	minBurst = 32
	// burstShare keeps a batch well below what the peer has been seen to send unanswered, so that it never has to stop.
	burstShare = 4
	// minBatch is the fewest messages that pay for a rest's system calls.
	minBatch = 4
	// A read of maxBatch messages, or of maxMark bytes, gains little from being larger.
	maxBatch, maxMark = 64, 64 << 10
	// paceMemory is how long a burst, or a message that was awaited, counts at least.
	paceMemory = time.Second
	// maxFruitless rests in a row that fall far short of their mark show that the peer now waits for something.
	maxFruitless = 4
)

// pace decides how much input to let gather before a connection is read again.
// A peer that writes each message by itself otherwise costs a wake-up, a read and a write for each.
type pace struct {
	messages int // in the present read
	awaited  bool
	never    bool

	// bursts has the most messages in one read, in the period that began at since and in the one before.
	bursts          [2]int
	since, lastRead instant
	barredUntil     instant
	mark            int // that the present read was to reach
	fruitless       int
}

// Count tells of one message or command that Receive has used. It is awaited if its sender
// may be waiting for an answer. A fast stream with none such is read in batches.
func (c *Conn) Count(awaited bool) {
	c.pace.messages++
	c.pace.awaited = c.pace.awaited || awaited
}

// NeverRest has all later input read at once. It is for a peer that sends requests or replies,
// and covers even those that are too rare for Count to remember.
func (c *Conn) NeverRest() { c.pace.never = true }

// NoteWindow tells how many deliveries the peer may have unacknowledged. With few, it would be idle during a rest.
func (c *Conn) NoteWindow(deliveries int) {
	if deliveries < maxBatch*burstShare {
		c.NeverRest()
	}
}

// endRead returns how many bytes the next read should wait for, or zero.
func (p *pace) endRead(now instant, size int, maxRest time.Duration) (mark int) {
	messages, elapsed := p.messages, max(now-p.lastRead, 1)
	if p.awaited {
		p.barredUntil = now + paceMemory
	}
	if size < p.mark/2 {
		p.fruitless++
	} else if p.mark > 0 {
		p.fruitless = 0
	}
	p.messages, p.awaited, p.lastRead, p.mark = 0, false, now, 0

	burst := p.noteBurst(now, messages)
	// Half of what this rate brings in a rest, so that the mark ends most rests, and not the timer.
	expected := int(maxRest * time.Duration(messages) / elapsed / 2)
	batch := min(expected, burst/burstShare, maxBatch)
	ample := messages > 4*maxBatch || size > 2*maxMark // input gathers by itself, for the peer batches or the loop is busy
	if !ample && burst >= minBurst && batch >= minBatch && size/messages*minBatch <= maxMark {
		p.mark = min(size/messages*batch, maxMark)
	}
	return p.mark
}

// noteBurst returns the most messages that one read has brought of late.
func (p *pace) noteBurst(now instant, messages int) int {
	switch age := now - p.since; {
	case p.never, now < p.barredUntil, p.fruitless == maxFruitless:
		p.bursts, p.since, p.fruitless = [2]int{}, now, 0
		return 0
	case age >= 2*paceMemory:
		p.bursts, p.since = [2]int{}, now
	case age >= paceMemory:
		p.bursts, p.since = [2]int{0, p.bursts[0]}, now
	}
	p.bursts[0] = max(p.bursts[0], messages)
	return max(p.bursts[0], p.bursts[1])
}
