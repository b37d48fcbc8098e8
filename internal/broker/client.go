package broker

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
)

// Login checks a user's password. The error's text is for the log, not for the client.
func (b *Broker) Login(name, password string, fromLoopback bool) (catalog.User, error) {
	user, ok := b.catalog.User(name)
	if !ok || password == "" || !user.CheckPassword(password) {
		return catalog.User{}, fmt.Errorf("user %q: %w", name, errBadCredentials)
	}
	return b.admitFrom(user, fromLoopback)
}

// AllowsAnonymous reports whether LoginAnonymous can succeed.
func (b *Broker) AllowsAnonymous() bool { return b.opts.AnonymousUser != "none" }

// LoginAnonymous is Login for a client that gives no credentials.
func (b *Broker) LoginAnonymous(fromLoopback bool) (catalog.User, error) {
	if !b.AllowsAnonymous() {
		return catalog.User{}, errors.New("anonymous login is turned off")
	}
	return b.Login(b.opts.AnonymousUser, b.opts.AnonymousPassword, fromLoopback)
}

// LoginCertified is Login for a name from a certificate that has been verified.
func (b *Broker) LoginCertified(name string, fromLoopback bool) (catalog.User, error) {
	user, ok := b.catalog.User(name)
	if !ok {
		return catalog.User{}, fmt.Errorf("user %q: %w", name, errBadCredentials)
	}
	return b.admitFrom(user, fromLoopback)
}

func (b *Broker) admitFrom(user catalog.User, fromLoopback bool) (catalog.User, error) {
	if !fromLoopback && slices.Contains(b.opts.LoopbackUsers, user.Name) {
		return catalog.User{}, fmt.Errorf("user %q can only connect via localhost", user.Name)
	}
	return user, nil
}

var errBadCredentials = errors.New("invalid credentials")

// Client is a user's connection to a vhost, over any protocol. One goroutine uses it at a time.
type Client struct {
	vhost *VHost
	user  string
	// operator passes every check.
	operator    bool
	funnel      string
	blocker     Blocker
	knownRights atomic.Pointer[rights]
	listing

	exclusive   map[*Queue]struct{} // guarded by vhost.mu
	uncommitted atomic.Int64        // a large message is added off the loop
}

// Connect admits a user who has logged in to a vhost. A front end then calls Register.
func (b *Broker) Connect(user catalog.User, vhost string) (*Client, error) {
	v := b.VHost(vhost)
	if v == nil {
		return nil, amqperr.Errorf(frame.NotAllowed, "vhost %s not found", vhost)
	}
	if err := v.admits(user.Name); err != nil {
		return nil, err
	}
	return &Client{vhost: v, user: user.Name}, nil
}

func (v *VHost) admits(user string) error {
	if _, ok := v.broker.catalog.Permission(v.name, user); !ok || v.deleted.Load() {
		return amqperr.Errorf(frame.NotAllowed, "access to vhost '%s' refused for user '%s'", v.name, user)
	}
	return nil
}

// AtLimit reports whether a limit of the vhost or the user leaves no room for one more connection with one channel.
func (c *Client) AtLimit() bool {
	v, b := c.vhost, c.vhost.broker
	connections, channels := b.userLimit(c.user, limitConnections), b.userLimit(c.user, limitChannels)
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	used := b.registry.users[c.user]
	return int64(v.usage.connections) >= v.settings.Load().maxConnections || int64(used.connections) >= connections || int64(used.channels) >= channels
}

// Operator returns a client for whoever runs the broker, who needs no permission and may use exclusive queues.
func (b *Broker) Operator(vhost string) (*Client, error) {
	v := b.VHost(vhost)
	if v == nil {
		return nil, amqperr.Errorf(frame.NotAllowed, "vhost %s not found", vhost)
	}
	return &Client{vhost: v, operator: true}, nil
}

// Close deletes the client's exclusive queues. Its sessions must be closed first.
func (c *Client) Close() {
	defer c.unlist()
	v := c.vhost
	v.mu.RLock()
	none := len(c.exclusive) == 0
	v.mu.RUnlock()
	if none {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for q := range c.exclusive {
		v.discardQueue(q, nil)
	}
}

// queue needs vhost.mu. It finds a queue that the client may use.
func (c *Client) queue(name string) (*Queue, error) {
	q := c.vhost.queues[name]
	if q == nil {
		return nil, c.vhost.queueName(name).NotFound()
	}
	return q, q.checkOwner(c)
}

func (q *Queue) checkOwner(c *Client) error {
	if q.def.Exclusive && q.owner != c && !c.operator {
		return q.locked()
	}
	return nil
}

// own needs vhost.mu.
func (c *Client) own(q *Queue) {
	if c.exclusive == nil {
		c.exclusive = map[*Queue]struct{}{}
	}
	q.owner, c.exclusive[q] = c, struct{}{}
}

func (c *Client) findQueue(name string) (*Queue, error) {
	c.vhost.mu.RLock()
	defer c.vhost.mu.RUnlock()
	return c.queue(name)
}
