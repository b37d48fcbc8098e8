package netio

import "fmt"

// input is what has been read and not yet used: the start of a split frame, or
// whatever arrived during a hold.
type input struct {
	carry *buffer // nil when empty
	start int
	need  int // bytes that the handler wants before its next call
}

func (in *input) bytes() []byte {
	if in.carry == nil {
		return nil
	}
	return in.carry.B[in.start:]
}

func (in *input) append(pool *bufferPool, data []byte) {
	if len(data) == 0 {
		return
	}
	if in.carry == nil {
		in.carry = pool.get()
	} else if unused := in.bytes(); in.start >= len(unused) { // so each byte moves once on average
		in.carry.B, in.start = append(in.carry.B[:0], unused...), 0
	}
	in.carry.B = append(in.carry.B, data...)
}

func (in *input) release(pool *bufferPool) {
	pool.put(in.carry)
	in.carry, in.start = nil, 0
}

// Hold stops calls to Receive until a matching Resume. Called inside Receive, it
// asks the handler to return at once with what it has used; need is ignored.
// Output still flows.
func (c *Conn) Hold() { c.holds++ }

// Resume undoes one Hold. After the last, buffered input is delivered later in
// this turn or in the next.
func (c *Conn) Resume() {
	if c.holds > 0 {
		c.holds--
		c.resumeInput()
	}
}

// Reading reports whether input is wanted: it is false under Hold, while too much
// output is pending, and after Close. The peer's silence means nothing meanwhile.
func (c *Conn) Reading() bool { return c.holds == 0 && !c.backlogged && !c.closed }

func (c *Conn) paused() bool { return c.resuming || !c.Reading() }

func (c *Conn) resumeInput() {
	if c.paused() {
		return
	}
	if c.in.carry != nil || c.readable {
		c.lastRead = c.loop.now // we were not listening
	}
	c.resuming = true
	c.loop.Post((*resumeTask)(c))
}

type resumeTask Conn

func (t *resumeTask) Run() {
	c := (*Conn)(t)
	c.resuming = false
	if c.paused() {
		return
	}
	c.loop.timers.cancel(c, deadlineTimer) // a grace period bounds one hold, not a series of them
	c.deliver(nil)
	c.settleLater()
}

// deliver offers the carry and then data to the handler, and keeps what is left.
func (c *Conn) deliver(data []byte) {
	if len(data) > 0 {
		c.lastRead = c.loop.now
	}
	if c.in.carry != nil {
		data = c.deliverCarry(data)
	}
	for c.in.carry == nil && !c.paused() && len(data) >= max(c.in.need, 1) {
		data = data[c.receive(data):]
	}
	if !c.closed {
		c.in.append(&c.loop.inputBuffers, data)
	}
}

// deliverCarry tops the carry up from data until the handler has got past the old
// bytes, and returns the part of data that is neither used nor in the carry.
func (c *Conn) deliverCarry(data []byte) []byte {
	in, pool := &c.in, &c.loop.inputBuffers
	taken := 0
	for !c.paused() {
		have := len(in.bytes())
		want := in.need - have
		if want == 1 && taken > 0 {
			want = taken // it is looking for a delimiter: a byte at a time would be quadratic
		}
		want = min(max(want, 0), len(data)-taken)
		in.append(pool, data[taken:taken+want])
		taken += want
		if have+want < in.need {
			break
		}
		in.start += c.receive(in.bytes())
		if unused := len(in.bytes()); unused <= taken {
			in.release(pool)
			return data[taken-unused:]
		}
	}
	return data[taken:]
}

// receive makes one call to the handler and notes what it needs for the next.
func (c *Conn) receive(data []byte) int {
	defer c.abortOnPanic()
	used, need := c.handler.Receive(data[:len(data):len(data)])
	if used < 0 || used > len(data) {
		panic(fmt.Sprintf("netio: Receive used %d of %d bytes", used, len(data)))
	}
	switch {
	case c.holds > 0 || c.resuming:
		need = 0
	case used == 0:
		need = max(need, len(data)+1)
	}
	c.in.need = need
	return used
}

// settleInput ends an open connection whose input has ended.
func (c *Conn) settleInput() {
	if !c.paused() && c.inputErr != nil {
		c.close(c.peerError())
		return
	}
	// A peer that only finished sending may wait as long as its input does.
	gone := c.outputErr != nil || (c.inputErr != nil && c.in.carry == nil)
	if gone && c.timers.at[deadlineTimer] == 0 {
		c.loop.timers.setAfter(c, deadlineTimer, c.loop.engine.timeouts.grace)
	}
}
