package broker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
)

// Login checks a user's password. The error's text is for the log, not for the client.
func (b *Broker) Login(name, password string, fromLoopback bool) (catalog.User, error) {
	user, ok := b.catalog.User(name)
	if !ok || password == "" || !user.CheckPassword(password) {
		return catalog.User{}, fmt.Errorf("user %q: %w", name, errBadCredentials)
	}
	if !fromLoopback && slices.Contains(b.opts.LoopbackUsers, name) {
		return catalog.User{}, fmt.Errorf("user %q can only connect via localhost", name)
	}
	return user, nil
}

var errBadCredentials = errors.New("invalid credentials")

// Client is a user's connection to a vhost, over any protocol. One goroutine uses it at a time.
type Client struct {
	vhost *VHost
	user  catalog.User

	exclusive   map[*Queue]struct{} // guarded by vhost.mu
	uncommitted int
}

// Connect admits a user who has logged in to a vhost.
func (b *Broker) Connect(user catalog.User, vhost string) (*Client, error) {
	v := b.VHost(vhost)
	if v == nil {
		return nil, Errorf(frame.NotAllowed, "vhost %s not found", vhost)
	}
	if _, ok := b.catalog.Permission(vhost, user.Name); !ok {
		return nil, Errorf(frame.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, user.Name)
	}
	return &Client{vhost: v, user: user}, nil
}

// Close deletes the client's exclusive queues. Its sessions must be closed first.
func (c *Client) Close() {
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
		return nil, c.vhost.queueName(name).notFound()
	}
	if q.owner != nil && q.owner != c {
		return nil, q.locked()
	}
	return q, nil
}

func (c *Client) findQueue(name string) (*Queue, error) {
	c.vhost.mu.RLock()
	defer c.vhost.mu.RUnlock()
	return c.queue(name)
}
