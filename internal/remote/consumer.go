package remote

import (
	"cmp"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

var errSessionClosed = amqperr.Errorf(frame.ChannelError, "the channel has closed")

// consumer is the broker.Source of a Proxy. It lasts while its queue moves, and while the link to that is lost.
type consumer struct {
	owner   *broker.Consumer
	options *queue.ConsumerOptions
	proxy   *Proxy
	relay   *relay

	subscription *subscription // nil while it waits for a way to its queue
	credit       int           // unused, if it is Credited. The lock of its subscription's session guards it.
	polled       *poll
	// resting says that it has just been refused, and so misses a turn at subscribing.
	resting, closed bool
}

// poll is the answer to whether a consumer is drained.
type poll struct {
	drainedResult
	err error
}

func (p *Proxy) newConsumer(owner *broker.Consumer) *consumer {
	options, _ := owner.Options()
	return &consumer{owner: owner, options: options, proxy: p, relay: relayOf(owner.Session())}
}

// Subscribe implements broker.Backend.
func (p *Proxy) Subscribe(_ *broker.Worker, owner *broker.Consumer) (broker.Source, error) {
	c, s := p.newConsumer(owner), owner.Session()
	c.relay.subscribing++
	defer func() {
		c.relay.subscribing--
		s.RequestDelivery()
	}()
	err := p.retryFor(s, c.subscribe)
	if errors.Is(err, errOutOfReach) && owner.Patient() && !s.Closed() {
		return p.Adopt(owner, 0), nil
	}
	if err != nil {
		return nil, err
	}
	p.add(c)
	return c, nil
}

// subscribe blocks. A subscription that its leader has accepted too late, when the session had moved on, is made again.
func (c *consumer) subscribe(to path) (err error) {
	b, r, arguments := c.subscribeTo(to, false)
	if b == nil {
		return queue.ErrNotServing
	}
	var rank amount
	c.relay.owner.Block(func() { err = b.ask(r, &arguments, &rank) })
	sub := c.subscription
	sub.session.mu.Lock()
	sub.accepted, sub.rank = err == nil && sub.session.binding == b, uint64(rank.n)
	accepted := sub.accepted
	sub.session.mu.Unlock()
	if accepted {
		return nil
	}
	c.unsubscribed()
	return cmp.Or(err, queue.ErrNotServing)
}

// retryFor is retry for a try that uses a session, and so must not run where the waiting does.
func (p *Proxy) retryFor(s *broker.Session, try func(path) error) error {
	return p.retry(s.Block, func(to path) error {
		if s.Closed() {
			return errSessionClosed
		}
		err := try(to)
		if s.Closed() {
			return errSessionClosed
		}
		return repeatable(err) // a binding that is lost takes its consumers along, and gives their messages back
	})
}

// Adopt implements broker.Adopter.
func (p *Proxy) Adopt(owner *broker.Consumer, credit int) broker.Source {
	c := p.newConsumer(owner)
	c.credit = credit
	c.relay.waiting = append(c.relay.waiting, c)
	p.add(c)
	return c
}

func (p *Proxy) add(c *consumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deleted.Load() {
		c.relay.end(c)
	} else {
		p.consumers = append(p.consumers, c)
	}
}

func (p *Proxy) remove(c *consumer) (found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.consumers, c)
	if i >= 0 {
		p.consumers = slices.Delete(p.consumers, i, i+1)
	}
	return i >= 0
}

// Consumers implements broker.Backend.
func (p *Proxy) Consumers() (all []broker.ConsumerState) {
	active := p.Report().SingleActiveConsumer
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.consumers {
		stats := queue.ConsumerStats{Prefetch: c.options.Prefetch, SingleActive: c.options.Tag == active}
		all = append(all, broker.ConsumerState{Consumer: c.owner, Source: c, ConsumerStats: stats})
	}
	return all
}

// subscribeTo gives the consumer a subscription, and returns the request for it. The binding is nil if the way has just been lost.
func (c *consumer) subscribeTo(to path, accepted bool) (*binding, request, subscribeArguments) {
	s := c.relay.session(c.proxy, to, false)
	defer s.watch()
	holder := c.owner.NewHolder(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.binding == nil {
		return nil, request{}, subscribeArguments{}
	}
	sub := s.subscribe(c, holder)
	sub.accepted = accepted
	r := s.binding.request(opSubscribe, sub.number)
	r.queue = c.proxy.queue.ID()
	return s.binding, r, sub.arguments()
}

func (c *consumer) unsubscribed() {
	if sub := c.subscription; sub != nil {
		sub.session.mu.Lock()
		delete(sub.session.subscriptions, sub.number)
		sub.session.mu.Unlock()
		sub.session.watch()
		c.subscription = nil
	}
}

// interrupt acts on the end of the consumer's subscription. If it waits for its queue, the client never hears of it.
func (c *consumer) interrupt(wait bool) {
	c.unsubscribed()
	if wait {
		c.relay.waiting = append(c.relay.waiting, c)
	} else {
		c.Expel()
	}
}

// resubscribe does not block. It reports false if there is no way to the consumer's queue yet.
func (c *consumer) resubscribe() bool {
	to := c.proxy.peers.routes.find(c.proxy)
	if to.client == nil || c.resting {
		c.resting = false
		return false
	}
	b, r, arguments := c.subscribeTo(to, true)
	if b == nil {
		return false
	}
	rank := new(amount)
	b.call(r, &arguments, rank, func(err error) { b.subscribed(r.consumer, uint64(rank.n), err) })
	return true
}

func (c *consumer) Grant(_ *broker.Worker, count int) {
	sub := c.subscription
	if sub != nil {
		sub.session.mu.Lock()
		defer sub.session.mu.Unlock()
	}
	c.credit = max(c.credit+count, 0)
	if sub != nil && sub.session.binding != nil {
		b := sub.session.binding
		b.tell(b.request(opGrant, sub.number), &amount{int64(count)})
	}
}

// Drained first returns a function that asks the serving node, and then gives that answer.
func (c *consumer) Drained(*broker.Worker) (drained bool, wait func()) {
	sub, answer := c.subscription, c.polled
	c.polled = nil
	if sub == nil {
		return true, nil
	}
	s := sub.session
	s.mu.Lock()
	b, seen := s.binding, s.seen
	s.mu.Unlock()
	if answer != nil {
		return answer.err != nil || answer.drained && answer.lastTag <= seen, nil
	}
	if b == nil {
		return true, nil
	}
	answer = new(poll)
	c.polled = answer
	r := b.request(opDrained, sub.number)
	r.queue = c.proxy.queue.ID()
	return false, func() { answer.err = b.ask(r, nil, &answer.drainedResult) }
}

func (c *consumer) Withdraw(*broker.Worker) { c.proxy.remove(c) }

func (c *consumer) Close(*broker.Worker) {
	if sub := c.subscription; sub != nil {
		sub.cancel(0)
	}
	c.subscription = nil
	c.closed = true
	c.relay.waiting = slices.DeleteFunc(c.relay.waiting, func(other *consumer) bool { return other == c })
}

func (c *consumer) Expel() {
	if c.proxy.remove(c) {
		c.relay.end(c)
	}
}

// Get implements broker.Backend.
func (p *Proxy) Get(w *broker.Worker, owner *broker.Session, autoAck bool, got func(*broker.Delivery, int)) (wait func(), err error) {
	var from *session
	var result getResult
	d := new(broker.Delivery)
	err = p.retryFor(owner, func(to path) (err error) {
		from, result = relayOf(owner).session(p, to, true), getResult{}
		defer from.use()()
		b := from.bound()
		if b == nil {
			return queue.ErrNotServing
		}
		owner.Block(func() { err = b.ask(request{op: opGet, queue: p.queue.ID(), session: b.id}, &flag{autoAck}, &result) })
		if err != nil || len(result.delivery) == 0 {
			return err
		}
		return b.fetched(&result, d, autoAck)
	})
	if err != nil {
		return nil, err
	}
	if len(result.delivery) == 0 {
		owner.CountEmptyGet()
		return nil, nil
	}
	owner.NewGetHolder(p.queue, autoAck, from).Accept(w, d, result.tag)
	got(d, result.remaining)
	from.acknowledge()
	return nil, nil
}

// fetched is count for the result of a Get, which it decodes.
func (b *binding) fetched(result *getResult, d *broker.Delivery, autoAck bool) error {
	in := deliveries{Reader: wire.NewReader(result.delivery)}
	if ending, ok := in.next(d); !ok || ending != 0 {
		return errMalformedRequest
	}
	s := b.session
	s.mu.Lock()
	defer s.mu.Unlock()
	unlinked := s.lost && s.proxy == nil // its end may have passed already, and found nothing to take back
	if s.binding != b || unlinked {
		return queue.ErrNotServing
	}
	s.seen = result.tag
	s.record(0, d, autoAck)
	return nil
}
