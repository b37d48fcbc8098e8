package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/version"
)

const (
	supportedVersions = "1.0,1.1,1.2"
	// loginFrameMax bounds what a client can make us buffer before its login.
	loginFrameMax = 8 << 10
	// leastHeartbeat is RabbitMQ's.
	leastHeartbeat = time.Second
	// missedBeats is how many intervals of silence end a connection. Timers in browsers run late.
	missedBeats = 3
)

// login answers once the user has been admitted or refused. The frame is gone by then.
func (c *connection) login(f *Frame) error {
	if command := string(f.Command); command != "CONNECT" && command != "STOMP" {
		return fatalf("Illegal command", "You must log in using CONNECT first")
	}
	if err := c.negotiateVersion(f); err != nil {
		return err
	}
	heartbeat, err := negotiateHeartbeat(f)
	if err != nil {
		return err
	}
	vhost, ok := text(f, "host")
	if !ok {
		vhost = c.server.opts.DefaultVHost
	}
	receipt, refusal := receiptOf(f), loginRefusal(f)
	credentials, err := c.credentials(f)
	if err != nil {
		return refusal.because(err)
	}
	c.Authenticate(credentials, func(err error) {
		if err != nil {
			c.report(refusal.because(err), receipt)
			return
		}
		c.Connect(vhost, func(err error) {
			if err != nil {
				c.report(fatalf("Bad CONNECT", "Virtual host '%s' access denied", vhost).because(err), receipt)
			} else if err = c.start(heartbeat); err != nil {
				c.report(err, receipt)
			}
		})
	})
	return errAnswered
}

// start ends the handshake of a client that has been admitted to its vhost.
func (c *connection) start(heartbeat front.Heartbeat) error {
	err := c.Register(broker.Peer{
		Protocol: c.protocol + " " + c.version.String(), Mechanism: auth.MechanismPlain,
		Properties: frame.AppendField(nil, "product", frame.String("STOMP client")), Heartbeat: heartbeat.Expect,
	})
	if err == nil {
		c.session, err = c.Client.OpenChannel(1, &c.dispatcher) // as in RabbitMQ, it counts toward the user's max-channels
	}
	if err != nil {
		return err
	}
	c.dispatcher.OnConsumerTimeout(c.session, c.timedOut)
	c.sessionID = broker.UniqueName("session-")
	c.splitter = Splitter{MaxHead: MaxHead, MaxBody: c.server.opts.MaxMessageSize}
	c.Send(fmt.Appendf(c.Net.Buffer(), "CONNECTED\nserver:RabbitMQ/%s Leveret/%s\nsession:%s\nheart-beat:%d,%d\nversion:%s\n\n"+frameEnd,
		version.RabbitMQ, version.String(), c.sessionID, heartbeat.Send.Milliseconds(), heartbeat.Expect.Milliseconds(), c.version))
	c.SetHeartbeat(heartbeat)
	return nil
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

func negotiateHeartbeat(f *Frame) (h front.Heartbeat, err error) {
	offer, ok := text(f, "heart-beat")
	if !ok {
		return h, nil
	}
	sends, wants, _ := strings.Cut(offer, ",")
	for interval, milliseconds := range map[*time.Duration]string{&h.Expect: sends, &h.Send: wants} {
		n, err := strconv.ParseUint(strings.TrimSpace(milliseconds), 10, 32)
		if err != nil {
			return h, fatalf("Bad CONNECT", "The heart-beat header must be two numbers of milliseconds")
		}
		if n > 0 {
			*interval = max(time.Duration(n)*time.Millisecond, leastHeartbeat)
		}
	}
	h.Timeout = missedBeats * h.Expect
	return h, nil
}

// credentials fills in what a CONNECT leaves out from the default user.
func (c *connection) credentials(f *Frame) (auth.Credentials, error) {
	opts := &c.server.opts
	defaultUser := cmp.Or(opts.DefaultUser, "guest")
	name, named := text(f, "login")
	passcode, hasPasscode := f.Get("passcode")
	password := string(passcode)
	if c.version == V10 {
		password = strings.TrimLeft(password, " ")
	}
	switch {
	case named && hasPasscode:
		return auth.Credentials{Name: name, Password: password}, nil
	case opts.DefaultUser == "" && !c.Broker.Auth().AllowsAnonymous(), named && name != defaultUser:
		return auth.Credentials{}, errors.New("the login or the passcode is missing")
	case !hasPasscode:
		password = cmp.Or(opts.DefaultPassword, "guest")
	}
	return auth.Credentials{Name: defaultUser, Password: password}, nil
}

func loginRefusal(f *Frame) *problem {
	if name, named := text(f, "login"); named {
		return fatalf("Bad CONNECT", "Access refused for user '%s'", name)
	}
	return fatalf("Bad CONNECT", "Access refused: give a login and a passcode")
}
