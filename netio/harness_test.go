package netio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"
)

const patience = 20 * time.Second

// hooks are a probe's behaviour. Without them it collects its input, and closes on Shutdown.
type hooks struct {
	receive                  func(p *probe, data []byte) (used, need int)
	drained, timer, shutdown func(p *probe)
}

// probe is the handler under the tests' control.
type probe struct {
	*Conn
	hooks
	t      testing.TB
	got    []byte
	closed chan error
	ended  bool
}

func (p *probe) alive() {
	if p.ended {
		p.t.Error("handler called after Closed")
	}
}

func (p *probe) Receive(data []byte) (int, int) {
	p.alive()
	if !p.Reading() {
		p.t.Error("Receive called while not reading")
	}
	if p.hooks.receive != nil {
		return p.hooks.receive(p, data)
	}
	p.got = append(p.got, data...)
	return len(data), 0
}

func (p *probe) hook(f func(*probe)) {
	p.alive()
	if f != nil {
		f(p)
	}
}

func (p *probe) Drained() { p.hook(p.drained) }
func (p *probe) OnTimer() { p.hook(p.timer) }

func (p *probe) Shutdown() {
	p.hook(p.shutdown)
	if p.shutdown == nil {
		p.Close()
	}
}

func (p *probe) Closed(err error) {
	p.alive()
	p.ended = true
	p.closed <- err
}

func (p *probe) send(data []byte) { p.Commit(append(p.Buffer(), data...)) }

// do runs f on the probe's loop and waits for it.
func (p *probe) do(f func()) {
	p.t.Helper()
	done := make(chan struct{})
	p.Loop().Post(TaskFunc(func() {
		defer close(done)
		f()
	}))
	await(p.t, done)
}

// until waits for a condition that is read on the loop.
func (p *probe) until(what string, condition func() bool) {
	p.t.Helper()
	eventually(p.t, what, func() (met bool) {
		p.do(func() { met = condition() })
		return met
	})
}

func (p *probe) wantClosed(want error) {
	p.t.Helper()
	if got := await(p.t, p.closed); !errors.Is(got, want) {
		p.t.Fatalf("Closed(%v), want %v", got, want)
	}
}

// unheard reports whether the connection leaves its socket unread.
func (p *probe) unheard() bool { return !p.takesInput() }

func echo(p *probe, data []byte) (int, int) {
	p.send(data)
	return len(data), 0
}

// rig is an engine with one loop, unless the options say otherwise.
type rig struct {
	*Engine
	t   testing.TB
	log *logBuffer
}

func newRig(t testing.TB, options Options) *rig {
	t.Helper()
	r := &rig{t: t, log: &logBuffer{}}
	options.Loops = max(options.Loops, 1)
	options.Logger = slog.New(slog.NewTextHandler(r.log, nil))
	if options.OnPanic == nil {
		options.OnPanic = func(value any) { t.Errorf("panic: %v\n%s", value, r.log) }
	}
	var err error
	r.Engine, err = Start(options)
	must(t, err)
	r.timeouts.share = time.Hour // so that a slow machine changes nothing
	t.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = r.Stop(ctx)
	})
	return r
}

func (r *rig) acceptor(h hooks) (func(*Conn) Handler, chan *probe) {
	probes := make(chan *probe, 256)
	return func(c *Conn) Handler {
		p := &probe{Conn: c, hooks: h, t: r.t, closed: make(chan error, 2)}
		probes <- p
		return p
	}, probes
}

func (r *rig) listen(h hooks) (*Listener, chan *probe) {
	r.t.Helper()
	accept, probes := r.acceptor(h)
	listener, err := r.Listen("127.0.0.1:0", nil, accept)
	must(r.t, err)
	return listener, probes
}

func (r *rig) dial(l *Listener) *net.TCPConn {
	r.t.Helper()
	client, err := net.Dial("tcp", l.Addr().String())
	must(r.t, err)
	must(r.t, client.SetDeadline(time.Now().Add(patience)))
	r.t.Cleanup(func() { _ = client.Close() })
	return client.(*net.TCPConn)
}

// connect returns both ends of a new connection.
func (r *rig) connect(h hooks) (*net.TCPConn, *probe) {
	r.t.Helper()
	listener, probes := r.listen(h)
	client := r.dial(listener)
	p := await(r.t, probes)
	must(r.t, listener.Close())
	return client, p
}

func (r *rig) untilEmpty() {
	r.t.Helper()
	eventually(r.t, "no connections are left", func() bool { return r.connections.Load() == 0 })
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(time.Millisecond)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func write(t testing.TB, to io.Writer, data []byte) {
	t.Helper()
	_, err := to.Write(data)
	must(t, err)
}

func writeInBackground(to io.Writer, data []byte) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := to.Write(data)
		result <- err
	}()
	return result
}

func wantRead(t testing.TB, from io.Reader, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	must(t, err)
	wantSame(t, got, want)
}

func wantEOF(t testing.TB, from io.Reader) {
	t.Helper()
	if n, err := from.Read(make([]byte, 1)); err != io.EOF {
		t.Fatalf("read %d bytes and %v, want EOF", n, err)
	}
}

func wantSame(t testing.TB, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes %.32q, want %d bytes %.32q", len(got), got, len(want), want)
	}
}

func roundTrip(t testing.TB, client io.ReadWriter) {
	t.Helper()
	write(t, client, []byte("ping"))
	wantRead(t, client, []byte("ping"))
}

func reset(t testing.TB, client *net.TCPConn) {
	t.Helper()
	must(t, client.SetLinger(0))
	must(t, client.Close())
}
