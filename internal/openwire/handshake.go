package openwire

import (
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

const (
	noDelayOption      = "TcpNoDelayEnabled"
	inactivityOption   = "MaxInactivityDuration"
	initialDelayOption = "MaxInactivityDurationInitalDelay" // as the client spells it
	// minInactivity keeps a client from making us do little but wake up.
	minInactivity = 200 * time.Millisecond
	// maxIDSize leaves room for the numbers that make a message id of a connection id.
	maxIDSize = 1 << 10
)

// identity is who a connection says that it is.
type identity struct {
	id, clientID string
	// faultTolerant says that the client may send messages again, and reconnected that it may do so here.
	faultTolerant, reconnected bool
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
	// A client starts its own watch only after an initial delay, and may let two thirds of the time pass unused.
	c.SetHeartbeat(front.Heartbeat{
		Send: c.inactivity * 2 / 3, Expect: c.inactivity, Timeout: c.inactivity * 3 / 2,
		From: c.opened.Add(time.Duration(min(max(delay, 0), negotiationTimeout.Milliseconds()))*time.Millisecond + c.inactivity),
	})
	c.send(codec.TypeBrokerInfo, &codec.BrokerInfo{
		Broker: codec.ID{Connection: []byte(c.server.id)}, Name: codec.ToModified([]byte(c.server.opts.Name)),
	})
	c.negotiated = true
	c.SetDeadline(loginTimeout)
}

// login answers once the user has been admitted or refused. The command's bytes are gone by then.
func (c *connection) login(h codec.Header, m *codec.ConnectionInfo) {
	id := m.Connection.Connection
	if len(id) == 0 || len(id) > maxIDSize || !codec.ValidText(id) {
		c.reject(h, jmsException.errorf("the connection id must be text of 1 to %d bytes", maxIDSize))
		return
	}
	who := identity{id: string(id), clientID: string(codec.ToUTF8(m.ClientID)), faultTolerant: m.FaultTolerant, reconnected: m.Reconnect}
	credentials := auth.Credentials{Name: string(codec.ToUTF8(m.User)), Password: string(codec.ToUTF8(m.Password))}
	mechanism := auth.MechanismPlain
	if len(m.User)+len(m.Password) == 0 {
		credentials.Proof, mechanism = auth.Anonymous, auth.MechanismAnonymous
	}
	c.Authenticate(credentials, func(err error) {
		if err != nil {
			c.LogClose(err)
			c.answer(h, security.errorf("User name [%s] or password is invalid.", credentials.Name))
			c.Close()
			return
		}
		c.Connect(c.server.opts.VHost, func(err error) {
			if err != nil {
				c.reject(h, err)
			} else {
				c.claimIDs(h, who, mechanism)
			}
		})
	})
}

// claimIDs takes the connection id over from an older connection, but refuses a JMS client id that is in use.
// After a refusal the client may try again.
func (c *connection) claimIDs(h codec.Header, who identity, mechanism string) {
	c.Claim(who.id, func(err error) {
		switch {
		case err != nil:
			c.finishLogin(h, who, mechanism, errForeignID)
		case who.clientID == "":
			c.finishLogin(h, who, mechanism, nil)
		default:
			id := broker.ClientID{Name: who.clientID, Connection: who.id, Generated: who.generated()}
			c.ClaimClientID(id, func(err error) { c.finishLogin(h, who, mechanism, err) })
		}
	})
}

func (c *connection) finishLogin(h codec.Header, who identity, mechanism string, refusal error) {
	if who.faultTolerant && passing(refusal) {
		c.retryLater(refusal)
		return
	}
	if errors.Is(refusal, broker.ErrClientIDInUse) {
		refusal = invalidClientID.errorf("Broker: %s - Client: %s already connected", c.server.opts.Name, who.clientID)
	}
	if refusal != nil {
		c.Logout(loginTimeout)
		c.answer(h, refusal)
		return
	}
	c.identity = who
	err := c.start(mechanism)
	c.answer(h, err)
	if err != nil {
		c.LogClose(err)
		c.Close()
	}
}

// start ends the handshake of a client that has been admitted.
func (c *connection) start(mechanism string) error {
	properties := frame.AppendField(nil, "connection_name", frame.String(c.clientID))
	properties = frame.AppendField(properties, "connection_id", frame.String(c.id))
	err := c.Register(broker.Peer{
		Protocol: "OpenWire", Mechanism: mechanism, Properties: properties, Heartbeat: c.inactivity, FrameMax: uint32(c.server.maxFrameSize()),
	})
	if err != nil {
		return err
	}
	c.producers, c.consumers = map[objectID]*producer{}, map[objectID]*consumer{}
	c.transactions, c.temporaries = map[int64]*transaction{}, map[temporary]struct{}{}
	c.lastDispatch = c.Now().UnixMicro()
	c.sending, err = c.Client.OpenChannel(0, noDeliveries{})
	return err
}

// noDeliveries is the Waker of a session that only sends.
type noDeliveries struct{}

func (noDeliveries) Wake() {}
