package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Protocol is something that a node can listen for.
type Protocol struct {
	// Name makes the flags --NAME-port and --NAMEs-port.
	Name, Title   string
	Port, TLSPort uint16
	// Plugin, if any, turns it on and off.
	Plugin string
	// Keys is the prefix of its keys listeners.tcp.* and listeners.ssl.* in rabbitmq.conf.
	Keys string
	// Optional protocols get no port merely because there is a certificate, or because their plugin is on by default.
	Optional bool
	// OverHTTP protocols listen on IPv4 alone in RabbitMQ, unless they are given an address.
	OverHTTP bool
}

const webStompEndpoint = "http/web-stomp"

// Protocols lists them in the order in which they start.
var Protocols = []Protocol{
	{Name: "amqp", Title: "AMQP 0-9-1", Port: 5672, TLSPort: 5671},
	{Name: "openwire", Title: "OpenWire, for ActiveMQ's JMS clients", Port: 61616, TLSPort: 61617, Keys: "openwire."},
	{Name: "stomp", Title: "STOMP", Port: 61613, TLSPort: 61614, Plugin: StompPlugin, Keys: "stomp."},
	{Name: "http", Title: "the HTTP API and the console", Port: 15672, TLSPort: 15671, Plugin: ManagementPlugin, Keys: "management.", OverHTTP: true},
	{Name: "prometheus", Title: "Prometheus metrics", Port: 15692, TLSPort: 15691, Plugin: PrometheusPlugin, Keys: "prometheus.", Optional: true, OverHTTP: true},
	{Name: "web-stomp", Title: "STOMP over WebSocket", Port: 15674, TLSPort: 15673, Plugin: WebStompPlugin, Keys: "web_stomp.", Optional: true, OverHTTP: true},
}

// Endpoint is a protocol with or without TLS.
type Endpoint struct {
	Protocol Protocol
	// Name is what RabbitMQ calls such a listener.
	Name, Flag string
	Port       uint16
	TLS        bool
}

// Endpoints returns every kind of listener.
func Endpoints() (all []Endpoint) {
	irregular := map[string]string{
		"http/ssl": "https", "prometheus": "http/prometheus", "prometheus/ssl": "https/prometheus", "web-stomp": webStompEndpoint, "web-stomp/ssl": "https/web-stomp",
		"prometheuss-port": "prometheus-tls-port", "web-stomps-port": "web-stomp-tls-port",
	}
	name := func(regular string) string { return cmp.Or(irregular[regular], regular) }
	for _, p := range Protocols {
		all = append(all, Endpoint{p, name(p.Name), p.Name + "-port", p.Port, false}, Endpoint{p, name(p.Name + "/ssl"), name(p.Name + "s-port"), p.TLSPort, true})
	}
	return all
}

// OnByDefault reports whether a node with no settings listens for it.
func (e Endpoint) OnByDefault() bool { return !e.TLS && !e.Protocol.Optional }

func (e Endpoint) usage() string {
	switch {
	case e.TLS && e.Protocol.Optional:
		return fmt.Sprintf("port for %s over TLS (default off)", e.Protocol.Title)
	case e.Name == webStompEndpoint:
		return fmt.Sprintf("port for %s, in place of /ws on the HTTP port", e.Protocol.Title)
	case e.TLS:
		return fmt.Sprintf("port for %s over TLS (default %d if there is a certificate)", e.Protocol.Title, e.Port)
	case !e.OnByDefault():
		return fmt.Sprintf("port for %s (default %d if the plugin %s is enabled)", e.Protocol.Title, e.Port, e.Protocol.Plugin)
	}
	return fmt.Sprintf("port for %s; 0 picks a free one, off closes it (default %d)", e.Protocol.Title, e.Port)
}

// Listener is what has been said about an endpoint. It is the value of the endpoint's flag.
type Listener struct {
	off bool
	// addresses are by the label in their key. An empty host or port stands for the default.
	addresses map[string]address
}

type address struct{ host, port string }

// Set takes a port, an address with a port, or "off". It replaces all that was said before.
func (l *Listener) Set(text string) error {
	*l = Listener{off: isOff(text)}
	if l.off {
		return nil
	}
	return l.add("", text)
}

func (l *Listener) add(label, text string) error {
	at := address{port: text}
	// RabbitMQ takes an IPv6 address with or without brackets.
	if i := strings.LastIndexByte(text, ':'); i >= 0 {
		at = address{strings.Trim(text[:i], "[]"), text[i+1:]}
	}
	if _, err := strconv.ParseUint(at.port, 10, 16); err != nil {
		return fmt.Errorf("%q is not a port from 0 to 65535, nor an address with one", text)
	}
	l.put(label, at)
	return nil
}

func (l *Listener) put(label string, at address) {
	if l.addresses == nil {
		l.addresses = map[string]address{}
	}
	l.off = false
	l.addresses[label] = at
}

// String returns what Set was given.
func (l *Listener) String() string {
	if l.off {
		return "off"
	}
	at := l.addresses[""]
	if at.host == "" {
		return at.port
	}
	return net.JoinHostPort(at.host, at.port)
}

// Type names the flag's value in the help.
func (*Listener) Type() string { return "port" }

func (l *Listener) chosen() bool { return len(l.addresses) > 0 }

// places returns the addresses that have been set.
func (l *Listener) places() []address {
	if l.off {
		return nil
	}
	return slices.Collect(maps.Values(l.addresses))
}

// listenerOf returns the listener that a key such as stomp.listeners.ssl.1 or management.tcp.port is about.
func (c *Config) listenerOf(key string) *Listener {
	words := strings.Split(strings.Replace(key, "listeners.", "", 1), ".")
	prefix := ""
	if !strings.HasPrefix(key, "listeners.") {
		prefix = words[0] + "."
		words = words[1:]
	}
	all := Endpoints()
	return c.Listeners[all[slices.IndexFunc(all, func(e Endpoint) bool { return e.Protocol.Keys == prefix && e.TLS == (words[0] == "ssl") })].Name]
}

// setListener takes what the flag does. As in RabbitMQ, none holds whatever other keys say, before it or after.
func setListener(l *loader, s setting) error {
	if isOff(s.value) {
		l.closed = append(l.closed, l.listenerOf(s.key))
	}
	return l.listenerOf(s.key).Set(s.value)
}

func addListener(l *loader, s setting) error {
	return l.listenerOf(s.key).add(strings.ToLower(s.name), s.value)
}

// setListenerPort is for the listeners of HTTP, which have one address in two keys.
func setListenerPort(l *loader, s setting) error {
	if strings.Contains(s.value, ":") {
		return fmt.Errorf("%q is not a port", s.value)
	}
	listener := l.listenerOf(s.key)
	return listener.add("", listener.addresses[""].host+":"+s.value)
}

func setListenerIP(l *loader, s setting) error {
	if net.ParseIP(s.value) == nil {
		return fmt.Errorf("%q is not an IP address", s.value)
	}
	listener := l.listenerOf(s.key)
	listener.put("", address{s.value, listener.addresses[""].port})
	return nil
}

// noteWebListener opens a listener for any of its keys, as RabbitMQ does: management.ssl.certfile alone means HTTPS.
func (c *Config) noteWebListener(key string) {
	for _, prefix := range []string{"management.tcp.", "management.ssl.", "prometheus.ssl.", "web_stomp.ssl."} {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if listener := c.listenerOf(key); !listener.off && !listener.chosen() {
			listener.put("", address{})
		}
	}
}

// finishListenerKeys settles what the keys of all files say together.
func (l *loader) finishListenerKeys() {
	// As in RabbitMQ, files that set up HTTPS alone leave plain HTTP closed.
	if l.Listeners["https"].chosen() && !l.Listeners["http"].chosen() {
		l.Listeners["http"].off = true
	}
	for _, listener := range l.closed {
		*listener = Listener{off: true}
	}
}
