package schedules

import (
	"fmt"
	"time"
)

type outcome string

const (
	ack     outcome = "ack"
	requeue outcome = "requeue"
	reject  outcome = "reject"
)

// delivery is a message as a consumer has got it.
type delivery struct {
	conn        *connection
	body        string
	at          moment
	redelivered bool
	// handle is what the protocol needs to settle it.
	handle any

	settled moment
	outcome outcome
	// commit is set if it was settled in a transaction.
	commit *request
}

func (d *delivery) String() string {
	text := fmt.Sprintf("%s delivered at %s on %s, redelivered=%t", nameOf(d.body), d.at, d.conn, d.redelivered)
	if d.settled != never {
		text += fmt.Sprintf(", %s at %s", d.outcome, d.settled)
	}
	return text
}

// consume takes messages until the run lets consumers go.
func (c *client) consume() {
	pace := pick(c.dice, 30*time.Millisecond, 300*time.Millisecond, 300*time.Millisecond, 2*time.Second, 20*time.Second)
	restless := !c.queue.mortal() && c.oneIn(3)
	for conn := c.connect(leaving); conn != nil; conn = c.connect(leaving) {
		if !c.start(conn) {
			c.sleep(c.between(100*time.Millisecond, 2*time.Second))
			continue
		}
		until := never
		if restless {
			until = c.run.now() + c.between(0, 10*time.Second)
		}
		for phase := c.run.phase(); !conn.closed && phase < leaving && (phase > faulting || c.run.now() < until); phase = c.run.phase() {
			c.work(conn, phase, pace)
		}
		if restless && c.protocol == amqp && !c.polls() && c.oneIn(2) {
			c.cancel(conn, pace)
		}
		if restless && c.oneIn(3) {
			conn.hangUp()
		}
		conn.leave()
	}
}

// cancel ends the subscription, and goes on for a while with what it holds.
func (c *client) cancel(conn *connection, pace time.Duration) {
	if conn.closed {
		return
	}
	conn.cancelled = c.run.now()
	r := conn.newRequest(cancelling)
	conn.dialect.(*amqpDialect).cancel(r)
	for conn.await(r, forever); !conn.closed && c.run.phase() == faulting && len(conn.held()) > 0; {
		c.work(conn, faulting, pace)
	}
}

// polls reports whether the client uses basic.get.
func (c *client) polls() bool { return c.queue.polled && c.protocol == amqp }

func (c *client) start(conn *connection) bool {
	if c.polls() {
		return true
	}
	if c.queue.output != nil && c.protocol == jms {
		conn.preparePublishing(nil, true)
	}
	conn.subscription = conn.newRequest(subscribing)
	conn.subscribe(conn.subscription, c.subscription)
	return conn.await(conn.subscription, forever)
}

func (c *client) work(conn *connection, now phase, pace time.Duration) {
	if now == holding {
		conn.serve(forever, c.run.rush.Load().next, func() bool { return c.run.phase() != holding })
		return
	}
	held := conn.held()
	if now == faulting {
		c.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
		held = held[:c.IntN(len(held)+1)]
	}
	c.settle(conn, held, now == draining)
	fetched := c.polls() && c.fetch(conn)
	switch {
	case now == faulting:
		c.idle(conn, pace)
	case !fetched:
		conn.serve(200*time.Millisecond, c.run.rush.Load().next, func() bool { return len(conn.held()) > 0 })
	}
}

func (c *client) fetch(conn *connection) (got bool) {
	before := len(conn.deliveries)
	r := conn.newRequest(fetching)
	conn.dialect.(*amqpDialect).get(r, c.queue.name)
	return conn.await(r, forever) && len(conn.deliveries) > before
}

func (c *client) settle(conn *connection, deliveries []*delivery, onlyAcks bool) {
	if len(deliveries) == 0 {
		return
	}
	var commit *request
	if c.transacted {
		commit = conn.newRequest(committing)
		conn.begin()
	}
	for _, d := range deliveries {
		d.settled, d.outcome, d.commit = c.run.now(), ack, commit
		if c.protocol != jms && !c.transacted && !onlyAcks {
			d.outcome = pick(c.dice, c.queue.outcomes...)
		}
		conn.settle(d)
		if output := c.queue.output; output != nil && c.transacted {
			conn.publish(nil, &message{queue: output, body: d.body, number: 1})
		}
	}
	if c.transacted {
		conn.endTransaction(commit, true)
		conn.await(commit, forever)
	}
}

// watch holds every message of a dead-letter queue, to note when each arrives.
func (c *client) watch() {
	for conn := c.connect(leaving); conn != nil; conn = c.connect(leaving) {
		if c.start(conn) {
			conn.serve(forever, nil, nil)
		}
		c.sleep(500 * time.Millisecond)
	}
}
