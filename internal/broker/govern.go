package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
)

// Applied says which policies govern a queue or an exchange.
type Applied struct {
	Policy, OperatorPolicy string
	// Definition is the two merged, or nil. It is shared, and must not be changed.
	Definition map[string]any
}

func (a *Applied) public() Applied {
	if a == nil {
		return Applied{}
	}
	return *a
}

// settings are what the catalog says of a vhost, parsed. They are never changed, only replaced.
type settings struct {
	defaultQuorum, tracing    bool
	maxConnections, maxQueues int64
	policies                  []*policy // by name
	merged                    sync.Map  // from [2]*policy to the *Applied that their queues share
}

// DefaultQueueType returns the type that a vhost's queues have unless they name one: the vhost's own, or else the node's.
func (b *Broker) DefaultQueueType(def catalog.VHost) string {
	if def.DefaultQueueType == "undefined" {
		def.DefaultQueueType = ""
	}
	return queueType(cmp.Or(def.DefaultQueueType, b.opts.DefaultQueueType) == "quorum")
}

// newSettings takes the vhost's own parameters, which have been checked.
func (b *Broker) newSettings(def catalog.VHost, parameters []catalog.Parameter) *settings {
	s := &settings{tracing: def.Tracing, maxConnections: unlimited, maxQueues: unlimited}
	s.defaultQuorum = b.DefaultQueueType(def) == "quorum"
	for _, p := range parameters {
		switch {
		case p.Component == ComponentPolicy || p.Component == ComponentOperatorPolicy:
			s.policies = append(s.policies, b.loadPolicy(p))
		case p.Component == ComponentVHostLimits && p.Name == VHostLimitsName:
			value, _ := decodeJSON(p.Value)
			limits, _ := parseLimits(p.Name, value, limitConnections, limitQueues)
			s.maxConnections, s.maxQueues = limitOf(limits, limitConnections), limitOf(limits, limitQueues)
		}
	}
	slices.SortFunc(s.policies, func(a, b *policy) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

func (b *Broker) parametersByVHost() map[string][]catalog.Parameter {
	parameters := map[string][]catalog.Parameter{}
	for _, p := range catalog.All[catalog.Parameter](b.catalog) {
		parameters[p.VHost] = append(parameters[p.VHost], p)
	}
	return parameters
}

// choose merges the policy and the operator policy of the highest priority that pass a test. It returns nil if none does.
func (s *settings) choose(covers func(*policy) bool) *Applied {
	var best [2]*policy
	for _, p := range s.policies {
		rival := &best[0]
		if p.Operator {
			rival = &best[1]
		}
		if (*rival == nil || p.Priority > (*rival).Priority) && covers(p) {
			*rival = p
		}
	}
	if best == [2]*policy{} {
		return nil
	}
	applied, ok := s.merged.Load(best)
	if !ok {
		applied, _ = s.merged.LoadOrStore(best, mergePolicies(best[0], best[1]))
	}
	return applied.(*Applied)
}

// mergePolicies takes the stricter of two limits, and otherwise the operator's value. Either policy may be nil.
func mergePolicies(user, operator *policy) *Applied {
	a := &Applied{Definition: map[string]any{}}
	if user != nil {
		a.Policy = user.Name
		maps.Copy(a.Definition, user.Definition)
	}
	if operator != nil {
		a.OperatorPolicy = operator.Name
		for key, value := range operator.Definition {
			theirs, bothLimits := jsonInt(a.Definition[key])
			if ours, _ := jsonInt(value); !bothLimits || key == "queue-version" || stricter(ours, theirs) == ours {
				a.Definition[key] = value
			}
		}
	}
	return a
}

// stricter takes a negative limit for none.
func stricter(a, b int64) int64 {
	if a < 0 || b < 0 {
		return max(a, b)
	}
	return min(a, b)
}

// overlay returns a queue's arguments as its policies change them. Of two limits
// the stricter holds. Otherwise an argument wins, except for a quorum queue's overflow.
func (a *Applied) overlay(arguments frame.Table, quorum bool) frame.Table {
	for key, value := range a.Definition {
		if !policyKeys[key].effective {
			continue
		}
		name := "x-" + key
		declared, present := arguments.Get(name)
		if text, ok := value.(string); ok {
			if !present || quorum && key == "overflow" {
				arguments = arguments.With(name, frame.String(text))
			}
			continue
		}
		n, _ := jsonInt(value)
		switch key {
		case "consumer-timeout":
			n = min(max(n, 1), message.MaxTTL)
		case "message-ttl", "expires":
			n = min(n, message.MaxTTL)
		}
		if limit, ok := declared.Int(); ok {
			n = stricter(n, limit)
		}
		arguments = arguments.With(name, frame.Long(n))
	}
	if _, ok := arguments.Get("x-dead-letter-exchange"); !ok {
		arguments = arguments.Without("x-dead-letter-routing-key")
	}
	return arguments
}

// rulesUnder returns what governs the queue under some settings, and the rules that follow.
func (q *Queue) rulesUnder(s *settings) (*Applied, *rules) {
	applied, arguments := s.choose(func(p *policy) bool { return p.coversQueue(q.def.Name, q.quorum) }), q.def.Arguments
	if applied != nil {
		arguments = applied.overlay(arguments, q.quorum)
	}
	r, err := parseRules(q.name(), arguments)
	if err != nil { // both the arguments and the policies have been checked
		panic(err)
	}
	return applied, r
}

// govern needs vhost.mu.
func (x *Exchange) govern(applied *Applied) {
	x.policy = applied
	if _, declared := x.def.Arguments.Get(alternateArgument); !declared && x.def.Name != "" { // as in RabbitMQ, the default exchange has no alternate
		x.alternate, _ = applied.public().Definition[alternateArgument].(string)
	}
}

func (s *settings) forExchange(name string) *Applied {
	return s.choose(func(p *policy) bool { return p.coversExchange(name) })
}

func (v *VHost) governExchanges() {
	s := v.settings.Load()
	for _, x := range v.allExchanges() {
		applied := s.forExchange(x.def.Name)
		v.mu.Lock()
		x.govern(applied)
		v.mu.Unlock()
	}
}

// applyPolicies needs Broker.defining. It brings the vhost's queues and exchanges under its settings, one at a time.
func (v *VHost) applyPolicies() {
	defer v.broker.watch.settingsChanged()
	v.governExchanges()
	s, w := v.settings.Load(), v.broker.borrowWorker()
	defer v.broker.returnWorker(w)
	w.patient = true
	for _, q := range v.sortedQueues() {
		applied, r := q.rulesUnder(s)
		copies := []*Queue{q}
		if replica := q.behind.Load(); replica != nil {
			copies = append(copies, replica.queue)
		}
		for _, q := range copies {
			for !q.adopt(w, applied, r) && !v.broker.interrupted() {
				w.now = v.broker.clock.now()
			}
		}
	}
}

// trimSlice is about how many messages a lowered limit drops under one hold of the queue's lock.
const trimSlice = 16 * index.ChunkSize

// adopt gives the queue new rules. It lowers a limit by one slice at most, and reports whether that was all.
func (q *Queue) adopt(w *Worker, applied *Applied, r *rules) (done bool) {
	defer w.finish()
	q.Lock()
	defer q.unlock(w)
	if r.expires != q.rules.expires {
		q.usedAt = w.now
	}
	q.policy, q.rules = applied, r
	ready := q.Index.Ready()
	if r.overflow != overflowDropHead || ready.Count <= trimSlice || !q.exceeds(0, 0) {
		q.trim(w)
		return true
	}
	step := *r
	step.maxLength = max(r.maxLength, int64(ready.Count-trimSlice))
	step.maxBytes = max(r.maxBytes, ready.Bytes-max(ready.Bytes/int64(ready.Count), 1)*trimSlice)
	q.rules = &step
	q.trim(w)
	done = q.Index.Ready() == ready
	if done { // storage is resting, or the rest wait for their retry time
		q.rules = r
	}
	return done
}
