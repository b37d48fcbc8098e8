package netio

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// bridgeBufferSize is the largest TLS record.
const bridgeBufferSize = 16 << 10

// Adopt serves c, which may be any net.Conn, and returns once accept has run on
// a loop, so it must not be called from one. The engine owns c from now on, and
// closes it on error too. If c has a ConnectionState method, Conn.TLS reports it.
func (e *Engine) Adopt(c net.Conn, accept func(*Conn) Handler) error {
	if err := e.reserve(); err != nil {
		_ = c.Close()
		return err
	}
	defer e.admitting.Done()
	return e.admitBridged(c, accept)
}

// bridge copies between a net.Conn that a loop cannot poll and a socket pair that
// it can. Back-pressure and half-closes pass through in both directions.
type bridge struct {
	engine   *Engine
	outer    net.Conn
	inner    *net.UnixConn
	released chan struct{}   // closed when the loop has closed its end
	cut      context.Context // ends when both sockets must close, even in mid-write
	cutNow   context.CancelFunc
}

func (e *Engine) admitBridged(outer net.Conn, accept func(*Conn) Handler) error {
	inner, polled, err := connectedPair()
	if err != nil {
		_ = outer.Close()
		e.release()
		return err
	}
	c := newConn(outer)
	if secured, ok := outer.(interface{ ConnectionState() tls.ConnectionState }); ok {
		if state := secured.ConnectionState(); state.HandshakeComplete {
			c.tls = &state
		}
	}
	c.bridge = &bridge{engine: e, outer: outer, inner: inner, released: make(chan struct{})}
	c.bridge.cut, c.bridge.cutNow = context.WithCancel(e.cutOff)
	go c.bridge.run()
	return e.admit(c, polled, accept)
}

func (b *bridge) run() {
	var running sync.WaitGroup
	running.Add(1)
	context.AfterFunc(b.cut, func() {
		defer running.Done()
		_ = b.transport().Close()
		_ = b.inner.Close()
	})
	running.Go(func() {
		_ = relay(b.inner, b.outer) // however the input ends, the loop sees EOF
		_ = b.inner.CloseWrite()
	})
	b.relayOutput()
	<-b.released
	b.cutNow()
	running.Wait()
	b.engine.release()
}

func (b *bridge) relayOutput() {
	if err := relay(b.outer, b.inner); err != nil {
		// Make the loop's writes fail, and make room so that it tries one.
		_ = b.inner.CloseRead()
		_, _ = io.Copy(io.Discard, b.inner)
		return
	}
	if secured, ok := b.outer.(*tls.Conn); ok {
		_ = secured.CloseWrite()
	}
	if half, ok := b.transport().(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		b.cutNow()
	}
}

// transport returns the connection beneath TLS, whose Close does not wait to send an alert.
func (b *bridge) transport() net.Conn {
	if secured, ok := b.outer.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return b.outer
}

// release tells the bridge that the loop has closed its end. Unless aborted, what
// is still in the socket pair gets a bounded time to leave.
func (b *bridge) release(aborted bool) {
	close(b.released)
	if aborted {
		b.cutNow()
		return
	}
	timer := time.AfterFunc(b.engine.timeouts.linger, b.cutNow)
	context.AfterFunc(b.cut, func() { timer.Stop() })
}

// relay copies until EOF. It hides ReadFrom and WriteTo, which would bring larger buffers of their own.
func relay(to io.Writer, from io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, bridgeBufferSize))
	return err
}

func connectedPair() (*net.UnixConn, net.Conn, error) {
	first, second, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	a, errA := fileConn(first)
	b, errB := fileConn(second)
	if err := errors.Join(errA, errB); err != nil {
		for _, opened := range []net.Conn{a, b} {
			if opened != nil {
				_ = opened.Close()
			}
		}
		return nil, nil, err
	}
	return a.(*net.UnixConn), b, nil
}
