package schedules

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	groupHeader = "x-group-id"
	// window is how many publishes a producer leaves unanswered. A JMS producer waits for each.
	window = 8
)

var colors = []string{"red", "blue"}

func selectorFor(color string) string { return "color = '" + color + "'" }

// message is what a producer has sent. Its body is unique.
type message struct {
	queue    *queue
	producer *client
	number   int
	body     string
	exchange string

	priority          uint8
	group, color, key string
	ttl, delay        time.Duration

	sent moment
	// request is the last publish of it, or the end of its transaction.
	request *request
}

func (m *message) String() string { return nameOf(m.body) }

func nameOf(body string) string { return strings.TrimRight(body, ".") }

func (m *message) confirmed() bool { return m.request.succeeded() && m.request.what != rollingBack }

// stored returns the time from which the message is surely the broker's.
func (m *message) stored() moment {
	if m.confirmed() {
		return m.request.answered
	}
	return never
}

type header struct{ name, value string }

func (m *message) headers() []header {
	all := []header{{groupHeader, m.group}, {"color", m.color}, {"x-deduplication-header", m.key}}
	return slices.DeleteFunc(all, func(h header) bool { return h.value == "" })
}

func (c *client) newMessage() *message {
	q := c.queue
	m := &message{queue: q, producer: c, number: len(c.messages) + 1, priority: 4, sent: c.run.now()}
	m.body = fmt.Sprint(c.name, "#", m.number, strings.Repeat(".", c.IntN(q.padding)))
	if q.priorities {
		m.priority = uint8(c.IntN(10))
	}
	if q.groups {
		m.group = fmt.Sprint("g", c.IntN(4))
	}
	if q.selectors || q.color != "" {
		m.color = pick(c.dice, colors...)
	}
	if q.deduplicates || q.behindDeduplication {
		m.key = fmt.Sprint("k", int(c.run.now()/(4*time.Second))+c.IntN(6))
	}
	if q.behindDeduplication || q.fansOut {
		m.exchange = q.name
	}
	if q.messageTTLs && c.protocol != jms && c.oneIn(2) {
		m.ttl = c.millis(50*time.Millisecond, 4*time.Second)
	}
	if q.delays && !c.oneIn(4) {
		m.delay = c.millis(10*time.Millisecond, 4*time.Second)
		if c.protocol == amqp {
			m.exchange = delayedExchange
		}
	}
	c.messages = append(c.messages, m)
	return m
}

// produce publishes until the faults are over, and then waits for its answers.
func (c *client) produce() {
	patience := forever
	if c.oneIn(2) {
		patience = c.between(500*time.Millisecond, 6*time.Second)
	}
	for conn := c.connect(holding); conn != nil; conn = c.connect(holding) {
		r := conn.newRequest(preparing)
		conn.preparePublishing(r, c.transacted)
		if conn.await(r, patience) {
			c.resend(conn, patience)
		}
		for !conn.closed && c.run.phase() < holding {
			if c.transacted {
				c.publishTransaction(conn, patience)
			} else {
				c.publishOne(conn, c.newMessage(), patience)
			}
			if beyond := len(c.messages) - c.queue.backlog; beyond >= 0 {
				c.idle(conn, c.queue.pace*time.Duration(1+beyond/50)) // or long runs would be slow
			}
		}
		conn.serve(forever, nil, func() bool { return !slices.ContainsFunc(conn.requests, (*request).pending) })
		conn.leave()
	}
}

// resend does what a JMS client does after a failover.
func (c *client) resend(conn *connection, patience time.Duration) {
	if last := len(c.messages) - 1; c.failsOver && last >= 0 && c.messages[last].request.pending() {
		c.publishOne(conn, c.messages[last], patience)
	}
}

func (c *client) publishOne(conn *connection, m *message, patience time.Duration) {
	m.request = conn.newRequest(publishing)
	conn.publish(m.request, m)
	awaited := m.request
	if c.protocol != jms {
		awaited = conn.requests[max(len(conn.requests)-window, 0)]
	}
	conn.serve(patience, nil, func() bool { return !awaited.pending() })
	if awaited.pending() {
		conn.hangUp()
	}
}

func (c *client) publishTransaction(conn *connection, patience time.Duration) {
	commit, what := true, committing
	if c.oneIn(6) {
		commit, what = false, rollingBack
	}
	r := conn.newRequest(what)
	conn.begin()
	for range 1 + c.IntN(3) {
		m := c.newMessage()
		m.request = r
		conn.publish(nil, m)
	}
	if c.oneIn(4) { // so that its queues can change while it is open
		c.idle(conn, c.queue.pace)
	}
	conn.endTransaction(r, commit)
	conn.await(r, patience)
}
