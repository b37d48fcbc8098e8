package client

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// Protocol is an interface of a broker. Its value is the usual scheme of its URLs.
type Protocol string

// The protocols. AMQP over TLS counts as one of its own, so that a broker can be measured with and without.
const (
	AMQP      Protocol = "amqp"
	AMQPS     Protocol = "amqps"
	STOMP     Protocol = "stomp"
	WebSocket Protocol = "ws"
	HTTP      Protocol = "http"
)

var schemes = map[string]struct {
	protocol Protocol
	tls      bool
	port     string
}{
	"amqp": {AMQP, false, "5672"}, "amqps": {AMQPS, true, "5671"},
	"stomp": {STOMP, false, "61613"}, "stomps": {STOMP, true, "61614"},
	"ws": {WebSocket, false, "15674"}, "wss": {WebSocket, true, "15673"},
	"http": {HTTP, false, "15672"}, "https": {HTTP, true, "15671"},
}

// Address is a parsed URL. Printing it never shows the password.
type Address struct {
	Protocol Protocol
	HostPort string
	TLS      bool
	Path     string // without its first slash
	User     string
	password string
}

// String returns the host and port.
func (a Address) String() string { return a.HostPort }

// Vhost returns the virtual host that an AMQP address names.
func (a Address) Vhost() string { return cmp.Or(a.Path, "/") }

// Secret returns the URL of an AMQP address, with its password.
func (a Address) Secret() string {
	u := url.URL{Scheme: string(a.Protocol), User: url.UserPassword(a.User, a.password), Host: a.HostPort}
	return u.String() + "/" + url.PathEscape(a.Vhost())
}

// ParseURL reads a broker's URL. Its errors quote no part of the input, since
// any part of a mistyped URL may be the password.
func ParseURL(raw string) (Address, error) {
	u, err := url.Parse(raw)
	if err != nil || schemes[u.Scheme].protocol == "" || u.Hostname() == "" {
		return Address{}, errors.New("want amqp://USER:PASSWORD@HOST:PORT/VHOST, or the like for amqps, stomp, ws or http, with reserved characters percent-encoded")
	}
	if strings.Contains(u.EscapedPath(), "@") || strings.ContainsAny(raw, "?#") {
		return Address{}, errors.New("query options are not supported, and @ / ? # in a password or vhost must be percent-encoded")
	}
	scheme := schemes[u.Scheme]
	a := Address{
		Protocol: scheme.protocol,
		HostPort: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), scheme.port)),
		TLS:      scheme.tls,
		Path:     strings.TrimPrefix(u.Path, "/"),
		User:     "guest",
		password: "guest",
	}
	if u.User != nil {
		a.User = u.User.Username()
		a.password, _ = u.User.Password()
	}
	return a, nil
}
