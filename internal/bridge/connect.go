package bridge

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/broker"
)

// end is a connection to a source or a target.
type end struct {
	*client.Conn
	address spec.Address
}

// wrapError says at which end something failed.
func (e end) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v: %w", e.address, err)
}

// connect tries the addresses in a random order.
func (m *Manager) connect(ctx context.Context, addresses []spec.Address, name string) (end, error) {
	failures := make([]error, len(addresses))
	for _, i := range rand.Perm(len(addresses)) {
		e, err := m.open(ctx, addresses[i], name, "")
		failures[i] = err
		if err == nil {
			return e, nil
		}
	}
	return end{}, errors.Join(failures...)
}

// connectLocal connects to a vhost of this broker, with every right. If funnel names a queue, all messages go there.
func (m *Manager) connectLocal(ctx context.Context, vhost, name, funnel string) (end, error) {
	a, _ := spec.ParseAddress("amqp://", vhost) // that is a URI
	return m.open(ctx, a, name, funnel)
}

func (m *Manager) open(ctx context.Context, a spec.Address, name, funnel string) (e end, err error) {
	var socket net.Conn
	e.address = a
	if a.Host != "" {
		socket, err = client.Dial(ctx, a)
	} else {
		socket, err = m.opts.Connect(func(vhost string) (*broker.Client, error) { return m.admit(ctx, a, vhost, funnel) })
	}
	if err == nil {
		e.Conn, err = client.Open(ctx, socket, a, name)
	}
	return e, e.wrapError(err)
}

// admit gives a URI with no host the rights of its user or, if it names none, all. As in RabbitMQ, the password may be left out.
func (m *Manager) admit(ctx context.Context, a spec.Address, vhost, funnel string) (*broker.Client, error) {
	b := m.opts.Broker
	if a.User == "" {
		c, err := b.Operator(vhost)
		if err == nil {
			c.PublishOnlyTo(funnel)
		}
		return c, err
	}
	credentials := auth.Credentials{Proof: auth.Verified, Name: a.User, Loopback: true}
	if a.HasPassword {
		credentials.Proof, credentials.Password = auth.Password, a.Password
	}
	user, err := b.Auth().Login(ctx, credentials)
	if err != nil {
		return nil, amqperr.Errorf(frame.AccessRefused, "Login was refused for user '%s'", a.User)
	}
	return b.Connect(ctx, user, vhost)
}

// depth returns how many messages are ready in a queue, and how many consumers it has.
func (e end) depth(ctx context.Context, queue string) (found frame.QueueDeclareOk, err error) {
	args, err := e.Try(ctx, frame.QueueDeclare{Queue: queue, Passive: true})
	if err == nil {
		err = found.Decode(args)
	}
	return found, err
}

// ensureQueue leaves a queue that exists as it is, whatever its arguments.
func (e end) ensureQueue(ctx context.Context, declare frame.QueueDeclare) error {
	_, err := e.depth(ctx, declare.Queue)
	if client.Refused(err, frame.NotFound) {
		return e.Call(ctx, declare)
	}
	return err
}

func (e end) hasExchange(ctx context.Context, name string) (bool, error) {
	_, err := e.Try(ctx, frame.ExchangeDeclare{Exchange: name, Type: "direct", Passive: true})
	if client.Refused(err, frame.NotFound) {
		return false, nil
	}
	return err == nil, err
}
