package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/pcre"
)

// Access is a kind of use of a queue or an exchange.
type Access uint8

// The kinds of access, as in RabbitMQ.
const (
	Configure Access = iota
	Write
	Read
)

func (a Access) String() string { return [...]string{"configure", "write", "read"}[a] }

// rights are what a user may do in a vhost, as of one Broker.accessVersion. The zero value allows nothing.
type rights struct {
	version      uint64
	patterns     [3]*pattern
	impersonator bool
}

var operatorRights = &rights{patterns: [3]*pattern{anyName, anyName, anyName}, impersonator: true}

func (v *VHost) rightsOf(name string) *rights {
	b := v.broker
	r := &rights{version: b.accessVersion.Load()}
	user, exists := b.catalog.User(name)
	if p, ok := b.catalog.Permission(v.name, name); ok && exists && !v.deleted.Load() {
		r.patterns = [3]*pattern{v.grantPattern(name, p.Configure), v.grantPattern(name, p.Write), v.grantPattern(name, p.Read)}
		r.impersonator = slices.Contains(user.Tags, "impersonator")
	}
	return r
}

func (c *Client) rights() *rights {
	if c.operator {
		return operatorRights
	}
	r := c.knownRights.Load()
	if r == nil || r.version != c.vhost.broker.accessVersion.Load() {
		r = c.vhost.rightsOf(c.user)
		c.knownRights.Store(r)
	}
	return r
}

// authorize is the one check of every operation under every protocol.
func (c *Client) authorize(a Access, r amqperr.Resource) error {
	if r.Kind == "exchange" {
		r.Name = cmp.Or(r.Name, "amq.default")
	}
	if c.rights().patterns[a].matches(r.Name) {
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

// rememberedVerdicts bounds the exchanges that a session, and the keys that a guard, remembers as allowed.
const rememberedVerdicts = 256

// topicGuard is a user's topic permission on one exchange. The nil guard allows every key.
type topicGuard struct {
	client   *Client
	access   Access
	exchange *Exchange
	pattern  *pattern
	allowed  map[string]struct{}
}

func (c *Client) topicGuard(a Access, x *Exchange) *topicGuard {
	if c.operator || x.def.Type != "topic" {
		return nil
	}
	v := c.vhost
	p, ok := catalog.Get(v.broker.catalog, catalog.TopicPermission{VHost: v.name, User: c.user, Exchange: x.def.Name})
	if !ok {
		return nil
	}
	text := p.Write
	if a == Read {
		text = p.Read
	}
	return &topicGuard{client: c, access: a, exchange: x, pattern: v.grantPattern(c.user, expandTopicPattern(text, c.user, v.name))}
}

func expandTopicPattern(text, user, vhost string) string {
	return strings.NewReplacer("{username}", pcre.Quote(user), "{vhost}", pcre.Quote(vhost)).Replace(text)
}

func (g *topicGuard) check(key []byte) error {
	if g == nil {
		return nil
	}
	if _, ok := g.allowed[string(key)]; ok {
		return nil
	}
	if !g.pattern.matches(string(key)) {
		return amqperr.Errorf(frame.AccessRefused, "%s access to topic '%s' in %s refused for user '%s'",
			g.access, key, g.client.vhost.exchangeName(g.exchange.def.Name), g.client.user)
	}
	if g.allowed == nil || len(g.allowed) >= rememberedVerdicts {
		g.allowed = map[string]struct{}{}
	}
	g.allowed[string(key)] = struct{}{}
	return nil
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
	if s.version != c.vhost.version || len(s.permits) >= rememberedVerdicts {
		s.permits, s.exchange, s.version = nil, nil, c.vhost.version
	}
	if x.def.Type != "topic" && c.rights().patterns[Write] == anyName {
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

// forgetVerdicts follows a change to users or permissions in the catalog. Sessions that publish also need their vhost's version changed.
func (b *Broker) forgetVerdicts() {
	b.patterns.Clear()
	b.accessVersion.Add(1)
}

// revoke cancels the consumers whose users may no longer read their queues.
func (v *VHost) revoke() {
	for _, q := range v.sortedQueues() {
		q.Lock()
		consumers := slices.Clone(q.consumers)
		q.Unlock()
		for _, c := range consumers {
			if c.session.client.CheckQueueAccess(Read, q.def.Name) != nil {
				q.expel(c)
			}
		}
	}
}

// expel ends a consumer from outside its session, which hears of it as if the queue had been deleted.
func (q *Queue) expel(c *Consumer) {
	v := q.vhost
	w := v.broker.borrowWorker()
	defer v.broker.returnWorker(w)
	q.Lock()
	i := slices.Index(q.consumers, c)
	if i >= 0 {
		q.park(c)
		q.consumers, q.usedAt, c.orphaned = slices.Delete(q.consumers, i, i+1), w.now, true
		q.leaveSieve(c)
		c.expelled = true
		c.enlist()
		if q.active == c {
			q.active = nil
		}
		q.elect()
	}
	q.unlock(w)
	if i >= 0 && q.def.AutoDelete {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.discardQueue(q, func() bool { return len(q.consumers) == 0 })
	}
}
