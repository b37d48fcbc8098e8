package netio

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"runtime"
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
	accept, probes := r.acceptor(h)
	client, err := r.Connect(accept)
	must(r.t, err)
	must(r.t, client.SetDeadline(time.Now().Add(patience)))
	return client, await(r.t, probes)
}

func eachTransport(t *testing.T, h hooks, test func(*testing.T, *rig, net.Conn, *probe)) {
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

func TestTransportCarriesHeldInputAndLastBytes(t *testing.T) {
	eachTransport(t, hooks{receive: echo}, func(t *testing.T, _ *rig, client net.Conn, p *probe) {
		stream := noise(2 << 20)
		p.do(p.Hold)
		sent := writeInBackground(client, stream)
		p.until("it stops reading", p.unheard)
		p.do(p.Resume)
		wantRead(t, client, stream)
		must(t, await(t, sent))
		p.do(func() { p.send(stream); p.Close() })
		p.wantClosed(nil)
		wantRead(t, client, stream)
		wantEOF(t, client)
	})
}

func TestInputOfEachTransportOutlivesThePeer(t *testing.T) {
	eachTransport(t, hooks{}, func(t *testing.T, _ *rig, client net.Conn, p *probe) {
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

func TestAbortEndsABlockedTransport(t *testing.T) {
	eachTransport(t, hooks{}, func(_ *testing.T, r *rig, _ net.Conn, p *probe) {
		p.do(func() { p.Lend(make([]byte, 32<<20), nil) })
		p.until("the socket is full", func() bool { return p.blocked })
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

// tamperer changes what a TLS client writes, once it has a change to make.
type tamperer struct {
	net.Conn
	write func([]byte)
}

func (c *tamperer) Write(b []byte) (int, error) {
	if c.write == nil {
		return c.Conn.Write(b)
	}
	c.write(b)
	return len(b), nil
}

func (r *rig) connectTampered(version uint16, h hooks) (*tls.Conn, *tamperer, *probe) {
	serverConfig, clientConfig := tlsConfigs(r.t)
	clientConfig.MaxVersion, clientConfig.DynamicRecordSizingDisabled = version, true
	accept, probes := r.acceptor(h)
	listener, err := r.Listen("127.0.0.1:0", serverConfig, accept)
	must(r.t, err)
	socket := &tamperer{Conn: r.dial(listener)}
	client := tls.Client(socket, clientConfig)
	must(r.t, client.Handshake())
	return client, socket, await(r.t, probes)
}

func TestRecordsMayBeSplitAnywhere(t *testing.T) {
	t.Parallel()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		client, socket, p := newRig(t, Options{}).connectTampered(version, hooks{receive: echo})
		var records []byte
		socket.write = func(b []byte) { records = append(records, b...) }
		stream := noise(3*maxRecordSize + 7)
		for _, split := range []int{1, 4, 5, 6, maxRecordSize, maxRecordSize + 21, maxRecordSize + 24} {
			write(t, client, stream)
			read := p.Stats().RecvBytes
			write(t, socket.Conn, records[:split])
			eventually(t, "the first part is read", func() bool { return p.Stats().RecvBytes == read+uint64(split) })
			write(t, socket.Conn, records[split:])
			wantRead(t, client, stream)
			records = nil
		}
	}
}

func TestAlteredRecordEndsTheConnectionAfterTheGoodOnes(t *testing.T) {
	t.Parallel()
	client, socket, p := newRig(t, Options{}).connectTampered(tls.VersionTLS13, hooks{})
	var records []byte
	socket.write = func(b []byte) { records = append(records, b...) }
	write(t, client, []byte("good"))
	write(t, client, []byte("altered"))
	records[len(records)-1]++
	write(t, socket.Conn, records)
	if err := await(t, p.closed); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("Closed(%v)", err)
	}
	wantSame(t, p.got, []byte("good"))
	if _, err := client.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "bad record MAC") {
		t.Errorf("the client is told %v", err)
	}
}

func TestTLSTakesOneDescriptorAndNoGoroutine(t *testing.T) {
	r := newRig(t, Options{})
	serverConfig, clientConfig := tlsConfigs(t)
	accept, _ := r.acceptor(hooks{receive: echo})
	listener, err := r.Listen("127.0.0.1:0", serverConfig, accept)
	must(t, err)
	const connections = 20
	goroutines, descriptors := runtime.NumGoroutine(), openDescriptors(t)
	for range connections {
		roundTrip(t, tls.Client(r.dial(listener), clientConfig))
	}
	eventually(t, "only both ends' descriptors are left", func() bool {
		return runtime.NumGoroutine() <= goroutines && openDescriptors(t) <= descriptors+2*connections
	})
}

func TestAdoptKeepsWhatItsLastOwnerHadRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	serverConfig, clientConfig := tlsConfigs(t)
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	listener := TLSListener(inner, serverConfig)
	defer func() { must(t, listener.Close()) }()
	socket, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	client := tls.Client(socket, clientConfig)
	defer func() { _ = client.Close() }()
	sent := writeInBackground(client, []byte("read, and still in the session"))

	served, err := listener.Accept()
	must(t, err)
	wantRead(t, served, []byte("read,"))
	accept, _ := r.acceptor(hooks{receive: echo})
	must(t, r.Adopt(served, []byte("read,"), accept))
	must(t, await(t, sent))
	wantRead(t, client, []byte("read, and still in the session"))
	roundTrip(t, client)
}

func TestStalledTLSReaderCostsNoCopyOfALoan(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connectTLS(hooks{})
	stream := noise(24 << 20)
	p.do(func() { p.Lend(stream, nil) })
	p.until("the socket is full", func() bool { return p.blocked })
	p.do(func() {
		if _, copied := p.unsent(); copied > 2*sealBytes {
			t.Errorf("%d bytes are copied", copied)
		}
	})
	wantRead(t, client, stream)
}
