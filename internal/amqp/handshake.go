package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
)

// handshakeFrameMax keeps what a stranger can make us buffer small.
const handshakeFrameMax = 8 << 10

// protocolHeader09 is AMQP 0-9, which RabbitMQ serves as 0-9-1.
const protocolHeader09 = "AMQP\x01\x01\x00\x09"

func (c *connection) receiveHeader(data []byte) (used, need int) {
	const size = len(frame.ProtocolHeader)
	if len(data) < size {
		return 0, size
	}
	if header := string(data[:size]); header != frame.ProtocolHeader && header != protocolHeader09 {
		c.logEnd(fmt.Errorf("protocol header %q is not that of AMQP 0-9-1", header))
		c.write([]byte(frame.ProtocolHeader))
		c.hangUp()
		return 0, 0
	}
	c.write(c.offer().start)
	c.state = awaitingStartOk
	return size, 0
}

func (c *connection) handshake(id frame.MethodID, args []byte) error {
	switch {
	case c.state == awaitingStartOk && id == frame.IDConnectionStartOk:
		return c.startOk(args)
	case c.state == awaitingTuneOk && id == frame.IDConnectionTuneOk:
		return c.tuneOk(args)
	case c.state == awaitingOpen && id == frame.IDConnectionOpen:
		return c.open(args)
	}
	return amqperr.Errorf(frame.ChannelError, "unexpected method in connection state %s",
		[...]string{awaitingStartOk: "starting", awaitingTuneOk: "tuning", awaitingOpen: "opening"}[c.state])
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

	user, err := c.login(m.Mechanism, m.Response)
	if errors.As(err, new(*amqperr.Error)) {
		return err
	} else if err != nil {
		if has("authentication_failure_close") {
			return methodError{0, &amqperr.Error{Code: frame.AccessRefused, Cause: err, Text: "Login was refused using authentication mechanism " +
				m.Mechanism + ". For details see the broker logfile."}}
		}
		c.logEnd(err)
		c.hangUp()
		return nil
	}
	if user != nil {
		c.user = user.Name()
	}
	c.greeting = &greeting{user, broker.Peer{Mechanism: m.Mechanism, Properties: slices.Clone(m.ClientProperties)}}
	o := &c.server.opts
	c.send(0, frame.ConnectionTune{ChannelMax: o.ChannelMax, FrameMax: o.FrameMax, Heartbeat: uint16(o.Heartbeat / time.Second)})
	c.state = awaitingTuneOk
	return nil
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
	c.frameMax, c.channelMax, c.heartbeat, c.state = frameMax, channelMax, time.Duration(m.Heartbeat)*time.Second, awaitingOpen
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
	err := decode(&m, args, &m.VirtualHost)
	if err == nil {
		err = c.join(m.VirtualHost)
	}
	if err != nil {
		return err
	}
	c.send(0, frame.ConnectionOpenOk{})
	c.state, c.channels = running, map[uint16]*channel{}
	c.setAlarm()
	return nil
}

var errHandshakeTimeout = errors.New("the handshake was not finished in time")
