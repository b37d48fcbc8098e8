package netio

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/panjf2000/gnet/v2"
)

var errNotPolled = errors.New("netio: the socket cannot be polled")

// polledSocket is a descriptor that gnet reads. We write to it directly: gnet's
// own output buffer has no bound and does not say when it drains.
type polledSocket = gnet.Conn

// enrollment is a socket's context until it has reached its loop.
type enrollment struct {
	opened func(polledSocket)
	done   bool
}

// startPoller gives each loop a gnet client of its own, because a client with
// several loops chooses among them, and a parked connection must return to its own.
func startPoller(l *Loop) (*gnet.Client, error) {
	client, err := gnet.NewClient(&events{loop: l},
		gnet.WithNumEventLoop(1),
		gnet.WithReadBufferCap(readBufferSize),
		gnet.WithTCPNoDelay(gnet.TCPDelay), // leaves the option alone; package net has set it
		gnet.WithLogger(gnetLogger{}))
	if err != nil {
		return nil, err
	}
	return client, client.Start()
}

// enroll hands a duplicate of socket to the loop, calls opened there within a
// turn, and closes socket. It waits for the loop.
func (l *Loop) enroll(socket net.Conn, opened func(polledSocket)) error {
	if socket.RemoteAddr() == nil { // reset by the peer; gnet would dereference it
		_ = socket.Close()
		return errNotPolled
	}
	for _, address := range [...]net.Addr{socket.LocalAddr(), socket.RemoteAddr()} {
		if tcp, ok := address.(*net.TCPAddr); ok {
			tcp.Zone = "" // gnet would put the string's bytes in a buffer pool
		}
	}
	ticket := &enrollment{opened: opened}
	l.gnetTasks.Add(1)
	if _, err := l.poller.EnrollContext(socket, ticket); !ticket.done {
		l.gnetTasks.Add(-1)
		return cmp.Or(err, errNotPolled) // gnet does not report a failed epoll_ctl
	}
	return nil
}

// closePolled closes s at once, without an event.
func closePolled(s polledSocket) {
	s.SetContext(nil)
	_ = s.EventLoop().Close(s)
}

// events makes a turn of each gnet callback.
type events struct {
	gnet.BuiltinEventEngine
	loop *Loop
}

func (e *events) OnOpen(s gnet.Conn) ([]byte, gnet.Action) {
	ticket := s.Context().(*enrollment)
	ticket.done = true
	e.loop.gnetTasks.Add(-1)
	e.loop.beginTurn()
	ticket.opened(s)
	e.loop.endTurn()
	e.loop.returnToDeferrals()
	return nil, gnet.None
}

func (e *events) OnTraffic(s gnet.Conn) gnet.Action {
	data, _ := s.Next(-1) // taking everything cannot fail, and keeps gnet's ring empty
	switch owner := s.Context().(type) {
	case *Conn:
		e.loop.readTurn(owner, data)
	case *Loop:
		owner.beginTurn()
		owner.onWake()
		owner.endTurn()
	}
	e.loop.superviseDeferrals()
	return gnet.None
}

func (e *events) OnClose(s gnet.Conn, err error) gnet.Action {
	c, ok := s.Context().(*Conn)
	if !ok {
		return gnet.None
	}
	e.loop.beginTurn()
	c.polled = nil // the descriptor stays valid until we return
	c.inputEnded(err)
	e.loop.endTurn()
	c.keepDuplicate()
	e.loop.returnToDeferrals()
	return gnet.None
}

// gnetLogger has no state because gnet shares the last logger given among all
// engines of the process. Below errors, gnet reports only routine events.
type gnetLogger struct{}

func (gnetLogger) Debugf(string, ...any) {}
func (gnetLogger) Infof(string, ...any)  {}
func (gnetLogger) Warnf(string, ...any)  {}
func (gnetLogger) Errorf(format string, args ...any) {
	slog.Error("event loop failed", "error", fmt.Sprintf(format, args...))
}
func (l gnetLogger) Fatalf(format string, args ...any) { l.Errorf(format, args...) }
