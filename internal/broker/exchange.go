package broker

import (
	"strings"
	"sync/atomic"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/router"
)

const alternateArgument = "alternate-exchange"

// Exchange routes messages. VHost.mu guards its bindings, policy and alternate; the rest never changes.
type Exchange struct {
	endpoint
	def   catalog.Exchange
	kind  router.Kind
	table router.Table[*endpoint]
	// outbound are the bindings of which it is the source.
	outbound map[binding]struct{}

	policy    *Applied
	alternate string
	hashed    func(*message.Publishing, []byte) []byte // what a consistent-hash exchange hashes, if not the routing key
	held      *Queue                                   // where a delayed exchange keeps messages
	seen      *keyCache                                // of a deduplicating exchange
	// intercept, if set, sees each message first, and reports whether that is the end of its routing here.
	intercept func(*routing, *message.Publishing) bool
	watch     *lookout

	id                    uint64 // tells tallies apart
	publishIn, publishOut atomic.Uint64
}

func (v *VHost) newExchange(def catalog.Exchange) (*Exchange, error) {
	x := &Exchange{def: def, watch: &v.broker.watch}
	x.exchange = x
	var err error
	x.kind, err = routingKind(def)
	if err != nil {
		return nil, err
	}
	if value, ok := def.Arguments.Get(alternateArgument); ok {
		if value.Kind != 'S' {
			return nil, invalidType(v.exchangeName(def.Name), alternateArgument, value)
		}
		x.alternate = string(value.Data)
	}
	if x.kind == router.ConsistentHash {
		x.hashed, err = parseHashed(def.Arguments)
	} else if def.Type == deduplicatingType {
		x.seen, err = newKeyCache(def.Arguments)
	} else if def.Type == UpstreamType {
		x.intercept, err = stopLoops(def.Arguments)
	}
	x.table = router.New[*endpoint](x.kind)
	return x, err
}

func routingKind(def catalog.Exchange) (router.Kind, error) {
	name := def.Type
	switch name {
	case "":
		return 0, amqperr.Preconditionf("invalid exchange type ''")
	case deduplicatingType, UpstreamType:
		return router.Fanout, nil
	case delayedType:
		var err error
		if name, err = delayedRoutingType(def.Arguments); err != nil {
			return 0, err
		}
	}
	kind, ok := router.ParseKind(name)
	if !ok {
		return 0, amqperr.Preconditionf("unknown exchange type '%s'", name)
	}
	return kind, nil
}

// addExchange needs mu.
func (v *VHost) addExchange(x *Exchange) {
	if x.def.Type == delayedType {
		x.held = v.newQueue(catalog.Queue{VHost: v.name, Name: x.def.Name, ID: x.def.QueueID, Durable: x.def.Durable}, plainRules)
		x.held.releaseTo = x
	}
	if keepsKeysOnDisk(x.def) {
		x.seen.stored = v.newKeyQueue(x.def)
	}
	x.id = uint64(len(v.exchanges))
	x.govern(v.settings.Load().forExchange(x.def.Name))
	v.exchanges[x.def.Name] = x
	v.broker.watch.topologyChanged()
}

// appendHiddenQueue appends the queue in which the exchange keeps delayed messages or keys, if it has one.
func (x *Exchange) appendHiddenQueue(queues []*Queue) []*Queue {
	switch {
	case x.held != nil:
		return append(queues, x.held)
	case x.seen != nil && x.seen.stored != nil:
		return append(queues, x.seen.stored)
	}
	return queues
}

// DeclareExchange creates an exchange, or checks that the one of its name is equivalent.
func (c *Client) DeclareExchange(def catalog.Exchange) error {
	v := c.vhost
	if def.Type != delayedType { // whose arguments are checked only if it is new
		if _, err := routingKind(def); err != nil {
			return err
		}
	}
	if def.Name == "" {
		return errDefaultExchange
	}
	name := v.exchangeName(def.Name)
	if err := c.authorize(Configure, name); err != nil {
		return err
	}
	return c.agree(func() error { return c.declareExchange(name, def) })
}

func (c *Client) declareExchange(name amqperr.Resource, def catalog.Exchange) error {
	v := c.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	if x := v.exchanges[def.Name]; x != nil {
		return x.checkEquivalent(name, def)
	}
	if strings.HasPrefix(def.Name, reservedPrefix) {
		return name.Reserved()
	}
	if err := c.authorizeDiversion(name, def.Arguments, alternateArgument); err != nil {
		return err
	}
	x, err := v.prepareExchange(def)
	if err == nil && v.broker.catalogues(def.Durable) {
		err = v.broker.define(catalog.Put(x.def))
	}
	if err == nil {
		v.addExchange(x)
	}
	return err
}

func (x *Exchange) checkEquivalent(name amqperr.Resource, def catalog.Exchange) error {
	switch {
	case def.Type != x.def.Type:
		return name.Inequivalent("type", def.Type, x.def.Type)
	case def.Durable != x.def.Durable:
		return name.Inequivalent("durable", def.Durable, x.def.Durable)
	case def.AutoDelete != x.def.AutoDelete:
		return name.Inequivalent("auto_delete", def.AutoDelete, x.def.AutoDelete)
	case def.Internal != x.def.Internal:
		return name.Inequivalent("internal", def.Internal, x.def.Internal)
	}
	return compareArgument(name, alternateArgument, def.Arguments, x.def.Arguments)
}

// CheckExchange is a passive declare.
func (c *Client) CheckExchange(name string) error {
	if name == "" {
		return errDefaultExchange
	}
	return c.agree(func() error {
		if c.vhost.findExchange(name) == nil {
			return c.vhost.exchangeName(name).NotFound()
		}
		return nil
	})
}

// DeleteExchange deletes an exchange and its bindings. A missing one is no error.
func (c *Client) DeleteExchange(name string, ifUnused bool) error {
	v := c.vhost
	if name == "" {
		return errDefaultExchange
	}
	if strings.HasPrefix(name, reservedPrefix) {
		return amqperr.Errorf(frame.AccessRefused, "deletion of system %s not allowed", v.exchangeName(name))
	}
	if err := c.CheckExchangeAccess(Configure, name); err != nil {
		return err
	}
	return c.agree(func() error { return v.deleteExchange(name, ifUnused) })
}

func (v *VHost) deleteExchange(name string, ifUnused bool) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	x := v.exchanges[name]
	if x == nil {
		return nil
	}
	if ifUnused && len(x.outbound) > 0 {
		return amqperr.Preconditionf("%s in use", v.exchangeName(name))
	}
	r := removal{vhost: v}
	r.exchange(x)
	return r.finish()
}
