package broker

import (
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
)

// Holder has the unacknowledged deliveries that one consumer has got by one way. If those are
// taken back the consumer gets another Holder, so that an outcome for an earlier delivery cannot go the new way.
type Holder struct {
	settler  Settler
	local    *localConsumer // the settler, if it is one
	consumer *Consumer

	hasRules bool // the queue has arguments or a policy
	traced   bool
	// sharesCredit says that its deliveries come from another node, and count toward the session's shared prefetch here.
	sharesCredit bool
	timeout      int64

	slot  uint32 // in the session's unackedSet, while count is above zero
	count int
}

// learn copies what the session must know of a queue's rules for each delivery.
func (h *Holder) learn(r *policy.Rules) {
	c := h.consumer
	h.hasRules, h.timeout = r != policy.Plain, c.timeout(r)
	h.traced = c.queue.vhost.settings.Load().Tracing && !c.session.proxy
}

// The rest of this file is for a Backend whose deliveries come through a Relay.

// NewHolder returns a Holder of the consumer's next deliveries.
func (c *Consumer) NewHolder(settler Settler) *Holder {
	h := &Holder{settler: settler, consumer: c}
	h.sharesCredit = c.Tag != "" && !c.options.AutoAck && c.queue.kind != policy.Quorum
	h.learn(c.queue.rules())
	return h
}

// NewGetHolder is NewHolder for the delivery of a Get.
func (s *Session) NewGetHolder(q *Queue, autoAck bool, settler Settler) *Holder {
	return s.newGetter(q, autoAck).NewHolder(settler)
}

// Settler returns what NewHolder was given.
func (h *Holder) Settler() Settler { return h.settler }

// ClaimCredit comes before Accept. If it reports false the delivery must wait, and the session is woken when it may go on.
func (h *Holder) ClaimCredit() bool {
	return !h.sharesCredit || h.consumer.session.channel.ClaimRelayed()
}

// ReturnCredit undoes ClaimCredit.
func (h *Holder) ReturnCredit() {
	if h.sharesCredit {
		h.consumer.session.channel.ReturnCredit(1)
	}
}

// Accept readies a delivery for a Sink, and gives it its tag. The delivery's Settlement will have the same ref.
func (h *Holder) Accept(w *Worker, d *Delivery, ref uint64) {
	c := h.consumer
	s := c.session
	s.unacked.lastTag++
	d.Tag = s.unacked.lastTag
	if !c.options.AutoAck { // the message has no position on this node, so those two fields carry ref
		segment, offset := splitRef(ref)
		s.unacked.add(h, &index.Item{Seq: max(d.Seq, 1), Segment: segment, Offset: offset})
		s.watch(d.Tag, d.Tag, w.Now, h.timeout)
	}
	how := queue.Delivered
	if c.Tag == "" {
		how = queue.Fetched
	}
	w.tallies.consumes(s).deliver(how, c.options.AutoAck, d.Redelivered)
	if c.queue.vhost.settings.Load().Tracing {
		s.traceDelivery(w, c.queue, d)
	}
	d.ConvertFor(s.client.format)
}

func splitRef(ref uint64) (segment, offset uint32) { return uint32(ref >> 32), uint32(ref) }

// RefOf returns what Accept was given for the delivery of an item.
func RefOf(item *index.Item) uint64 { return uint64(item.Segment)<<32 | uint64(item.Offset) }

// Session returns the consumer's.
func (c *Consumer) Session() *Session { return c.session }

// Options returns what has been asked of the consumer, and the arguments from which some of that was read. Neither may be changed.
func (c *Consumer) Options() (*queue.ConsumerOptions, frame.Table) { return &c.options, c.arguments }

// Patient returns what the consumer's Subscription has said.
func (c *Consumer) Patient() bool { return c.patient }

// TakeBack follows the loss of the holder's deliveries to a queue that has become replicated before they were handed over.
func (h *Holder) TakeBack() {
	if h.count > 0 && h.consumer.patient {
		h.consumer.session.Revoke()
	}
}

// Holds reports whether the session has a delivery that came by one way.
// With cancelling it leaves out those of the consumers that a cancel will tell: one that is not patient, and is still subscribed.
func (s *Session) Holds(from Settler, cancelling bool) bool {
	return slices.ContainsFunc(s.unacked.holders, func(h *Holder) bool {
		return h != nil && h.settler == from && (!cancelling || h.consumer.patient || s.consumers[h.consumer.Tag] != h.consumer)
	})
}

// Revoke disconnects the client, because deliveries that it holds have been taken back. Any goroutine may call it.
func (s *Session) Revoke() {
	s.client.disconnectForOutage("unacknowledged messages have gone back to their queue, because its node was out of reach or has changed")
}

// End takes a consumer that its Source has ended off its session, and tells the sink.
func (c *Consumer) End(sink Sink) {
	c.session.forget(c)
	sink.Cancelled(c)
}

// Relay returns the session's, which newRelay makes if there is none yet.
func (s *Session) Relay(newRelay func(*Session) Relay) Relay {
	if s.relay == nil {
		s.relay = newRelay(s)
	}
	return s.relay
}

// RequestDelivery asks the session's owner for a call of Deliver. Any goroutine may call it.
func (s *Session) RequestDelivery() { s.channel.Wake() }

// SharedPrefetch returns the limit that all the session's consumers share, or zero.
func (s *Session) SharedPrefetch() int64 { return s.channel.Limit() }

// Block runs a job that waits, without holding up the session's event loop. The session may have closed when it returns.
func (s *Session) Block(job func()) { s.client.block(job) }

// Stopping reports whether the session's node has begun to stop.
func (s *Session) Stopping() bool { return s.client.vhost.broker.env.Stopping() }

// Closed reports whether Close has been called.
func (s *Session) Closed() bool { return s.closed }

// CountEmptyGet notes that a Get has found nothing.
func (s *Session) CountEmptyGet() { s.count(counter(queue.FetchedEmpty), 1) }
