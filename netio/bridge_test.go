package netio

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func tlsConfigs(t testing.TB) (server, client *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"broker.test"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}},
		&tls.Config{RootCAs: roots, ServerName: "broker.test"}
}

func (r *rig) connectTLS(h hooks) (net.Conn, *probe) {
	serverConfig, clientConfig := tlsConfigs(r.t)
	accept, probes := r.acceptor(h)
	listener, err := r.Listen("127.0.0.1:0", serverConfig, accept)
	must(r.t, err)
	client := tls.Client(r.dial(listener), clientConfig)
	must(r.t, client.Handshake())
	return client, await(r.t, probes)
}

func (r *rig) connectPipe(h hooks) (net.Conn, *probe) {
	client, server := net.Pipe()
	must(r.t, client.SetDeadline(time.Now().Add(patience)))
	accept, probes := r.acceptor(h)
	must(r.t, r.Adopt(server, accept))
	return client, await(r.t, probes)
}

func eachBridge(t *testing.T, h hooks, test func(*testing.T, *rig, net.Conn, *probe)) {
	t.Parallel()
	for name, connect := range map[string]func(*rig, hooks) (net.Conn, *probe){"tls": (*rig).connectTLS, "pipe": (*rig).connectPipe} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{})
			client, p := connect(r, h)
			test(t, r, client, p)
			_ = client.Close()
			r.untilEmpty()
		})
	}
}

func TestBridgeCarriesHeldInputAndLastBytes(t *testing.T) {
	eachBridge(t, hooks{receive: echo}, func(t *testing.T, _ *rig, client net.Conn, p *probe) {
		stream := noise(2 << 20)
		p.do(p.Hold)
		sent := writeInBackground(client, stream)
		p.until("it parks", p.parked)
		p.do(p.Resume)
		wantRead(t, client, stream)
		must(t, await(t, sent))
		p.do(func() { p.send(stream); p.Close() })
		p.wantClosed(nil)
		wantRead(t, client, stream)
		wantEOF(t, client)
	})
}

func TestBridgedInputOutlivesThePeer(t *testing.T) {
	eachBridge(t, hooks{}, func(t *testing.T, _ *rig, client net.Conn, p *probe) {
		p.do(p.Hold)
		write(t, client, []byte("last words"))
		must(t, client.Close())
		p.until("a write fails", func() bool {
			p.send([]byte("heartbeat"))
			return p.outputErr != nil
		})
		p.do(p.Resume)
		p.wantClosed(io.EOF)
		wantSame(t, p.got, []byte("last words"))
	})
}

func TestAbortEndsABlockedBridge(t *testing.T) {
	eachBridge(t, hooks{}, func(_ *testing.T, r *rig, _ net.Conn, p *probe) {
		p.do(func() { p.Lend(make([]byte, 32<<20), nil) })
		p.until("the socket is full", func() bool { return p.waiter != nil })
		p.do(p.Abort)
		r.untilEmpty()
	})
}

func TestConnDescribesThePeer(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	plainClient, plain := r.connect(hooks{})
	securedClient, secured := r.connectTLS(hooks{})
	if plain.TLS() != nil || secured.TLS().ServerName != "broker.test" {
		t.Errorf("TLS() is %v without TLS and %v with it", plain.TLS(), secured.TLS())
	}
	for client, p := range map[net.Conn]*probe{plainClient: plain, securedClient: secured} {
		if p.RemoteAddr().String() != client.LocalAddr().String() || p.LocalAddr().String() != client.RemoteAddr().String() {
			t.Errorf("%v to %v is reported as %v to %v", client.LocalAddr(), client.RemoteAddr(), p.RemoteAddr(), p.LocalAddr())
		}
	}
}

func TestSilentHandshakeTimesOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.timeouts.handshake = 10 * time.Millisecond
	config, _ := tlsConfigs(t)
	accept, probes := r.acceptor(hooks{})
	listener, err := r.Listen("127.0.0.1:0", config, accept)
	must(t, err)
	wantEOF(t, r.dial(listener))
	r.untilEmpty()
	if len(probes) > 0 || !strings.Contains(r.log.String(), "TLS handshake failed") {
		t.Errorf("%d accepted, and the log has: %s", len(probes), r.log)
	}
}
