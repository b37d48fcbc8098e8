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
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		w.Header().Set("Upgrade", "websocket")
		http.Error(w, "this path takes only WebSocket connections", http.StatusUpgradeRequired)
		return
	}
	if !o.admitsOrigin(r) {
		http.Error(w, "pages from this site may not connect", http.StatusForbidden)
		return
	}
	answer := http.Header{}
	if chosen := o.subprotocol(r); chosen != "" {
		answer.Set("Sec-WebSocket-Protocol", chosen)
	}
	upgrader := ws.HTTPUpgrader{Timeout: upgradeTimeout, Header: answer}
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

// subprotocol returns our choice as the client spelt it. It passes over offers that are malformed, as some pages put a token there.
func (o WebSocket) subprotocol(r *http.Request) string {
	offers := strings.Split(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",")
	for _, name := range o.Subprotocols {
		for _, offer := range offers {
			if trimmed := strings.TrimSpace(offer); strings.EqualFold(trimmed, name) {
				return trimmed
			}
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
