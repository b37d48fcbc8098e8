package node

import (
	"net/http"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/stomp"
)

func (n *Node) stompServer() server {
	c := n.config
	s := stomp.NewServer(stomp.Options{
		Broker: n.broker, Engine: n.engine, DefaultVHost: c.Seed.VHost, MaxMessageSize: c.MaxMessageSize,
		HandshakeTimeout: c.HandshakeTimeout, Origins: c.StompOrigins, Logger: n.log,
	})
	return server{accept: s.Accept, webSocket: s, close: s.Close}
}

// withWebStomp serves /ws, for as long as the plugins for it are on, and leaves the rest to next.
func (n *Node) withWebStomp(next http.Handler) http.Handler {
	webSocket := n.frontEnd("stomp").webSocket
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ws" {
			next.ServeHTTP(w, r)
			return
		}
		n.mu.Lock()
		on := n.plugins.On(config.StompPlugin) && n.plugins.On(config.WebStompPlugin)
		n.mu.Unlock()
		if on {
			webSocket.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
}
