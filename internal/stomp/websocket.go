package stomp

import (
	"net/http"

	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/netio"
)

// ServeHTTP upgrades a request to STOMP over WebSocket. It refuses a page from another site, unless Origins has that.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	front.WebSocket{
		Engine: s.opts.Engine, Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, Origins: s.opts.Origins,
		Accept: func(conn *netio.Conn) netio.Handler { return s.accept(conn, "Web STOMP") },
	}.Upgrade(w, r)
}
