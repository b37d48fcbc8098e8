package broker

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/pattern"
)

// The policy keys that federate a queue or an exchange. A policy has at most one.
const (
	keyUpstream        = "federation-upstream"
	keyUpstreamSet     = "federation-upstream-set"
	keyUpstreamPattern = "federation-upstream-pattern"
)

// lookout tells the bridges when to read the definitions again.
type lookout struct {
	changed    chan struct{}
	federating atomic.Bool
}

func (w *lookout) settingsChanged() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *lookout) topologyChanged() {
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
	// One of these says which upstreams.
	Upstream, Set string
	Matches       func(upstream string) bool
}

func federationKeys(definition map[string]any) int {
	return len(definition) - len(without(definition, keyUpstream, keyUpstreamSet, keyUpstreamPattern))
}

func isPattern(value any) bool {
	text, ok := value.(string)
	_, err := pattern.Compile(text)
	return ok && err == nil
}

// Federated lists them all. As in RabbitMQ, it leaves out what is internal.
func (b *Broker) Federated() (all []Federated) {
	b.watch.federating.Store(true) // before anything is read, so that no change falls between
	found := false
	for _, v := range b.vhostsNamed("") {
		if slices.ContainsFunc(v.settings.Load().policies, func(p *policy) bool { return federationKeys(p.Definition) > 0 }) {
			found, all = true, v.appendFederated(all)
		}
	}
	b.watch.federating.Store(found)
	return all
}

func (v *VHost) appendFederated(all []Federated) []Federated {
	parsed := map[*Applied]*Federated{nil: nil}
	add := func(name string, q *Queue, applied *Applied) {
		f, known := parsed[applied]
		if !known {
			f = applied.federation()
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
		q.Lock()
		applied := q.policy
		q.Unlock()
		if _, internal := q.def.Arguments.Get(PurposeArgument); !internal {
			add(q.def.Name, q, applied)
		}
	}
	return all
}

func (a *Applied) federation() *Federated {
	if federationKeys(a.Definition) == 0 {
		return nil
	}
	f := &Federated{Policy: a.Policy}
	f.Upstream, _ = a.Definition[keyUpstream].(string)
	f.Set, _ = a.Definition[keyUpstreamSet].(string)
	if text, ok := a.Definition[keyUpstreamPattern].(string); ok {
		p, _ := pattern.Compile(text) // the policy has been checked
		f.Matches = p.Matches
	}
	return f
}

// Starved reports whether the queue has nothing ready for a consumer that could take more.
// Consumers of negative priority, as the links of other brokers are, do not count.
// In a cluster it is true only on the node that serves the queue.
func (q *Queue) Starved() bool {
	q = q.withMessages()
	q.Lock()
	defer q.Unlock()
	return q.serves() && !q.suspended && q.Index.Ready().Count == 0 && slices.ContainsFunc(q.consumers, func(c *Consumer) bool {
		return c.priority >= 0 && c.hasCredit() && (!q.rules.singleActive || q.active == c)
	})
}

// withMessages returns the queue that keeps this one's messages on this node: its replica, if it has one.
func (q *Queue) withMessages() *Queue {
	if r := q.behind.Load(); r != nil {
		return r.queue
	}
	return q
}

// MaxLength returns the queue's limit in messages, or a number beyond any.
func (q *Queue) MaxLength() int64 {
	q = q.withMessages()
	q.Lock()
	defer q.Unlock()
	return q.rules.maxLength
}

// HasRoom reports whether the queue could take more messages without refusing or dropping one.
// In a cluster only the node that serves it can tell, and the others say that it could.
func (q *Queue) HasRoom(count int, bytes int64) bool {
	q = q.withMessages()
	q.Lock()
	defer q.Unlock()
	return q.deleted || !q.serves() || !q.exceeds(count, bytes)
}

// WouldRefuse reports whether a message is routed to a queue that would refuse so many more messages and bytes.
// It needs only the exchange, the routing key and the encoded properties.
func (b *Broker) WouldRefuse(vhost string, p *message.Publishing, count int, bytes int64) bool {
	v := b.VHost(vhost)
	if v == nil || p.Decoded.Decode(p.Properties) != nil || p.ReadCopies() != nil {
		return false
	}
	var r routing
	r.enter(v)
	if x := v.exchanges[string(p.Exchange)]; x != nil {
		r.find(x, p, b.clock.now())
	}
	r.leave()
	r.sightings.judge(nil, false) // a deduplicating exchange must not remember it
	return slices.ContainsFunc(r.queues, func(q *Queue) bool { return q.withMessages().mayRefuse() && !q.HasRoom(count, bytes) })
}

// PublishOnlyTo makes all that an operator's client publishes go to one queue, whatever
// exchange and keys it names, which the message keeps. It must come before the client's sessions.
func (c *Client) PublishOnlyTo(queue string) { c.funnel = queue }

// funnelAs stands in for the exchange of a name.
func (c *Client) funnelAs(name []byte) *Exchange {
	return &Exchange{def: catalog.Exchange{VHost: c.vhost.name, Name: string(name)}, intercept: func(r *routing, p *message.Publishing) bool {
		if q := r.vhost.queues[c.funnel]; q != nil {
			r.add(&q.endpoint)
		}
		if anySelective(r.queues) { // so that what the selector turns down has no route, and is returned
			r.applySelectors(p)
		}
		return true
	}}
}

func checkOneFederationKey(definition map[string]any) (why string) {
	if federationKeys(definition) > 1 {
		return fmt.Sprintf("cannot specify %s, %s or %s together", keyUpstream, keyUpstreamSet, keyUpstreamPattern)
	}
	return ""
}
