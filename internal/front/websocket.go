package front

import (
	"bytes"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/leveretmq/leveret/internal/proxied"
	"github.com/leveretmq/leveret/netio"
)

// upgradeTimeout is for the client to take our answer.
const upgradeTimeout = 10 * time.Second

// WebSocket describes a protocol's use of WebSocket.
type WebSocket struct {
	Engine *netio.Engine
	// Subprotocols are in the order of our preference.
	Subprotocols []string
	// Origins are patterns, as for path.Match, of the other sites whose pages may connect.
	Origins []string
	// Accept opens the front end's connection, as for a listener.
	Accept func(*netio.Conn) netio.Handler
}

// Upgrade turns a request into a connection. It refuses a page from another site, unless Origins has that.
func (o WebSocket) Upgrade(w http.ResponseWriter, r *http.Request) {
	if !o.admitsOrigin(r) {
		http.Error(w, "pages from this site may not connect", http.StatusForbidden)
		return
	}
	chosen := o.subprotocol(r)
	upgrader := ws.HTTPUpgrader{Timeout: upgradeTimeout, Protocol: func(offered string) bool { return strings.EqualFold(offered, chosen) }}
	socket, buffered, _, err := upgrader.Upgrade(r, w)
	if err != nil { // it has answered
		if socket != nil {
			_ = socket.Close()
		}
		return
	}
	unread, _ := buffered.Peek(buffered.Reader.Buffered())
	local := !proxied.Request(r) && namesLoopback(r.Host)
	_ = o.Engine.Adopt(socket, bytes.Clone(unread), func(conn *netio.Conn) netio.Handler { // on failure it closes the socket, which is all there is to do
		h := o.Accept(conn).(*handler)
		h.Loopback = h.Loopback && local
		h.web = newWebFrames(conn)
		conn.SetFraming(h.web)
		return h
	})
}

// admitsOrigin admits a program, which names no origin. A pattern with a scheme must match the origin's too.
func (o WebSocket) admitsOrigin(r *http.Request) bool {
	header := r.Header.Get("Origin")
	origin, err := url.Parse(strings.ToLower(header))
	if err != nil {
		return false
	}
	return header == "" || strings.EqualFold(origin.Host, r.Host) || slices.ContainsFunc(o.Origins, func(pattern string) bool {
		name := origin.Host
		if strings.Contains(pattern, "://") {
			name = origin.Scheme + "://" + name
		}
		matched, _ := path.Match(strings.ToLower(pattern), name) // a bad pattern matches nothing
		return matched
	})
}

func (o WebSocket) subprotocol(r *http.Request) string {
	offers := strings.ToLower(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","))
	offered := strings.Fields(strings.ReplaceAll(offers, ",", " "))
	for _, name := range o.Subprotocols {
		if slices.Contains(offered, name) {
			return name
		}
	}
	return ""
}

// namesLoopback tells a local page from one whose site has pointed its own name
// at this machine, or which has come through a local proxy. Both pass the check of Origin.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && address.IsLoopback()
}
