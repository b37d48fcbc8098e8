package broker

import (
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

// DefaultQueueType returns the type that a vhost's queues have unless they name one: the vhost's own, or else the node's.
func (b *Broker) DefaultQueueType(def catalog.VHost) string { return b.defaultQueueType(def).String() }

func (b *Broker) defaultQueueType(def catalog.VHost) policy.QueueType {
	if kind, named := policy.ParseQueueType(def.DefaultQueueType); named {
		return kind
	}
	kind, _ := policy.ParseQueueType(b.opts.DefaultQueueType)
	return kind
}

func (b *Broker) newSettings(def catalog.VHost, parameters []catalog.Parameter) *policy.Settings {
	return policy.NewSettings(def, parameters, b.defaultQueueType(def), b.log)
}

func (b *Broker) parametersByVHost() map[string][]catalog.Parameter {
	parameters := map[string][]catalog.Parameter{}
	for _, p := range catalog.All[catalog.Parameter](b.catalog) {
		parameters[p.VHost] = append(parameters[p.VHost], p)
	}
	return parameters
}

// Policies returns the policies, or the operator policies, of a vhost or with "" of all, by vhost and name.
// The caller must not change their definitions.
func (b *Broker) Policies(vhost string, operator bool) (policies []policy.Policy) {
	for _, v := range b.vhostsNamed(vhost) {
		policies = append(policies, v.settings.Load().Policies(operator)...)
	}
	return policies
}

// setPolicy needs VHost.mu.
func (x *Exchange) setPolicy(applied *policy.Applied) {
	x.policy = applied
	if _, declared := x.def.Arguments.Get(alternateArgument); !declared && x.def.Name != "" { // as in RabbitMQ, the default exchange has no alternate
		x.alternate = applied.Text(alternateArgument)
	}
}

func (v *VHost) applyExchangePolicies() {
	s := v.settings.Load()
	for _, x := range v.allExchanges() {
		applied := s.ForExchange(x.def.Name)
		v.mu.Lock()
		x.setPolicy(applied)
		v.mu.Unlock()
	}
}

// applyPolicies needs Broker.defining. It brings the vhost's queues and exchanges under its settings, one at a time.
func (v *VHost) applyPolicies() {
	v.applyExchangePolicies()
	s, w := v.settings.Load(), v.broker.borrowWorker()
	defer v.broker.returnWorker(w)
	w.MayBlock = true
	for _, q := range v.sortedQueues() {
		applied := s.ForQueue(q.def.Name, q.kind)
		q.policy.Store(applied)
		rules := applied.Rules(q.Resource(), q.kind, q.def.Arguments)
		for _, messages := range q.allMessages() {
			for !messages.SetRules(&w.Work, rules) && !v.broker.env.Stopping() {
				w.finish()
				w.ReadClock()
			}
			w.finish()
		}
	}
}
