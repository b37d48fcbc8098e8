package remote

import (
	"errors"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

var errSessionClosed = amqperr.Errorf(frame.ChannelError, "the channel has closed")

// consumer is the broker.Source of a Proxy. It lasts through changes of leader, with a subscription to each in turn.
type consumer struct {
	owner   *broker.Consumer
	options *queue.ConsumerOptions
	proxy   *Proxy
	relay   *relay

	subscription *subscription // nil while it waits for a leader
	credit       int           // unused, if it is Credited
	polled       *poll
	closed       bool
}

// subscription is a consumer as one serving node knows it.
type subscription struct {
	consumer *consumer
	session  *session
	number   uint64
	holder   *broker.Holder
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
	err := p.retryFor(s, func(to *client) (err error) {
		r, arguments := c.subscribeTo(to)
		s.Block(func() { err = to.ask(r, arguments, nil) })
		if err != nil {
			c.unsubscribed()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p.add(c)
	return c, nil
}

// retryFor is retry for a try that uses a session, and so must not run where the waiting does.
func (p *Proxy) retryFor(s *broker.Session, try func(*client) error) error {
	return p.retry(s.Block, func(c *client) error {
		if s.Closed() {
			return errSessionClosed
		}
		err := try(c)
		if errors.Is(err, queue.ErrUnknownOutcome) { // a lost link takes its consumers along, and gives their messages back
			return queue.ErrNotServing
		}
		if err == nil && s.Closed() {
			return errSessionClosed
		}
		return err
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

// subscribeTo gives the consumer a subscription on a link, and returns the request for it.
func (c *consumer) subscribeTo(to *client) (request, *subscribeArguments) {
	s := c.relay.session(to, false)
	s.lastNumber++
	c.subscription = &subscription{consumer: c, session: s, number: s.lastNumber, holder: c.owner.NewHolder(s)}
	s.subscriptions[s.lastNumber] = c.subscription
	o, table := c.owner.Options()
	arguments := &subscribeArguments{
		tag: o.Tag, arguments: table, autoAck: o.AutoAck, exclusive: o.Exclusive, preferred: o.Preferred, credited: o.Credited,
		prefetch: o.Prefetch, sharedPrefetch: c.relay.owner.SharedPrefetch(),
	}
	if o.Credited {
		arguments.prefetch = c.credit
	}
	if o.Selector != nil {
		arguments.selector = o.Selector.String()
	}
	r := c.subscription.request(opSubscribe)
	r.queue = c.proxy.queue.ID()
	return r, arguments
}

func (s *subscription) request(o op) request {
	return request{op: o, session: s.session.id, consumer: s.number}
}

func (c *consumer) unsubscribed() {
	if s := c.subscription; s != nil {
		delete(s.session.subscriptions, s.number)
		c.subscription = nil
	}
}

// interrupt acts on the end of the consumer's subscription. If its queue has only moved, the client never hears of it.
func (c *consumer) interrupt(moved bool) {
	homeLost := c.subscription.session.lost.Load() && c.proxy.home.Load() != 0
	c.unsubscribed()
	if moved && !homeLost {
		c.relay.waiting = append(c.relay.waiting, c)
	} else {
		c.Expel()
	}
}

// resubscribe does not block. It reports false if the consumer's queue has no leader yet.
func (c *consumer) resubscribe() bool {
	to := c.proxy.peers.routes.find(c.proxy)
	if to == nil {
		return false
	}
	r, arguments := c.subscribeTo(to)
	s := c.subscription.session
	to.call(r, arguments, nil, func(err error) {
		if err == nil || errors.Is(err, queue.ErrUnknownOutcome) { // the loss of the link ends the session
			return
		}
		// The refusal takes the way of any ending, after a pause so that the next try is not at once.
		ending := appendEnding(wire.AppendUint(nil, deliverConsumer, r.consumer), errors.Is(err, queue.ErrNotServing))
		time.AfterFunc(RetryPause, func() {
			s.relay.arrive(arrival{session: s, deliveries: deliveries{Reader: wire.NewReader(ending)}})
		})
	})
	return true
}

func (s *subscription) deliver(w *broker.Worker, d *broker.Delivery, sink broker.Sink) (congested bool) {
	c, from := s.consumer, s.session
	s.holder.Accept(w, d, from.seen)
	if c.options.AutoAck {
		from.outcomes.add(from.id, queue.PassedOn, from.seen)
	}
	c.credit = max(c.credit-1, 0)
	return sink.Deliver(c.owner, d)
}

func (c *consumer) Grant(_ *broker.Worker, count int) {
	c.credit = max(c.credit+count, 0)
	if s := c.subscription; s != nil {
		s.session.client.tell(s.request(opGrant), &amount{int64(count)})
	}
}

// Drained first returns a function that asks the serving node, and then gives that answer.
func (c *consumer) Drained(*broker.Worker) (drained bool, wait func()) {
	s, answer := c.subscription, c.polled
	c.polled = nil
	if s == nil {
		return true, nil
	}
	if answer != nil {
		return answer.err != nil || answer.drained && answer.lastTag <= s.session.seen, nil
	}
	answer = new(poll)
	c.polled = answer
	r := s.request(opDrained)
	r.queue = c.proxy.queue.ID()
	return false, func() { answer.err = s.session.client.ask(r, nil, &answer.drainedResult) }
}

func (c *consumer) Withdraw(*broker.Worker) { c.proxy.remove(c) }

func (c *consumer) Close(*broker.Worker) {
	if s := c.subscription; s != nil && !s.session.lost.Load() {
		s.session.client.tell(s.request(opCancel), &deliveryTag{s.session.seen})
	}
	c.unsubscribed()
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
	err = p.retryFor(owner, func(to *client) (err error) {
		from = relayOf(owner).session(to, true)
		owner.Block(func() {
			err = to.ask(request{op: opGet, queue: p.queue.ID(), session: from.id}, &flag{autoAck}, &result)
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(result.delivery) == 0 {
		owner.CountEmptyGet()
		return nil, nil
	}
	d, in := new(broker.Delivery), deliveries{Reader: wire.NewReader(result.delivery)}
	if ending, ok := in.next(d); !ok || ending != 0 {
		return nil, queue.ErrUnknownOutcome
	}
	from.seen = result.tag
	owner.NewGetHolder(p.queue, autoAck, from).Accept(w, d, result.tag)
	got(d, result.remaining)
	if autoAck {
		from.outcomes.add(from.id, queue.PassedOn, result.tag)
		from.acknowledge()
	}
	return nil, nil
}
