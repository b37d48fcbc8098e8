package admin

import (
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
)

// Publish sends a message, waits until it is safe, and reports whether any queue took it.
func (a *Actor) Publish(vhost string, m broker.Message) (routed bool, err error) {
	err = a.asClient(vhost, func(c *broker.Client) error {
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
	err = a.asClient(vhost, func(c *broker.Client) error {
		if err := checkShort("routing key", m.RoutingKey); err != nil {
			return err
		}
		route, err = c.TestRoute(m)
		return err
	})
	return route, err
}

// Get takes messages as a consumer would, and then settles them. A negative maxBody leaves the bodies whole.
func (a *Actor) Get(vhost, queue string, count int, outcome broker.Outcome, maxBody int) (messages []broker.QueuedMessage, err error) {
	err = a.asClient(vhost, func(c *broker.Client) error {
		messages, err = c.Get(queue, count, outcome, maxBody)
		return err
	})
	return messages, err
}

// Browse reads a page of a queue's messages without disturbing them, and reports whether more follow.
func (a *Actor) Browse(vhost, queue string, after message.ID, count, maxBody int) (page []broker.QueuedMessage, more bool, err error) {
	err = a.asClient(vhost, func(c *broker.Client) error {
		page, more, err = c.Browse(queue, after, count, maxBody)
		return err
	})
	return page, more, orNotFound(err)
}

// Message reads one message without disturbing it.
func (a *Actor) Message(vhost, queue string, id message.ID, maxBody int) (m broker.QueuedMessage, err error) {
	err = a.asClient(vhost, func(c *broker.Client) error {
		m, err = c.Message(queue, id, maxBody)
		return err
	})
	return m, orNotFound(err)
}

// DeleteMessage drops one ready message.
func (a *Actor) DeleteMessage(vhost, queue string, id message.ID) error {
	err := a.asClient(vhost, func(c *broker.Client) error { return c.DeleteMessage(queue, id) })
	return a.audit(orNotFound(err), "deleted a message", "vhost", vhost, "queue", queue, "id", id.String())
}

// Move sends ready messages to the end of another queue.
func (a *Actor) Move(vhost, queue, target string, which broker.Selection) (result broker.Transferred, err error) {
	err = a.asClient(vhost, func(c *broker.Client) error {
		result, err = c.Move(queue, target, which)
		return err
	})
	return result, a.audit(err, "moved messages", "vhost", vhost, "queue", queue, "to", target, "messages", result.Moved)
}

// Replay sends dead letters back to the queues that dead-lettered them.
func (a *Actor) Replay(vhost, queue string, which broker.Selection) (result broker.Transferred, err error) {
	err = a.asClient(vhost, func(c *broker.Client) error {
		result, err = c.Replay(queue, which)
		return err
	})
	return result, a.audit(err, "replayed messages", "vhost", vhost, "queue", queue, "messages", result.Moved)
}
