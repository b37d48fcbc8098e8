package leverettest_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/leverettest"
)

func TestBrokersInParallelShareNothing(t *testing.T) {
	t.Parallel()
	for i := range 8 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			b := leverettest.Start(t)
			c := dial(t, b.AMQPURL, "q")
			c.nacked(c.send("", "q", i))
			if got := stomp(t, b)("q"); got != "RECEIPT" || c.length("q") != i+1 {
				t.Errorf("STOMP got %q, and the queue holds %d", got, c.length("q"))
			}
		})
	}
}

func TestOpenWireAnswersAtItsURL(t *testing.T) {
	t.Parallel()
	conn, err := net.Dial("tcp", strings.TrimPrefix(leverettest.Start(t).OpenWireURL, "tcp://"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	greeting := make([]byte, 13) // a length, a type and the magic
	if _, err := io.ReadFull(conn, greeting); err != nil || string(greeting[5:]) != "ActiveMQ" {
		t.Errorf("it sent %q: %v", greeting, err)
	}
}

func TestABrokerEndsWithItsTest(t *testing.T) {
	t.Parallel()
	one := &lifetime{TB: t}
	b := leverettest.Start(one)
	closed := dial(t, b.AMQPURL).conn.NotifyClose(make(chan *amqp.Error, 1))
	b.Inject(leverettest.Fault{Kind: "drop", VHost: "/", Queue: "none", Every: time.Hour})
	one.end()
	if err := receive(t, closed); err == nil || err.Code != amqp.ConnectionForced {
		t.Errorf("the connection ended with %v", err)
	}
}

// BenchmarkStart times Start alone, and reports stopping apart.
func BenchmarkStart(b *testing.B) {
	var stopping time.Duration
	for b.Loop() {
		one := &lifetime{TB: b}
		leverettest.Start(one)
		b.StopTimer()
		began := time.Now()
		one.end()
		stopping += time.Since(began)
		b.StartTimer()
	}
	b.ReportMetric(float64(stopping)/float64(b.N), "stop-ns/op")
}

// lifetime lets a broker end before its test does.
type lifetime struct {
	testing.TB
	end func()
}

func (l *lifetime) Cleanup(stop func()) { l.end = stop }
