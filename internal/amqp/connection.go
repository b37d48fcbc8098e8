package amqp

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/netio"
)

type state uint8

const (
	awaitingHeader state = iota
	awaitingStartOk
	awaitingTuneOk
	awaitingOpen
	running
	closing // we have sent connection.close
	closed
)

// connection is the netio.Handler of one client.
type connection struct {
	server *Server
	net    *netio.Conn
	loop   *loopState
	state  state

	user       string
	greeting   *greeting
	admit      Admit // in place of a login
	client     *broker.Client
	frameMax   uint32
	channelMax uint16
	heartbeat  time.Duration
	// What the client has said that it understands.
	wantsCancels, wantsBlocked bool
	// deadline ends the handshake, or the wait for close-ok.
	deadline time.Time
	watching bool // a channel has a consumer timeout running

	channels map[uint16]*channel
	recent   *channel
	stalled  []*channel // with deliveries that wait for the socket
	// assembling counts the bytes of messages that have partly arrived.
	assembling int

	gate front.Gate
	// unconfirmed says that the batch has a message whose loss we could not report by a nack.
	unconfirmed bool

	syncing     []*channel // with confirms that wait for the disk
	syncPosted  atomic.Bool
	syncFailure atomic.Pointer[error]
}

// worker returns the loop's Worker, set to the loop's time.
func (c *connection) worker() *broker.Worker {
	c.loop.worker.SetTime(clock.At(c.net.Loop().Now()))
	return c.loop.worker
}

// Resumed implements front.Tenant.
func (c *connection) Resumed() { c.worker() }

// method is a frame that we can send.
type method interface {
	Append(dst []byte, channel uint16) []byte
}

func (c *connection) send(channel uint16, m method) { c.net.Commit(m.Append(c.net.Buffer(), channel)) }
func (c *connection) write(b []byte)                { c.net.Commit(append(c.net.Buffer(), b...)) }

// Receive implements netio.Handler.
func (c *connection) Receive(data []byte) (used, need int) {
	if c.gate.AwaitDisk(c.server.opts.Broker) {
		return 0, 0
	}
	c.worker()
	defer c.commit()
	// Reading also ends at too much output, which one read of basic.get could otherwise make gigabytes.
	for c.net.Reading() && c.state != closed && used < len(data) {
		var n int
		if c.state == awaitingHeader {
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
	if f.Channel == 0 || f.Type == frame.TypeHeartbeat || c.state != running {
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
	case c.state == closing:
		if isMethod && id == frame.IDConnectionClose {
			c.send(0, frame.ConnectionCloseOk{})
		} else if isMethod && id == frame.IDConnectionCloseOk {
			c.hangUp()
		}
		return nil
	case f.Type == frame.TypeHeartbeat && f.Channel == 0 && len(f.Payload) == 0:
		return nil
	case !isMethod:
		return strayFrame(f)
	case c.state != running:
		return during(id, c.handshake(id, args))
	case id == frame.IDConnectionClose:
		c.commit()
		c.state = closing
		c.gate.End()
		c.send(0, frame.ConnectionCloseOk{})
		c.hangUp()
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

// await is the gate's, except that then is skipped as soon as the connection stops running.
func (c *connection) await(job, then func()) {
	c.gate.Await(job, func() {
		if c.state == running && then != nil {
			then()
		}
	})
}

// Drained implements netio.Handler. Channels take turns, so that one endless backlog cannot starve the others.
func (c *connection) Drained() {
	for turns := len(c.stalled); turns > 0 && len(c.stalled) > 0 && !c.net.Congested(); turns-- {
		ch := c.stalled[0]
		c.stalled, ch.stalled = append(c.stalled[:0], c.stalled[1:]...), false
		ch.Run()
	}
}

// Shutdown implements netio.Handler.
func (c *connection) Shutdown() {
	if c.state == running {
		c.sendClose(0, &amqperr.Error{Code: frame.ConnectionForced, Text: "broker forced connection closure with reason 'shutdown'"})
	}
	c.hangUp()
}

// Closed implements netio.Handler.
func (c *connection) Closed(err error) {
	if c.state == running && err != nil {
		if errors.Is(err, io.EOF) {
			err = errors.New("the client closed the socket without connection.close")
		}
		c.logEnd(err)
	}
	c.state = closed
	c.gate.End()
}

func (c *connection) hangUp() {
	c.state = closed
	c.net.Close()
}

// Release implements front.Tenant.
func (c *connection) Release() {
	c.worker()
	for _, ch := range c.channels {
		ch.release()
	}
	c.channels, c.recent, c.stalled, c.syncing = nil, nil, nil, nil
	if c.client != nil {
		c.logRoutine("closed a connection")
		c.client.Close()
		c.client = nil
	}
}

// block holds a connection that wants to publish while an alarm rings, and reports whether it did.
func (c *connection) block() bool {
	c.commit()
	if c.state != running {
		return true
	}
	reason, blocked := c.gate.Block(c.client.Alarms(), c.unblocked)
	if blocked {
		c.client.SetBlocked(true)
		if c.wantsBlocked {
			c.send(0, frame.ConnectionBlocked{Reason: reason})
		}
	}
	return blocked
}

func (c *connection) unblocked() {
	c.client.SetBlocked(false)
	if c.wantsBlocked {
		c.send(0, frame.ConnectionUnblocked{})
	}
}
