package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/version"
)

const (
	supportedVersions = "1.0,1.1,1.2"
	// loginFrameMax keeps what a stranger can make us buffer small.
	loginFrameMax = 8 << 10
	// leastHeartbeat is RabbitMQ's.
	leastHeartbeat = time.Second
)

func (c *connection) login(f *Frame) (err error) {
	if command := string(f.Command); command != "CONNECT" && command != "STOMP" {
		return fatalf("Illegal command", "You must log in using CONNECT first")
	}
	if err := errors.Join(c.negotiateVersion(f), c.negotiateHeartbeat(f)); err != nil {
		return err
	}
	user, err := c.authenticate(f)
	if err != nil {
		return err
	}
	if err := c.enter(user, f); err != nil {
		return err
	}
	c.state, c.sessionID = running, broker.UniqueName("session-")
	c.splitter = Splitter{MaxHead: MaxHead, MaxBody: c.server.opts.MaxMessageSize}
	c.net.Commit(fmt.Appendf(c.net.Buffer(), "CONNECTED\nserver:RabbitMQ/%s Leveret/%s\nsession:%s\nheart-beat:%d,%d\nversion:%s\n\n"+frameEnd,
		version.RabbitMQ, version.String(), c.sessionID, c.sendEvery.Milliseconds(), c.expectEvery.Milliseconds(), c.version))
	c.setAlarm()
	return errAnswered
}

func (c *connection) secondLogin(*Frame) error {
	return fatalf("Illegal command", "You are already logged in")
}

// text returns a header less the spaces that clients of 1.0 put before it.
func text(f *Frame, name string) (value string, ok bool) {
	raw, ok := f.Get(name)
	return strings.TrimLeft(string(raw), " "), ok
}

func (c *connection) negotiateVersion(f *Frame) error {
	accepted, ok := text(f, "accept-version")
	if !ok {
		accepted = V10.String()
	}
	offers := strings.Split(strings.ReplaceAll(accepted, " ", ""), ",")
	for _, v := range []Version{V12, V11, V10} {
		if slices.Contains(offers, v.String()) {
			c.version = v
			return nil
		}
	}
	return fatalf("Version mismatch", "Supported versions are %s\n", supportedVersions)
}

func (c *connection) negotiateHeartbeat(f *Frame) error {
	offer, ok := text(f, "heart-beat")
	if !ok {
		return nil
	}
	sends, wants, _ := strings.Cut(offer, ",")
	for interval, milliseconds := range map[*time.Duration]string{&c.expectEvery: sends, &c.sendEvery: wants} {
		n, err := strconv.ParseUint(strings.TrimSpace(milliseconds), 10, 32)
		if err != nil {
			return fatalf("Bad CONNECT", "The heart-beat header must be two numbers of milliseconds")
		}
		if n > 0 {
			*interval = max(time.Duration(n)*time.Millisecond, leastHeartbeat)
		}
	}
	return nil
}

func (c *connection) authenticate(f *Frame) (user auth.Principal, err error) {
	opts := &c.server.opts
	defaultUser := cmp.Or(opts.DefaultUser, "guest")
	name, named := text(f, "login")
	passcode, hasPasscode := f.Get("passcode")
	if c.version == V10 {
		passcode = []byte(strings.TrimLeft(string(passcode), " "))
	}
	login := func(name, password string) (auth.Principal, error) {
		return opts.Broker.Auth().Login(context.Background(), auth.Credentials{Name: name, Password: password, Loopback: c.local})
	}
	switch {
	case named && hasPasscode:
		user, err = login(name, string(passcode))
	case opts.DefaultUser == "" && !opts.Broker.Auth().AllowsAnonymous(), named && name != defaultUser:
		err = errors.New("the login or the passcode is missing")
	case hasPasscode:
		user, err = login(defaultUser, string(passcode))
	default:
		user, err = login(defaultUser, cmp.Or(opts.DefaultPassword, "guest"))
	}
	if err == nil {
		return user, nil
	}
	refusal := fatalf("Bad CONNECT", "Access refused for user '%s'", name)
	refusal.cause = err
	if !named {
		refusal.detail = "Access refused: give a login and a passcode"
	}
	return user, refusal
}

func (c *connection) enter(user auth.Principal, f *Frame) error {
	vhost, ok := text(f, "host")
	if !ok {
		vhost = c.server.opts.DefaultVHost
	}
	client, err := c.server.opts.Broker.Connect(context.Background(), user, vhost)
	if err != nil {
		refusal := fatalf("Bad CONNECT", "Virtual host '%s' access denied", vhost)
		refusal.cause = err
		return refusal
	}
	err = client.Register(broker.Peer{
		Protocol: c.protocol + " " + c.version.String(), Remote: c.net.RemoteAddr(), Local: c.net.LocalAddr(), TLS: c.net.TLS(),
		Mechanism: "PLAIN", Properties: frame.AppendField(nil, "product", frame.String("STOMP client")), Heartbeat: c.expectEvery,
	}, c)
	if err == nil {
		c.session, err = client.OpenChannel(1, c) // as in RabbitMQ, it counts toward the user's max-channels
	}
	if err != nil {
		client.Close()
		return err
	}
	client.SetBlocker(c.gate.Blocker())
	c.client = client
	return nil
}
