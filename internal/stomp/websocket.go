package stomp

import (
	"math"
	"net/http"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/netio"
)

// ServeHTTP upgrades a request to STOMP over WebSocket. It refuses a page from another site, unless Origins has that.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	output := &Splitter{MaxHead: math.MaxInt32, MaxBody: math.MaxInt32}
	front.WebSocket{
		Engine: s.opts.Engine, Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, Origins: s.opts.Origins,
		Split:  output.nextMessage,
		Accept: func(conn *netio.Conn) netio.Handler { return s.accept(conn, "Web STOMP") },
	}.Upgrade(w, r)
}

// nextMessage makes a WebSocket message of each frame and of each heart-beat.
func (s *Splitter) nextMessage(data []byte) (size int, text bool, err error) {
	size = min(LineBreaks(data), 1)
	if size == 0 {
		_, size, _, err = s.Next(data)
		if size == 0 {
			return 0, false, err
		}
		size += min(LineBreaks(data[size:]), 1)
	}
	return size, utf8.Valid(data[:size]), nil // a browser closes the connection over text that is not UTF-8
}
