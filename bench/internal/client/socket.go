package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"
)

// socket is a stream of bytes to a broker, over whatever layers its address asks for.
type socket struct {
	stream  io.ReadWriter
	tcp     net.Conn
	timeout time.Duration
	unwatch func() bool
}

// dialSocket connects. The socket is aborted when ctx ends.
func dialSocket(ctx context.Context, addr Address, timeout time.Duration) (socket, error) {
	tcp, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", addr.HostPort)
	if err != nil {
		return socket{}, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	s := socket{stream: tcp, tcp: tcp, timeout: timeout, unwatch: context.AfterFunc(ctx, func() { _ = tcp.Close() })}
	if !addr.TLS && addr.Protocol != WebSocket {
		return s, nil
	}
	if err := s.addLayers(ctx, addr); err != nil {
		s.Abort()
		return socket{}, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	return s, nil
}

func (s *socket) addLayers(ctx context.Context, addr Address) error {
	s.limit()
	defer s.lift()
	below := &batchedConn{Conn: s.tcp, in: buffer{source: s.tcp}}
	var conn net.Conn = below
	if addr.TLS {
		host, _, _ := net.SplitHostPort(addr.HostPort) // ParseURL joined them
		secure := tls.Client(below, &tls.Config{ServerName: host, DynamicRecordSizingDisabled: true})
		if err := secure.Handshake(); err != nil {
			return err
		}
		conn = secure
	}
	var top io.ReadWriter = conn
	if addr.Protocol == WebSocket {
		var err error
		top, err = upgrade(ctx, conn, addr)
		if err != nil {
			return err
		}
	}
	s.stream = &layers{top: top, below: below}
	return nil
}

// limit bounds reads and writes by the timeout, until lift is called.
func (s *socket) limit() {
	// SetDeadline fails only on a closed socket, which the next call reports too.
	_ = s.tcp.SetDeadline(time.Now().Add(s.timeout))
}

func (s *socket) lift() { _ = s.tcp.SetDeadline(time.Time{}) }

// Write sends encoded frames.
func (s *socket) Write(frames []byte) error {
	_, err := s.stream.Write(frames)
	return err
}

// Abort releases the socket with no handshake.
func (s *socket) Abort() {
	s.unwatch()
	_ = s.tcp.Close()
}
