package netio

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// spareDescriptors are kept from new connections, for files and for the connections we have.
	spareDescriptors = 64
	acceptRetryDelay = 50 * time.Millisecond
	logInterval      = 5 * time.Second
)

var errFewDescriptors = errors.New("netio: too few file descriptors left; raise the limit (ulimit -n)")

// Listener accepts TCP connections for an Engine.
type Listener struct {
	engine    *Engine
	socket    *net.TCPListener
	tlsConfig *tls.Config
	accept    func(*Conn) Handler
	ended     chan struct{}
}

// Network returns the network on which to listen at an address. On "tcp", Go would take 0.0.0.0 for IPv6 as well.
func Network(address string) string {
	host, _, _ := net.SplitHostPort(address) // Listen reports a bad address
	if net.ParseIP(host).To4() != nil {
		return "tcp4"
	}
	return "tcp"
}

// Listen listens on a TCP address, with TLS unless tlsConfig is nil. For each
// connection, accept is called on its loop and returns its handler.
func (e *Engine) Listen(address string, tlsConfig *tls.Config, accept func(*Conn) Handler) (*Listener, error) {
	// Protocols have heartbeats; TCP keep-alive would cost four system calls a connection.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	socket, err := config.Listen(context.Background(), Network(address), address)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopping.Err() != nil {
		return nil, errors.Join(errStopped, socket.Close())
	}
	l := &Listener{engine: e, socket: socket.(*net.TCPListener), tlsConfig: tlsConfig, accept: accept, ended: make(chan struct{})}
	e.listeners[l] = struct{}{}
	go l.serve()
	return l, nil
}

// Addr returns the bound address.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Close stops accepting and leaves accepted connections open. It may be called again.
func (l *Listener) Close() error {
	err := l.socket.Close()
	<-l.ended
	l.engine.mu.Lock()
	delete(l.engine.listeners, l)
	l.engine.mu.Unlock()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (l *Listener) serve() {
	defer close(l.ended)
	for {
		socket, err := l.socket.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			l.logRefusal(err)
			time.Sleep(acceptRetryDelay)
			continue
		}
		err = control(socket, checkDescriptor)
		if err == nil {
			err = l.engine.reserve()
		}
		switch {
		case err != nil:
			l.logRefusal(err)
			_ = socket.Close()
		case l.tlsConfig == nil:
			l.admit(socket)
		default:
			go l.handshake(socket)
		}
	}
}

func (l *Listener) admit(socket net.Conn) {
	l.logRefusal(l.engine.admit(newConn(socket), socket, nil, l.accept))
}

// handshake is the only part of TLS that runs off the loops, since it takes a millisecond and waits for the peer.
func (l *Listener) handshake(socket net.Conn) {
	e := l.engine
	ctx, cancel := context.WithTimeout(e.stopping, e.timeouts.handshake)
	defer cancel()
	session := tls.Server(newTransport(socket), l.tlsConfig)
	err := session.HandshakeContext(ctx)
	if err == nil {
		l.admit(session)
		return
	}
	if e.stopping.Err() == nil {
		e.handshakeFailures.warn(e.options.Logger, "TLS handshake failed", "peer", socket.RemoteAddr(), "error", err)
	}
	_ = socket.Close()
	e.cancelReservation()
}

func (l *Listener) logRefusal(err error) {
	if err != nil && !errors.Is(err, errStopped) {
		l.engine.refusals.warn(l.engine.options.Logger, "refusing connections", "listener", l.Addr(), "error", err)
	}
}

// checkDescriptor fails if fd is one of the spare descriptors. The kernel
// hands out the lowest free number, so all below it are in use.
func checkDescriptor(fd int) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if uint64(fd) >= limit.Cur-min(spareDescriptors, limit.Cur/4) {
		return errFewDescriptors
	}
	return nil
}

// throttledLog writes at most one line per logInterval, and counts the rest.
type throttledLog struct {
	mu      sync.Mutex
	last    time.Time
	skipped int
}

func (t *throttledLog) warn(logger *slog.Logger, message string, attributes ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last) < logInterval {
		t.skipped++
		return
	}
	logger.Warn(message, append(attributes, "unlogged", t.skipped)...)
	t.last, t.skipped = time.Now(), 0
}
