package remote

import (
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// When a queue becomes replicated, its consumers and what they hold pass to sessions that its first leader will resume.

// handOver is the body of frameHandOver.
type handOver struct {
	session, queue uint64
	consumers      []standing
	renumbering    queue.Renumbering
}

type standing struct {
	number uint64
	queue.Standing
}

func (h *handOver) Fields(c *wire.Codec) {
	wire.Number(c, 1, &h.session)
	wire.Number(c, 2, &h.queue)
	wire.Repeated(c, 3, &h.consumers, func(s *standing, c *wire.Codec) {
		wire.Number(c, 1, &s.number)
		wire.Number(c, 2, &s.Rank)
		c.Bool(3, &s.Served)
		wire.Packed(c, 4, &s.Groups)
	})
	wire.Number(c, 4, &h.renumbering.Transient)
	wire.Number(c, 5, &h.renumbering.Run)
}

// Call implements broker.Caller.
func (p *proxySession) Call(job func(*broker.Worker)) {
	s := p.server
	s.peers.tasks.Go(func() {
		s.lock()
		defer s.mu.Unlock()
		job(s.worker)
	})
}

// Refer implements broker.Referrer.
func (p *proxySession) Refer(q *broker.Queue, r queue.Renumbering, subscribed []broker.Follower) {
	h := handOver{session: p.id, queue: q.ID(), renumbering: r}
	for _, f := range subscribed {
		h.consumers = append(h.consumers, standing{f.Consumer.Number, f.Standing})
	}
	p.server.link.Send(encodeFrame(frameHandOver, &h))
}

// Origins returns the nodes that have a link to this one, itself included.
func (p *Peers) Origins() (all []queue.Origin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.servers {
		if s.from.Run != 0 {
			all = append(all, s.from)
		}
	}
	return all
}

func (c *client) receiveHandOver(body []byte) error {
	h := new(handOver)
	if err := wire.Decode(body, h.Fields); err != nil {
		return err
	}
	c.mu.Lock()
	b := c.bindings[h.session]
	c.mu.Unlock()
	if b != nil && b.session.client != nil {
		b.session.handOver(h)
	}
	return nil
}

// handOver does not wait for the deliveries that have yet to be passed on. They are dropped, and given back with their consumers.
func (s *session) handOver(h *handOver) {
	s.relay.owner.Call(func(w *broker.Worker) {
		if s.relay.subscribing+s.uses > 0 { // an answer that came before it has yet to be acted on
			time.AfterFunc(time.Millisecond, func() { s.handOver(h) })
			return
		}
		q := s.client.peers.cluster.Queue(h.queue)
		if _, lost := s.Site(); q == nil || lost {
			return
		}
		a := adoption{proxy: q.Backend().(*Proxy), relay: s.relay, renumbering: h.renumbering}
		a.proxy.SetHome(0) // the definitions may not have said so yet
		var leaving []*subscription
		for _, c := range h.consumers {
			if sub := s.subscriptions[c.number]; sub != nil {
				leaving = append(leaving, sub)
				a.subscribe(sub.consumer, c.Standing)
			}
		}
		a.finish(w, s)
		for _, sub := range leaving {
			sub.cancel(causeCutOff) // which spares the queue
		}
	})
}

// TakeOver implements broker.Adopter.
func (p *Proxy) TakeOver(w *broker.Worker, owner *broker.Session, r queue.Renumbering, subscribed []broker.Follower) (sources []broker.Source) {
	a := adoption{proxy: p, relay: relayOf(owner), renumbering: r}
	for _, f := range subscribed {
		c := p.newConsumer(f.Consumer)
		c.credit = f.Credit
		a.subscribe(c, f.Standing)
		p.add(c)
		sources = append(sources, c)
	}
	a.finish(w, nil)
	return sources
}

// adoption builds the sessions of one queue for one relay. Nothing else sees them until it is finished, so it takes no locks.
type adoption struct {
	proxy       *Proxy
	relay       *relay
	renumbering queue.Renumbering
	// Gets have a session of their own.
	consuming, getting *session
	// holders has a subscription for each consumer. Its session lists it only if the consumer is subscribed.
	holders map[*broker.Consumer]*subscription
}

func (a *adoption) session(gets bool) *session {
	s := &a.consuming
	if gets {
		s = &a.getting
	}
	if *s == nil {
		*s = &session{relay: a.relay, proxy: a.proxy, gets: gets, handedOverBy: a.renumbering.Run, subscriptions: map[uint64]*subscription{}}
	}
	if a.holders == nil {
		a.holders = map[*broker.Consumer]*subscription{}
	}
	return *s
}

func (a *adoption) subscribe(c *consumer, standing queue.Standing) {
	s := a.session(false)
	sub := s.subscribe(c, c.owner.NewHolder(s))
	sub.accepted, sub.rank, sub.served = true, standing.Rank, standing.Served
	for _, key := range standing.Groups {
		sub.own(key)
	}
	a.holders[c.owner] = sub
}

func (a *adoption) hold(owner *broker.Consumer, seq index.Seq) (*broker.Holder, uint64) {
	s := a.session(owner.Tag == "")
	sub := a.holders[owner]
	if sub == nil {
		sub = &subscription{holder: owner.NewHolder(s)}
		if !s.gets {
			s.lastNumber++
			sub.number = s.lastNumber
		}
		a.holders[owner] = sub
	}
	s.seen++
	s.ledger.add(delivery{tag: s.seen, consumer: sub.number, seq: seq, returns: queue.UnknownReturns})
	return sub.holder, s.seen
}

// finish takes over the deliveries that came by one way. The old queue gets them back only once a leader would be told of them.
func (a *adoption) finish(w *broker.Worker, from broker.Settler) {
	release := a.relay.owner.Rehome(a.proxy.queue, from, a.renumbering, a.hold)
	for _, s := range [...]*session{a.consuming, a.getting} {
		if s == nil {
			continue
		}
		key := sessionKey{proxy: s.proxy, gets: s.gets}
		if a.relay.sessions[key] != nil { // so a leader has come first
			key.late = s
		}
		a.relay.sessions[key] = s
		a.proxy.peers.routes.attach(s)
		s.watch()
	}
	release(w)
}
