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
	Name, Title string
	// A TLSPort of zero means that there is no TLS listener.
	Port, TLSPort uint16
	// Plugin, if any, turns it on and off.
	Plugin string
	// Keys is the prefix of its keys listeners.tcp.* and listeners.ssl.* in rabbitmq.conf.
	Keys string
}

// Protocols lists them in the order in which they start.
var Protocols = []Protocol{
	{Name: "amqp", Title: "AMQP 0-9-1", Port: 5672, TLSPort: 5671},
	{Name: "openwire", Title: "OpenWire, for ActiveMQ's JMS clients", Port: 61616, TLSPort: 61617, Keys: "openwire."},
	{Name: "stomp", Title: "STOMP", Port: 61613, TLSPort: 61614, Plugin: StompPlugin, Keys: "stomp."},
	{Name: "http", Title: "the HTTP API and the console", Port: 15672, TLSPort: 15671, Plugin: ManagementPlugin, Keys: "management."},
	{Name: "prometheus", Title: "Prometheus metrics", Port: 15692, Plugin: PrometheusPlugin, Keys: "prometheus."},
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
	irregular := map[string]string{"http/ssl": "https", "prometheus": "http/prometheus"}
	name := func(regular string) string { return cmp.Or(irregular[regular], regular) }
	for _, p := range Protocols {
		all = append(all, Endpoint{p, name(p.Name), p.Name + "-port", p.Port, false})
		if p.TLSPort != 0 {
			all = append(all, Endpoint{p, name(p.Name + "/ssl"), p.Name + "s-port", p.TLSPort, true})
		}
	}
	return all
}

// OnByDefault reports whether a node with no settings listens for it.
func (e Endpoint) OnByDefault() bool { return !e.TLS && onByDefault(e.Protocol.Plugin) }

func (e Endpoint) usage() string {
	switch {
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
	l.off, l.addresses[label] = false, at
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

// Addresses returns where to listen for an endpoint, if its plugin is on.
func (c *Config) Addresses(e Endpoint) (all []string) {
	l := c.Listeners[e.Name]
	if l.off || e.TLS && !l.chosen() && c.TLSFor(e).CertFile == "" {
		return nil
	}
	addresses := l.addresses
	if !l.chosen() {
		addresses = map[string]address{"": {}}
	}
	port := strconv.Itoa(int(e.Port))
	if c.FreePorts {
		port = "0"
	}
	for _, label := range slices.Sorted(maps.Keys(addresses)) {
		at := addresses[label]
		all = append(all, net.JoinHostPort(cmp.Or(at.host, c.Bind), cmp.Or(at.port, port)))
	}
	return all
}

// TLSFor returns the TLS settings of an endpoint.
func (c *Config) TLSFor(e Endpoint) TLS {
	if e.Name == "https" && c.ManagementTLS.CertFile != "" {
		return c.ManagementTLS
	}
	return c.TLS
}

// setListenerKey applies a key that places a listener, and reports whether it was one.
func (c *Config) setListenerKey(key, value string) (known bool, err error) {
	for _, e := range Endpoints() {
		l, transport := c.Listeners[e.Name], "tcp"
		if e.TLS {
			transport = "ssl"
		}
		rest, ok := strings.CutPrefix(key, e.Protocol.Keys)
		if !ok || e.Protocol.Keys == "" && e.Protocol.Name != "amqp" {
			continue
		}
		if label, ok := strings.CutPrefix(rest, "listeners."+transport+"."); ok {
			return true, l.add(label, value)
		}
		if rest == "listeners."+transport {
			return true, l.Set(value)
		}
		// HTTP listeners have one address, in two keys. Before 3.7.9 those were listener.port and listener.ip.
		at := l.addresses[""]
		switch {
		case e.Protocol.Keys == "":
		case rest == transport+".port", rest == "listener.port" && !e.TLS:
			if at.port = value; strings.Contains(value, ":") {
				return true, fmt.Errorf("%q is not a port", value)
			}
			return true, l.add("", at.host+":"+at.port)
		case rest == transport+".ip", rest == "listener.ip" && !e.TLS:
			if net.ParseIP(value) == nil {
				return true, fmt.Errorf("%q is not an IP address", value)
			}
			l.put("", address{value, at.port})
			return true, nil
		}
	}
	return false, nil
}
