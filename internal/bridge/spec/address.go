package spec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// defaultDepth is Erlang's.
const defaultDepth = 10

// Address is an AMQP URI, parsed.
type Address struct {
	// Host is empty for this broker.
	Host  string
	Port  int
	VHost string
	// User is empty if the URI names none.
	User, Password string
	HasPassword    bool
	// Mechanisms are the SASL mechanisms to try, in order.
	Mechanisms         []string
	Heartbeat, Timeout time.Duration
	FrameMax           uint32

	TLS, SkipVerify                       bool
	CAFile, CertFile, KeyFile, ServerName string
	// Depth is how many intermediate certificates the peer's chain may have.
	Depth int

	shown string
}

// String returns the URI without its login and its query, either of which may hold a secret.
func (a Address) String() string { return a.shown }

// ParseAddress takes the vhost for a URI that has no path. Its errors never quote the URI.
func ParseAddress(text, vhost string) (Address, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme)
	if scheme != "amqp" && scheme != "amqps" || !strings.Contains(text, "://") {
		return Address{}, errors.New("it must start with amqp:// or amqps://")
	}
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Fragment != "" || cutsPassword(rest) {
		return Address{}, errors.New("it must look like amqp://user:password@host:port/vhost, with special characters percent-encoded")
	}
	a := Address{Host: u.Hostname(), Port: 5672, VHost: vhost, User: u.User.Username(), TLS: scheme == "amqps", shown: scheme + "://" + u.Host + u.EscapedPath()}
	a.Password, a.HasPassword = u.User.Password()
	if a.TLS {
		a.Port = 5671
	}
	if u.Port() != "" {
		a.Port, err = strconv.Atoi(u.Port())
		if err != nil || a.Port < 1 || a.Port > math.MaxUint16 || a.Host == "" {
			return Address{}, errors.New("its port must be from 1 to 65535, and needs a host")
		}
	}
	if u.Path != "" {
		if strings.Count(u.EscapedPath(), "/") > 1 || len(u.Path) > math.MaxUint8+1 {
			return Address{}, errors.New("its vhost must have at most 255 bytes, and %2F for each slash")
		}
		a.VHost = cmp.Or(u.Path[1:], "/")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return Address{}, errors.New("its query is malformed")
	}
	return a, a.readQuery(query)
}

// cutsPassword reports whether a bare / or ? may be part of a password, whose end would then be shown as the vhost.
func cutsPassword(rest string) bool {
	end := strings.IndexAny(rest, "/?")
	return end >= 0 && strings.Contains(rest[:end], ":") && strings.Contains(rest[end:], "@")
}

// readQuery passes over keys that it does not know, as RabbitMQ does.
func (a *Address) readQuery(query url.Values) (err error) {
	number := func(key string, fallback, most uint64) uint64 {
		if !query.Has(key) {
			return fallback
		}
		n, bad := strconv.ParseUint(query.Get(key), 10, 64)
		if bad != nil || n > most {
			err = fmt.Errorf("its %s must be a whole number from 0 to %d", key, most)
		}
		return n
	}
	a.Heartbeat = time.Duration(number("heartbeat", 10, math.MaxUint16)) * time.Second
	a.Timeout = time.Duration(cmp.Or(number("connection_timeout", 0, math.MaxInt32), 30_000)) * time.Millisecond
	a.FrameMax = uint32(number("frame_max", 0, math.MaxUint32))
	a.Depth = int(number("depth", defaultDepth, math.MaxUint8))
	a.CAFile, a.CertFile, a.KeyFile = query.Get("cacertfile"), query.Get("certfile"), query.Get("keyfile")
	a.SkipVerify, a.ServerName = query.Get("verify") == "verify_none", query.Get("server_name_indication")
	if !slices.Contains([]string{"", "verify_none", "verify_peer"}, query.Get("verify")) {
		return errors.New("its verify must be verify_peer or verify_none")
	}
	for _, name := range query["auth_mechanism"] {
		name = strings.ToUpper(name)
		if !slices.Contains([]string{"PLAIN", "AMQPLAIN", "EXTERNAL"}, name) {
			return errors.New("its auth_mechanism must be plain, amqplain or external")
		}
		a.Mechanisms = append(a.Mechanisms, name)
	}
	if a.Mechanisms == nil {
		a.Mechanisms = []string{"PLAIN", "AMQPLAIN"}
	}
	return err
}
