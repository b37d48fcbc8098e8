package front

import (
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
)

// LendAbove is the size from which a body should be written straight from the log, with netio.Conn.Lend.
// A copy of it would make a stalled consumer cost as much memory as its message.
const LendAbove = 256 << 10

// Source is something that has deliveries to write, such as a channel or a consumer.
type Source interface {
	// Dispatch writes what is ready, and reports false if a congested socket has stopped it.
	Dispatch() (done bool)
}

// Dispatcher runs a Source when the broker wakes it, and again when the socket has room. It is the session's broker.Waker.
type Dispatcher struct {
	conn   *Conn
	source Source

	session *broker.Session // if it has a consumer timeout
	overdue func(timeout time.Duration)

	stalled, watched bool // it is in the Conn's list of that name
	stopped          bool
}

// Open ties the Dispatcher to a connection.
func (d *Dispatcher) Open(c *Conn, source Source) { d.conn, d.source = c, source }

// OnConsumerTimeout has overdue called if a delivery of the session goes unacknowledged for too long.
func (d *Dispatcher) OnConsumerTimeout(session *broker.Session, overdue func(timeout time.Duration)) {
	d.session, d.overdue = session, overdue
}

// Wake has Run called on the loop. Any goroutine may call it.
func (d *Dispatcher) Wake() { d.conn.Net.Loop().Post(d) }

// Call implements broker.Caller.
func (d *Dispatcher) Call(job func(*broker.Worker)) { d.conn.Net.Loop().Post(dispatcherCall{d, job}) }

type dispatcherCall struct {
	*Dispatcher
	job func(*broker.Worker)
}

func (call dispatcherCall) Run() {
	if c := call.conn; !call.stopped && c.Running() {
		c.setWorkerTime()
		call.job(c.Worker)
	}
}

// Return implements broker.Returner, for a Source that does.
func (d *Dispatcher) Return(m message.Message) {
	if source, ok := d.source.(broker.Returner); ok {
		source.Return(m)
		d.Wake()
	}
}

// Run dispatches now, unless the Source is waiting for its turn at the socket.
func (d *Dispatcher) Run() {
	c := d.conn
	if d.stopped || d.stalled || !c.Running() {
		return
	}
	c.setWorkerTime()
	if !d.source.Dispatch() {
		d.stalled = true
		c.stalled = append(c.stalled, d)
	}
	d.WatchTimeout()
}

// Stop is for a Source that has closed.
func (d *Dispatcher) Stop() {
	d.stopped = true
	if d.stalled {
		d.stalled = false
		d.conn.stalled = slices.DeleteFunc(d.conn.stalled, func(other *Dispatcher) bool { return other == d })
	}
}

// forgetDispatchers comes before a release. A Dispatcher that is not stopped can serve again after the next login.
func (c *Conn) forgetDispatchers() {
	for _, d := range slices.Concat(c.stalled, c.watched) {
		d.stalled, d.watched = false, false
	}
	c.stalled, c.watched = nil, nil
}

// resumeStalled gives the sources turns, so that one endless backlog cannot starve the others.
func (c *Conn) resumeStalled() {
	for turns := len(c.stalled); turns > 0 && len(c.stalled) > 0 && !c.Net.Congested(); turns-- {
		d := c.stalled[0]
		c.stalled = slices.Delete(c.stalled, 0, 1)
		d.stalled = false
		d.Run()
	}
}

// WatchTimeout starts the checks for a consumer timeout, if one is running. It follows a delivery that was made outside Run.
func (d *Dispatcher) WatchTimeout() {
	if d.watched || d.stopped || d.session == nil || !d.session.Watching() {
		return
	}
	c := d.conn
	d.watched = true
	c.watched = append(c.watched, d)
	if len(c.watched) == 1 {
		c.setTimer()
	}
}

func (c *Conn) checkConsumerTimeouts(now time.Time) {
	for _, d := range c.watched {
		if d.stopped || !c.Running() {
			continue
		}
		timeout := d.session.Overdue(now)
		d.watched = d.session.Watching()
		if timeout > 0 {
			d.overdue(timeout)
		}
	}
	c.watched = slices.DeleteFunc(c.watched, func(d *Dispatcher) bool { return d.stopped || !d.watched })
}
