package broker

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

const pipelineBatch = 1000

// pipeline does what an event loop does for a publisher and a consumer of one queue, less the sockets.
type pipeline struct {
	t          testing.TB
	session    *Session
	worker     *Worker
	publishing message.Publishing
	acks       bool
	in, out    []byte
	lastTag    uint64
}

func openCostBroker(t testing.TB, messages, scratch segment.FS) *Broker {
	definitions, err := catalog.Open(catalog.Options{})
	if err != nil {
		t.Fatal(err)
	}
	b, err := Open(Options{
		Catalog: definitions, Logger: slog.New(slog.DiscardHandler),
		Store: store.Options{Dir: messages, Scratch: scratch, SegmentSize: 8 << 20},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

func newPipeline(t testing.TB, b *Broker, queue string, deliveryMode uint8) *pipeline {
	return newRuledPipeline(t, b, queue, deliveryMode, ruled{})
}

// ruled is what takes a pipeline off the fast path.
type ruled struct{ queue, consumer, headers frame.Table }

func newRuledPipeline(t testing.TB, b *Broker, queue string, deliveryMode uint8, with ruled) *pipeline {
	p := &pipeline{t: t, worker: b.NewWorker(), acks: deliveryMode == message.Persistent}
	client, err := b.Connect(context.Background(), b.Users().Lookup("guest"), "/")
	p.must(err)
	_, err = client.DeclareQueue(catalog.Queue{Name: queue, Durable: true, Arguments: with.queue})
	p.must(err)
	p.session = client.NewSession(p)
	_, err = p.session.Consume(p.worker, Subscription{Queue: queue, AutoAck: !p.acks, Arguments: with.consumer})
	p.must(err)
	properties := frame.Properties{Present: frame.HasDeliveryMode, DeliveryMode: deliveryMode}
	if with.headers != nil {
		properties.Present |= frame.HasHeaders
		properties.Headers = with.headers
	}
	for range pipelineBatch {
		p.in = (&frame.BasicPublish{RoutingKey: []byte(queue)}).Append(p.in, 1)
		p.in = frame.AppendBody(frame.AppendHeader(p.in, 1, 16, properties.Append(nil)), 1, make([]byte, 16), 0)
	}
	return p
}

func (p *pipeline) must(err error) {
	if err != nil {
		p.t.Error(err)
	}
}

func (p *pipeline) Wake()               {}
func (p *pipeline) Congested() bool     { return false }
func (p *pipeline) Cancelled(*Consumer) {}

func (p *pipeline) Deliver(c *Consumer, d *Delivery) bool {
	m := frame.BasicDeliver{ConsumerTag: c.Tag, DeliveryTag: d.Tag, RoutingKey: d.RoutingKey}
	p.out, p.lastTag = m.AppendMessage(p.out, 1, d.Properties, d.Body), d.Tag
	return false
}

func (p *pipeline) turn() {
	var method frame.BasicPublish
	for m, in := &p.publishing, p.in; len(in) > 0; {
		var used int
		m.Properties, m.Body, used, _ = frame.NextPublish(in, 1, frame.MinFrameMax, &method)
		m.RoutingKey, in = method.RoutingKey, in[used:]
		p.must(m.Decoded.Decode(m.Properties))
		_, err := p.session.Publish(p.worker, m)
		p.must(err)
	}
	p.must(p.worker.Commit().Err)
	before := p.lastTag
	p.out = p.out[:0]
	p.session.Deliver(p.worker, p)
	if p.lastTag != before+pipelineBatch {
		p.t.Errorf("%d of %d messages were delivered", p.lastTag-before, pipelineBatch)
	}
	if p.acks {
		p.must(p.session.Settle(p.worker, p.lastTag, true, Ack))
		p.must(p.worker.Commit().Err)
	}
}

func TestMessagesAllocateNothing(t *testing.T) {
	for name, mode := range map[string]uint8{"transient": 1, "persistent": message.Persistent} {
		p := newPipeline(t, openCostBroker(t, segment.Dir(t.TempDir()), segment.Dir(t.TempDir())), "q", mode)
		p.turn()
		// Not zero, because under the race detector a pool drops some of what it is given.
		if got := testing.AllocsPerRun(20, p.turn); got > pipelineBatch/25 {
			t.Errorf("%s: %v allocations for %d messages", name, got, pipelineBatch)
		}
	}
}

func TestRulesAllocateNothing(t *testing.T) {
	group := frame.AppendField(nil, message.GroupHeader, frame.String("g"))
	for name, with := range map[string]ruled{
		"limits":   {queue: numberArguments(map[string]int64{"x-max-length": 1 << 20, "x-message-ttl": 1 << 30, "x-max-priority": 9})},
		"quorum":   {queue: frame.AppendField(nil, policy.TypeArgument, frame.String("quorum"))},
		"groups":   {headers: group},
		"selector": {consumer: frame.AppendField(nil, SelectorArgument, frame.String("JMSPriority = 4"))},
	} {
		p := newRuledPipeline(t, openCostBroker(t, segment.Dir(t.TempDir()), segment.Dir(t.TempDir())), "q", message.Persistent, with)
		p.turn()
		if got := testing.AllocsPerRun(20, p.turn); got > pipelineBatch/10 {
			t.Errorf("%s: %v allocations for %d messages", name, got, pipelineBatch)
		}
	}
}

func TestDiskCallsForABatch(t *testing.T) {
	for mode, want := range map[uint8]int{1: 0, message.Persistent: 3} { // the bodies, what follows them, and one sync
		disk := simdisk.New(simdisk.Options{})
		b := openCostBroker(t, disk.Dir("messages"), disk.Dir("scratch"))
		p := newPipeline(t, b, "q", mode)
		p.turn()
		p.must(b.Sync())
		before := disk.Usage().Calls
		p.turn()
		if mode == message.Persistent {
			p.must(b.Sync())
		}
		if got := disk.Usage().Calls - before; got != want {
			t.Errorf("delivery mode %d: %d disk calls for %d messages, want %d", mode, got, pipelineBatch, want)
		}
	}
}

// BenchmarkIndependentQueues gives each core its own queue. Compare -cpu 1,2.
func BenchmarkIndependentQueues(b *testing.B) {
	broker := openCostBroker(b, segment.Dir(b.TempDir()), segment.Dir(b.TempDir()))
	var queues atomic.Int32
	b.RunParallel(func(pb *testing.PB) {
		p := newPipeline(b, broker, fmt.Sprint("queue-", queues.Add(1)), 1)
		for pb.Next() {
			p.turn()
		}
	})
	b.ReportMetric(float64(b.N)*pipelineBatch/b.Elapsed().Seconds(), "msg/s")
}
