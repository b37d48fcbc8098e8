package openwire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// errLater is what a handler returns if it will answer the command itself.
var errLater = errors.New("the answer comes later")

func (c *connection) receiveCommand(h codec.Header, fields []byte) {
	if !c.Running() && c.Net.Congested() {
		c.LogClose(errors.New("the client has not logged in, and does not read its answers"))
		c.Abort()
		return
	}
	if h.Type == codec.TypeConnectionControl && c.negotiated { // says only that the client uses failover
		c.answer(h, nil)
		return
	}
	command := codec.New(h.Type)
	if command == nil {
		c.reject(h, jmsException.errorf("OpenWire commands of type %d are not supported by this broker", h.Type))
		return
	}
	suspendable := c.Running() && c.Broker.Clustered() && asksOtherNodes(command)
	if suspendable {
		fields = bytes.Clone(fields)
	}
	if err := c.loop.codec.Decode(fields, command); err != nil {
		c.abandon(fmt.Errorf("a command of type %d: %w", h.Type, err))
		return
	}
	format, isFormat := command.(*codec.WireFormatInfo)
	info, isLogin := command.(*codec.ConnectionInfo)
	switch {
	case isFormat == c.negotiated:
		c.abandon(errors.New("WireFormatInfo must come first, and once"))
	case isFormat:
		c.negotiate(format)
	case h.Type == codec.TypeKeepAliveInfo:
		if h.ResponseRequired {
			c.SendHeartbeat()
		}
	case h.Type == codec.TypeShutdownInfo:
		c.answer(h, nil)
		c.End()
		c.SetDeadline(goodbyeTimeout)
	case suspendable:
		c.Suspendable(func() { c.perform(h, command) })
	case c.Running():
		c.perform(h, command)
	case isLogin:
		c.login(h, info)
	case h.Type == codec.TypeRemoveInfo: // a client that could not log in still tidies up
		c.answer(h, nil)
	default:
		c.reject(h, security.errorf("the client has not logged in"))
	}
}

func asksOtherNodes(command codec.Command) bool {
	switch command.(type) {
	case *codec.ProducerInfo, *codec.ConsumerInfo, *codec.DestinationInfo, *codec.RemoveSubscriptionInfo:
		return true
	}
	return false
}

func (c *connection) perform(h codec.Header, command codec.Command) {
	err := c.call(h, command)
	if c.mustRetry(command, err) {
		c.retryLater(err)
		return
	}
	c.answer(h, err)
	c.Commit() // or its answer would share the fate of later messages
}

func (c *connection) call(h codec.Header, command codec.Command) error {
	switch m := command.(type) {
	case *codec.SessionInfo: // a session is no more than a part of its consumers' and producers' ids
		return c.checkOwn(m.Session)
	case *codec.ProducerInfo:
		return c.addProducer(m)
	case *codec.ConsumerInfo:
		return c.addConsumer(h, m)
	case *codec.ConsumerControl:
		return c.setPrefetch(m)
	case *codec.MessagePull:
		return c.pull(m)
	case *codec.TransactionInfo:
		return c.transact(h, m)
	case *codec.DestinationInfo:
		return c.changeDestination(h, m)
	case *codec.RemoveSubscriptionInfo:
		return c.unsubscribe(h, m)
	case *codec.RemoveInfo:
		return c.remove(m)
	case *codec.Empty:
		return nil
	}
	return illegalState.errorf("a command of type %d is not expected now", h.Type)
}

func (c *connection) checkOwn(id codec.ID) error {
	if string(id.Connection) != c.id {
		return errForeignID
	}
	return nil
}

func (c *connection) remove(m *codec.RemoveInfo) error {
	if err := c.checkOwn(m.Object); err != nil {
		return err
	}
	id := objectID{m.Object.Session, m.Object.Value}
	switch m.Type {
	case codec.TypeConsumerID:
		c.removeConsumer(id, m.LastDelivered)
	case codec.TypeProducerID:
		c.removeProducer(id)
	case codec.TypeSessionID, codec.TypeConnectionID:
		all := m.Type == codec.TypeConnectionID
		for child := range c.consumers {
			if all || child.session == id.session {
				c.removeConsumer(child, m.LastDelivered)
			}
		}
		for child := range c.producers {
			if all || child.session == id.session {
				c.removeProducer(child)
			}
		}
		if all {
			c.Logout(loginTimeout)
		}
	}
	return nil
}
