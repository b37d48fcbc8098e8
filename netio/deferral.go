package netio

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// deferrals is a loop's connections whose sockets have a low-water mark, so that the poller reports them
// only once a batch has gathered, or the peer has gone. One whose mark is not reached in time is read anyway.
type deferrals struct {
	readiness *readiness // nil where reads cannot be deferred
	conns     []*Conn    // by deferredUntil
	buffer    []byte     // made at its first use
}

// AcknowledgeReads has TCP acknowledge input as soon as it is read, and not up to 40 ms later.
// A peer that uses Nagle's algorithm sends nothing small until then. It has an effect only where reads can be deferred.
func (c *Conn) AcknowledgeReads(on bool) { c.promptAcks = on }

// considerDeferral follows a read.
func (c *Conn) considerDeferral(size int) {
	c.deferRead(c.coalescer.endRead(c.loop.timers.now(), size, c.loop.engine.options.StreamDelay))
	if c.promptAcks && c.fd >= 0 {
		acknowledgeNow(c.fd)
	}
}

// deferRead leaves c unread until mark bytes have gathered, or the limit has passed. A mark of zero ends a deferral.
func (c *Conn) deferRead(mark int, limit time.Duration) {
	r := &c.loop.deferrals
	if c.paused() || c.bridge != nil || r.readiness == nil {
		mark = 0
	}
	if mark == 0 && c.deferredUntil == 0 {
		return
	}
	if i := slices.Index(r.conns, c); i >= 0 {
		r.conns = slices.Delete(r.conns, i, i+1)
	}
	c.setLowWater(mark)
	if mark == 0 {
		c.deferredUntil = 0
		return
	}
	c.deferredUntil = c.loop.timers.now() + limit
	c.guardDeferral()
	i := len(r.conns)
	for i > 0 && r.conns[i-1].deferredUntil > c.deferredUntil {
		i--
	}
	r.conns = slices.Insert(r.conns, i, c)
}

// guardDeferral keeps a timer set during a deferral, which brings the loop back if an event has given it no turn.
func (c *Conn) guardDeferral() {
	if c.deferredUntil != 0 && c.timers.at[retryTimer] == 0 {
		c.loop.timers.setAfter(c, retryTimer, c.deferredUntil-c.loop.timers.now())
	}
}

// setLowWater has the poller report the socket at once if that much is there already.
func (c *Conn) setLowWater(mark int) {
	if mark != c.lowWater && c.fd >= 0 {
		_ = unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, max(mark, 1)) // an open socket takes any mark
	}
	c.lowWater = mark
}

func (r *deferrals) any() bool { return len(r.conns) > 0 }

// timeLeft returns how soon the first deferral ends.
func (r *deferrals) timeLeft() time.Duration {
	return max(r.conns[0].deferredUntil-time.Since(epoch), 0)
}

// endDeferrals gives a turn to each connection whose time is up. A read that does not block ignores the mark.
func (l *Loop) endDeferrals() {
	r := &l.deferrals
	if r.buffer == nil {
		r.buffer = make([]byte, readBufferSize)
	}
	for now := time.Since(epoch); r.any() && r.conns[0].deferredUntil <= now; {
		c, size := r.conns[0], 0
		if c.polled != nil {
			size, _ = unix.Read(c.fd, r.buffer) // after an error or the end, gnet's own read finds the end
		}
		if size > 0 {
			l.readTurn(c, r.buffer[:size])
		} else {
			c.deferRead(0, 0)
		}
	}
}
