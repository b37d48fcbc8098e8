package amqp_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"log/slog"
	"math/big"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	client "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/amqp"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netio"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// listen serves AMQP with options that the test chooses.
func listen(t *testing.T, core broker.Options, front amqp.Options, secure *tls.Config) (*broker.Broker, string) {
	core.Catalog, core.Store = sure(catalog.Open(catalog.Options{})), store.Options{Scratch: simdisk.New(simdisk.Options{}).Dir("scratch"), ScratchSize: 256 << 10}
	if front.Logger == nil {
		front.Logger = slog.New(slog.DiscardHandler)
	}
	b, engine := sure(broker.Open(core)), sure(netio.Start(netio.Options{Loops: 1, Logger: front.Logger}))
	front.Broker, front.Loops = b, 1
	server := amqp.NewServer(front)
	t.Cleanup(func() {
		err := engine.Stop(context.Background())
		server.Close()
		if err := errors.Join(err, b.Close()); err != nil {
			t.Error(err)
		}
	})
	return b, sure(engine.Listen("127.0.0.1:0", secure, server.Accept)).Addr().String()
}

// mechanism is a SASL mechanism with no response.
type mechanism string

func (m mechanism) Mechanism() string { return string(m) }
func (mechanism) Response() string    { return "" }

// whoAmI logs in, and returns the user that the broker has listed, or else the error.
func whoAmI(b *broker.Broker, address string, auth client.Authentication, secure *tls.Config) string {
	scheme := "amqp://"
	if secure != nil {
		scheme = "amqps://"
	}
	conn, err := client.DialConfig(scheme+address, client.Config{SASL: []client.Authentication{auth}, TLSClientConfig: secure})
	if err != nil {
		return err.Error()
	}
	defer func() { _ = conn.Close() }() // the answer is in hand
	return b.Connection(conn.LocalAddr().String() + " -> " + address).Info().User
}

func selfSigned(name string) tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name, Organization: []string{"Acme, Inc"}},
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der := sure(x509.CreateCertificate(rand.Reader, template, template, public, private))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: sure(x509.ParseCertificate(der))}
}

func TestExternalNeedsAVerifiedCertificate(t *testing.T) {
	const distinguished = `CN=ann,O=Acme\, Inc`
	ann, bob, trusted := []tls.Certificate{selfSigned("ann")}, []tls.Certificate{selfSigned("bob")}, x509.NewCertPool()
	trusted.AddCert(ann[0].Leaf)
	trusted.AddCert(bob[0].Leaf)
	seed := append(broker.DefaultSeed("/", "ann", "secret"), broker.DefaultSeed("/", distinguished, "secret")...)
	for name, tc := range map[string]struct {
		verify       tls.ClientAuthType
		certificates []tls.Certificate
		options      amqp.Options
		want         string
	}{
		"common name":        {tls.VerifyClientCertIfGiven, ann, amqp.Options{}, "ann"},
		"distinguished name": {tls.VerifyClientCertIfGiven, ann, amqp.Options{LoginFromDN: true}, distinguished},
		"no such user":       {tls.VerifyClientCertIfGiven, bob, amqp.Options{}, client.ErrCredentials.Error()},
		"no certificate":     {tls.VerifyClientCertIfGiven, nil, amqp.Options{}, client.ErrSASL.Error()},
		"not verified":       {tls.RequestClientCert, ann, amqp.Options{}, client.ErrSASL.Error()},
		"not configured":     {tls.VerifyClientCertIfGiven, ann, amqp.Options{Mechanisms: []string{"PLAIN"}}, client.ErrSASL.Error()},
	} {
		b, address := listen(t, broker.Options{Seed: seed}, tc.options, &tls.Config{Certificates: bob, ClientAuth: tc.verify, ClientCAs: trusted})
		if got := whoAmI(b, address, mechanism("EXTERNAL"), &tls.Config{RootCAs: trusted, Certificates: tc.certificates}); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAnonymousIsTheConfiguredUser(t *testing.T) {
	for user, want := range map[string]string{"ann": "ann", "": client.ErrCredentials.Error(), "none": client.ErrSASL.Error()} {
		options := broker.Options{Seed: broker.DefaultSeed("/", "ann", "secret"), AnonymousUser: user, AnonymousPassword: "secret"}
		b, address := listen(t, options, amqp.Options{}, nil)
		if got := whoAmI(b, address, mechanism("ANONYMOUS"), nil); got != want {
			t.Errorf("as %q: got %q, want %q", user, got, want)
		}
	}
}

func TestTuningAndMessageSizeFollowTheOptions(t *testing.T) {
	_, address := listen(t, broker.Options{MaxMessageSize: 100}, amqp.Options{Heartbeat: -1, ChannelMax: 7, FrameMax: 8192}, nil)
	conn := sure(client.Dial("amqp://" + address + "/?heartbeat=0"))
	defer func() { _ = conn.Close() }() // the test is over
	if c := conn.Config; c.Heartbeat != 0 || c.ChannelMax != 7 || c.FrameSize != 8192 {
		t.Errorf("negotiated a heartbeat of %v, %d channels and frames of %d", c.Heartbeat, c.ChannelMax, c.FrameSize)
	}
	for size, want := range map[int]string{
		100: "", 101: "message size 101 is larger than configured max size 100", 20000: "message size 20000 is larger than configured max size 100",
	} {
		ch := sure(conn.Channel())
		closed, got := ch.NotifyClose(make(chan *client.Error, 1)), ""
		if ch.Publish("", "q", false, false, client.Publishing{Body: make([]byte, size)}) != nil || ch.Qos(0, 0, false) != nil {
			got = strings.TrimPrefix((<-closed).Reason, "PRECONDITION_FAILED - ")
		}
		if got != want {
			t.Errorf("%d bytes: got %q, want %q", size, got, want)
		}
	}
}

type sharedLog struct {
	sync.Mutex
	text []byte
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	l.text = append(l.text, line...)
	return len(line), nil
}

func TestTheLogHasLoginsAndNoPasswords(t *testing.T) {
	var log sharedLog
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	b, address := listen(t, broker.Options{Seed: broker.DefaultSeed("/", "ann", "hunter2"), Logger: logger}, amqp.Options{Logger: logger}, nil)
	for _, password := range []string{"hunter2", "hunter3", "hunter\x004"} {
		whoAmI(b, address, &client.PlainAuth{Username: "ann", Password: password}, nil)
	}
	log.Lock()
	defer log.Unlock()
	for text, want := range map[string]bool{"opened a connection": true, "closed a connection": true, "invalid credentials": true, "hunter": false} {
		if strings.Contains(string(log.text), text) != want {
			t.Errorf("the presence of %q is not %v in:\n%s", text, want, log.text)
		}
	}
}
