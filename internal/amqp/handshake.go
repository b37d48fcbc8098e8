package amqp

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
)

// step is how far the handshake has come.
type step uint8

const (
	awaitingHeader step = iota
	awaitingStartOk
	awaitingTuneOk
	awaitingOpen
)

// handshakeFrameMax bounds what a client can make us buffer before its login.
const handshakeFrameMax = 8 << 10

// protocolHeader09 is AMQP 0-9, which RabbitMQ serves as 0-9-1.
const protocolHeader09 = "AMQP\x01\x01\x00\x09"

func (c *connection) receiveHeader(data []byte) (used, need int) {
	const size = len(frame.ProtocolHeader)
	if len(data) < size {
		return 0, size
	}
	if header := string(data[:size]); header != frame.ProtocolHeader && header != protocolHeader09 {
		c.LogClose(fmt.Errorf("protocol header %q is not that of AMQP 0-9-1", header))
		c.Write([]byte(frame.ProtocolHeader))
		c.Close()
		return 0, 0
	}
	c.Write(c.offer().start)
	c.step = awaitingStartOk
	return size, 0
}

func (c *connection) handshake(id frame.MethodID, args []byte) error {
	switch {
	case c.step == awaitingStartOk && id == frame.IDConnectionStartOk:
		return c.startOk(args)
	case c.step == awaitingTuneOk && id == frame.IDConnectionTuneOk:
		return c.tuneOk(args)
	case c.step == awaitingOpen && id == frame.IDConnectionOpen:
		return c.open(args)
	}
	return amqperr.Errorf(frame.ChannelError, "unexpected method in connection state %s",
		[...]string{awaitingStartOk: "starting", awaitingTuneOk: "tuning", awaitingOpen: "opening"}[c.step])
}

func (c *connection) startOk(args []byte) error {
	var m frame.ConnectionStartOk
	if err := decode(&m, args); err != nil {
		return err
	}
	value, _ := m.ClientProperties.Get("capabilities")
	capabilities, _ := value.Table()
	has := func(name string) bool {
		value, _ := capabilities.Get(name)
		on, _ := value.Bool()
		return on
	}
	c.wantsCancels, c.wantsBlocked = has("consumer_cancel_notify"), has("connection.blocked")

	credentials, err := c.credentials(m.Mechanism, m.Response)
	if err != nil {
		return err
	}
	c.peer = &broker.Peer{Protocol: "AMQP 0-9-1", Mechanism: m.Mechanism, Properties: slices.Clone(m.ClientProperties)}
	wantsRefusal := has("authentication_failure_close")
	c.Authenticate(credentials, func(err error) { c.authenticated(err, wantsRefusal) })
	return nil
}

func (c *connection) authenticated(err error, wantsRefusal bool) {
	switch o := &c.server.opts; {
	case err == nil:
		c.send(0, frame.ConnectionTune{ChannelMax: o.ChannelMax, FrameMax: o.FrameMax, Heartbeat: uint16(o.Heartbeat / time.Second)})
		c.step = awaitingTuneOk
	case wantsRefusal:
		c.report(nil, &amqperr.Error{Code: frame.AccessRefused, Cause: err, Text: "Login was refused using authentication mechanism " +
			c.peer.Mechanism + ". For details see the broker logfile."})
	default:
		c.LogClose(err)
		c.Close()
	}
}

func (c *connection) tuneOk(args []byte) error {
	var m frame.ConnectionTuneOk
	if err := decode(&m, args); err != nil {
		return err
	}
	// Zero asks for no limit, which RabbitMQ 3.6 allowed for channels. It gets ours.
	o := &c.server.opts
	frameMax, channelMax := cmp.Or(m.FrameMax, o.FrameMax), cmp.Or(m.ChannelMax, o.ChannelMax)
	err := cmp.Or(negotiated("frame_max", frameMax, frame.MinFrameMax, o.FrameMax),
		negotiated("channel_max", uint32(channelMax), 1, uint32(o.ChannelMax)))
	if err != nil {
		return err
	}
	c.frameMax, c.channelMax, c.step = frameMax, channelMax, awaitingOpen
	c.peer.FrameMax, c.peer.ChannelMax, c.peer.Heartbeat = frameMax, channelMax, time.Duration(m.Heartbeat)*time.Second
	return nil
}

func negotiated(name string, value, least, most uint32) error {
	const text = "negotiated %s = %d is %s allowed value (%d)"
	if value < least {
		return amqperr.Errorf(frame.NotAllowed, text, name, value, "lower than the minimum", least)
	}
	if value > most {
		return amqperr.Errorf(frame.NotAllowed, text, name, value, "higher than the maximum", most)
	}
	return nil
}

func (c *connection) open(args []byte) error {
	var m frame.ConnectionOpen
	if err := decode(&m, args, &m.VirtualHost); err != nil {
		return err
	}
	c.Connect(m.VirtualHost, func(err error) {
		if err == nil {
			err = c.start()
		}
		c.report(nil, during(frame.IDConnectionOpen, err))
	})
	return nil
}

// start ends the handshake of a client that has been admitted to its vhost.
func (c *connection) start() error {
	if err := c.Register(*c.peer); err != nil {
		return err
	}
	interval := c.peer.Heartbeat
	c.SetHeartbeat(front.Heartbeat{Send: interval, Expect: interval, Timeout: 2 * interval})
	c.peer, c.channels = nil, map[uint16]*channel{}
	c.send(0, frame.ConnectionOpenOk{})
	return nil
}
