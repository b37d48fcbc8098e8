package netio

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// rests is a loop's connections whose sockets have a low-water mark, so that the poller reports them
// only once a batch has gathered, or the peer has gone. One whose mark is not reached in time is read anyway.
type rests struct {
	readiness *readiness // nil where sockets cannot rest
	conns     []*Conn    // by restUntil
	buffer    []byte     // made at its first use
}

// AcknowledgeReads has TCP acknowledge input as soon as it is read, and not up to 40 ms later.
// A peer that uses Nagle's algorithm sends nothing small until then. It has an effect only where sockets can rest.
func (c *Conn) AcknowledgeReads(on bool) { c.promptAcks = on }

// considerRest follows a read.
func (c *Conn) considerRest(size int) {
	c.rest(c.pace.endRead(c.loop.timers.now(), size, c.loop.engine.options.StreamDelay))
	if c.promptAcks && c.fd >= 0 {
		acknowledgeNow(c.fd)
	}
}

// rest leaves c unread until mark bytes have gathered, or the limit has passed. A mark of zero ends a rest.
func (c *Conn) rest(mark int, limit time.Duration) {
	r := &c.loop.rests
	if c.paused() || c.bridge != nil || r.readiness == nil {
		mark = 0
	}
	if mark == 0 && c.restUntil == 0 {
		return
	}
	if i := slices.Index(r.conns, c); i >= 0 {
		r.conns = slices.Delete(r.conns, i, i+1)
	}
	c.setLowWater(mark)
	if mark == 0 {
		c.restUntil = 0
		return
	}
	c.restUntil = c.loop.timers.now() + limit
	c.guardRest()
	i := len(r.conns)
	for i > 0 && r.conns[i-1].restUntil > c.restUntil {
		i--
	}
	r.conns = slices.Insert(r.conns, i, c)
}

// guardRest keeps a timer set during a rest, which brings the loop back if an event has given it no turn.
func (c *Conn) guardRest() {
	if c.restUntil != 0 && c.timers.at[retryTimer] == 0 {
		c.loop.timers.setAfter(c, retryTimer, c.restUntil-c.loop.timers.now())
	}
}

// setLowWater has the poller report the socket at once if that much is there already.
func (c *Conn) setLowWater(mark int) {
	if mark != c.lowWater && c.fd >= 0 {
		_ = unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, max(mark, 1)) // an open socket takes any mark
	}
	c.lowWater = mark
}

func (r *rests) any() bool { return len(r.conns) > 0 }

// timeLeft returns how soon the first rest ends.
func (r *rests) timeLeft() time.Duration { return max(r.conns[0].restUntil-time.Since(epoch), 0) }

// endRests gives a turn to each connection whose time is up. A read that does not block ignores the mark.
func (l *Loop) endRests() {
	r := &l.rests
	if r.buffer == nil {
		r.buffer = make([]byte, readBufferSize)
	}
	for now := time.Since(epoch); r.any() && r.conns[0].restUntil <= now; {
		c, size := r.conns[0], 0
		if c.polled != nil {
			size, _ = unix.Read(c.fd, r.buffer) // after an error or the end, gnet's own read finds the end
		}
		if size > 0 {
			l.readTurn(c, r.buffer[:size])
		} else {
			c.rest(0, 0)
		}
	}
}
