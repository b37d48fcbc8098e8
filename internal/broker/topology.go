package broker

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/router"
)

// checkShort is for names and keys, which must fit in an AMQP frame wherever they come from.
func checkShort(what, text string) error {
	if len(text) > math.MaxUint8 || !utf8.ValidString(text) {
		return amqperr.Preconditionf("%s must be UTF-8 of at most 255 bytes", what)
	}
	return nil
}

// withDefaultType gives a queue the vhost's type, if it names none and could be of that type.
func (s *settings) withDefaultType(def catalog.Queue) catalog.Queue {
	if _, typed := def.Arguments.Get(typeArgument); !typed && s.defaultQuorum && def.Durable && !def.Exclusive && !def.AutoDelete {
		def.Arguments = def.Arguments.With(typeArgument, frame.String("quorum"))
	}
	return def
}

// checkNewQueue needs mu. It takes the number of queues that the vhost would have before this one.
func (v *VHost) checkNewQueue(def catalog.Queue, named bool, s *settings, others int) (*rules, error) {
	name := v.queueName(def.Name)
	if err := cmp.Or(v.checkAlive(), checkShort("queue name", def.Name)); err != nil {
		return nil, err
	}
	r, err := parseRules(name, def.Arguments)
	if err == nil {
		err = checkQueueSelector(name, def.Arguments)
	}
	switch {
	case err != nil:
		return nil, err
	case r.deduplicate && !v.broker.FeatureEnabled(FeatureDeduplication):
		return nil, invalidArgument(name, "x-message-deduplication", string(FeatureDeduplication)+" is disabled")
	case int64(others) >= s.maxQueues:
		return nil, amqperr.Preconditionf("cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", def.Name, v.name, s.maxQueues)
	case r.quorum:
		return r, checkQuorum(name, def, named)
	}
	return r, nil
}

func (v *VHost) checkAlive() error {
	if v.deleted.Load() {
		return amqperr.Errorf(frame.ConnectionForced, "vhost '%s' is down", v.name)
	}
	return nil
}

// addQueue needs mu. It takes the rules of the queue's own arguments.
func (v *VHost) addQueue(def catalog.Queue, r *rules) *Queue {
	q := v.newQueue(def, r)
	if s := v.settings.Load(); len(s.policies) > 0 {
		applied, governed := q.rulesUnder(s)
		q.Lock() // the store knows of it already
		q.policy, q.rules = applied, governed
		q.Unlock()
	}
	if c := v.broker.cluster.Load(); c != nil {
		c.enter(q, c.placementOf(def))
	}
	v.queues[def.Name] = q
	v.followVirtualTopic(q)
	v.roster.note(def.Name)
	v.broker.watch.topologyChanged()
	return q
}

// prepareExchange needs mu. It makes an exchange that is not yet in the vhost.
func (v *VHost) prepareExchange(def catalog.Exchange) (*Exchange, error) {
	if err := cmp.Or(v.checkAlive(), checkShort("exchange name", def.Name), v.broker.checkFeatures(def)); err != nil {
		return nil, err
	}
	def.VHost, def.Arguments, def.QueueID = v.name, slices.Clone(def.Arguments), 0
	if def.Type == delayedType || keepsKeysOnDisk(def) {
		def.QueueID = v.newQueueID(def.Durable)
	}
	return v.newExchange(def)
}

func checkBinding(kind router.Kind, def catalog.Binding) error {
	if err := router.CheckBinding(kind, def.Key, def.Arguments); err != nil {
		return amqperr.Preconditionf("%s", err)
	}
	return checkShort("routing key", def.Key)
}

// topologyPlan is the exchanges, queues and bindings that one Define adds to a vhost. Its methods need VHost.mu.
type topologyPlan struct {
	defs []catalog.Definition // bindings last

	commands  []catalog.Command
	exchanges map[string]*Exchange
	queues    map[string]plannedQueue
	bindings  []catalog.Binding
}

type plannedQueue struct {
	def   catalog.Queue
	rules *rules
}

func (t *topologyPlan) check(v *VHost, s *settings) (err error) {
	t.commands, t.exchanges, t.queues = nil, map[string]*Exchange{}, map[string]plannedQueue{}
	for i := 0; i < len(t.defs) && err == nil; i++ {
		switch def := t.defs[i].(type) {
		case catalog.Exchange:
			err = t.addExchange(v, def)
		case catalog.Queue:
			err = t.addQueue(v, s, def)
		case catalog.Binding:
			err = t.addBinding(v, def)
		}
	}
	return err
}

func isReserved(name string) bool { return name == "" || strings.HasPrefix(name, reservedPrefix) }

func (t *topologyPlan) exchange(v *VHost, name string) *Exchange {
	return cmp.Or(v.exchanges[name], t.exchanges[name])
}

func (t *topologyPlan) queue(v *VHost, name string) (def catalog.Queue, ok bool) {
	if q := v.queues[name]; q != nil {
		return q.def, true
	}
	planned, ok := t.queues[name]
	return planned.def, ok
}

func (t *topologyPlan) keep(v *VHost, def catalog.Definition, durable bool) {
	if v.broker.catalogues(durable) {
		t.commands = append(t.commands, catalog.Put(def))
	}
}

func (t *topologyPlan) addExchange(v *VHost, def catalog.Exchange) error {
	if isReserved(def.Name) || t.exchange(v, def.Name) != nil {
		return nil
	}
	x, err := v.prepareExchange(def)
	if err == nil {
		t.exchanges[def.Name] = x
		t.keep(v, x.def, def.Durable)
	}
	return err
}

func (t *topologyPlan) addQueue(v *VHost, s *settings, def catalog.Queue) error {
	if _, exists := t.queue(v, def.Name); exists || isReserved(def.Name) {
		return nil
	}
	def.Exclusive, def.Arguments = false, slices.Clone(def.Arguments)
	def = s.withDefaultType(def)
	r, err := v.checkNewQueue(def, true, s, len(v.queues)+len(t.queues))
	if err == nil {
		def.ID = v.newQueueID(def.Durable)
		t.queues[def.Name] = plannedQueue{def, r}
		t.commands = append(t.commands, v.defineQueue(def, r, s)...)
	}
	return err
}

func (t *topologyPlan) addBinding(v *VHost, def catalog.Binding) error {
	q, hasQueue := t.queue(v, def.Destination)
	source, x := t.exchange(v, def.Source), t.exchange(v, def.Destination)
	switch {
	case touchesDefault(def), !def.ToExchange && !hasQueue && isReserved(def.Destination): // whose queue was skipped
		return nil
	case source == nil:
		return v.exchangeName(def.Source).NotFound()
	case def.ToExchange && x == nil:
		return v.exchangeName(def.Destination).NotFound()
	case !def.ToExchange && !hasQueue:
		return v.queueName(def.Destination).NotFound()
	}
	def.Arguments = def.Arguments.Sorted()
	t.bindings = append(t.bindings, def)
	t.keep(v, def, source.def.Durable && (def.ToExchange && x.def.Durable || !def.ToExchange && q.Durable))
	return checkBinding(source.kind, def)
}

func (t *topologyPlan) install(v *VHost) {
	for _, x := range t.exchanges {
		v.addExchange(x)
	}
	for _, planned := range t.queues {
		v.addQueue(planned.def, planned.rules).touch()
	}
	v.counters[queuesCreated].Add(uint64(len(t.queues)))
	for _, def := range t.bindings {
		if b, err := v.resolve(def); err == nil && !b.exists() {
			b.attach()
		}
	}
}
