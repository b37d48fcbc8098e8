package broker

import (
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/tasks"
)

// changeWatch tells the bridges when to read the definitions again.
type changeWatch struct {
	changed    tasks.Signal
	federating atomic.Bool
}

func (w *changeWatch) settingsChanged() {
	w.changed.Notify()
}

func (w *changeWatch) topologyChanged() {
	if w.federating.Load() {
		w.settingsChanged()
	}
}

// Changes is for one receiver. It is signalled after a parameter or a vhost has changed and,
// while the last call of Federated found a policy that federates, after the topology has.
func (b *Broker) Changes() <-chan struct{} { return b.watch.changed }

// Federated is an exchange or a queue to which a policy gives upstreams.
type Federated struct {
	VHost, Name, Policy string
	// Queue is nil for an exchange.
	Queue *Queue
	policy.Upstreams
}

// Federated lists them all. As in RabbitMQ, it leaves out what is internal.
func (b *Broker) Federated() (all []Federated) {
	b.watch.federating.Store(true) // before anything is read, so that no change falls between
	found := false
	for _, v := range b.vhostsNamed("") {
		if v.settings.Load().Federates() {
			found, all = true, v.appendFederated(all)
		}
	}
	b.watch.federating.Store(found)
	return all
}

func (v *VHost) appendFederated(all []Federated) []Federated {
	parsed := map[*policy.Applied]*Federated{nil: nil}
	add := func(name string, q *Queue, applied *policy.Applied) {
		f, known := parsed[applied]
		if !known {
			if upstreams, federates := applied.Upstreams(); federates {
				f = &Federated{Policy: applied.Policy, Upstreams: upstreams}
			}
			parsed[applied] = f
		}
		if f != nil {
			f.VHost, f.Name, f.Queue = v.name, name, q
			all = append(all, *f)
		}
	}
	for _, x := range v.allExchanges() {
		v.mu.RLock()
		applied := x.policy
		v.mu.RUnlock()
		if x.def.Name != "" && !x.def.Internal {
			add(x.def.Name, nil, applied)
		}
	}
	for _, q := range v.sortedQueues() {
		if _, internal := q.def.Arguments.Get(PurposeArgument); !internal {
			add(q.def.Name, q, q.Policy())
		}
	}
	return all
}

// Starved reports whether the queue has nothing ready for a consumer that could take more.
// Consumers of negative priority, as the links of other brokers are, do not count.
// In a cluster it is true only on the node that serves the queue.
func (q *Queue) Starved() bool { return q.messages().Starved() }

// MaxLength returns the queue's limit in messages, or a number beyond any.
func (q *Queue) MaxLength() int64 { return q.messages().Rules().MaxLength }

// HasRoom reports whether the queue could take more messages without refusing or dropping one.
// In a cluster only the node that serves it can tell, and the others say that it could.
func (q *Queue) HasRoom(count int, bytes int64) bool { return q.messages().HasRoom(count, bytes) }

// WouldRefuse reports whether a message is routed to a queue that would refuse so many more messages and bytes.
// It needs only the exchange, the routing key and the encoded properties.
func (b *Broker) WouldRefuse(vhost string, p *message.Publishing, count int, bytes int64) bool {
	v := b.VHost(vhost)
	if v == nil || p.Decoded.Decode(p.View()) != nil || p.ReadCopies() != nil {
		return false
	}
	var r routing
	r.enter(v)
	if x := v.exchanges[string(p.Exchange)]; x != nil {
		r.find(x, p, b.clock.Now())
	}
	r.leave()
	r.seenKeys.resolve(nil, false) // a deduplicating exchange must not remember it
	return slices.ContainsFunc(r.queues, func(q *Queue) bool { return q.rules().Rejects() && !q.HasRoom(count, bytes) })
}

// PublishOnlyTo makes all that an operator's client publishes go to one queue, whatever
// exchange and keys it names, which the message keeps. It must come before the client's sessions.
func (c *Client) PublishOnlyTo(queue string) { c.onlyQueue = queue }

// redirectingExchange stands in for the exchange of a name.
func (c *Client) redirectingExchange(name []byte) *Exchange {
	return &Exchange{def: catalog.Exchange{VHost: c.vhost.name, Name: string(name)}, intercept: func(r *routing, p *message.Publishing, now int64) bool {
		if q := r.vhost.queues[c.onlyQueue]; q != nil {
			r.add(&q.endpoint)
		}
		if anySelective(r.queues) { // so that what the selector turns down has no route, and is returned
			r.applySelectors(p, now)
		}
		return true
	}}
}
