package broker

import (
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// Delivery is a message on its way to a client. It is borrowed for one call of a Sink.
type Delivery struct {
	message.Message
	Tag         uint64
	Redelivered bool
	// FirstOfGroup says that its group has just passed to this consumer.
	FirstOfGroup bool
	Returns      uint16 // how often it has been requeued
	Seq          index.Seq

	// Source is what the message lies in. Nil is memory that is not used again.
	Source Keeper
}

// Keeper lends bytes, which stay valid after Keep until release is called.
type Keeper interface{ Keep() (release func()) }

// Keep makes the delivery's Body stay valid until release is called.
func (d *Delivery) Keep() (release func()) {
	if d.Source == nil {
		return func() {}
	}
	return d.Source.Keep()
}

// Sink is where a session's deliveries go.
type Sink interface {
	// Congested reports whether deliveries should wait.
	Congested() bool
	// Deliver sends a message, and returns what Congested now would.
	Deliver(c *Consumer, d *Delivery) (congested bool)
	// Cancelled says that a consumer has ended because its queue has.
	Cancelled(c *Consumer)
}

// SetFormat has the client's sessions get the messages of a format as they were published.
// All others reach it with AMQP 0-9-1's properties. It must come before the client's sessions.
func (c *Client) SetFormat(format message.Format) { c.format = format }

// Deliver hands out what has been assigned to the session's consumers. If it
// returns false the sink was congested, and the owner must call again once it is not.
func (s *Session) Deliver(w *Worker, sink Sink) (done bool) {
	defer w.finish()
	s.ready = s.channel.Ready(&w.Work, s.ready)
	served := 0
	for _, c := range s.ready {
		if sink.Congested() || !c.Owner.(*localConsumer).deliver(w, sink) {
			break
		}
		served++
	}
	s.ready = slices.Delete(s.ready, 0, served)
	return len(s.ready) == 0 && (s.relay == nil || s.relay.Deliver(w, sink))
}

// Get takes one message from a queue and gives it to got, with how many remain
// ready. If the queue is empty, got is not called. If the message must first be
// read from disk, Get returns a function that waits for that, and should then be called again.
func (s *Session) Get(w *Worker, queue string, autoAck bool, got func(d *Delivery, remaining int)) (wait func(), err error) {
	defer w.finish()
	q, err := s.client.readableQueue(queue)
	if err != nil {
		return nil, err
	}
	err = q.try(func(backend Backend) (err error) {
		wait, err = backend.Get(w, s, autoAck, got)
		return err
	})
	return wait, q.missingIfDeleted(err)
}
