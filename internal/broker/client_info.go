package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/policy"
)

// ConnectionInfo is a snapshot of a connection.
type ConnectionInfo struct {
	Peer
	Traffic
	ID          uint64 // unique among the connections and channels since the start
	Name        string
	VHost, User string
	State       string // running; blocking, if an alarm would hold its next publish; or blocked
	ConnectedAt int64  // in Unix milliseconds
	Channels    int
}

// ChannelInfo is a snapshot of a session.
type ChannelInfo struct {
	ID                              uint64
	Name                            string
	Number                          uint16
	Connection                      *Client
	VHost, User                     string
	Transactional, Confirm, Blocked bool
	Consumers, Unacked, Unconfirmed int
	Uncommitted, AcksUncommitted    int
	Prefetch, GlobalPrefetch        int
	Counters                        Counters
}

// ConsumerInfo is a snapshot of a consumer.
type ConsumerInfo struct {
	VHost, Queue, Tag              string
	Connection                     *Client
	ChannelID                      uint64
	ChannelNumber                  uint16
	ChannelName                    string
	AckRequired, Exclusive, Active bool
	Activity                       string // up, single_active or waiting
	Prefetch, Unacked              int
	Timeout                        int64 // in milliseconds; zero for none
	Arguments                      frame.Table
}

// Info may be called from any goroutine.
func (c *Client) Info() ConnectionInfo {
	b := c.vhost.broker
	info := ConnectionInfo{Peer: c.peer, ID: c.id, Name: c.name, VHost: c.vhost.name, User: c.user, State: "running", ConnectedAt: c.connectedAt}
	if c.link != nil {
		info.Traffic = c.link.Traffic()
	}
	if c.blocked.Load() {
		info.State = "blocked"
	} else if b.Alarms.Active() && len(c.Alarms().Raised()) > 0 {
		info.State = "blocking"
	}
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	info.Channels = len(c.sessions)
	return info
}

// Channels returns the client's sessions by number. It may be called from any goroutine.
func (c *Client) Channels() []ChannelInfo { return c.appendChannels(nil) }

func (c *Client) appendChannels(infos []ChannelInfo) []ChannelInfo {
	r := &c.vhost.broker.registry
	r.mu.Lock()
	sessions := slices.Clone(c.sessions)
	r.mu.Unlock()
	slices.SortFunc(sessions, func(a, b *Session) int { return cmp.Compare(a.number, b.number) })
	for _, s := range sessions {
		infos = append(infos, s.info())
	}
	return infos
}

// Channels returns the sessions of the clients that Connections does.
func (b *Broker) Channels(vhost string) (infos []ChannelInfo) {
	for _, c := range b.Connections(vhost) {
		infos = c.appendChannels(infos)
	}
	return infos
}

func (s *Session) name() string { return fmt.Sprintf("%s (%d)", s.client.name, s.number) }

func (s *Session) info() ChannelInfo {
	c, g := s.client, &s.gauges
	var n counts
	n.addAll(g.counters[:])
	held := g.acksUncommitted.Load()
	return ChannelInfo{
		ID: s.id, Name: s.name(), Number: s.number, Connection: c, VHost: c.vhost.name, User: c.user,
		Transactional: g.transactional.Load(), Confirm: g.confirming.Load(), Blocked: c.blocked.Load(),
		Consumers: int(g.consumers.Load()), Unacked: int(max(g.unacked.Load()-held, 0)), Unconfirmed: int(g.unconfirmed.Load()),
		Uncommitted: int(g.uncommitted.Load()), AcksUncommitted: int(held),
		Prefetch: int(g.prefetch.Load()), GlobalPrefetch: int(s.channel.Limit()), Counters: n.messages(),
	}
}

// Consumers returns the consumers of a vhost, or with "" of all, by queue and then oldest first.
func (b *Broker) Consumers(vhost string) (infos []ConsumerInfo) {
	for _, q := range b.Queues(vhost) {
		infos = append(infos, q.Consumers()...)
	}
	return infos
}

// Consumers returns those of the queue's consumers whose clients are on this node, oldest first.
func (q *Queue) Consumers() []ConsumerInfo {
	states, rules := q.Backend().Consumers(), q.rules()
	infos := make([]ConsumerInfo, len(states))
	for i, state := range states {
		infos[i] = state.info(rules)
	}
	return infos
}

func (state ConsumerState) info(rules *policy.Rules) ConsumerInfo {
	c := state.Consumer
	q, s := c.queue, c.session
	info := ConsumerInfo{
		VHost: q.def.VHost, Queue: q.def.Name, Tag: c.Tag, Connection: s.client, ChannelID: s.id, ChannelNumber: s.number, ChannelName: s.name(),
		AckRequired: !c.options.AutoAck, Exclusive: c.options.Exclusive, Active: true, Activity: "up",
		Prefetch: state.Prefetch, Timeout: c.timeout(rules), Arguments: c.arguments,
	}
	if info.AckRequired {
		info.Unacked = state.Unsettled
	}
	if state.SingleActive {
		info.Activity = "single_active"
	} else if rules.SingleActive {
		info.Active, info.Activity = false, "waiting"
	}
	return info
}
