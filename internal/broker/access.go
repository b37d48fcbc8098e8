package broker

import (
	"cmp"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
)

// Access is a kind of use of a queue or an exchange.
type Access = auth.Access

// The kinds of access.
const (
	Configure = auth.Configure
	Write     = auth.Write
	Read      = auth.Read
)

// authorize is the one check of every operation under every protocol.
func (c *Client) authorize(a Access, r amqperr.Resource) error {
	if r.Kind == "exchange" {
		r.Name = cmp.Or(r.Name, "amq.default")
	}
	// A new vhost of the same name must not revive the rights in a deleted one.
	if c.operator || !c.vhost.deleted.Load() && c.rights.Allows(a, auth.Kind(r.Kind), r.Name) {
		return nil
	}
	return amqperr.Errorf(frame.AccessRefused, "%s access to %s refused for user '%s'", a, r, c.user)
}

// CheckQueueAccess refuses unless the user's permissions cover a queue, which need not exist.
func (c *Client) CheckQueueAccess(a Access, name string) error {
	return c.authorize(a, c.vhost.queueName(name))
}

// CheckExchangeAccess refuses unless the user's permissions cover an exchange, which need not exist.
func (c *Client) CheckExchangeAccess(a Access, name string) error {
	return c.authorize(a, c.vhost.exchangeName(name))
}

// authorizeDiversion checks an argument by which a new queue or exchange sends messages on to an exchange.
func (c *Client) authorizeDiversion(from amqperr.Resource, arguments frame.Table, key string) error {
	to, ok := arguments.Get(key)
	if !ok || to.Kind != 'S' {
		return nil
	}
	return cmp.Or(c.authorize(Read, from), c.CheckExchangeAccess(Write, string(to.Data)))
}

func (c *Client) authorizeBinding(def catalog.Binding) error {
	v := c.vhost
	destination := v.queueName(def.Destination)
	if def.ToExchange {
		destination = v.exchangeName(def.Destination)
	}
	if err := c.authorize(Write, destination); err != nil {
		return err
	}
	if touchesDefault(def) {
		return errDefaultExchange
	}
	if err := c.CheckExchangeAccess(Read, def.Source); err != nil {
		return err
	}
	v.mu.RLock()
	x := v.exchanges[def.Source]
	v.mu.RUnlock()
	if x == nil {
		return nil
	}
	return c.topicGuard(Read, x).check([]byte(def.Key))
}

// readableQueue finds a queue whose messages the client may take.
func (c *Client) readableQueue(name string) (*Queue, error) {
	if err := c.CheckQueueAccess(Read, name); err != nil {
		return nil, err
	}
	return c.findQueue(name)
}

// mayImpersonate reports whether the client's messages may carry another user's id.
func (c *Client) mayImpersonate() bool { return c.operator || c.rights.Impersonator() }

// maxPermits bounds the exchanges that a session remembers as allowed.
const maxPermits = 256

// topicGuard is a user's topic permission on one exchange. The nil guard allows every key.
type topicGuard struct {
	client   *Client
	access   Access
	exchange *Exchange
	keys     auth.KeyCache
}

func (c *Client) topicGuard(a Access, x *Exchange) *topicGuard {
	if c.operator || x.def.Type != "topic" {
		return nil
	}
	keys := c.rights.Topics(a, x.def.Name)
	if keys == nil {
		return nil
	}
	return &topicGuard{client: c, access: a, exchange: x, keys: auth.KeyCache{Matcher: keys}}
}

func (g *topicGuard) check(key []byte) error {
	if g == nil || g.keys.Allows(key) {
		return nil
	}
	return amqperr.Errorf(frame.AccessRefused, "%s access to topic '%s' in %s refused for user '%s'",
		g.access, key, g.client.vhost.exchangeName(g.exchange.def.Name), g.client.user)
}

func (g *topicGuard) checkMessage(p *message.Publishing) error {
	err := g.check(p.RoutingKey)
	for i := 0; err == nil && i < len(p.MoreKeys); i++ {
		err = g.check(p.MoreKeys[i])
	}
	return err
}

// permit needs vhost.mu. It checks that the session may publish to an exchange, and returns the guard of its keys.
func (s *Session) permit(x *Exchange) (*topicGuard, error) {
	c := s.client
	if s.version != c.vhost.version || len(s.permits) >= maxPermits {
		s.permits, s.exchange, s.version = nil, nil, c.vhost.version
	}
	if x.def.Type != "topic" && (c.operator || c.rights.AllowsAll(Write)) {
		return nil, nil
	}
	guard, ok := s.permits[x]
	if ok {
		return guard, nil
	}
	if err := c.CheckExchangeAccess(Write, x.def.Name); err != nil {
		return nil, err
	}
	guard = c.topicGuard(Write, x)
	if s.permits == nil {
		s.permits = map[*Exchange]*topicGuard{}
	}
	s.permits[x] = guard
	return guard, nil
}

// revoke cancels the consumers whose users may no longer read their queues.
func (v *VHost) revoke() {
	for _, q := range v.sortedQueues() {
		for _, state := range q.Backend().Consumers() {
			if state.Consumer.session.client.CheckQueueAccess(Read, q.def.Name) != nil {
				state.Source.Expel()
			}
		}
	}
}
