package schedules

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

type protocol string

const (
	amqp  protocol = "AMQP"
	stomp protocol = "STOMP"
	jms   protocol = "JMS"
)

// dialect speaks one protocol on one connection. A method that takes a request sees to it that the answer reaches it.
type dialect interface {
	port() uint16
	// split reads one frame. It alone runs on the connection's reader.
	split(in *bufio.Reader) ([]byte, error)
	handle(frame []byte)

	login(r *request, who identity)
	preparePublishing(r *request, transacted bool)
	// publish gets no request in a transaction.
	publish(r *request, m *message)
	subscribe(r *request, s subscription)
	settle(d *delivery)
	begin()
	endTransaction(r *request, commit bool)
	logout(r *request)
}

// identity is what a JMS client keeps through a failover.
type identity struct {
	connectionID, clientID string
	reconnect              bool
}

// request is a command that the broker must answer.
type request struct {
	what           string
	conn           *connection
	sent, answered moment
	refusal        string
}

func (r *request) pending() bool   { return r.answered == never }
func (r *request) succeeded() bool { return !r.pending() && r.refusal == "" }

// metOutage reports whether the broker has refused it, and ended its session, because a node or its queue was out of reach.
func (r *request) metOutage() bool {
	causes := []string{"out of reach", "a node was lost", "needs a majority", "deleted before the message reached it"}
	return slices.ContainsFunc(causes, func(cause string) bool { return strings.Contains(r.refusal, cause) })
}

func (r *request) String() string {
	return fmt.Sprintf("%s on %s, sent at %s, answered at %s %s", r.what, r.conn, r.sent, r.answered, r.refusal)
}

// connection is a client's socket, and the record of what became of it.
type connection struct {
	dialect
	client *client
	node   int
	socket net.Conn
	frames chan []byte

	opened moment
	// left is when the client began to close it, and loggedOut says that the broker has agreed.
	left      moment
	loggedOut bool
	// dropped is when the broker closed it or cancelled its consumer.
	dropped moment
	reason  string
	closed  bool

	requests     []*request
	subscription *request
	// cancelled is when the client began to end its subscription. It still settles what it holds.
	cancelled  moment
	deliveries []*delivery
}

func (c *connection) String() string {
	return fmt.Sprintf("%s's %s connection to n%d of %s", c.client.name, c.client.protocol, c.node+1, c.opened)
}

// ended is when the client knew the connection to be over.
func (c *connection) ended() moment { return min(c.left, c.dropped) }

func (c *connection) now() moment { return c.client.run.now() }

func (c *connection) read() {
	defer close(c.frames)
	for in := bufio.NewReader(c.socket); ; {
		frame, err := c.split(in)
		if err != nil {
			return
		}
		c.frames <- frame
	}
}

// send leaves a failure for the reader to find.
func (c *connection) send(frames ...[]byte) { _, _ = c.socket.Write(slices.Concat(frames...)) }

func (c *connection) newRequest(what string) *request {
	r := &request{what: what, conn: c, sent: c.now(), answered: never}
	c.requests = append(c.requests, r)
	return r
}

func (c *connection) answer(r *request, refusal string) {
	if !r.pending() {
		c.client.complain("a second answer came to %s", r)
	}
	r.answered, r.refusal = c.now(), refusal
}

func (c *connection) deliver(body []byte, redelivered bool, handle any) {
	d := &delivery{conn: c, body: string(body), at: c.now(), redelivered: redelivered, handle: handle, settled: never}
	if c.client.autoAck {
		d.settled, d.outcome = d.at, ack
	}
	c.deliveries = append(c.deliveries, d)
}

// held returns the deliveries that the client has not settled.
func (c *connection) held() []*delivery {
	return slices.DeleteFunc(slices.Clone(c.deliveries), func(d *delivery) bool { return d.settled != never })
}

// drop notes that the broker has ended the connection, or made it useless.
func (c *connection) drop(reason string) {
	if !c.closed {
		c.dropped, c.reason = c.now(), reason
		c.close()
	}
}

func (c *connection) hangUp() {
	if !c.closed {
		c.left = min(c.left, c.now())
		c.close()
	}
}

func (c *connection) close() {
	c.closed = true
	_ = c.socket.Close() // a simulated one cannot fail
	for range c.frames { // lets the reader end
		continue
	}
}

// leave closes the connection in the protocol's orderly way.
func (c *connection) leave() {
	if c.closed {
		return
	}
	c.left = c.now()
	r := c.newRequest("logout")
	c.logout(r)
	c.loggedOut = c.await(r, forever)
	c.hangUp()
}

// serve handles frames until done holds, the connection ends, the time is up or wake is closed.
func (c *connection) serve(limit time.Duration, wake <-chan struct{}, done func() bool) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for !c.closed && (done == nil || !done()) {
		select {
		case frame, open := <-c.frames:
			if open {
				c.handle(frame)
			} else {
				c.drop("the socket was closed")
			}
		case <-timer.C:
			return
		case <-wake:
			return
		case <-c.client.run.over:
			c.hangUp()
		}
	}
}

// await reports whether a request has succeeded. If it has not, the connection is closed.
func (c *connection) await(r *request, limit time.Duration) bool {
	c.serve(limit, nil, func() bool { return !r.pending() })
	if !r.succeeded() {
		c.hangUp()
	}
	return r.succeeded()
}
