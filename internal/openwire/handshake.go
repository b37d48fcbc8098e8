package openwire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/openwire/codec"
	"github.com/leveretmq/leveret/netio"
)

const (
	inactivityOption   = "MaxInactivityDuration"
	initialDelayOption = "MaxInactivityDurationInitalDelay" // as the client spells it
	// minInactivity keeps a client from making us do little but wake up.
	minInactivity = 200 * time.Millisecond
	// maxIDSize leaves room for the numbers that make a message id of a connection id.
	maxIDSize = 1 << 10
)

// identity is who a connection is. Server.mu guards successors.
type identity struct {
	id, clientID, user string
	// faultTolerant says that the client may send messages again, and reconnected that it may do so here.
	faultTolerant, reconnected bool
	successors                 []*connection // held until this one has gone
}

func (c *connection) negotiate(m *codec.WireFormatInfo) {
	if m.Version < codec.Version {
		c.abandon(fmt.Errorf("the client speaks OpenWire %d, and this broker needs %d", m.Version, codec.Version))
		return
	}
	value, _ := m.Options.Get(inactivityOption)
	if ms, _ := value.Int(); ms > 0 {
		c.inactivity = max(time.Duration(min(ms, maxInactivity.Milliseconds()))*time.Millisecond, minInactivity)
	}
	value, _ = m.Options.Get(initialDelayOption)
	delay, _ := value.Int()
	c.watchedFrom = c.opened.Add(time.Duration(min(max(delay, 0), negotiationTimeout.Milliseconds()))*time.Millisecond + c.inactivity)
	c.send(codec.TypeBrokerInfo, &codec.BrokerInfo{
		Broker: codec.ID{Connection: []byte(c.server.id)}, Name: codec.ToModified([]byte(c.server.opts.Name)),
	})
	c.state, c.writes = anonymous, writeModeOf(m.Options)
	c.setAlarm()
}

// login reports whether it has used the command. If not, it comes again once the connection that it replaces has gone.
func (c *connection) login(h codec.Header, m *codec.ConnectionInfo) (used bool) {
	id := m.Connection.Connection
	if len(id) == 0 || len(id) > maxIDSize || !codec.ValidText(id) {
		c.reject(h, jmsException.errorf("the connection id must be text of 1 to %d bytes", maxIDSize))
		return true
	}
	user, mechanism, err := c.authenticate(m)
	if err != nil {
		c.logEnd(err)
		c.conclude(h, security.errorf("User name [%s] or password is invalid.", codec.ToUTF8(m.User)))
		c.hangUp()
		return true
	}
	client, err := c.server.opts.Broker.Connect(context.Background(), user, c.server.opts.VHost)
	if err != nil {
		c.reject(h, err)
		return true
	}
	c.identity = identity{
		id: string(id), clientID: string(codec.ToUTF8(m.ClientID)), user: user.Name(), faultTolerant: m.FaultTolerant, reconnected: m.Reconnect,
	}
	if err := c.server.occupy(c); err != nil {
		client.Close()
		if errors.Is(err, errLater) {
			c.gate.Hold()
			return false
		}
		c.conclude(h, err)
		return true
	}
	c.client = client
	if err := client.Register(c.peer(mechanism), c); err != nil {
		c.reject(h, err)
		return true
	}
	client.SetBlocker(c.gate.Blocker())
	c.sending, err = client.OpenChannel(0, noDeliveries{})
	if err != nil {
		c.reject(h, err)
		return true
	}
	c.producers, c.consumers = map[objectID]*producer{}, map[objectID]*consumer{}
	c.transactions, c.temporaries = map[int64]*transaction{}, map[temporary]struct{}{}
	c.state, c.maxFrame, c.lastDispatch = running, c.server.maxFrameSize(), c.net.Loop().Now().UnixMicro()
	c.setAlarm()
	c.conclude(h, nil)
	return true
}

// noDeliveries is the Waker of a session that only sends.
type noDeliveries struct{}

func (noDeliveries) Wake() {}

func (c *connection) authenticate(m *codec.ConnectionInfo) (user auth.Principal, mechanism string, err error) {
	credentials := auth.Credentials{Name: string(codec.ToUTF8(m.User)), Password: string(codec.ToUTF8(m.Password)), Loopback: auth.IsLoopback(c.net.RemoteAddr())}
	mechanism = auth.MechanismPlain
	if len(m.User)+len(m.Password) == 0 {
		credentials.Proof, mechanism = auth.Anonymous, auth.MechanismAnonymous
	}
	user, err = c.server.opts.Broker.Auth().Login(context.Background(), credentials)
	return user, mechanism, err
}

func (c *connection) peer(mechanism string) broker.Peer {
	properties := frame.AppendField(nil, "connection_name", frame.String(c.clientID))
	properties = frame.AppendField(properties, "connection_id", frame.String(c.id))
	return broker.Peer{
		Protocol: "OpenWire", Remote: c.net.RemoteAddr(), Local: c.net.LocalAddr(), TLS: c.net.TLS(), Mechanism: mechanism,
		Properties: properties, Heartbeat: c.inactivity, FrameMax: uint32(c.server.maxFrameSize()),
	}
}

// occupy claims a connection's ids. A client that fails over may be back before
// we have noticed its old socket's end: that one is cut, and the result is errLater.
func (s *Server) occupy(c *connection) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.byID[c.id]; old != nil {
		if old.user != c.user {
			return errForeignID
		}
		old.successors = append(old.successors, c)
		old.net.Loop().Post(netio.TaskFunc(func() {
			old.state = closed
			old.net.Abort()
		}))
		return errLater
	}
	if _, taken := s.clientIDs[c.clientID]; taken {
		return invalidClientID.errorf("Broker: %s - Client: %s already connected", s.opts.Name, c.clientID)
	}
	s.byID[c.id] = c
	if c.clientID != "" {
		s.clientIDs[c.clientID] = struct{}{}
	}
	return nil
}

func (s *Server) vacate(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, c.id)
	delete(s.clientIDs, c.clientID)
	for _, next := range c.successors {
		next.net.Loop().Post(netio.TaskFunc(next.gate.Resume))
	}
	c.successors = nil
}

// Alarm implements netio.Handler.
func (c *connection) Alarm() {
	now := c.net.Loop().Now()
	// A client starts its own watch only after an initial delay, and may let two thirds of the time pass unused.
	silent := c.inactivity > 0 && c.net.Reading() && now.Sub(c.net.LastRead()) > c.inactivity*3/2 && now.After(c.watchedFrom)
	switch {
	case c.state == closed:
		return
	case c.state == negotiating, c.state == anonymous && now.Sub(c.opened) >= loginTimeout:
		c.abandon(errors.New("the client did not log in in time"))
		return
	case silent:
		c.logEnd(fmt.Errorf("the client has been silent for longer than %v", c.inactivity))
		c.state = closed
		c.net.Abort()
		return
	case c.inactivity > 0 && now.Sub(c.net.LastWrite()) >= c.inactivity/6 && !c.net.Congested():
		c.send(codec.TypeKeepAliveInfo, new(codec.Empty))
	}
	c.setAlarm()
}

func (c *connection) setAlarm() {
	var at time.Time
	if c.inactivity > 0 {
		at = c.net.Loop().Now().Add(c.inactivity / 3)
	} else if c.state == anonymous {
		at = c.opened.Add(loginTimeout)
	}
	c.net.SetAlarm(at)
}
