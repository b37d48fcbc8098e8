package broker

import (
	"strings"
	"sync/atomic"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/router"
)

const (
	alternateArgument = "alternate-exchange"
	// An exchange of delayedType keeps messages in a queue of its own, with their delay
	// as their TTL, and routes them when they expire. So it costs what a queue does.
	delayedType = "x-delayed-message"
)

var errDefaultExchange = amqperr.Errorf(frame.AccessRefused, "operation not permitted on the default exchange")

// Exchange routes messages. VHost.mu guards its bindings, policy and alternate; the rest never changes.
type Exchange struct {
	endpoint
	def   catalog.Exchange
	kind  router.Kind
	table router.Table[*endpoint]
	// outbound are the bindings of which it is the source.
	outbound map[binding]struct{}

	policy     *policy.Applied
	alternate  string
	hashed     func(*message.Publishing, []byte) []byte // what a consistent-hash exchange hashes, if not the routing key
	delayQueue *Queue                                   // where a delayed exchange keeps messages
	keyQueue   *Queue                                   // where a cluster keeps the keys of a deduplicating exchange
	logQueue   *Queue                                   // the transaction log
	fences     *fences                                  // of the transaction log
	seen       *keyCache                                // of a deduplicating exchange
	// intercept, if set, sees each message first, and reports whether that is the end of its routing here.
	intercept func(r *routing, p *message.Publishing, now int64) bool
	watch     *changeWatch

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
			return nil, policy.InvalidType(v.exchangeName(def.Name), alternateArgument, value)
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
	case transactionLogType:
		if def.Name == transactionExchange {
			return router.Fanout, nil
		}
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

func delayedRoutingType(arguments frame.Table) (string, error) {
	v, _ := arguments.Get("x-delayed-type")
	switch {
	case v.Kind != 'S':
		return "", amqperr.Preconditionf("Invalid argument, 'x-delayed-type' must be an existing exchange type")
	case string(v.Data) == delayedType:
		return "", amqperr.Preconditionf("Invalid argument, 'x-delayed-message' can't be used for 'x-delayed-type'")
	}
	return string(v.Data), nil
}

// addExchange needs mu. It makes an exchange that has been defined.
func (v *VHost) addExchange(def catalog.Exchange) error {
	x, err := v.newExchange(def)
	if err != nil {
		return err
	}
	if hasHiddenQueue(def) {
		v.addHiddenQueue(x)
	}
	if keepsKeysOnDisk(def) {
		x.seen.stored = v.newKeyStore(def)
	}
	x.id = uint64(len(v.exchanges))
	x.setPolicy(v.settings.Load().ForExchange(def.Name))
	v.exchanges[def.Name] = x
	v.broker.watch.topologyChanged()
	return nil
}

// destroy drops the delayed messages or the stored keys of an exchange that has been taken out of its vhost.
func (x *Exchange) destroy() {
	if q := x.hiddenQueue(); q != nil {
		q.destroy()
	}
	if x.seen != nil && x.seen.stored != nil {
		x.seen.stored.destroy()
	}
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
	return c.change(func(change *change) error { return c.planDeclareExchange(change, name, def) })
}

func (c *Client) planDeclareExchange(change *change, name amqperr.Resource, def catalog.Exchange) error {
	v := c.vhost
	if x := v.exchanges[def.Name]; x != nil {
		return x.checkEquivalent(name, def)
	}
	if strings.HasPrefix(def.Name, reservedPrefix) {
		return name.Reserved()
	}
	if err := c.authorizeDiversion(name, def.Arguments, alternateArgument); err != nil {
		return err
	}
	_, err := v.planExchange(change, def)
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
	return policy.CompareArgument(name, alternateArgument, def.Arguments, x.def.Arguments)
}

// CheckExchange is a passive declare.
func (c *Client) CheckExchange(name string) error {
	if name == "" {
		return errDefaultExchange
	}
	return c.agree(func() (Proposal, error) {
		if c.vhost.findExchange(name) == nil {
			return nil, c.vhost.exchangeName(name).NotFound()
		}
		return nil, nil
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
	return c.change(func(change *change) error { return v.planDeleteExchange(change, name, ifUnused) })
}

func (v *VHost) planDeleteExchange(c *change, name string, ifUnused bool) error {
	x := v.exchanges[name]
	if x == nil {
		return nil
	}
	if ifUnused && len(x.outbound) > 0 {
		return amqperr.Preconditionf("%s in use", v.exchangeName(name))
	}
	r := removal{change: c}
	r.exchange(x)
	return nil
}
