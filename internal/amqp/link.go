package amqp

import (
	"context"
	"log/slog"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/netio"
)

// greeting is what the handshake has learnt, until connection.open hands it to the broker.
type greeting struct {
	user auth.Principal
	peer broker.Peer
}

// join admits the connection to a vhost, and lists it.
func (c *connection) join(vhost string) (err error) {
	g := c.greeting
	if c.admit != nil {
		c.client, err = c.admit(vhost)
	} else {
		c.client, err = c.server.opts.Broker.Connect(context.Background(), g.user, vhost)
	}
	if err != nil {
		return err
	}
	c.client.SetBlocker(c.gate.Blocker())
	p := &g.peer
	p.Protocol, p.Remote, p.Local, p.TLS = "AMQP 0-9-1", c.net.RemoteAddr(), c.net.LocalAddr(), c.net.TLS()
	p.Heartbeat, p.FrameMax, p.ChannelMax = c.heartbeat, c.frameMax, c.channelMax
	if err := c.client.Register(*p, c); err != nil {
		return err
	}
	c.greeting = nil
	c.logRoutine("opened a connection")
	return nil
}

// logRoutine is at debug level, because a write to the log for each would slow clients that connect for every message.
func (c *connection) logRoutine(event string) {
	if log := c.server.opts.Logger; log.Enabled(context.Background(), slog.LevelDebug) {
		info := c.client.Info()
		log.Debug(event, "connection", info.Name, "user", info.User, "vhost", info.VHost)
	}
}

// Disconnect implements broker.Link.
func (c *connection) Disconnect(reason *amqperr.Error) {
	c.net.Loop().Post(netio.TaskFunc(func() {
		c.worker()
		c.report(nil, reason)
	}))
}

// Abort implements broker.Aborter.
func (c *connection) Abort() { c.gate.Abort() }

// Traffic implements broker.Link.
func (c *connection) Traffic() broker.Traffic { return broker.Traffic(c.net.Stats()) }
