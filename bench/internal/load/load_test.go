package load

import (
	"bytes"
	"compress/flate"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/bench/internal/check"
	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
)

// faultyRelay copies bytes, but passes the first two messages, each of the given
// length, through tamper.
func faultyRelay(t *testing.T, length int, tamper func(first, second []byte) [][]byte) Target {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		var conns [2]net.Conn
		for i := range conns {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer func() { _ = conn.Close() }()
			conns[i] = conn
		}
		two := make([]byte, 2*length)
		if _, err := io.ReadFull(conns[1], two); err == nil {
			_, _ = conns[0].Write(bytes.Join(tamper(two[:length], two[length:]), nil))
			_, _ = io.Copy(conns[0], conns[1])
		}
	}()
	return Target{Address: client.Address{HostPort: listener.Addr().String()}, Bare: true, Timeout: time.Minute}
}

func quickSmall() (l Load, messageLength int) {
	l = core[0]
	l.Spec.Duration, l.Spec.Warmup = 50*time.Millisecond, 0
	return l, newRing(l.Spec, []route{{key: "bench.XXXX.q0"}}, amqpEncoder(0), newBodyPool(l.Spec, 0)).slots[0].end
}

func faithful(a, b []byte) [][]byte { return [][]byte{a, b} }

func TestRoundFailsWhenMessagesGoWrong(t *testing.T) {
	l, length := quickSmall()
	for want, tamper := range map[string]func(a, b []byte) [][]byte{
		"the first missing is number 1": func(a, _ []byte) [][]byte { return [][]byte{a} },
		"duplicate":                     func(a, b []byte) [][]byte { return [][]byte{a, a, b} },
		"out of order":                  func(a, b []byte) [][]byte { return [][]byte{b, a} },
	} {
		target := faultyRelay(t, length, tamper)
		target.Timeout = time.Second
		if _, _, err := l.Run(t.Context(), target, &Progress{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOneThreadStreamsWithoutAllocating(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	allocations := func(messages uint64) int {
		l, length := quickSmall()
		l.run = func(r *round, s Spec) (report.Sample, error) {
			f, err := r.directFlow("q", s)
			if err != nil {
				return nil, err
			}
			f.limit = messages
			return f.runCounted("")
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		sample, _, err := l.Run(t.Context(), faultyRelay(t, length, faithful), &Progress{})
		runtime.ReadMemStats(&after)
		if err != nil || sample[report.Count] != float64(messages) {
			t.Fatalf("got %v and %v, want %d messages", sample, err, messages)
		}
		return int(after.Mallocs - before.Mallocs)
	}
	if few, many := allocations(20_000), allocations(220_000); many-few > 2000 {
		t.Errorf("200,000 more messages took %d more allocations", many-few)
	}
}

func TestPacedMessagesCarryTheirIntendedTime(t *testing.T) {
	s := Spec{Size: 16, Window: 3}
	p := publisher{
		flow: &flow{round: &round{progress: &Progress{}}, sent: make([]uint64, 1)},
		ring: newRing(s, []route{{}}, amqpEncoder(0), newBodyPool(s, 0)),
	}
	p.schedule.Start, p.schedule.Rate, p.schedule.Publishers = -time.Hour, 1000, 1
	frames := p.stamp(3)
	for i, slot := range p.ring.slots {
		want := check.Stamp{Seq: uint64(i), Time: int64(-time.Hour + time.Duration(i)*time.Millisecond)}
		if got := check.ReadStamp(frames[slot.stamp:]); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestSpreadGivesEachLaneItsOwnStreams(t *testing.T) {
	for _, shape := range [][2]int{{1, 1}, {1, 3}, {3, 1}, {2, 5}, {5, 2}, {4, 4}} {
		destinations := make([]route, shape[1])
		for i := range destinations {
			destinations[i].key = strings.Repeat("q", i)
		}
		p, each := spread(Spec{Publishers: shape[0], Priorities: 2}, destinations)
		streams, queues := map[uint32]bool{}, map[string]bool{}
		for _, cycle := range p.cycles {
			if len(cycle) == 0 {
				t.Errorf("%v: a publisher is idle", shape)
			}
			for _, to := range cycle {
				if streams[to.stream] || int(to.stream)/each != len(to.key) || to.stream%3 != uint32(to.priority) {
					t.Errorf("%v: %+v has a shared or misplaced stream", shape, to)
				}
				streams[to.stream], queues[to.key] = true, true
			}
		}
		if len(queues) != shape[1] {
			t.Errorf("%v: %d queues are used", shape, len(queues))
		}
	}
}

func TestTopicKeysDoNotRepeat(t *testing.T) {
	seen := map[string]bool{}
	for n := range uint64(70_000) {
		key := []byte(keyBlanks)
		putKey(key, n)
		if seen[string(key)] || bytes.Count(key, []byte(".")) != 2 || bytes.Contains(key, []byte("_")) {
			t.Fatalf("key %d is %s", n, key)
		}
		seen[string(key)] = true
	}
}

func TestOnlyCompressibleBodiesShrink(t *testing.T) {
	for _, compressible := range []bool{false, true} {
		var packed bytes.Buffer
		w, _ := flate.NewWriter(&packed, flate.BestSpeed)
		pool := newBodyPool(Spec{Size: 256, Compressible: compressible}, 64<<10)
		for range 256 {
			_, _ = w.Write(pool.next())
		}
		_ = w.Close()
		if ratio := float64(packed.Len()) / (64 << 10); compressible && ratio > 0.5 || !compressible && ratio < 1 {
			t.Errorf("compressible %v: packed to %.2f of the size", compressible, ratio)
		}
	}
}

func TestDefaultsAreValid(t *testing.T) {
	for _, l := range Catalog() {
		if err := l.Validate(); err != nil {
			t.Errorf("%s: %v", l.Name, err)
		}
		if _, err := Select([]string{l.Plain}); l.Plain != "" && err != nil {
			t.Errorf("%s: %v", l.Name, err)
		}
	}
}
