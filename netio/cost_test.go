package netio

import (
	"bytes"
	"io"
	"net"
	"runtime"
	"testing"
)

// forwarder does what a broker does: input on one connection posts output on another.
type forwarder struct {
	to      *probe
	message []byte
}

func (f *forwarder) Run() { f.to.send(f.message) }

// forwarding returns the sending end's handler, and a function that passes one message.
func forwarding(t testing.TB) (*probe, func()) {
	r, message := newRig(t, Options{}), make([]byte, 64)
	consumer, to := r.connect(hooks{})
	task := &forwarder{to: to}
	publisher, from := r.connect(hooks{receive: func(_ *probe, data []byte) (int, int) {
		task.message = append(task.message[:0], data...)
		to.Loop().Post(task)
		return len(data), 0
	}})
	return from, func() {
		_, err := publisher.Write(message)
		if err == nil {
			_, err = io.ReadFull(consumer, message)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

type signal chan struct{}

func (s signal) Run() { s <- struct{}{} }

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	p, forward := forwarding(t)
	done := make(signal)
	client, _ := newRig(t, Options{}).connect(hooks{receive: func(p *probe, data []byte) (int, int) {
		if len(data) < 4 {
			done <- struct{}{}
			return 0, 4
		}
		p.Hold()
		p.Resume()
		done <- struct{}{}
		return 4, 0
	}})
	half := make([]byte, 2)
	for name, step := range map[string]func(){
		"forward": forward,
		"post":    func() { p.Loop().Post(done); <-done },
		"split frame and hold": func() {
			for range 2 {
				write(t, client, half)
				<-done
			}
		},
	} {
		if allocations := testing.AllocsPerRun(200, step); allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkForward(b *testing.B) {
	_, forward := forwarding(b)
	b.ReportAllocs()
	for b.Loop() {
		forward()
	}
}

func BenchmarkStream(b *testing.B) {
	chunk := make([]byte, congestionMark)
	pump := func(p *probe) {
		for !p.Congested() {
			p.send(chunk[:1024])
		}
	}
	client, p := newRig(b, Options{}).connect(hooks{drained: pump})
	p.do(func() { pump(p) })
	into := bytes.Clone(chunk)
	b.SetBytes(congestionMark)
	b.ReportAllocs()
	for b.Loop() {
		_, err := io.ReadFull(client, into)
		must(b, err)
	}
}

func BenchmarkChurn(b *testing.B) {
	listener, probes := newRig(b, Options{}).listen(hooks{})
	b.ReportAllocs()
	for b.Loop() {
		client, err := net.Dial("tcp", listener.Addr().String())
		must(b, err)
		p := <-probes
		reset(b, client.(*net.TCPConn)) // leaves no port in TIME_WAIT
		_ = await(b, p.closed)          // a reset may end it in more than one way
	}
}

func BenchmarkStartStop(b *testing.B) {
	for b.Loop() {
		engine, err := Start(Options{Loops: 2})
		must(b, err)
		must(b, engine.Stop(b.Context()))
	}
}

// BenchmarkIdleMemory counts the client's end and the probe too.
func BenchmarkIdleMemory(b *testing.B) {
	const connections = 400
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		r := newRig(b, Options{})
		listener, probes := r.listen(hooks{receive: echo})
		var clients []net.Conn
		before := heap()
		for i := range connections {
			clients = append(clients, r.dial(listener))
			<-probes
			roundTrip(b, clients[i])
		}
		b.ReportMetric((heap()-before)/connections, "B/conn")
		for _, client := range clients {
			reset(b, client.(*net.TCPConn))
		}
		must(b, r.Stop(b.Context()))
	}
}

func TestForwardingCostsOneReadAndOneWrite(t *testing.T) {
	r := newRig(t, Options{})
	plainClient, plain := r.connect(hooks{receive: echo})
	securedClient, secured := r.connectTLS(hooks{receive: echo})
	const messages = 100
	for client, p := range map[net.Conn]*probe{plainClient: plain, securedClient: secured} {
		for range messages {
			roundTrip(t, client)
		}
		p.do(func() {
			if stats := p.Stats(); stats.RecvCount != messages || stats.SendCount != messages {
				t.Errorf("%d reads and %d writes for %d messages", stats.RecvCount, stats.SendCount, messages)
			}
		})
	}
}
