package broker

import (
	"bytes"
	"cmp"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

// The methods here, in browse.go and in transfer.go serve requests from outside any connection. They block, so no event loop may call them.

// maxPageBytes ends a page of messages early.
const maxPageBytes = 128 << 20

// Message is a message that owns its bytes.
type Message struct {
	Exchange, RoutingKey string
	Properties           frame.Properties
	Body                 []byte
}

// QueuedMessage is a copy of a message from a queue.
type QueuedMessage struct {
	Message
	Size        int // of the whole body
	Format      message.Format
	Redelivered bool
	Remaining   int // set by Get: how many were ready behind it

	// Browse sets these.
	ID          MessageID
	Ready       bool // or else a consumer holds it
	Returns     int
	Annotations []byte
}

// ErrRejected is for a message that a queue would not take.
var ErrRejected = amqperr.Preconditionf("a queue rejected the message: it is full, or has a duplicate")

func copyMessage(m *message.Message, maxBody int) QueuedMessage {
	body := m.Body
	if maxBody >= 0 {
		body = body[:min(len(body), maxBody)]
	}
	copied := QueuedMessage{
		Message: Message{Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey), Body: bytes.Clone(body)},
		Size:    len(m.Body), Format: m.Format,
	}
	if copied.Properties.Decode(bytes.Clone(m.Properties)) != nil { // they are another protocol's
		copied.Properties = frame.Properties{}
	}
	return copied
}

func (m *Message) publishing() (*message.Publishing, error) {
	if err := cmp.Or(checkShort("exchange name", m.Exchange), checkShort("routing key", m.RoutingKey)); err != nil {
		return nil, err
	}
	if err := m.Properties.Headers.Validate(); err != nil {
		return nil, amqperr.Preconditionf("invalid headers: %s", err)
	}
	p := &message.Publishing{Mandatory: true}
	p.Exchange, p.RoutingKey, p.Properties, p.Body = []byte(m.Exchange), []byte(m.RoutingKey), m.Properties.Append(nil), m.Body
	if len(p.Properties) > maxPropertiesSize {
		return nil, amqperr.Preconditionf("properties of %d bytes do not fit in a frame; the limit is %d", len(p.Properties), maxPropertiesSize)
	}
	return p, p.Decoded.Decode(p.Properties)
}

// maxPropertiesSize is what a content header holds at the usual frame_max.
const maxPropertiesSize = 128<<10 - frame.Overhead - 12

type sleeper struct{}

func (sleeper) Wake() {}

// errand returns a session that nothing lists, a worker for it, and the function that ends both.
func (c *Client) errand() (*Session, *Worker, func()) {
	b := c.vhost.broker
	s, w := &Session{client: c, waker: sleeper{}}, b.borrowWorker()
	w.patient = true
	return s, w, func() {
		s.Close(w)
		b.returnWorker(w)
	}
}

// Publish stores one message, and returns once it could be confirmed.
func (c *Client) Publish(m Message) (routed bool, err error) {
	b := c.vhost.broker
	p, err := m.publishing()
	if err != nil {
		return false, err
	}
	if low := c.Alarms().Raised(); len(low) > 0 {
		return false, amqperr.Errorf(frame.ResourceError, "cannot publish while the broker is low on %s", low[0])
	}
	s, w, end := c.errand()
	defer end()
	routed, err = s.Publish(w, p)
	receipt := b.AwaitDurable(w.Commit())
	if err = cmp.Or(err, receipt.Err); err != nil {
		return false, err
	}
	if len(receipt.Refused) > 0 {
		return routed, cmp.Or(receipt.Refused[0].Cause, ErrRejected)
	}
	return routed, nil
}

// Get takes up to count messages from the head of a queue, and then gives one verdict on all.
// Bodies are cut to maxBody bytes, unless that is negative.
func (c *Client) Get(queue string, count int, verdict Outcome, maxBody int) (messages []QueuedMessage, err error) {
	b := c.vhost.broker
	if _, err := c.readableQueue(queue); err != nil {
		return nil, err
	}
	s, w, end := c.errand()
	defer end()
	for size, more := 0, true; more && len(messages) < count && size < maxPageBytes && !b.interrupted(); {
		more = false
		wait, err := s.Get(w, queue, false, func(d *Delivery, remaining int) {
			m := copyMessage(&d.Message, maxBody)
			m.Redelivered, m.Remaining = d.Redelivered, remaining
			messages, size, more = append(messages, m), size+len(m.Body)+len(d.Properties)+deliveryOverhead, true
		})
		if err != nil {
			return nil, err
		}
		if wait != nil {
			wait()
			more, w.now = true, b.clock.now()
		}
	}
	if err := s.Settle(w, 0, true, verdict); err != nil {
		return nil, err
	}
	if w.reachesOut() {
		w.commitAcross() // as below
	} else {
		w.Commit()
		if verdict != Requeue && len(messages) > 0 {
			_ = b.Sync() // the messages have left their queue, so the caller must have them; a failure means at worst a repeat
		}
	}
	return messages, nil
}
