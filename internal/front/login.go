package front

import (
	"context"
	"log/slog"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
)

// A login has three steps: Authenticate, Connect and Register. The first two may wait for an outside
// backend, so they hold the input and run off the loop. They call back unless the connection has ended,
// and do so before they return if there is nothing to wait for.

// Admit lets a connection from inside the process into a vhost. It may block.
type Admit func(vhost string) (*broker.Client, error)

var errExpired = amqperr.Errorf(frame.ConnectionForced, "the credentials have expired")

// Authenticate checks credentials, filling in Loopback. The error's text is for the log, not for the client.
func (c *Conn) Authenticate(credentials auth.Credentials, then func(error)) {
	if c.Admit != nil {
		then(nil)
		return
	}
	credentials.Loopback = c.Loopback
	var principal auth.Principal
	var err error
	if !c.Broker.Auth().MayBlock() { // a trip off the loop would cost far more than the check
		c.principal, err = c.Broker.Auth().Login(context.Background(), credentials)
		then(err)
		return
	}
	ctx := c.loginContext()
	c.Await(func() { principal, err = c.Broker.Auth().Login(ctx, credentials) }, func() {
		c.principal = principal
		then(err)
	})
}

// Connect enters a vhost as the user whom Authenticate has accepted, and sets Client.
func (c *Conn) Connect(vhost string, then func(error)) {
	if auth.InCatalog(c.principal) { // its rights are in memory
		var err error
		c.Client, err = c.Broker.Connect(context.Background(), c.principal, vhost)
		then(err)
		return
	}
	ctx := c.loginContext()
	var client *broker.Client // holds nothing until Register, so it may be dropped
	var err error
	connect := func() {
		if c.Admit != nil {
			client, err = c.Admit(vhost)
		} else {
			client, err = c.Broker.Connect(ctx, c.principal, vhost)
		}
	}
	c.Await(connect, func() {
		c.Client = client
		then(err)
	})
}

// loginContext ends with the connection, so that a backend that hangs keeps no goroutine for a client that has gone.
func (c *Conn) loginContext() context.Context {
	if c.cancelLogin != nil {
		c.cancelLogin()
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancelLogin = cancel
	return ctx
}

// Register lists the Client, if the limits have room, and ends the handshake. It fills in the peer's addresses and TLS state.
func (c *Conn) Register(peer broker.Peer) error {
	peer.Remote, peer.Local, peer.TLS = c.Net.RemoteAddr(), c.Net.LocalAddr(), c.Net.TLS()
	c.Client.SetBlocker((*blocker)(c))
	if err := c.Client.Register(peer, (*link)(c)); err != nil {
		return err
	}
	c.phase, c.registered = running, true
	c.cancelLogin, c.deadline = nil, time.Time{}
	if c.principal != nil {
		c.deadline = c.principal.Expires()
	}
	c.setTimer()
	c.logRoutine("opened a connection")
	return nil
}

// User returns the name under which the client has logged in, or "".
func (c *Conn) User() string {
	if c.principal == nil {
		return ""
	}
	return c.principal.Name()
}

// Logout releases what the connection holds in the broker, and gives it a limited time to log in again. No job may be using a session.
func (c *Conn) Logout(timeout time.Duration) {
	c.release()
	if !c.Ended() {
		c.phase, c.principal = handshaking, nil
		c.SetDeadline(timeout)
	}
}

func (c *Conn) release() {
	if c.Client == nil {
		return
	}
	c.setWorkerTime()
	c.forgetDispatchers()
	c.protocol.Release()
	if c.registered {
		c.logRoutine("closed a connection")
	}
	c.Client.Close()
	c.Client, c.registered = nil, false
	c.releaseClaim()
}

// logRoutine is at debug level, because a write to the log for each would slow clients that connect for every message.
func (c *Conn) logRoutine(event string) {
	if log := c.server.opts.Logger; log.Enabled(context.Background(), slog.LevelDebug) {
		info := c.Client.Info()
		log.Debug(event, "connection", info.Name, "user", info.User, "vhost", info.VHost)
	}
}

// link is a Conn as the broker sees it: a broker.Link and a broker.Aborter, which any goroutine may call.
type link Conn

func (l *link) Disconnect(reason *amqperr.Error) {
	c := (*Conn)(l)
	c.post(func() {
		if c.Running() {
			c.protocol.CloseWith(reason)
		}
	})
}

func (l *link) Abort() {
	c := (*Conn)(l)
	c.post(c.Abort)
}

func (l *link) Traffic() broker.Traffic { return broker.Traffic(l.Net.Stats()) }
