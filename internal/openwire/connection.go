package openwire

import (
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// objectID names a consumer or a producer within its connection.
type objectID struct{ session, value int64 }

// connection is the front.Protocol of one client.
type connection struct {
	front.Conn
	server  *Server
	loop    *loopState
	replies front.Replies[reply]

	negotiated bool // the client's WireFormatInfo has come
	opened     time.Time
	loggedAt   time.Time     // of its last asynchronous failure
	inactivity time.Duration // zero turns keep-alive off

	identity
	// sending is the session of every send outside a transaction.
	sending *broker.Session

	producers    map[objectID]*producer
	consumers    map[objectID]*consumer
	transactions map[int64]*transaction
	spare        []*transaction // ended, with sessions to use again
	committing   committing
	temporaries  map[temporary]struct{}
	advisories   advisories
	// lastDispatch numbers the deliveries. It starts from the time, so that it also rises across a failover.
	lastDispatch int64
}

// reply is what a command is owed once its batch is durable.
type reply struct {
	header codec.Header
	// producer, if not nil, gets room for size bytes back.
	producer *producer
	size     int32
}

func (c *connection) send(t codec.Type, command codec.Command) {
	c.Net.Commit(c.loop.codec.Append(c.Net.Buffer(), codec.Header{Type: t}, command))
}

// Parse implements front.Protocol.
func (c *connection) Parse(data []byte) (used, need int) {
	c.loop.worker, c.loop.now = c.Worker, c.Now().UnixMilli()
	c.loop.inbound.allowance = front.LargeMessage
	used, need = c.receiveFrames(data)
	c.Commit()
	return used, need
}

func (c *connection) maxFrame() int {
	if c.Running() {
		return c.server.maxFrameSize()
	}
	return loginFrameSize
}

func (c *connection) receiveFrames(data []byte) (used, need int) {
	for c.Reading() {
		if c.Ended() { // the client has said goodbye
			return len(data), 1
		}
		rest := data[used:]
		if len(rest) < codec.PrefixSize {
			return used, codec.PrefixSize
		}
		size := codec.FrameSize(rest)
		if size-codec.PrefixSize > c.maxFrame() {
			c.abandon(fmt.Errorf("a frame of %d bytes is over the limit of %d", size, c.maxFrame()))
			break
		}
		if size > len(rest) {
			return used, size
		}
		if c.receiveFrame(rest[:size]) {
			used += size
		}
	}
	return used, 1
}

// receiveFrame reports whether it has used the frame. If not, it has held the input.
func (c *connection) receiveFrame(frame []byte) (used bool) {
	h, fields, err := codec.Split(frame)
	switch {
	case err != nil:
	case c.Running() && h.Type.IsMessage():
		if c.PublishMustWait() {
			return false
		}
		err = c.receiveMessage(h, fields)
	case c.Running() && h.Type == codec.TypeMessageAck:
		err = c.loop.codec.Decode(fields, &c.loop.ack)
		if err == nil {
			c.answer(h, c.acknowledge(&c.loop.ack))
		}
	default:
		// Whatever came before this command must have taken effect.
		c.Commit()
		if c.Held() {
			return false
		}
		c.receiveCommand(h, fields)
	}
	if err != nil {
		c.abandon(fmt.Errorf("a command of type %d: %w", h.Type, err))
	}
	return true
}

// answer reports the failure of a command at once, and its success when its batch is durable.
func (c *connection) answer(h codec.Header, err error) {
	switch {
	case errors.Is(err, errLater):
	case err != nil:
		c.sendReply(reply{header: h}, err)
	case h.ResponseRequired:
		c.replies.Add(reply{header: h})
	}
}

// answerWhenDefined answers a command once the definitions that it has changed are durable.
func (c *connection) answerWhenDefined(h codec.Header) error {
	b := c.Broker
	if !b.DefinitionsDirty() {
		return nil
	}
	var err error
	c.Await(func() { err = b.SyncDefinitions() }, func() { c.sendReply(reply{header: h}, err) })
	return errLater
}

func (c *connection) sendReply(a reply, err error) {
	switch {
	case err != nil && a.header.ResponseRequired:
		c.send(codec.TypeExceptionResponse, &codec.ExceptionResponse{Command: a.header.ID, Exception: exceptionOf(err)})
	case err != nil:
		c.logUnawaited(err)
		c.sendError(err)
	case a.header.ResponseRequired:
		c.loop.response.Command = a.header.ID
		c.send(codec.TypeResponse, &c.loop.response)
	}
	if a.producer != nil {
		a.producer.ack.Size = a.size
		c.send(codec.TypeProducerAck, &a.producer.ack)
	}
}

// logUnawaited is for the failure of an asynchronous command, of which a program without an ExceptionListener hears nothing.
func (c *connection) logUnawaited(err error) {
	now := c.Now()
	if c.loggedAt.IsZero() || now.Sub(c.loggedAt) >= time.Minute {
		c.loggedAt = now
		c.server.opts.Logger.Warn("an asynchronous JMS send or acknowledgement failed", "peer", c.Net.RemoteAddr(), "error", err)
	}
}

// sendError reaches the program's ExceptionListener.
func (c *connection) sendError(err error) {
	c.send(codec.TypeConnectionError, &codec.ConnectionError{Exception: exceptionOf(err)})
}

// BatchDone implements front.Protocol. It gives consumers the credit that the batch's acknowledgements have freed.
// A failure needs nothing here, since every message has a reply, which reports it.
func (c *connection) BatchDone(error) {
	for _, k := range c.loop.touched {
		k.touched = false
		k.replenish()
	}
	clear(c.loop.touched)
	c.loop.touched = c.loop.touched[:0]
}

// SendHeartbeat implements front.Protocol.
func (c *connection) SendHeartbeat() { c.send(codec.TypeKeepAliveInfo, new(codec.Empty)) }

// CloseWith implements front.Protocol.
func (c *connection) CloseWith(reason error) {
	switch {
	case errors.Is(reason, front.ErrShutdown): // the end of the socket is what makes a client fail over
		c.Close()
	case errors.Is(reason, front.ErrTakenOver): // nobody is left to read
		c.Abort()
	case errors.Is(reason, front.ErrHandshakeTimeout):
		c.abandon(errors.New("the client did not log in in time"))
	default:
		c.abandon(reason)
	}
}

// reject refuses a command. From a client that has not logged in, it is also the last.
func (c *connection) reject(h codec.Header, err error) {
	c.answer(h, err)
	if !c.Running() {
		c.LogClose(err)
		c.Close()
	}
}

// abandon ends the connection, and tells the program's ExceptionListener why.
func (c *connection) abandon(err error) {
	c.LogClose(err)
	c.EndsWith(err)
	c.Commit()
	if c.negotiated {
		c.sendError(err)
	}
	c.Close()
}

// Release implements front.Protocol.
func (c *connection) Release() {
	w := c.Worker
	c.finishCommit()
	for _, t := range c.transactions {
		t.session.Close(w)
	}
	for _, t := range c.spare {
		t.session.Close(w)
	}
	for id := range c.consumers {
		c.removeConsumer(id, codec.LastDeliveredUnknown)
	}
	for t := range c.temporaries {
		c.server.temporaries.change(t, false)
	}
	if c.sending != nil {
		c.sending.Close(w)
	}
	c.sending, c.spare = nil, nil
	c.producers, c.consumers, c.transactions, c.temporaries = nil, nil, nil, nil
	c.identity = identity{}
}
