package netio

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// rests is a loop's connections whose sockets have a low-water mark, so that the poller reports
// them only once a batch has gathered, or the peer has gone. A timer takes away a mark that is not reached.
type rests struct {
	timer *restTimer // nil where sockets cannot rest
	conns []*Conn    // by restUntil
	armed instant
}

// considerRest follows a read.
func (c *Conn) considerRest(size int) {
	c.rest(c.pace.endRead(c.loop.timers.now(), size, c.loop.engine.timeouts.rest))
}

// rest leaves c unread until mark bytes have gathered, or its time is up. Zero ends a rest.
func (c *Conn) rest(mark int) {
	r := &c.loop.rests
	if c.paused() || c.bridge != nil || r.timer == nil {
		mark = 0
	}
	if mark == 0 && c.restUntil == 0 {
		return
	}
	if i := slices.Index(r.conns, c); i >= 0 {
		r.conns = slices.Delete(r.conns, i, i+1)
	}
	if c.setLowWater(mark); mark > 0 {
		c.restUntil, r.conns = c.loop.timers.now()+c.loop.engine.timeouts.rest, append(r.conns, c)
	} else {
		c.restUntil = 0
	}
	r.arm()
}

// setLowWater has the poller report the socket at once if that much is there already.
func (c *Conn) setLowWater(mark int) {
	if mark != c.lowWater && c.fd >= 0 {
		_ = unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, max(mark, 1)) // an open socket takes any mark
	}
	c.lowWater = mark
}

func (r *rests) arm() {
	var first instant
	if len(r.conns) > 0 {
		first = r.conns[0].restUntil
	}
	if first == r.armed {
		return
	}
	if r.armed = first; first == 0 {
		r.timer.set(0)
	} else {
		r.timer.set(max(first-time.Since(epoch), 1))
	}
}

// endRests runs when the timer has fired.
func (l *Loop) endRests() {
	r, due := &l.rests, 0
	for now := time.Since(epoch); due < len(r.conns) && r.conns[due].restUntil <= now; due++ {
		r.conns[due].restUntil = 0
		r.conns[due].setLowWater(0)
	}
	r.conns, r.armed = slices.Delete(r.conns, 0, due), 0
	r.arm()
}
