package node

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveretmq/leveret/internal/api"
)

// pipeListener accepts connections that need no network, and so can run on a simulated clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestAStalledHTTPClientIsCutOff(t *testing.T) {
	for name, request := range map[string]string{
		"sends no body":   "PUT /api/users/u HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
		"reads no header": "POST /api/logout HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"reads no answer": "GET /api/version HTTP/1.1\r\nHost: localhost\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &Node{log: slog.New(slog.DiscardHandler)}
				s, listener := n.newHTTPServer(api.New(api.Options{})), make(pipeListener)
				go func() { _ = s.Serve(listener) }()
				defer func() { _ = s.Close() }()
				client, served := net.Pipe()
				listener <- served
				if _, err := io.WriteString(client, request); err != nil {
					t.Fatal(err)
				}
				time.Sleep(3 * time.Minute)
				if err := client.SetDeadline(time.Time{}); !errors.Is(err, io.ErrClosedPipe) {
					t.Error("the connection is still open")
				}
			})
		})
	}
}
