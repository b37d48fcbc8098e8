package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// webSocket is a stream of bytes that sends a binary message for each write.
// The library's NetConn will not do, since brokers answer with text or binary as they see fit.
type webSocket struct {
	conn    *websocket.Conn
	message io.Reader // the one being read, if any
}

// upgrade starts WebSocket on a connection that already has any TLS.
func upgrade(ctx context.Context, conn net.Conn, addr Address) (*webSocket, error) {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	upgraded, _, err := websocket.Dial(ctx, "ws://"+addr.HostPort+"/"+addr.Path, &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: transport}, Subprotocols: []string{"v12.stomp"},
	})
	if err != nil {
		return nil, err
	}
	upgraded.SetReadLimit(-1) // no message is ever held whole
	return &webSocket{conn: upgraded}, nil
}

// Read may return nothing at the end of a message. It needs no context, as closing the socket ends it.
func (w *webSocket) Read(p []byte) (n int, err error) {
	if w.message == nil {
		_, w.message, err = w.conn.Reader(context.Background())
		if err != nil {
			return 0, err
		}
	}
	n, err = w.message.Read(p)
	if errors.Is(err, io.EOF) {
		w.message = nil
		return n, nil
	}
	return n, err
}

func (w *webSocket) Write(p []byte) (int, error) {
	if err := w.conn.Write(context.Background(), websocket.MessageBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}
