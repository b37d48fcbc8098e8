package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/router"
)

// Route is where a message would go.
type Route struct {
	Queues []string    // sorted
	Steps  []RouteStep // nearest first
}

// RouteStep is a binding that a message would follow, or else the way to an alternate exchange.
type RouteStep struct {
	catalog.Binding
	Alternate bool
}

// TestRoute says where a message would end up, after any delay and if it is no duplicate. It changes nothing.
func (c *Client) TestRoute(m Message) (route Route, err error) {
	v := c.vhost
	p, err := m.publishing()
	if err == nil {
		err = cmp.Or(c.CheckExchangeAccess(Write, m.Exchange), p.ReadCopies())
	}
	if err != nil {
		return route, err
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	start := v.exchanges[m.Exchange]
	if start == nil {
		return route, v.exchangeName(m.Exchange).NotFound()
	}
	if err := c.topicGuard(Write, start).checkMessage(p); err != nil {
		return route, err
	}
	exchanges, seen := []*Exchange{start}, map[*Exchange]bool{start: true}
	for i := 0; i < len(exchanges); i++ {
		for _, step := range v.stepsFrom(exchanges[i], p) {
			route.Steps = append(route.Steps, step)
			if !step.ToExchange {
				route.Queues = append(route.Queues, step.Destination)
			} else if x := v.exchanges[step.Destination]; !seen[x] {
				exchanges, seen[x] = append(exchanges, x), true
			}
		}
	}
	slices.Sort(route.Queues)
	route.Queues = slices.Compact(route.Queues)
	return route, nil
}

// stepsFrom needs mu. The exchange's own table picks the destinations. Each of their bindings is then tried alone.
func (v *VHost) stepsFrom(x *Exchange, p *message.Publishing) (steps []RouteStep) {
	keys := [][]byte{p.RoutingKey}
	if x.hashed != nil {
		keys[0] = x.hashed(p, nil)
	} else if x.kind == router.Direct || x.kind == router.Topic {
		keys = append(keys, p.MoreKeys...)
	}
	r := routing{vhost: v}
	for _, key := range keys {
		r.match(x, key, p)
	}
	var defs []catalog.Binding
	seen := map[*endpoint]bool{}
	for _, destination := range r.matches {
		if seen[destination] {
			continue
		}
		seen[destination] = true
		if x.def.Name == "" {
			defs = append(defs, destination.queue.defaultBinding())
		}
		for b := range destination.inbound {
			if b.source == x && b.matches(keys, p.Decoded.Headers) {
				def, _ := b.definition()
				defs = append(defs, def)
			}
		}
	}
	for _, def := range sortBindings(defs) {
		steps = append(steps, RouteStep{Binding: def})
	}
	if len(steps) == 0 && x.alternate != "" && v.exchanges[x.alternate] != nil {
		steps = append(steps, RouteStep{catalog.Binding{VHost: v.name, Source: x.def.Name, Destination: x.alternate, ToExchange: true}, true})
	}
	return steps
}

func (b binding) matches(keys [][]byte, headers frame.Table) bool {
	alone := router.New[int](b.source.kind)
	alone.Bind(0, b.key, frame.Table(b.arguments))
	return slices.ContainsFunc(keys, func(key []byte) bool { return len(alone.Route(nil, key, headers)) > 0 })
}
