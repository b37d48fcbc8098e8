package broker

import (
	"math"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// ProxySession stands in, where queues are hosted, for a session on another node. That node has checked the client's rights.
// Every delivery stays unacknowledged until it gets an outcome, so a message that is on its way when a node goes is not lost.
type ProxySession struct{ session Session }

// ErrBadSubscription refuses what the other node should have refused itself.
var ErrBadSubscription = amqperr.Preconditionf("another node has asked for a malformed subscription")

// NewProxySession returns a session in the vhost of a queue.
func NewProxySession(q *Queue, waker Waker) *ProxySession {
	p := new(ProxySession)
	p.session.client, p.session.proxy = &Client{vhost: q.vhost, operator: true}, true
	p.session.channel.Waker = waker
	return p
}

// Subscribe starts a consumer of a queue's hosted Backend. For a Credited one, prefetch is its credit.
func (p *ProxySession) Subscribe(w *Worker, hosted Hosted, sub Subscription, prefetch int) (*Consumer, error) {
	s, q := &p.session, hosted.Base().queue
	if sub.Arguments.Validate() != nil || sub.Tag == "" || s.consumers[sub.Tag] != nil || q.vhost != s.client.vhost {
		return nil, ErrBadSubscription
	}
	defer w.finish()
	c, err := s.newConsumer(q, sub)
	if err != nil {
		return nil, err
	}
	c.options.Prefetch = prefetch
	return c, c.subscribe(w, hosted)
}

// Moved reports whether a consumer has been cancelled only because its queue is now served elsewhere.
func (c *Consumer) Moved() bool { return c.moved }

// Cancel ends a consumer. It takes the last delivery that the other node has dealt with, and puts back the later ones unmarked.
func (p *ProxySession) Cancel(w *Worker, c *Consumer, seen uint64) {
	c.source.Withdraw(w)
	p.session.releaseUnseen(w, c, seen)
	c.close(w)
	w.finish()
}

// Close is Cancel for the whole session. It requeues the deliveries up to seen.
func (p *ProxySession) Close(w *Worker, seen uint64) { p.session.close(w, seen) }

// releaseUnseen puts back what was still on its way when a consumer ended, or with nil the session.
func (s *Session) releaseUnseen(w *Worker, c *Consumer, seen uint64) {
	set := &s.unacked
	if seen >= set.lastTag {
		return
	}
	w.taken = set.takeWhere(w.taken[:0], seen+1, math.MaxUint64, func(d *unacked) bool { return c == nil || set.holders[d.slot].consumer == c })
	s.stageSettlements(w, w.taken, Release)
	w.applySettlements(false)
}

// Settle gives an outcome to a run of deliveries, for the worker's next commit. It reports whether all were unacknowledged.
func (p *ProxySession) Settle(w *Worker, first, count uint64, outcome Outcome) bool {
	s := &p.session
	w.taken = s.unacked.takeWhere(w.taken[:0], first, first+count-1, nil)
	s.stageSettlements(w, w.taken, outcome)
	return uint64(len(w.taken)) == count
}

// Get is as Session.Get.
func (p *ProxySession) Get(w *Worker, hosted Hosted, autoAck bool, got func(d *Delivery, remaining int)) (wait func(), err error) {
	defer w.finish()
	return hosted.Get(w, &p.session, autoAck, got)
}

// Read returns a copy of an unacknowledged delivery's message.
func (p *ProxySession) Read(w *Worker, tag uint64) (message.Message, error) {
	defer w.finish()
	set := &p.session.unacked
	d := set.find(tag)
	if d == nil {
		return message.Message{}, queue.ErrNotServing
	}
	var m message.Message
	item := d.item()
	err := set.holders[d.slot].settler.Read(w, &item, &m)
	return m.Clone(), err
}

// Deliver is as Session.Deliver.
func (p *ProxySession) Deliver(w *Worker, sink Sink) { p.session.Deliver(w, sink) }

// Grant is as Session.Grant.
func (p *ProxySession) Grant(w *Worker, c *Consumer, count int) { p.session.Grant(w, c, count) }

// Drained is as Session.Drained.
func (p *ProxySession) Drained(w *Worker, c *Consumer) (bool, func()) { return p.session.Drained(w, c) }

// SetSharedPrefetch limits the unacknowledged messages of all its consumers together.
func (p *ProxySession) SetSharedPrefetch(count int64) { p.session.channel.SetLimit(count) }

// LastTag returns that of the latest delivery.
func (p *ProxySession) LastTag() uint64 { return p.session.unacked.lastTag }

// Closed reports whether Close has been called.
func (p *ProxySession) Closed() bool { return p.session.closed }
