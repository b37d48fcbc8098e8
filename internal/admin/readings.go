package admin

import (
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
)

// The Read methods take what another operation has returned, so the actor is known to see it.

// ReadQueue returns a queue's stats. It leaves them in r, since a list may have a great many.
func (a *Actor) ReadQueue(q *broker.QueueInfo, r *Reading) {
	r.Now, r.trends = queueStats(q), r.trends[:0]
	if r.Now == (Stats{}) {
		return
	}
	s := a.service.sampler
	s.lock()
	defer s.mu.Unlock()
	s.queues.read(q.ID, r)
}

// WatchQueue is ReadQueue, and has the queue keep history from now on.
func (a *Actor) WatchQueue(q *broker.QueueInfo, r *Reading) {
	r.Now, r.trends = queueStats(q), r.trends[:0]
	s := a.service.sampler
	s.lock()
	defer s.mu.Unlock()
	s.queues.watch(q.ID, s.whole.observed, &r.Now)
	s.queues.read(q.ID, r)
}

// ReadExchange returns an exchange's stats.
func (a *Actor) ReadExchange(x *broker.ExchangeInfo) *Reading {
	s, r := a.service.sampler, &Reading{Now: exchangeStats(x)}
	s.exchanges.read(s, exchangeKey{x.VHost, x.Name}, r)
	return r
}

// ReadConnection returns a connection's stats.
func (a *Actor) ReadConnection(c *broker.ConnectionInfo) *Reading {
	s, r := a.service.sampler, &Reading{Now: connectionStats(c)}
	s.connections.read(s, c.ID, r)
	return r
}

// ReadChannel returns a channel's stats.
func (a *Actor) ReadChannel(ch *broker.ChannelInfo) *Reading {
	s, r := a.service.sampler, &Reading{Now: channelStats(ch)}
	s.channels.read(s, ch.ID, r)
	return r
}

// Summary is the state of some vhosts, taken together.
type Summary struct {
	Reading
	Connections, Channels, Consumers, Exchanges, Queues int
}

func (sum *Summary) add(t broker.Totals) {
	sum.Now.addTotals(t)
	sum.Connections += t.Connections
	sum.Channels += t.Channels
	sum.Consumers += t.Consumers
	sum.Exchanges += t.Exchanges
	sum.Queues += t.Queues
}

// ReadVHosts returns the sum of some vhosts' stats.
func (a *Actor) ReadVHosts(vhosts ...catalog.VHost) *Summary {
	a.broker.RefreshStats()
	s, sum := a.service.sampler, &Summary{}
	for _, v := range vhosts {
		sum.add(a.broker.Totals(v.Name))
		s.vhosts.read(s, v.Name, &sum.Reading)
	}
	return sum
}

// Overview returns the stats of the node to a monitor, and to others those of their vhosts.
func (a *Actor) Overview() *Summary {
	if !a.Has(Monitoring) {
		return a.ReadVHosts(a.VHosts()...)
	}
	a.broker.RefreshStats()
	s, sum, status := a.service.sampler, &Summary{}, a.service.node.Status()
	sum.add(a.broker.Totals(""))
	sum.Now.setResources(&status)
	s.lock()
	defer s.mu.Unlock()
	sum.follow(*s.whole)
	return sum
}
