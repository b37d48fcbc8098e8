package netio

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Buffer returns a slice to append output to. It may already hold committed bytes,
// which must stay as they are. Hand it to Commit before the next call to Buffer
// and before returning to the loop, or drop it.
func (c *Conn) Buffer() []byte {
	if !c.writable() {
		return nil
	}
	if c.out.back == nil {
		c.out.back = c.loop.outputBuffers.get()
		c.settleLater()
	}
	return c.out.back.B
}

// Commit queues what was appended to Buffer's slice. It is written at the end of the turn.
func (c *Conn) Commit(buf []byte) {
	if !c.writable() {
		return
	}
	out := &c.out
	if out.back == nil || len(buf) < len(out.back.B) {
		panic("netio: Commit of a slice that does not extend Buffer's")
	}
	added := len(buf) - len(out.back.B)
	out.back.B = buf
	out.copied += added
	out.pending += added
	if out.copied > backlogCap {
		c.backlogged = true
	}
	c.queued()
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

func (c *Conn) queued() {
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
	c.timedAt = c.out.pending
	if l.reader != nil && l.reader != c {
		return
	}
	if now := time.Since(epoch); c.shareUntil == 0 {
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

// flush writes once, and arranges for whatever must follow.
func (c *Conn) flush() {
	l := c.loop
	written := 0
	if c.waiter == nil && c.out.pending > 0 && c.fd >= 0 {
		written = c.write()
	}
	c.out.advance(written, &l.outputBuffers, &l.endedLoans)
	c.timedAt = c.out.pending
	c.shareUntil = 0
	c.overtime = false
	if pending := uint64(c.out.pending); pending != c.sendPending.Load() {
		c.sendPending.Store(pending)
	}
	if c.backlogged && c.out.copied <= backlogCap/2 {
		c.backlogged = false
		c.resumeInput()
	}
	if c.congested && !c.Congested() {
		c.postpone()
	}
}

func (c *Conn) write() int {
	l := c.loop
	slices, size := c.out.gather(l.gathered)
	var n int
	var err error
	if len(slices) == 1 {
		n, err = unix.Write(c.fd, slices[0])
	} else {
		n, err = l.vectors.write(c.fd, slices)
	}
	l.gathered = recycle(slices)

	switch {
	case err == nil:
		c.lastWrite = l.now
		c.sendBytes.Add(uint64(n))
		c.sendCount.Add(1)
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		n = 0
	case errors.Is(err, unix.EFAULT): // lent bytes are gone; the peer is still there, and would wait for ever
		c.abort(os.NewSyscallError("write", err))
		return 0
	default:
		c.failOutput(os.NewSyscallError("write", err))
		return 0
	}
	if n < size {
		c.awaitRoom()
	} else if n < c.out.pending {
		c.postpone()
	}
	return n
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

// awaitRoom has a goroutine wait for the full socket. It uses a duplicate, which
// lasts no longer, or Go's poller would wake for every packet on the connection.
func (c *Conn) awaitRoom() {
	file, err := duplicateFile(c.fd)
	if err != nil {
		c.loop.timers.setAfter(c, retryTimer, 0)
		return
	}
	c.waiter = file
	c.loop.engine.helpers.Go(func() {
		awaitWritable(file)
		_ = file.Close()
		c.loop.Post((*roomTask)(c))
	})
}

type roomTask Conn

func (t *roomTask) Run() {
	c := (*Conn)(t)
	c.waiter = nil
	c.settleLater()
}

// failOutput gives up on output. Input goes on, for the peer's last bytes may still be unread.
func (c *Conn) failOutput(err error) {
	c.outputErr = err
	c.dropOutput()
}

func (c *Conn) dropOutput() {
	c.out.advance(c.out.pending, &c.loop.outputBuffers, &c.loop.endedLoans)
	c.sendPending.Store(0)
	if c.waiter != nil {
		_ = c.waiter.Close()
	}
}
