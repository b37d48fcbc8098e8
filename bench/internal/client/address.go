package client

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// Address is a parsed AMQP URL. Printing it never shows the password.
type Address struct {
	HostPort string
	TLS      bool
	Vhost    string
	User     string
	password string
}

// String returns the host and port.
func (a Address) String() string { return a.HostPort }

// ParseURL reads an amqp or amqps URL. Its errors quote no part of the input,
// since any part of a mistyped URL may be the password.
func ParseURL(raw string) (Address, error) {
	u, err := url.Parse(raw)
	if err != nil || (u.Scheme != "amqp" && u.Scheme != "amqps") || u.Hostname() == "" {
		return Address{}, errors.New("want amqp://USER:PASSWORD@HOST:PORT/VHOST, with reserved characters percent-encoded")
	}
	if strings.Contains(u.EscapedPath(), "@") || strings.ContainsAny(raw, "?#") {
		return Address{}, errors.New("query options are not supported, and @ / ? # in a password or vhost must be percent-encoded")
	}
	a := Address{
		TLS:      u.Scheme == "amqps",
		Vhost:    cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"),
		User:     "guest",
		password: "guest",
	}
	port := "5672"
	if a.TLS {
		port = "5671"
	}
	a.HostPort = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	if u.User != nil {
		a.User = u.User.Username()
		a.password, _ = u.User.Password()
	}
	return a, nil
}
