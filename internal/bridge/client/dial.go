package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/tasks"
	"github.com/leveretmq/leveret/internal/trust"
	"github.com/leveretmq/leveret/internal/version"
)

const (
	maxFrame = 1 << 20
	// maxPEM bounds a file of certificates or keys.
	maxPEM = 4 << 20
	// tokenProperty is the client property that tells one connection from every other.
	tokenProperty = "leveret_connection"
)

// Dial returns a socket to another broker.
func Dial(ctx context.Context, a spec.Address) (net.Conn, error) {
	dialer, address := &net.Dialer{Timeout: a.Timeout}, net.JoinHostPort(a.Host, strconv.Itoa(a.Port))
	if !a.TLS {
		return dialer.DialContext(ctx, "tcp", address)
	}
	config, err := tlsConfig(a)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
}

func tlsConfig(a spec.Address) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: a.SkipVerify}
	if a.ServerName != "disable" {
		config.ServerName = a.ServerName
	}
	var trusted trust.Authorities
	if a.CAFile != "" {
		all := trust.Parse(readPEM(a.CAFile))
		if len(all) == 0 {
			return nil, errors.New("cannot read PEM certificates from cacertfile")
		}
		trusted = all.Rooted()
		if len(trusted) == 0 && !a.SkipVerify {
			return nil, errors.New("cacertfile holds no root certificate: add the root")
		}
		config.RootCAs = trusted.Pool()
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if !a.SkipVerify && !trusted.WithinDepth(state.VerifiedChains, a.Depth) {
			return fmt.Errorf("the certificate's chain has more intermediates than the depth of %d", a.Depth)
		}
		return nil
	}
	if a.CertFile != "" {
		pair, err := tls.X509KeyPair(readPEM(a.CertFile), readPEM(cmp.Or(a.KeyFile, a.CertFile)))
		if err != nil {
			return nil, errors.New("cannot read a PEM certificate and its unencrypted key from certfile and keyfile")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM gives no reason for a failure, which would tell a policymaker what files the machine has.
func readPEM(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxPEM {
		return nil
	}
	data, _ := os.ReadFile(path)
	return data
}

// Open logs in over a socket, which it owns from now on, and opens the channel. The peer lists the connection under name.
func Open(ctx context.Context, socket net.Conn, a spec.Address, name string) (*Conn, error) {
	c := &Conn{
		Deliveries: make(chan []Message), Confirmed: tasks.NewSignal(), socket: socket, token: rand.Text(), frameMax: maxFrame,
		closing: make(chan struct{}), replies: make(chan reply, 1), writable: tasks.NewSignal(),
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	context.AfterFunc(c.life, func() { _ = socket.Close() })
	defer context.AfterFunc(ctx, func() { c.end(ctx.Err()) })()

	r := &reader{Conn: c}
	_ = socket.SetDeadline(time.Now().Add(a.Timeout)) // the handshake reports a closed socket
	if err := r.handshake(a, name); err != nil {
		c.end(err)
		return nil, c.Err()
	}
	_ = socket.SetDeadline(time.Time{})
	c.running.Go(func() { c.end(r.run()) })
	c.running.Go(func() { c.end(c.write()) })
	return c, nil
}

// exchange sends bytes, and returns the arguments of the method that must follow.
func (r *reader) exchange(request []byte, want frame.MethodID) ([]byte, error) {
	if _, err := r.socket.Write(request); err != nil {
		return nil, err
	}
	f, err := r.next()
	for err == nil && f.Type == frame.TypeHeartbeat {
		f, err = r.next()
	}
	if err != nil {
		return nil, fmt.Errorf("waiting for AMQP 0-9-1's %v: %w", want, err)
	}
	switch id, args, _ := frame.SplitMethod(f.Payload); id {
	case want:
		return args, nil
	case frame.IDConnectionClose:
		return nil, refusalIn(args)
	default:
		return nil, fmt.Errorf("got %v in place of %v", id, want)
	}
}

func (r *reader) handshake(a spec.Address, name string) error {
	var start frame.ConnectionStart
	args, err := r.exchange([]byte(frame.ProtocolHeader), frame.IDConnectionStart)
	if err := cmp.Or(err, start.Decode(args)); err != nil {
		return err
	}
	cluster, _ := start.ServerProperties.Get("cluster_name")
	r.Cluster = string(cluster.Data)
	greeting, err := login(a, strings.Fields(start.Mechanisms))
	if err != nil {
		return err
	}
	greeting.ClientProperties = clientProperties(name, r.token)

	var tune frame.ConnectionTune
	args, err = r.exchange(greeting.Append(nil, 0), frame.IDConnectionTune)
	if err := cmp.Or(err, tune.Decode(args)); err != nil {
		return err
	}
	r.frameMax = max(min(cmp.Or(tune.FrameMax, maxFrame), cmp.Or(a.FrameMax, maxFrame), maxFrame), frame.MinFrameMax)
	request := frame.ConnectionTuneOk{ChannelMax: channel, FrameMax: r.frameMax, Heartbeat: uint16(a.Heartbeat / time.Second)}.Append(nil, 0)
	if _, err = r.exchange(frame.ConnectionOpen{VirtualHost: a.VHost}.Append(request, 0), frame.IDConnectionOpenOk); err == nil {
		_, err = r.exchange(frame.ChannelOpen{}.Append(nil, channel), frame.IDChannelOpenOk)
	}
	r.heartbeat = a.Heartbeat
	return err
}

func login(a spec.Address, offered []string) (m frame.ConnectionStartOk, err error) {
	i := slices.IndexFunc(a.Mechanisms, func(name string) bool { return slices.Contains(offered, name) })
	if i < 0 && a.Host != "" {
		return m, fmt.Errorf("it offers no login by %s", strings.Join(a.Mechanisms, " or "))
	}
	user, password := cmp.Or(a.User, "guest"), a.Password
	if !a.HasPassword {
		password = "guest"
	}
	m.Locale, m.Mechanism = "en_US", a.Mechanisms[max(i, 0)]
	switch m.Mechanism {
	case "PLAIN":
		m.Response = "\x00" + user + "\x00" + password
	case "AMQPLAIN":
		m.Response = string(frame.AppendField(frame.AppendField(nil, "LOGIN", frame.String(user)), "PASSWORD", frame.String(password)))
	}
	return m, nil
}

// Sent reports whether these client properties are those of this connection.
func (c *Conn) Sent(properties frame.Table) bool {
	token, _ := properties.Get(tokenProperty)
	return string(token.Data) == c.token
}

func clientProperties(name, token string) (properties frame.Table) {
	var capabilities frame.Table
	for _, name := range []string{"consumer_cancel_notify", "connection.blocked", "authentication_failure_close", "basic.nack"} {
		capabilities = frame.AppendField(capabilities, name, frame.Bool(true))
	}
	for _, field := range [][2]string{{"product", "Leveret"}, {"version", version.String()}, {"connection_name", name}, {tokenProperty, token}} {
		properties = frame.AppendField(properties, field[0], frame.String(field[1]))
	}
	return frame.AppendField(properties, "capabilities", frame.Nested(capabilities))
}
