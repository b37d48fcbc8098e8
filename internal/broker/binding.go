package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
)

// endpoint is a queue or an exchange as the destination of bindings. VHost.mu guards inbound.
type endpoint struct {
	queue    *Queue
	exchange *Exchange
	inbound  map[binding]struct{}
}

// String is the stable name by which a consistent-hash exchange places keys.
func (e *endpoint) String() string {
	if e.queue != nil {
		return "q" + e.queue.def.Name
	}
	return "x" + e.exchange.def.Name
}

type binding struct {
	source         *Exchange
	destination    *endpoint
	key, arguments string
}

// resolve needs mu.
func (v *VHost) resolve(def catalog.Binding) (binding, error) {
	b := binding{source: v.exchanges[def.Source], key: def.Key, arguments: string(def.Arguments.Sorted())}
	if b.source == nil {
		return b, v.exchangeName(def.Source).NotFound()
	}
	if !def.ToExchange {
		q := v.queues[def.Destination]
		if q == nil {
			return b, v.queueName(def.Destination).NotFound()
		}
		b.destination = &q.endpoint
	} else if x := v.exchanges[def.Destination]; x != nil {
		b.destination = &x.endpoint
	} else {
		return b, v.exchangeName(def.Destination).NotFound()
	}
	return b, nil
}

// definition also reports whether both ends of the binding are durable.
func (b binding) definition() (def catalog.Binding, durable bool) {
	def = catalog.Binding{VHost: b.source.def.VHost, Source: b.source.def.Name, Key: b.key, Arguments: frame.Table(b.arguments)}
	if q := b.destination.queue; q != nil {
		def.Destination, durable = q.def.Name, q.def.Durable
	} else {
		x := b.destination.exchange
		def.Destination, def.ToExchange, durable = x.def.Name, true, x.def.Durable
	}
	return def, durable && b.source.def.Durable
}

func (b binding) exists() bool {
	_, ok := b.source.outbound[b]
	return ok
}

func (b binding) attach() {
	if b.exists() { // the catalog may also hold one that follows from a queue's name
		return
	}
	if b.source.outbound == nil {
		b.source.outbound = map[binding]struct{}{}
	}
	if b.destination.inbound == nil {
		b.destination.inbound = map[binding]struct{}{}
	}
	b.source.outbound[b], b.destination.inbound[b] = struct{}{}, struct{}{}
	b.source.table.Bind(b.destination, b.key, frame.Table(b.arguments))
	b.source.watch.topologyChanged()
}

func (b binding) detach() {
	delete(b.source.outbound, b)
	delete(b.destination.inbound, b)
	b.source.table.Unbind(b.destination, b.key, frame.Table(b.arguments))
	b.source.watch.topologyChanged()
}

func (b binding) checkOwner(c *Client) error {
	if q := b.destination.queue; q != nil {
		return q.checkOwner(c)
	}
	return nil
}

func touchesDefault(def catalog.Binding) bool {
	return def.Source == "" || def.ToExchange && def.Destination == ""
}

// Bind adds a binding, unless it exists.
func (c *Client) Bind(def catalog.Binding) error {
	if err := c.authorizeBinding(def); err != nil {
		return err
	}
	return c.change(func(change *change) error { return c.planBind(change, def) })
}

func (c *Client) planBind(change *change, def catalog.Binding) error {
	v := c.vhost
	b, err := v.resolve(def)
	if err == nil {
		err = b.checkOwner(c)
	}
	if err != nil || b.exists() {
		return err
	}
	if err := checkBinding(b.source.kind, def); err != nil {
		return err
	}
	change.put(b.definition())
	return nil
}

// Unbind removes a binding. A missing one is no error.
func (c *Client) Unbind(def catalog.Binding) error {
	if err := c.authorizeBinding(def); err != nil {
		return err
	}
	return c.change(func(change *change) error { return c.planUnbind(change, def) })
}

func (c *Client) planUnbind(change *change, def catalog.Binding) error {
	v := c.vhost
	b, missing := v.resolve(def)
	if missing != nil || !b.exists() {
		return nil
	}
	if err := b.checkOwner(c); err != nil {
		return err
	}
	r := removal{change: change}
	r.binding(b)
	return nil
}
