package admin

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/broker"
)

// Publish sends a message, waits until it is safe, and reports whether any queue took it.
func (a *Actor) Publish(vhost string, m broker.Message) (routed bool, err error) {
	err = a.act(vhost, func(c *broker.Client) error {
		if err := checkShort("routing key", m.RoutingKey); err != nil {
			return err
		}
		routed, err = c.Publish(m)
		return err
	})
	return routed, err
}

// TestRoute finds where a message would go, and sends nothing.
func (a *Actor) TestRoute(vhost string, m broker.Message) (route broker.Route, err error) {
	err = a.act(vhost, func(c *broker.Client) error {
		if err := checkShort("routing key", m.RoutingKey); err != nil {
			return err
		}
		route, err = c.TestRoute(m)
		return err
	})
	return route, err
}

// Get takes messages as a consumer would, and then settles them. A negative maxBody leaves the bodies whole.
func (a *Actor) Get(vhost, queue string, count int, verdict broker.Verdict, maxBody int) (messages []broker.QueuedMessage, err error) {
	err = a.act(vhost, func(c *broker.Client) error {
		messages, err = c.Get(queue, count, verdict, maxBody)
		return err
	})
	return messages, err
}

// Browse reads a page of a queue's messages without disturbing them. At the end of the queue, next is zero.
func (a *Actor) Browse(vhost, queue string, from index.Seq, count, maxBody int) (page []broker.QueuedMessage, next index.Seq, err error) {
	err = a.act(vhost, func(c *broker.Client) error {
		page, next, err = c.Browse(queue, from, count, maxBody)
		return err
	})
	return page, next, orNotFound(err)
}

// Message reads one message without disturbing it.
func (a *Actor) Message(vhost, queue string, seq index.Seq, maxBody int) (broker.QueuedMessage, error) {
	page, _, err := a.Browse(vhost, queue, seq, 1, maxBody)
	if err != nil {
		return broker.QueuedMessage{}, err
	}
	if len(page) == 0 || page[0].Seq != seq {
		return broker.QueuedMessage{}, ErrNotFound
	}
	return page[0], nil
}

// DeleteMessage drops one ready message.
func (a *Actor) DeleteMessage(vhost, queue string, seq index.Seq) error {
	err := a.act(vhost, func(c *broker.Client) error { return c.DeleteMessage(queue, seq) })
	return a.audit(orNotFound(err), "deleted a message", "vhost", vhost, "queue", queue, "id", uint64(seq))
}

// Move sends ready messages to the end of another queue.
func (a *Actor) Move(vhost, queue, target string, which broker.Selection) (result broker.Transferred, err error) {
	err = a.act(vhost, func(c *broker.Client) error {
		result, err = c.Move(queue, target, which)
		return err
	})
	return result, a.audit(err, "moved messages", "vhost", vhost, "queue", queue, "to", target, "messages", result.Moved)
}

// Replay sends dead letters back to the queues that they died in.
func (a *Actor) Replay(vhost, queue string, which broker.Selection) (result broker.Transferred, err error) {
	err = a.act(vhost, func(c *broker.Client) error {
		result, err = c.Replay(queue, which)
		return err
	})
	return result, a.audit(err, "replayed messages", "vhost", vhost, "queue", queue, "messages", result.Moved)
}
