package amqp

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
)

// connection is the front.Protocol of one client.
type connection struct {
	front.Conn
	server *Server
	loop   *loopState

	step step
	// peer is what the handshake has learnt, until connection.open hands it to the broker.
	peer       *broker.Peer
	frameMax   uint32
	channelMax uint16
	// What the client has said that it understands.
	wantsCancels, wantsBlocked bool

	channels map[uint16]*channel
	recent   *channel
	// assembling counts the bytes of messages that have partly arrived.
	assembling int
	// unconfirmed says that the batch has a message whose loss we could not report by a nack.
	unconfirmed bool
}

// method is a frame that we can send.
type method interface {
	Append(dst []byte, channel uint16) []byte
}

func (c *connection) send(channel uint16, m method) { c.Net.Commit(m.Append(c.Net.Buffer(), channel)) }

// Parse implements front.Protocol.
func (c *connection) Parse(data []byte) (used, need int) {
	for c.Reading() && used < len(data) {
		var n int
		if c.step == awaitingHeader {
			n, need = c.receiveHeader(data[used:])
		} else {
			n, need = c.receiveFrame(data[used:])
		}
		if n == 0 {
			return used, need
		}
		used += n
	}
	return used, 1
}

// receiveFrame handles one frame, or one whole message. If it uses nothing, it says how much it needs.
func (c *connection) receiveFrame(data []byte) (used, need int) {
	f, used, err := frame.Next(data, c.frameMax)
	if err != nil {
		c.abandon(frameError(f, err))
		return 0, 0
	}
	if used == 0 {
		return 0, max(frame.Size(data), frame.Overhead-1, len(data)+1)
	}
	if f.Channel == 0 || f.Type == frame.TypeHeartbeat || !c.Running() {
		c.report(nil, c.receiveControl(f))
		return used, 0
	}
	ch := c.recent
	if ch == nil || ch.id != f.Channel {
		ch = c.channels[f.Channel]
		if ch == nil {
			c.report(nil, c.openChannel(f))
			return used, 0
		}
		c.recent = ch
	}
	if ch.busy {
		ch.stall()
		return 0, 0
	}
	if isPublish(f) && ch.expects == frame.TypeMethod && !ch.closing {
		return ch.receivePublish(f, data, used)
	}
	c.report(ch, ch.receive(f))
	return used, 0
}

// receiveControl takes what is not for an open channel.
func (c *connection) receiveControl(f frame.Frame) error {
	id, args, err := frame.SplitMethod(f.Payload)
	isMethod := f.Type == frame.TypeMethod && f.Channel == 0 && err == nil
	switch {
	case c.Ended(): // we have sent connection.close
		if isMethod && id == frame.IDConnectionClose {
			c.send(0, frame.ConnectionCloseOk{})
		} else if isMethod && id == frame.IDConnectionCloseOk {
			c.Close()
		}
		return nil
	case f.Type == frame.TypeHeartbeat && f.Channel == 0 && len(f.Payload) == 0:
		return nil
	case !isMethod:
		return strayFrame(f)
	case !c.Running():
		return during(id, c.handshake(id, args))
	case id == frame.IDConnectionClose:
		c.Commit()
		c.End()
		c.send(0, frame.ConnectionCloseOk{})
		c.Close()
		return nil
	case id == frame.IDConnectionUpdateSecret: // a password does not expire, so there is nothing to renew
		c.send(0, frame.ConnectionUpdateSecretOk{})
		return nil
	}
	if !id.Known() {
		return during(id, errUnimplemented)
	}
	return during(id, amqperr.Errorf(frame.ChannelError, "unexpected method in connection state running"))
}

// SendHeartbeat implements front.Protocol.
func (c *connection) SendHeartbeat() { c.Net.Commit(frame.AppendHeartbeat(c.Net.Buffer())) }

// Blocked implements front.BlockNotifier.
func (c *connection) Blocked(reason string) {
	if c.wantsBlocked {
		c.send(0, frame.ConnectionBlocked{Reason: reason})
	}
}

// Unblocked implements front.BlockNotifier.
func (c *connection) Unblocked() {
	if c.wantsBlocked {
		c.send(0, frame.ConnectionUnblocked{})
	}
}

// Release implements front.Protocol.
func (c *connection) Release() {
	for _, ch := range c.channels {
		ch.release()
	}
	c.channels, c.recent = nil, nil
}
