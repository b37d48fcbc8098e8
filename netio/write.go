package netio

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Buffer returns a slice to append output to. It may already hold committed bytes,
// which must stay as they are. Hand it to Commit before the next call to Buffer
// and before returning to the loop, or drop it.
func (c *Conn) Buffer() []byte {
	if c.appending {
		return c.out.back.B
	}
	return c.openBuffer()
}

func (c *Conn) openBuffer() []byte {
	if !c.writable() {
		return nil
	}
	if c.out.back == nil {
		c.out.back = c.loop.outputBuffers.get()
	}
	c.appending = true
	c.settleLater()
	return c.out.back.B
}

// Commit queues what was appended to Buffer's slice. It is written at the end of the turn.
func (c *Conn) Commit(buf []byte) {
	out := &c.out
	if !c.appending && !c.writable() {
		return
	}
	if !c.appending || len(buf) < len(out.back.B) {
		panic("netio: Commit of a slice that does not extend Buffer's")
	}
	out.extend(buf)
	if out.pending >= c.timedAt+timingStep || out.pending >= congestionMark {
		c.queued()
	}
}

// Lend queues b after what is committed so far, without copying. b must stay
// valid until done, which may be nil, runs on the loop: when b has been written
// or never will be. As Close drains output, that may be after Closed.
func (c *Conn) Lend(b []byte, done func()) {
	if c.writable() {
		c.out.lend(b, done)
		c.queued()
	} else if done != nil {
		c.loop.endedLoans.add(done)
	}
}

// Congested reports whether the handler should wait for Drained before it sends
// more than it must.
func (c *Conn) Congested() bool {
	return c.out.pending >= congestionMark || c.overtime || !c.writable()
}

func (c *Conn) writable() bool { return !c.closed && c.outputErr == nil }

// unsent returns the pending bytes, and how many of them are copies.
func (c *Conn) unsent() (pending, copied int) {
	if c.secure == nil {
		return c.out.pending, c.out.copied
	}
	sealed := c.secure.sealed.pending
	return c.out.pending + sealed, c.out.copied + sealed
}

func (c *Conn) checkBacklog() {
	if _, copied := c.unsent(); copied > backlogCap {
		c.backlogged = true
	}
}

func (c *Conn) queued() {
	c.checkBacklog()
	if c.out.pending >= c.timedAt+timingStep {
		c.checkTime()
	}
	if c.out.pending >= congestionMark {
		c.congested = true
	}
	c.settleLater()
}

// checkTime ends a connection's share of a turn, so that a backlog that drains does not delay live traffic.
// What another connection's input has just brought is exempt, or it would pile up.
func (c *Conn) checkTime() {
	l := c.loop
	l.unwritten += c.out.pending - c.timedAt
	c.timedAt = c.out.pending
	if l.reader != nil && l.reader != c {
		return
	}
	if now := sinceEpoch(); c.shareUntil == 0 {
		c.shareUntil = now + l.engine.timeouts.share
	} else if now >= c.shareUntil {
		c.overtime, c.congested = true, true
	}
}

// gathering reports whether a little output should wait until the loop has read
// its other sockets. It should when several of them feed this connection in quick
// succession, for then one write can carry what would have taken many.
func (c *Conn) gathering() bool {
	reader, feeder := c.loop.reader, c.feeder
	if reader == nil || reader == c || c.closed || c.out.pending == 0 || c.out.pending > gatherBytes {
		return false
	}
	c.feeder = reader
	return c.postponed || (feeder != nil && feeder != reader && c.loop.now.Sub(c.lastWrite) < gatherWindow)
}

// flush writes, and arranges for whatever must follow.
func (c *Conn) flush() {
	l := c.loop
	switch {
	case c.blocked || c.fd < 0 || c.outputErr != nil:
	case c.secure != nil:
		c.writeSealed()
	case c.out.pending > 0:
		c.write(&c.out)
	}
	c.out.advance(0, &l.outputBuffers, &l.endedLoans) // for an unused buffer or an empty loan
	c.timedAt = c.out.pending
	c.shareUntil = 0
	c.overtime = false

	pending, copied := c.unsent()
	if uint64(pending) != c.sendPending.Load() {
		c.sendPending.Store(uint64(pending))
	}
	if c.backlogged && copied <= backlogCap/2 {
		c.backlogged = false
		c.resumeInput()
	}
	// Only a write that has failed for lack of room is sure to be followed by an event.
	mayWrite := pending > 0 && !c.blocked && c.fd >= 0
	if mayWrite || (c.congested && !c.Congested()) {
		c.postpone()
	}
}

// write writes up to maxWriteBytes, and reports whether that was all of out.
func (c *Conn) write(out *output) bool {
	for left := maxWriteBytes; left > 0 && !out.empty(); {
		size, whole := c.writeOnce(out)
		if !whole || c.window.wide {
			break
		}
		left -= size
	}
	return out.empty() && c.outputErr == nil
}

// writeOnce makes one write, and reports whether the socket took all that it was offered.
func (c *Conn) writeOnce(out *output) (size int, whole bool) {
	l := c.loop
	limit, endSegment := c.window.plan(c.fd, out.pending)
	slices, offered := out.gather(l.gathered, limit)
	n, err := l.writer.write(c.fd, slices, endSegment)
	l.gathered = recycle(slices)

	switch {
	case err == nil:
		c.noteWrite(n)
		c.window.wrote(n, endSegment && n == offered)
		out.advance(n, &l.outputBuffers, &l.endedLoans)
		return n, n == offered
	case errors.Is(err, unix.EAGAIN):
		c.blocked = true
	case errors.Is(err, unix.EFAULT): // lent bytes are gone; the peer is still there, and would wait for ever
		c.abort(os.NewSyscallError("write", err))
	default:
		c.failOutput(os.NewSyscallError("write", err))
	}
	return 0, false
}

func (c *Conn) noteWrite(size int) {
	c.lastWrite = c.loop.now
	c.sendBytes.Add(uint64(size))
	c.sendCount.Add(1)
}

// postpone continues the output after I/O has been polled, so that an endless
// stream cannot starve the loop's other connections.
func (c *Conn) postpone() {
	if !c.postponed {
		c.postponed = true
		c.loop.postponed.add(c)
	}
}

func (c *Conn) continueOutput() {
	c.postponed = false
	c.settleLater()
	if c.congested && !c.Congested() {
		c.congested = false
		c.call(Handler.Drained)
	}
}

// failOutput gives up on output. Input goes on, for the peer's last bytes may still be unread.
func (c *Conn) failOutput(err error) {
	c.outputErr = err
	c.dropOutput()
}

func (c *Conn) dropOutput() {
	c.appending = false
	l := c.loop
	c.out.advance(c.out.pending, &l.outputBuffers, &l.endedLoans)
	if t := c.secure; t != nil {
		t.sealed.advance(t.sealed.pending, &l.outputBuffers, &l.endedLoans)
	}
	c.sendPending.Store(0)
}
