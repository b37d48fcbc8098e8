package broker

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
)

// Link is a front end's side of a connection. Any goroutine may call its methods.
type Link interface {
	// Disconnect has the client told why, and its sessions and Client closed, soon. It must not block.
	Disconnect(reason *amqperr.Error)
	Traffic() Traffic
}

// Traffic counts a connection's bytes, and its reads and writes.
type Traffic struct {
	RecvBytes, RecvCount uint64
	SendBytes, SendCount uint64
	SendPending          uint64
}

// Peer is what a front end knows of a connection once it is open.
type Peer struct {
	Protocol      string // such as "AMQP 0-9-1"
	Remote, Local net.Addr
	TLS           *tls.ConnectionState
	Mechanism     string
	Properties    frame.Table // the client's own; the broker keeps the slice
	Heartbeat     time.Duration
	FrameMax      uint32
	ChannelMax    uint16
}

// registry lists the open connections of every protocol. No other lock is taken under its own.
type registry struct {
	lastID atomic.Uint64

	mu      sync.Mutex
	clients map[string]*Client
	users   map[string]usage
}

// usage is what counts toward the limits of a user or a vhost.
type usage struct{ connections, channels int }

// listing is a client's entry in the registry. Its fields up to mu never change after Register.
type listing struct {
	id          uint64
	name        string
	peer        Peer
	link        Link
	connectedAt int64
	blocked     atomic.Bool

	// registry.mu guards these.
	listed   bool
	sessions []*Session
}

// account needs registry.mu.
func (c *Client) account(connections, channels int) {
	r, v := &c.vhost.broker.registry, c.vhost
	v.usage = usage{v.usage.connections + connections, v.usage.channels + channels}
	u := r.users[c.user]
	u = (usage{u.connections + connections, u.channels + channels})
	if u.connections == 0 {
		delete(r.users, c.user)
	} else {
		r.users[c.user] = u
	}
}

// Register lists the client until it closes, if the limits of its vhost and user have room. It must come before its sessions.
func (c *Client) Register(peer Peer, link Link) error {
	v, b := c.vhost, c.vhost.broker
	r := &b.registry
	c.id, c.peer, c.link, c.connectedAt = r.lastID.Add(1), peer, link, b.clock.wall(b.clock.Now())
	c.name = fmt.Sprintf("%v -> %v", peer.Remote, peer.Local)
	vhostLimit, userLimit := v.settings.Load().MaxConnections, c.limits().Connections
	r.mu.Lock()
	var err error
	switch {
	case int64(v.usage.connections) >= vhostLimit:
		err = amqperr.Errorf(frame.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", v.name, c.user, vhostLimit)
	case int64(r.users[c.user].connections) >= userLimit:
		err = amqperr.Errorf(frame.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", c.user, userLimit)
	default:
		if r.clients[c.name] != nil {
			c.name = fmt.Sprintf("%s #%d", c.name, c.id)
		}
		r.clients[c.name], c.listed = c, true
		c.account(1, 0)
		v.counters[connectionsCreated].Add(1)
	}
	r.mu.Unlock()
	if err != nil {
		return err
	}
	if c.operator {
		return v.checkAlive()
	}
	// A deletion of the user or the vhost since Connect has not found the client in the list.
	return c.checkAdmitted()
}

// unlist can be called again.
func (c *Client) unlist() {
	if c.link == nil {
		return
	}
	v, r, traffic := c.vhost, &c.vhost.broker.registry, c.link.Traffic()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.listed {
		return
	}
	delete(r.clients, c.name)
	c.account(-1, -len(c.sessions))
	v.counters[connectionsClosed].Add(1)
	v.counters[channelsClosed].Add(uint64(len(c.sessions)))
	v.pastTraffic.add(traffic)
	c.listed, c.sessions = false, nil
}

// Disconnect closes a registered client with a reason. It leaves the lists at once. Any goroutine may call it.
func (c *Client) Disconnect(reason string) {
	c.unlist()
	if c.link != nil {
		c.link.Disconnect(&amqperr.Error{Code: frame.ConnectionForced, Text: reason})
	}
}

// SetBlocked notes whether an alarm holds the connection.
func (c *Client) SetBlocked(blocked bool) { c.blocked.Store(blocked) }

// NewSession starts a session, numbered after the client's last.
func (c *Client) NewSession(waker Waker) *Session {
	s, _ := c.openSession(0, waker, policy.Unlimited) // only a limit refuses
	return s
}

// OpenChannel starts a session with a number of the client's choice, or with zero the next, if the user's limit has room.
func (c *Client) OpenChannel(number uint16, waker Waker) (*Session, error) {
	return c.openSession(number, waker, c.limits().Channels)
}

func (c *Client) openSession(number uint16, waker Waker, limit int64) (*Session, error) {
	r := &c.vhost.broker.registry
	s := &Session{client: c, id: r.lastID.Add(1), number: number, channel: queue.Channel{Waker: waker}}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.listed {
		return s, nil
	}
	if int64(r.users[c.user].channels) >= limit {
		return nil, amqperr.Errorf(frame.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", c.user, limit)
	}
	if number == 0 {
		s.number = 1
		if len(c.sessions) > 0 {
			s.number += c.sessions[len(c.sessions)-1].number
		}
	}
	c.sessions = append(c.sessions, s)
	c.account(0, 1)
	c.vhost.counters[channelsCreated].Add(1)
	return s, nil
}

func (s *Session) unlist() {
	c := s.client
	r := &c.vhost.broker.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(c.sessions, s); i >= 0 {
		c.sessions = slices.Delete(c.sessions, i, i+1)
		c.account(0, -1)
		c.vhost.counters[channelsClosed].Add(1)
	}
}

// clientsWhere needs registry.mu.
func (r *registry) clientsWhere(test func(*Client) bool) (clients []*Client) {
	for _, c := range r.clients {
		if test(c) {
			clients = append(clients, c)
		}
	}
	return clients
}

func (r *registry) find(test func(*Client) bool) []*Client {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clientsWhere(test)
}

// Connections returns the registered clients of a vhost, or with "" of all, oldest first.
func (b *Broker) Connections(vhost string) []*Client {
	clients := b.registry.find(func(c *Client) bool { return vhost == "" || c.vhost.name == vhost })
	slices.SortFunc(clients, func(a, b *Client) int { return cmp.Compare(a.id, b.id) })
	return clients
}

// Connection returns the registered client of a name, or nil.
func (b *Broker) Connection(name string) *Client {
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	return b.registry.clients[name]
}
