package remote

import (
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/wire"
)

// sessionWindow is how many bytes a proxySession sends ahead of what the other node has passed on to its client.
const sessionWindow = 2 << 20

// proxySession is the serving end of a session. server.mu guards it.
type proxySession struct {
	*broker.ProxySession
	server    *server
	id        uint64
	consumers map[uint64]*broker.Consumer
	window    int
	// last is the consumer that the frame being written has named last.
	last *broker.Consumer
}

// newSession needs mu.
func (s *server) newSession(id uint64, q *broker.Queue) *proxySession {
	session := &proxySession{server: s, id: id, consumers: map[uint64]*broker.Consumer{}, window: sessionWindow}
	session.ProxySession = broker.NewProxySession(q, session)
	s.sessions[id] = session
	return session
}

// Wake implements broker.Waker.
func (p *proxySession) Wake() {
	s := p.server
	s.waking.Lock()
	s.awake = append(s.awake, p)
	s.waking.Unlock()
	s.woken.Notify()
}

func (p *proxySession) reopen(bytes int) {
	wasClosed := p.window <= 0
	p.window += bytes
	if wasClosed {
		p.Wake()
	}
}

// deliverUntil gives each session that is woken its turn.
func (s *server) deliverUntil(ended <-chan struct{}) {
	var sessions []*proxySession
	for {
		select {
		case <-ended:
			return
		case <-s.woken:
		}
		s.waking.Lock()
		sessions, s.awake = s.awake, sessions[:0]
		s.waking.Unlock()
		for _, session := range sessions {
			session.flush()
		}
		clear(sessions)
	}
}

func (p *proxySession) flush() {
	s := p.server
	s.lock()
	defer s.mu.Unlock()
	if p.Closed() {
		return
	}
	s.out = wire.AppendUint(append(s.out[:0], byte(frameDeliver)), deliverSession, p.id)
	p.Deliver(s.worker, (*sink)(p))
	if p.last != nil {
		s.link.Send(s.out)
	}
	p.last = nil
	if cap(s.out) > 2*sessionWindow {
		s.out = nil
	}
}

// sink is a proxySession as broker.Sink. It writes a frameDeliver.
type sink proxySession

func (k *sink) Congested() bool { return k.window <= 0 }

func (k *sink) Deliver(c *broker.Consumer, d *broker.Delivery) (congested bool) {
	k.server.out = appendDelivery(k.name(c), d)
	k.window -= windowCost(d)
	return k.window <= 0
}

func (k *sink) Cancelled(c *broker.Consumer) {
	delete(k.consumers, c.Number)
	k.server.out = appendEnding(k.name(c), c.Moved())
}

// name returns the frame, in which what follows is a consumer's.
func (k *sink) name(c *broker.Consumer) []byte {
	if c == k.last {
		return k.server.out
	}
	k.last = c
	return wire.AppendUint(k.server.out, deliverConsumer, c.Number)
}

func appendEnding(b []byte, moved bool) []byte {
	if moved {
		return wire.AppendUint(b, deliverEnding, endingMoved)
	}
	return wire.AppendUint(b, deliverEnding, endingCancelled)
}

// repeat runs a step under the server's lock, again and again for as long as it returns something to wait for.
func (p *proxySession) repeat(step func(w *broker.Worker) (wait func())) {
	for s := p.server; !s.peers.broker.Env().Stopping(); {
		var wait func()
		s.lock()
		if !p.Closed() {
			wait = step(s.worker)
		}
		s.mu.Unlock()
		if wait == nil {
			return
		}
		wait()
	}
}
